// Building and updating elements. Strings only ever become text, and the CSP forbids every way to parse HTML.

const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit", "onkeydown"];

/** `tag` may have classes, as in "div.card.tile". The attributes may be left out. */
export const h = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) =>
  build((name) => document.createElementNS("http://www.w3.org/2000/svg", name), tag, rest);

function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (isShown(value)) element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...nodes(rest));
  return element;
}

const isShown = (value) => value !== null && value !== undefined && value !== false;
const nodes = (children) =>
  children
    .flat(Infinity)
    .filter((child) => isShown(child) && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

/** Give `parent` these children, changing only what differs, so that focus, selection and scrolling survive. */
export function update(parent, ...children) {
  const wanted = nodes(children);
  const present = [...parent.childNodes];
  const keyed = new Map(present.filter(keyOf).map((node) => [keyOf(node), node]));
  const others = present.filter((node) => !keyOf(node));
  const kept = wanted.map((next) => {
    const old = keyOf(next) ? keyed.get(keyOf(next)) : others.shift();
    return old?.nodeName === next.nodeName ? patched(old, next) : next;
  });
  const staying = new Set(kept);
  for (const node of present) if (!staying.has(node)) node.remove();
  kept.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

const keyOf = (node) => node.dataset?.key;

function patched(old, next) {
  if (old instanceof Text) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of HANDLERS) old[handler] = next[handler];
  update(old, [...next.childNodes]);
  return old;
}
