// The buttons that change a service. Each asks first, except to start it.

import { pathOf, post } from "../api.js";
import { h } from "../dom.js";
import { ask } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { field, options, toast } from "../parts/widgets.js";

async function order(service, refresh, action) {
  toast((await post(`/services${pathOf(service)}/actions`, action)).message);
  refresh();
}

function button(service, refresh, verb, label, { consequence, more, tone, style }) {
  const act = (fields) => order(service, refresh, { verb, ...fields });
  const onclick = consequence
    ? () => ask({ title: `${label} ${service.name}?`, content: [h("p", consequence), more?.()], verb: label, tone, act })
    : () => act().catch((error) => toast(error.message));
  return h("button", { class: style, "data-key": verb, onclick }, icon(verb), label);
}

export function actions(service, refresh) {
  const make = (...details) => button(service, refresh, ...details);
  if (service.stopped) return make("start", "Start", { style: "primary" });
  const { items = [], canaries = [], onTrial } = service.revisions;
  const choice = () => field("Canary", h("select", { name: "canary" }, options(canaries)));
  const earlier = items.find((each) => each.restorable && each.state !== "rolled back");
  return [
    (onTrial || canaries.length > 0) &&
      make("promote", "Promote", {
        consequence: "The canary gets every request, and becomes the stable revision.",
        more: onTrial ? null : choice,
        style: service.reason !== "RolledBack" && "primary",
      }),
    earlier && h("button", { "data-key": "undo", onclick: () => askToRestore(service, refresh, earlier) }, icon("undo"), "Roll back"),
    service.kind !== "ig" && make("restart", "Restart", { consequence: "Every replica is replaced, as in an update." }),
    make("stop", "Stop", { consequence: "It answers no requests until you start it again.", tone: "bad" }),
  ];
}

export function askToRestore(service, refresh, { number }) {
  ask({
    title: `Roll ${service.name} back to revision ${number}?`,
    content: h("p", "That revision's spec is put back, with no canary. The next apply of your manifest replaces it again."),
    verb: "Roll back",
    act: () => order(service, refresh, { verb: "undo", revision: number }),
  });
}
