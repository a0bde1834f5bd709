// The small pieces that pages are made of.

import { h } from "../dom.js";
import { relative } from "../format.js";
import { icon } from "./icons.js";

export const pill = (text, tone) => h("span.pill", { class: tone }, text);
export const loading = () => h("div.loading", { role: "progressbar", "aria-label": "Loading" });
export const when = (time) => h("time", { datetime: time, title: new Date(time).toLocaleString() }, relative(time));
export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
export const empty = (title, text, ...more) => h("div.empty.stack", h("div.stack.tight", h("h2", title), h("p", text)), more);
export const figure = (value, unit) => h("span.figure", value, unit && h("small", unit));
export const tile = (label, value, tone) => h("div.card.tile", { class: tone && `toned ${tone}` }, h("small", label), value);

/** Options are values, or pairs of a value and its text. */
export const options = (choices, chosen) =>
  choices.map((choice) => {
    const [value, text] = Array.isArray(choice) ? choice : [choice, choice];
    return h("option", { value, selected: value === chosen, "data-key": value }, text);
  });

export const card = (title, tools, ...content) =>
  h("section.card", { "aria-label": title }, h("header.row.spread", h("h2", title), tools && h("div.row", tools)), content);

export const heading = (title, subtitle, ...tools) =>
  h("div.row.spread", h("div", h("h1", title), h("p.quiet", subtitle)), h("div.row", tools));

export const notice = (tone, title, text, ...more) =>
  h("div.notice.stack.tight", { class: tone }, h("strong", title), text && h("pre", text), more);

export function problem(error, title = { 403: "Not allowed", 404: "Not found" }[error.status] ?? "That did not work") {
  const tone = error.status === 403 ? "warn" : "bad";
  return h("div.notice", { class: tone, role: "alert" }, h("strong", title), h("p", error.message));
}

/** Each column is its heading, a function from an item to a cell, and perhaps a class. */
export function table(columns, items, keyOf) {
  const row = (item) =>
    h("tr", { "data-key": keyOf?.(item) }, columns.map(([, cell, style]) => h("td", { class: style }, cell(item))));
  const headings = columns.map(([title, , style]) => h("th", { scope: "col", class: style }, title));
  return h("div.scrolls", h("table", h("thead", h("tr", headings)), h("tbody", items.map(row))));
}

export const iconButton = (name, label, onclick) =>
  h("button.bare", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

export function copyButton(text, what) {
  // Browsers give the clipboard only to HTTPS and to loopback.
  const copy = () => navigator.clipboard.writeText(text).then(() => toast(`Copied the ${what}`));
  return navigator.clipboard && iconButton("copy", `Copy the ${what}`, copy);
}

export const copyable = (text, what, style) => h("span.copyable", { class: style }, h("code", text), copyButton(text, what));

export function toast(text) {
  const message = h("p", text);
  document.getElementById("toasts").append(message);
  setTimeout(() => message.remove(), 3000 + 40 * text.length);
}
