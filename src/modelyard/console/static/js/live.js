// Keeping part of a page up to date, while the page is open and in view.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { loading, problem } from "./parts/widgets.js";

/** Read `path`, or what it returns, every few seconds. Returns a function that reads it at once. */
export function poll(path, signal, onData, onError, seconds = 2) {
  let timer;
  let latest;
  async function read() {
    clearTimeout(timer);
    const turn = (latest = Symbol());
    const isWanted = () => turn === latest && !signal.aborted;
    await get(typeof path === "function" ? path() : path, signal).then(
      (data) => isWanted() && onData(data),
      (error) => isWanted() && onError(error),
    );
    if (isWanted() && !document.hidden) timer = setTimeout(read, seconds * 1000);
  }
  document.addEventListener("visibilitychange", () => document.hidden || read(), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  read();
  return read;
}

/** An element that shows `render(data)`. Through an outage it keeps what it last had, under a notice. */
export function live(path, signal, render, { seconds, refused = problem, data } = {}) {
  const element = h("div.stack");
  let failure;
  function draw() {
    const notice = failure && h("div", { "data-key": "failure" }, (data ? outage : refused)(failure));
    update(element, notice, data ? render(data) : !failure && loading());
  }
  function onData(fresh) {
    [data, failure] = [fresh, null];
    draw();
  }
  function onError(error) {
    failure = error;
    if (error.status >= 400 && error.status < 500) data = null;
    draw();
  }
  draw();
  return { element, draw, refresh: poll(path, signal, onData, onError, seconds) };
}

const outage = (error) => problem(error, "This may be out of date");
