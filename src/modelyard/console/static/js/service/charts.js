// A service's live charts.

import { h } from "../dom.js";
import { amount, duration, percent, sentence } from "../format.js";
import { live } from "../live.js";
import { chart } from "../parts/chart.js";
import { quantile, rate, record, share } from "../series.js";

const timing = (title, histogram) => ({
  title,
  measure: quantile(histogram, 0.5),
  format: duration,
  unit: "p50",
  second: { name: "p95", measure: quantile(histogram, 0.95) },
  tone: "busy",
});
const REQUESTS = [
  { title: "Requests", measure: rate("requests"), format: amount, unit: "a second" },
  { title: "Errors", measure: share("errors", "requests"), format: percent, tone: "bad", most: 1 },
  timing("Latency", "latency"),
];
const QUEUE = { title: "Queue", measure: (point) => point.queue, format: amount, unit: "waiting", tone: "warn" };
const TOKENS = [
  { title: "Output tokens", measure: rate("tokens"), format: amount, unit: "a second" },
  { title: "Cache hits", measure: share("hits", "lookups"), format: percent, unit: "of prompt tokens", tone: "good", most: 1 },
  timing("First token", "firstToken"),
];

/** `current()` is the service as last read. */
export function charts(api, signal, current) {
  function render({ time, counters, notes }) {
    const points = record(api, time, counters);
    const { kind, route } = current();
    const groups = kind === "ig" ? [REQUESTS] : [[...REQUESTS, QUEUE]];
    if (kind === "llmisvc" || route?.openai) groups.push(TOKENS);
    return [
      groups.map((group) => h("div.charts", group.map((each) => chart(points, each)))),
      notes.map((text) => h("small", sentence(text))),
    ];
  }
  return live(`${api}/counters`, signal, render, { data: { time: 0, counters: {}, notes: [] } }).element;
}
