// Every service and graph, with how it stands.

import { pathOf } from "../api.js";
import { h } from "../dom.js";
import { amount, percent } from "../format.js";
import { live } from "../live.js";
import { sparkline } from "../parts/chart.js";
import { icon } from "../parts/icons.js";
import { copyable, empty, figure, heading, notice, pill, problem, table, tile, when } from "../parts/widgets.js";
import { rate, recent, record } from "../series.js";

export const KINDS = { isvc: "Model", llmisvc: "LLM", ig: "Graph" };
const NAMESPACE = "modelyard.namespace";
const MOST_ROWS = 200;

const needsAttention = (service) => ["bad", "warn"].includes(service.tone);
const latest = (service, key) => rate(key)(recent(service.points));

export function servicesPage(signal, about) {
  const search = h("input", {
    type: "search",
    placeholder: "Search by name or state",
    "aria-label": "Search services",
    oninput: () => list.draw(),
    onkeydown(event) {
      if (event.key === "Enter") list.element.querySelector(".opens")?.click();
    },
  });
  const namespace = h("input", {
    placeholder: "All namespaces",
    "aria-label": "Namespace",
    size: 16,
    value: localStorage.getItem(NAMESPACE),
    onchange() {
      localStorage.setItem(NAMESPACE, namespace.value.trim());
      list.refresh();
    },
  });
  const path = () => `/services?${new URLSearchParams({ namespace: namespace.value.trim() })}`;
  const refused = (error) =>
    error.status === 403 && !namespace.value
      ? h("div.card", empty("Choose a namespace", "You may not list every namespace. Type one of yours above."))
      : problem(error);

  function render({ services, refusals, time }) {
    for (const each of services) each.points = record(`brief ${pathOf(each)}`, time, each.counters);
    return [
      refusals.map((text) => notice("warn", "Some kinds are left out", text)),
      services.length ? [totals(services), matching(services, search.value)] : nothingYet(about, namespace.value),
    ];
  }

  const list = live(path, signal, render, { refused });
  return h("div.stack", heading("Services", "Models, LLMs and graphs", namespace, search), list.element);
}

function totals(services) {
  const sum = (key) => services.reduce((total, each) => total + (latest(each, key) || 0), 0);
  const measured = services.some((each) => each.points.length);
  const [ready, troubled] = [services.filter((each) => each.ready), services.filter(needsAttention)];
  return h(
    "div.tiles",
    tile("Ready", figure(ready.length, `of ${services.length}`)),
    tile("Need attention", figure(troubled.length), troubled.length > 0 && "bad"),
    tile("Requests", figure(amount(measured ? sum("requests") : NaN), "a second")),
    tile("Errors", figure(percent(sum("errors") / sum("requests")))),
  );
}

function matching(services, query) {
  const words = query.toLowerCase().split(/\s+/);
  const text = (each) => [each.namespace, each.name, each.serves, KINDS[each.kind], each.state, each.reason].join(" ");
  const found = services
    .filter((each) => words.every((word) => text(each).toLowerCase().includes(word)))
    .sort((a, b) => needsAttention(b) - needsAttention(a));
  if (!found.length) return h("div.card", empty("Nothing matches", `No service or graph matches “${query}”.`));
  return [
    h("div.card", table(COLUMNS, found.slice(0, MOST_ROWS), pathOf)),
    found.length > MOST_ROWS && h("small", `These are the first ${MOST_ROWS} of ${found.length}. Search for the others.`),
  ];
}

function named(service) {
  const link = h("a.opens", { href: `#${pathOf(service)}` }, service.name);
  const facts = [service.namespace, KINDS[service.kind], service.serves].filter(Boolean).join(" · ");
  return h("div.named", h("span.emblem", icon(service.kind)), h("div", link, h("small.brief", facts)));
}

const standing = ({ state, tone, reason, message }) => [
  pill(state, tone),
  message && h("small.brief", [reason, message].filter(Boolean).join(": ")),
];

const COLUMNS = [
  ["Name", named],
  ["State", standing],
  ["Traffic", (each) => sparkline(each.points, rate("requests")), "wide"],
  ["Requests/s", (each) => amount(latest(each, "requests")), "number wide"],
  ["Errors", (each) => percent(latest(each, "errors") / latest(each, "requests")), "number wide"],
  ["Created", (each) => when(each.created), "number quiet wide"],
];

function nothingYet(about, namespace) {
  const command = about.oneMachine ? "modelyard run ./model.joblib" : "kubectl apply -f service.yaml";
  const title = namespace ? `Nothing is served in ${namespace}` : "Nothing is served yet";
  return h("div.card", empty(title, "Serve a model, and it shows up here.", copyable(command, "command", "boxed")));
}
