// A service at a glance: charts, the traffic split, revisions and replicas.

import { pathOf } from "../api.js";
import { h, svg, update } from "../dom.js";
import { percent, sentence } from "../format.js";
import { card, empty, pill, table, when } from "../parts/widgets.js";
import { askToRestore } from "./actions.js";
import { charts } from "./charts.js";

const SHARE_TONES = [null, "warn", "good", "busy"];
const REVISION_TONES = { current: "good", stable: "good", "rolling out": "busy", "rolled back": "bad" };

export function overviewTab({ signal, api, service, refresh }) {
  const cards = h("div.halves");
  return {
    element: h("div.stack", charts(api, signal, () => service), cards),
    show(fresh) {
      service = fresh;
      update(cards, h("div.stack", traffic(service), revisions(service, refresh)), h("div.stack", replicas(service)));
    },
  };
}

const hidden = (part) => part.forbidden && empty("You may not see these", sentence(part.forbidden));

function traffic({ route, group }) {
  const splits = [...(route?.split ?? []), ...(group.length ? [{ component: "route group", targets: group }] : [])];
  const content = splits.length ? h("div.body.stack", splits.map(split)) : empty("No traffic", "It has no route now.");
  return card("Traffic split", null, content);
}

function split({ component, targets }) {
  const total = targets.reduce((sum, each) => sum + each.weight, 0) || 1;
  let before = 0;
  const parts = targets.map(({ name, weight }, index) => {
    before += weight;
    return { name, start: (before - weight) / total, size: weight / total, tone: SHARE_TONES[index % SHARE_TONES.length] };
  });
  const bar = ({ start, size, tone }) => svg("rect", { class: tone, x: percent(start), width: percent(size), height: "100%" });
  const legend = ({ name, size, tone }) => h("div.row.spread", h("code.legend", { class: tone }, name), h("b", percent(size)));
  return h(
    "div.stack.tight",
    h("small", sentence(component)),
    svg("svg.split", { "aria-hidden": "true" }, parts.map(bar)),
    parts.map(legend),
  );
}

function revisions(service, refresh) {
  const restore = (each) => {
    const onclick = () => askToRestore(service, refresh, each);
    return each.restorable && h("button.small", { onclick, "aria-label": `Restore revision ${each.number}` }, "Restore");
  };
  const columns = [
    ["Revision", (each) => [h("b", `#${each.number} `), each.cause, h("small", each.revisions.join(", "))]],
    ["State", (each) => pill(sentence(each.state), REVISION_TONES[each.state] ?? "off")],
    ["Created", (each) => when(each.created), "number quiet"],
    ["", restore, "number"],
  ];
  const { items } = service.revisions;
  const listed = () => (items.length ? table(columns, items, (each) => each.number) : empty("No revisions", "It has never served."));
  return card("Revisions", null, hidden(service.revisions) || listed());
}

function replicas(service) {
  const log = ({ name }) => h("a", { href: `#${pathOf(service)}/logs?${new URLSearchParams({ pod: name })}` }, name);
  const columns = [
    ["Name", log],
    ["State", (each) => pill(each.state, each.serving ? "good" : each.restarts ? "bad" : "busy")],
    ["Restarts", (each) => each.restarts, "number"],
    ["Created", (each) => when(each.created), "number quiet"],
  ];
  const { items = [] } = service.replicas;
  const none = service.state === "Sleeping" ? "The next request wakes it." : "None is running.";
  return card(
    "Replicas",
    items.length > 0 && h("small", `${items.filter((each) => each.serving).length} of ${items.length} serving`),
    hidden(service.replicas) || (items.length ? table(columns, items, (each) => each.uid) : empty("No replicas", none)),
  );
}
