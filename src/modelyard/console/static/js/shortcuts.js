import { h } from "./dom.js";
import { tell } from "./parts/dialogs.js";
import { table } from "./parts/widgets.js";
import { switchTheme } from "./theme.js";

const SHORTCUTS = {
  s: ["Services", () => (location.hash = "#/")],
  a: ["API keys", () => (location.hash = "#/keys")],
  u: ["Usage", () => (location.hash = "#/usage")],
  "/": ["Search this page", () => document.querySelector("input[type=search]")?.focus()],
  j: ["Next service, or tab", () => move(1)],
  k: ["Previous service, or tab", () => move(-1)],
  t: ["Light or dark", switchTheme],
  "?": ["This list", showShortcuts],
};

export function showShortcuts() {
  const columns = [["Key", ([key]) => h("kbd", key)], ["Does", ([, [meaning]]) => meaning]];
  tell("Keyboard shortcuts", table(columns, Object.entries(SHORTCUTS)));
}

export function onShortcut(event) {
  const isTaken = event.target.closest("input, textarea, select") || document.querySelector("dialog");
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  SHORTCUTS[event.key][1]();
}

function move(step) {
  const tabs = [...document.querySelectorAll(".tabs a")];
  tabs[tabs.findIndex((tab) => tab.ariaCurrent) + step]?.click();
  const rows = [...document.querySelectorAll(".opens")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}
