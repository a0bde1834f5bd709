// Lines over time, in a box of 100 by 100 that is stretched to fit.

import { h, svg } from "../dom.js";
import { recent } from "../series.js";
import { figure } from "./widgets.js";

const box = (style, ...content) =>
  svg("svg", { class: style, viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, content);
const spanOf = (points) => Math.max(20, points.length && points.at(-1).time - points[0].time);
const highest = (points, measures) => Math.max(0, ...measures.flatMap((each) => points.map(each)).filter(Number.isFinite));

/** A stretch for each run of points that have a value. */
function stretches(points, measure, top) {
  const [found, span] = [[[]], spanOf(points)];
  for (const point of points) {
    const value = measure(point);
    const x = 100 - (100 * (points.at(-1).time - point.time)) / span;
    if (Number.isFinite(value)) found.at(-1).push([x.toFixed(2), (100 - (100 * value) / (top || 1)).toFixed(2)]);
    else found.push([]);
  }
  return found.filter((each) => each.length);
}

// The first point is repeated, so that a lone one shows as a dot.
const line = (runs) => runs.map((run) => `M${run[0]}L${run.join("L")}`).join("");
const area = (runs) => runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("");
const filled = (runs) => [svg("path.area", { d: area(runs) }), svg("path.line", { d: line(runs) })];

export function sparkline(points, measure) {
  const peak = highest(points, [measure]);
  return box(peak ? "spark" : "spark off", filled(stretches(points, measure, peak * 1.1)));
}

/** `second` is a further measure and its name, drawn dashed. `most` caps the scale. */
export function chart(points, { title, measure, format, unit, second, tone, most = Infinity }) {
  const peak = highest(points, second ? [measure, second.measure] : [measure]);
  const top = Math.min(peak * 1.15, most);
  const now = (each) => format(each(recent(points)));
  const span = spanOf(points);
  return h(
    "figure.card.chart",
    { class: peak ? tone : "off", "aria-label": title },
    h(
      "figcaption",
      h("div.row.spread", h("small", title), second && h("small", `${second.name} ${now(second.measure)}`)),
      figure(now(measure), unit),
    ),
    box(
      "plot",
      svg("path.rule", { d: "M0,0H100M0,50H100M0,100H100" }),
      filled(stretches(points, measure, top)),
      second && svg("path.line.second", { d: line(stretches(points, second.measure, top)) }),
    ),
    h(
      "div.row.spread.axis",
      h("small", span < 90 ? `Last ${Math.round(span / 10) * 10} s` : `Last ${Math.round(span / 60)} min`),
      h("small", peak > 0 && `Peak ${format(peak)}`),
    ),
  );
}

/** Each bar is its value and its description. */
export function bars(values) {
  const [top, width] = [Math.max(1, ...values.map(([value]) => value)), 100 / values.length];
  const bar = ([value, text], index) => {
    const height = value && Math.max(1, (100 * value) / top);
    return svg("rect", { x: (index + 0.15) * width, width: 0.7 * width, y: 100 - height, height }, svg("title", text));
  };
  return box("plot bars", svg("path.rule", { d: "M0,0H100M0,50H100M0,100H100" }), values.map(bar));
}
