import { svg } from "../dom.js";

const PATHS = {
  isvc: "M8 1.75 13.5 4.75v6.5L8 14.25 2.5 11.25v-6.5ZM2.5 4.75 8 7.75l5.5-3M8 7.75v6.5",
  llmisvc: "M2.25 3h11.5v8H7.5l-3 2.75V11H2.25ZM5 6h6M5 8.25h3.5",
  ig: "M1.75 6.25h3.5v3.5h-3.5ZM10.75 2h3.5v3.5h-3.5ZM10.75 10.5h3.5V14h-3.5ZM5.25 8H8M10.75 3.75H8v8.5h2.75",
  copy: "M5.75 5.75h8v8h-8ZM10.25 3.5V2.25h-8v8H3.5",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5.5l3.6-2M8 9l5.5-3M8 12.5l5.6-3",
  keyboard: "M1.5 4h13v8.5h-13ZM4.25 6.75h.01M6.75 6.75h.01M9.25 6.75h.01M11.75 6.75h.01M5 9.75h6",
  leave: "M6.5 2.5h-4v11h4M10.5 5l3 3-3 3M13.5 8H6",
  start: "M4.5 2.75v10.5L13 8Z",
  stop: "M3.75 3.75h8.5v8.5h-8.5Z",
  restart: "M13.25 8A5.25 5.25 0 1 1 11.5 4.1M12.5 1.75v3h-3",
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7.25a3.5 3.5 0 0 1 0 7H6",
  promote: "M8 13.5v-11M3.5 7 8 2.5 12.5 7",
  add: "M8 3v10M3 8h10",
};

export const icon = (name) => svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
