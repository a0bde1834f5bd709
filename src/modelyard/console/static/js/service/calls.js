// Calling a model through the console, and showing what came back.

import { send } from "../api.js";
import { h, update } from "../dom.js";
import { duration, prettyJson } from "../format.js";
import { card, copyButton, empty, field, loading, pill, problem } from "../parts/widgets.js";

const MOST_SHOWN = 200_000;

/** Gives the Response, and the model's own status. */
export async function callModel(api, call, { model, body, key, signal }) {
  const query = model ? `?${new URLSearchParams({ model })}` : "";
  const headers = key ? { "X-Model-Key": key.trim() } : {};
  const response = await send("POST", `${api}/calls/${call}${query}`, { body, headers, signal });
  return { response, status: Number(response.headers.get("X-Model-Status")) };
}

export const keyInput = () => h("input", { type: "password", autocomplete: "off", pattern: "\\s*[!-~]*\\s*" });
export const keyField = (input) => field("API key", input, "Sent in place of your own token.");

/** Two cards: a JSON request, and its reply. `route(request)` gives the `call` and `model` for a parsed request. */
export function exchange({ api, signal, editor, above, route, onReply }) {
  const [key, button] = [keyInput(), h("button.primary", "Send")];
  const reply = h("div.stack", { "aria-live": "polite" });
  const show = (tools, content) => update(reply, card("Reply", tools, h("div.body", content)));
  let pending = new AbortController();

  async function ask(request) {
    pending.abort();
    const own = (pending = new AbortController());
    show(null, loading());
    const began = performance.now();
    try {
      const { call, model } = route(request);
      const stop = AbortSignal.any([signal, own.signal]);
      const { response, status } = await callModel(api, call, { model, body: editor.value, key: key.value, signal: stop });
      const text = await response.text();
      const took = h("small", duration((performance.now() - began) / 1000));
      const shown = text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)}\n… copy it for the rest` : prettyJson(text);
      show([pill(status, status < 400 ? "good" : "bad"), took, copyButton(text, "reply")], h("pre.answer", { tabindex: 0 }, shown));
      onReply?.(response);
    } catch (error) {
      if (error.name !== "AbortError") show(null, problem(error));
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    try {
      ask(JSON.parse(editor.value));
    } catch (error) {
      show(null, problem(error, "The request is not JSON"));
    }
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  const form = h(
    "form.body.stack",
    { onsubmit, onkeydown },
    above,
    field("Request body", editor),
    h("details", h("summary", "Credentials"), keyField(key)),
    h("div.row", button, h("small", "or ", h("kbd", "Ctrl"), " ", h("kbd", "Enter"))),
  );
  show(null, empty("No reply yet", "Send a request to see what it answers."));
  return h("div.halves", card("Request", null, form), reply);
}

export const jsonEditor = (rows, text) => h("textarea.code", { rows, spellcheck: "false" }, prettyJson(text));
