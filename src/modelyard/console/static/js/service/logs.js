// The end of a container's log, which is followed while the reader is at the bottom.

import { h, update } from "../dom.js";
import { poll } from "../live.js";
import { card, empty, loading, options, problem } from "../parts/widgets.js";

export function logsTab({ signal, api, query }) {
  const pods = h("select", { "aria-label": "Replica", onchange: () => choose(pods.value) });
  const containers = h("select", { "aria-label": "Container", onchange: () => choose(pods.value, containers.value) });
  const search = h("input", { type: "search", placeholder: "Filter lines", "aria-label": "Filter lines", oninput: draw });
  const sheet = h("pre.sheet", { tabindex: 0, "aria-label": "Log" });
  const instead = h("div.body");
  let [replicas, chosen, following, text] = [{}, null, new AbortController(), ""];

  function showInstead(content) {
    [sheet.hidden, instead.hidden] = [Boolean(content), !content];
    update(instead, content);
  }

  function draw() {
    const wanted = search.value.toLowerCase();
    const lines = text.split("\n").filter((line) => line.toLowerCase().includes(wanted)).join("\n");
    const atBottom = sheet.scrollHeight - sheet.scrollTop - sheet.clientHeight < 20;
    showInstead(!lines && (text ? empty("No line matches", "Only the last 1,000 are searched.") : empty("Nothing yet", "This log is empty.")));
    update(sheet, lines);
    if (atBottom) sheet.scrollTop = sheet.scrollHeight;
  }

  function onLog(log) {
    text = log.text;
    draw();
  }

  function choose(name, container) {
    following.abort();
    following = new AbortController();
    const pod = replicas.items.find((each) => each.name === name);
    chosen = { pod: name, container: container ?? pod.telling };
    containers.replaceChildren(...options(pod.containers, chosen.container));
    pods.value = name;
    showInstead(loading());
    const stop = AbortSignal.any([signal, following.signal]);
    poll(`${api}/log?${new URLSearchParams(chosen)}`, stop, onLog, (error) => showInstead(problem(error)));
  }

  function show(service) {
    replicas = service.replicas;
    const names = (replicas.items ?? []).map((each) => each.name);
    update(pods, options(names));
    pods.hidden = containers.hidden = search.hidden = !names.length;
    if (names.includes(chosen?.pod)) return;
    if (names.length) return choose(names.includes(query.get("pod")) ? query.get("pod") : replicas.telling);
    following.abort();
    const refusal = replicas.forbidden && problem({ status: 403, message: replicas.forbidden });
    showInstead(refusal || empty("No logs", "Logs belong to replicas, and none is running."));
  }

  return { element: card("Logs", [pods, containers, search], instead, sheet), show };
}
