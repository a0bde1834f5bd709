// Tokens used under subscriptions, and their cost.

import { h } from "../dom.js";
import { whole } from "../format.js";
import { live } from "../live.js";
import { bars } from "../parts/chart.js";
import { card, empty, figure, heading, notice, options, table, tile } from "../parts/widgets.js";

const PERIODS = [[1, "Today"], [7, "Last 7 days"], [30, "Last 30 days"], [90, "Last 90 days"], [365, "Last year"]];
const GROUPS = {
  user: "User",
  model: "Model",
  subscription: "Subscription",
  tenant: "Tenant",
  organization: "Organisation",
  costCenter: "Cost centre",
};
const COUNTS = { requests: "Requests", inputTokens: "Input tokens", outputTokens: "Output tokens", totalTokens: "Total" };

export function usagePage(signal) {
  const onchange = () => report.refresh();
  const days = h("select", { "aria-label": "Period", onchange }, options(PERIODS, 30));
  const groups = Object.entries(GROUPS).map(([key, name]) => [key, `By ${name.toLowerCase()}`]);
  const by = h("select", { "aria-label": "Grouping", onchange }, options(groups));
  const path = () => `/usage?${new URLSearchParams({ days: days.value, by: by.value })}`;
  const report = live(path, signal, render, { seconds: 15 });
  return h("div.stack", heading("Usage", "Tokens charged to subscriptions, by the day in UTC", by, days), report.element);
}

function render({ total, days, items, notes }) {
  const warnings = notes.map((text) => notice("warn", "This is incomplete", text.replace(/^Warning: /, "")));
  if (!total) {
    return [warnings, h("div.card", empty("No usage in this period", "Calls are counted when a subscription covers them."))];
  }
  const group = Object.keys(GROUPS).find((key) => key in items[0]);
  const columns = [
    [GROUPS[group], (each) => each[group] || h("span.quiet", "None")],
    ...Object.entries(COUNTS).map(([key, title]) => [title, (each) => whole(each[key]), "number"]),
    ["Cost", (each) => each.cost, "number"],
  ];
  const daily = h(
    "div.body",
    bars(days.map(({ day, tokens }) => [tokens, `${day}: ${whole(tokens)} tokens`])),
    h("div.row.spread.axis", h("small", days[0].day), h("small", days.at(-1).day)),
  );
  return [
    warnings,
    h(
      "div.tiles",
      ["requests", "inputTokens", "outputTokens"].map((key) => tile(COUNTS[key], figure(whole(total[key])))),
      tile("Cost", figure(total.cost)),
    ),
    days.length > 1 && card("Tokens a day", h("small", `Peak ${whole(Math.max(...days.map((each) => each.tokens)))}`), daily),
    h("div.card", table(columns, items)),
  ];
}
