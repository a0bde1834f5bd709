// The bar at the top, and the page that the address names.

import { signOut } from "./api.js";
import { h, update } from "./dom.js";
import { keysPage } from "./pages/keys.js";
import { servicePage } from "./pages/service.js";
import { KINDS, servicesPage } from "./pages/services.js";
import { usagePage } from "./pages/usage.js";
import { empty, iconButton } from "./parts/widgets.js";
import { onShortcut, showShortcuts } from "./shortcuts.js";
import { switchTheme } from "./theme.js";

const SECTIONS = { "": ["Services", servicesPage], keys: ["API keys", keysPage], usage: ["Usage", usagePage] };

export const brand = () => h("a.brand", { href: "#/" }, h("img", { src: "icon.svg", alt: "", width: 26 }), "modelyard");

/** It runs until `ended`. */
export function shell(about, ended) {
  const nav = h("nav", { "aria-label": "Sections" });
  const main = h("main", { tabindex: -1 });
  let leaving = new AbortController();

  function show() {
    leaving.abort();
    leaving = new AbortController();
    const [section, title, page] = find(AbortSignal.any([leaving.signal, ended]), about);
    const link = ([path, [text]]) => h("a", { href: `#/${path}`, "aria-current": path === section && "page" }, text);
    update(nav, Object.entries(SECTIONS).map(link));
    document.title = `${title} · modelyard`;
    const wasOnTab = document.activeElement.closest(".tabs");
    main.replaceChildren(page);
    ((wasOnTab && main.querySelector(".tabs [aria-current]")) || main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  addEventListener("hashchange", show, { signal: ended });
  addEventListener("keydown", onShortcut, { signal: ended });
  show();
  const bar = h(
    "div",
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    brand(),
    nav,
    h("span.who", { title: `${about.user}, on modelyard ${about.version}` }, about.user),
    iconButton("keyboard", "Keyboard shortcuts", showShortcuts),
    iconButton("theme", "Switch between light and dark", switchTheme),
    iconButton("leave", "Sign out", signOut),
  );
  return [h("header.top", bar), main];
}

function find(signal, about) {
  const [path, query] = location.hash.slice(2).split("?");
  const [first, namespace, name, tab = ""] = path.split("/");
  if (Object.hasOwn(SECTIONS, first)) {
    const [title, page] = SECTIONS[first];
    return [first, title, page(signal, about)];
  }
  if (Object.hasOwn(KINDS, first) && name) {
    return ["", name, servicePage(signal, { kind: first, namespace, name }, tab, new URLSearchParams(query))];
  }
  return [null, "Not found", empty("There is no such page", "Check the address.", h("a", { href: "#/" }, "All services"))];
}
