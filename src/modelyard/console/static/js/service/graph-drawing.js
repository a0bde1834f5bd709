// A graph as a picture, with the steps that a request took lit up.

import { pathOf } from "../api.js";
import { svg } from "../dom.js";
import { duration } from "../format.js";
import { layOut } from "./graph-layout.js";

const [WIDTH, HEIGHT, COLUMN, ROW, MARGIN] = [180, 54, 400, 76, 4];

const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const corner = (box) => [MARGIN + box.column * COLUMN, MARGIN + box.row * ROW];
const hasFailed = (call) => call && !(call.status >= 200 && call.status < 300);

/** `services` are those of the namespace. `trace` has the labels of the `steps` taken, and the `calls` answered. */
export function drawing(nodes, services, trace) {
  const { boxes, links, rows, columns } = layOut(nodes);
  const callOf = (label) => trace?.calls.findLast((call) => call.step === label);
  const taken = links.filter(({ label }) => trace?.steps.includes(label) || callOf(label));
  const isLit = (box) => trace && (box.name === "root" || taken.some(({ to }) => to === box));
  const style = (lit, label) => lit && (hasFailed(callOf(label)) ? "lit bad" : "lit");
  const shown = (box) =>
    box.node ? router(box, style(isLit(box))) : callee(box, style(isLit(box), box.label), services, callOf(box.label));
  return svg(
    "svg",
    {
      class: trace && "traced",
      width: (columns - 1) * COLUMN + WIDTH + 2 * MARGIN,
      height: (Math.max(rows, 1) - 1) * ROW + HEIGHT + 2 * MARGIN,
      role: "group",
      "aria-label": "The graph's steps",
    },
    // Lit links come last, so that they lie on top.
    links.filter((each) => !taken.includes(each)).map((each) => link(each)),
    taken.map((each) => link(each, style(true, each.label))),
    boxes.map(shown),
  );
}

function link({ from, to, step, index, label }, style) {
  const [[left, top], [x2, y]] = [corner(from), corner(to)];
  const [x1, y1, y2] = [left + WIDTH, top + HEIGHT / 2, y + HEIGHT / 2];
  const own = { Sequence: `${index + 1}.`, Splitter: `${step.weight ?? 0}%` }[from.node.routerType];
  const text = [own, step.name, step.condition && `if ${step.condition}`].filter(Boolean).join(" ");
  return svg(
    "g.step",
    { class: style, "data-key": label },
    svg("title", text || label),
    svg("path", { d: `M${x1},${y1}C${x1 + 36},${y1} ${x1 + 24},${y2} ${x1 + 64},${y2}H${x2}` }),
    svg("text.minor", { x: x2 - 10, y: y2 - 8, "text-anchor": "end" }, cut(text, 26)),
  );
}

function contents(box, title, subtitle) {
  const [x, y] = corner(box);
  return [
    svg("title", `${title}: ${subtitle}`),
    svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: box.node ? HEIGHT / 2 : 10 }),
    svg("text", { x: x + (box.node ? 24 : 14), y: y + 23 }, cut(title, 18)),
    svg("text.minor", { x: x + (box.node ? 24 : 14), y: y + 40 }, cut(subtitle, 26)),
  ];
}

const router = (box, style) => svg("g.box.router", { class: style }, contents(box, box.name, box.node.routerType));

function callee(box, style, services, call) {
  const { serviceName, serviceUrl, nodeName } = box.step;
  const service = services.find((each) => each.name === serviceName);
  const outcome = call && `${call.status ?? "No answer"} · ${duration(call.ms / 1000)}`;
  const subtitle = outcome ?? service?.state ?? (serviceUrl ? "URL" : "Service");
  const parts = contents(box, serviceName ?? serviceUrl?.replace(/^\w+:\/\//, "") ?? nodeName ?? "", subtitle);
  if (!service) return svg("g.box", { class: style }, parts);
  const [x, y] = corner(box);
  const state = svg("circle", { class: service.tone, cx: x + WIDTH - 16, cy: y + 18, r: 4 });
  return svg("a.box", { class: style, href: `#${pathOf(service)}` }, parts, state);
}
