// A graph: its picture, a test request, and its charts.

import { h, update } from "../dom.js";
import { poll } from "../live.js";
import { card } from "../parts/widgets.js";
import { exchange, jsonEditor } from "./calls.js";
import { charts } from "./charts.js";
import { drawing } from "./graph-drawing.js";

export function graphTab({ signal, api, service }) {
  const picture = h("div");
  let [services, trace] = [[], null];

  function draw() {
    const hint = h("small", trace ? "The path of your last request" : "Send a request to light up its path");
    update(picture, card("Steps", hint, h("div.canvas.scrolls", drawing(service.nodes, services, trace))));
  }

  function onReply({ headers }) {
    const [steps, calls] = ["path", "trace"].map((name) => JSON.parse(headers.get(`x-modelyard-${name}`)));
    trace = calls && { steps: steps ?? [], calls };
    draw();
  }

  function onServices(listing) {
    services = listing.services;
    draw();
  }

  // Without the right to list services, the picture only lacks their states.
  poll(`/services?${new URLSearchParams({ namespace: service.namespace })}`, signal, onServices, () => {}, 4);
  const editor = jsonEditor(6, '{"instances": [[0]]}');
  const test = exchange({ api, signal, editor, route: () => ({ call: "graph" }), onReply });
  return {
    element: h("div.stack", picture, test, charts(api, signal, () => service)),
    show(fresh) {
      service = fresh;
      draw();
    },
  };
}
