// What the API records of a service: its conditions and events, and the object itself.

import { h, update } from "../dom.js";
import { live } from "../live.js";
import { card, copyButton, empty, pill, table, when } from "../parts/widgets.js";

// For these, false is the usual state.
const INVERTED = { Stopped: "off", UnsupportedFields: "warn", GroupDegraded: "warn" };

function conditionTone({ type, status }) {
  if (Object.hasOwn(INVERTED, type)) return status === "True" ? INVERTED[type] : "off";
  return status === "True" ? "good" : "warn";
}

const CONDITIONS = [
  ["Condition", (each) => each.type],
  ["Status", (each) => pill(each.status, conditionTone(each))],
  ["Cause", (each) => [each.reason, each.message && h("pre.quiet", each.message)]],
  ["Since", (each) => each.lastTransitionTime && when(each.lastTransitionTime), "number quiet"],
];
const EVENTS = [
  ["Reason", (each) => pill(each.reason, each.type === "Warning" ? "warn" : "off")],
  ["Message", (each) => [h("pre", each.message), h("small", each.about)]],
  ["Times", (each) => each.count, "number"],
  ["Last", (each) => when(each.time), "number quiet"],
];

export function eventsTab({ signal, api }) {
  const conditions = h("div");
  const render = ({ items }) =>
    card("Events", null, items.length ? table(EVENTS, items) : empty("No events", "Events are kept for about an hour."));
  return {
    element: h("div.stack", live(`${api}/events`, signal, render, { seconds: 4 }).element, conditions),
    show: (service) => update(conditions, card("Conditions", null, table(CONDITIONS, service.conditions))),
  };
}

export function manifestTab({ signal, api }) {
  const render = ({ text }) => card("Manifest", copyButton(text, "manifest"), h("pre.sheet", { tabindex: 0 }, text));
  return live(`${api}/manifest`, signal, render, { seconds: 5 });
}
