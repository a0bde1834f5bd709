// Numbers and times, for people.

const DASH = "–";
const rough = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];

export const whole = (number) => number.toLocaleString("en");
export const amount = (number) => (Number.isFinite(number) ? rough.format(number) : DASH);
export const percent = (share) => (Number.isFinite(share) ? `${+(share * 100).toFixed(1)}%` : DASH);
export const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return DASH;
  return seconds < 1 ? `${+(seconds * 1000).toPrecision(seconds < 0.01 ? 2 : 3)} ms` : `${+seconds.toPrecision(3)} s`;
}

/** In the largest unit that keeps it exact. */
export function period(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds % size === 0) ?? ["s", 1];
  return `${seconds / size} ${unit}`;
}

export function relative(timestamp) {
  const seconds = (Date.now() - Date.parse(timestamp)) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return "just now";
  const span = `${Math.round(Math.abs(seconds) / size)} ${unit}`;
  return seconds > 0 ? `${span} ago` : `in ${span}`;
}

/** Indented, with each list of plain values on one line, and every digit kept. Other text is left alone. */
export function prettyJson(text) {
  try {
    return indented(JSON.parse(text, (_, value, { source }) => (source ? JSON.rawJSON(source) : value)), "\n");
  } catch {
    return text;
  }
}

function indented(value, newline) {
  if (JSON.isRawJSON(value)) return value.rawJSON;
  const inner = `${newline}  `;
  if (Array.isArray(value)) {
    const items = value.map((item) => indented(item, inner));
    return value.every(JSON.isRawJSON) ? `[${items.join(", ")}]` : `[${inner}${items.join(`,${inner}`)}${newline}]`;
  }
  const members = Object.entries(value).map(([key, item]) => `${JSON.stringify(key)}: ${indented(item, inner)}`);
  return members.length ? `{${inner}${members.join(`,${inner}`)}${newline}}` : "{}";
}
