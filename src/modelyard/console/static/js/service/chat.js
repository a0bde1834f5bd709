// A conversation with an LLM. What it says is shown as plain text.

import { h } from "../dom.js";
import { amount, duration, plural } from "../format.js";
import { card, empty, field, options, problem } from "../parts/widgets.js";
import { keyField, keyInput } from "./calls.js";
import { complete } from "./completions.js";

export function chat(api, signal, models) {
  const model = h("select", options(models));
  const system = h("textarea", { rows: 3, placeholder: "None" });
  const longest = h("input", { type: "number", min: 1, placeholder: "The model's own" });
  const temperature = h("input", { type: "number", min: 0, max: 2, step: "any", placeholder: "The model's own" });
  const key = keyInput();
  const turns = h("div.turns", { role: "log", tabindex: 0, "aria-label": "Conversation" });
  const draft = h("textarea", { rows: 2, placeholder: "Write a message", "aria-label": "Message", onkeydown });
  const button = h("button.primary", "Send");
  let [messages, pending] = [[], null];

  function clear() {
    pending?.abort();
    messages = [];
    turns.replaceChildren(empty("Say something", "Enter sends, and Shift+Enter starts a new line."));
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!pending) form.requestSubmit();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (pending) return pending.abort();
    if (!draft.value.trim()) return;
    const [asked, history] = [{ role: "user", content: draft.value }, messages];
    const request = {
      model: model.value,
      messages: [...(system.value ? [{ role: "system", content: system.value }] : []), ...history, asked],
      max_tokens: longest.value ? longest.valueAsNumber : undefined,
      temperature: temperature.value ? temperature.valueAsNumber : undefined,
    };
    turns.querySelector(".empty")?.remove();
    turns.append(h("div.turn.user", h("p", asked.content)));
    [draft.value, button.textContent, pending] = ["", "Stop", new AbortController()];
    const content = await answer(api, request, key.value, AbortSignal.any([signal, pending.signal]), turns);
    [button.textContent, pending] = ["Send", null];
    // Chat templates want turns to alternate, so a question with no answer goes back to be asked again.
    if (content) history.push(asked, { role: "assistant", content });
    else draft.value ||= asked.content;
  }

  const settings = h(
    "div.body.stack",
    field("Model", model),
    field("System prompt", system),
    field("Most tokens in a reply", longest),
    field("Temperature", temperature),
    keyField(key),
  );
  const form = h(
    "form.chat",
    { onsubmit },
    card("Chat", h("button.small", { type: "button", onclick: clear }, "Clear"), turns, h("div.composer", draft, button)),
    card("Settings", null, settings),
  );
  clear();
  return form;
}

/** Streams the reply into `turns`, and gives what was said. */
async function answer(api, request, key, signal, turns) {
  const [thought, said] = [h("p.thinking"), h("p.said")];
  const turn = h("div.turn.assistant", { "aria-busy": "true" }, thought, said);
  const began = performance.now();
  let first;

  function add(parent, content) {
    const atBottom = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 40;
    parent.append(content);
    if (atBottom) turns.scrollTop = turns.scrollHeight;
  }

  function onDelta({ content, reasoning, reasoning_content: older }) {
    if (content || reasoning || older) first ??= performance.now();
    if (reasoning || older) add(thought, reasoning || older);
    if (content) add(said, content);
  }

  turns.append(turn);
  turns.scrollTop = turns.scrollHeight;
  try {
    add(turn, h("small", figures(await complete(api, request, { key, signal, onDelta }), began, first)));
  } catch (error) {
    add(turn, signal.aborted ? h("small", "Stopped") : problem(error, "No answer"));
  }
  turn.ariaBusy = "false";
  return said.textContent;
}

function figures({ usage, reason, left }, began, first) {
  const tokens = usage?.completion_tokens;
  const facts = [
    first && `First token in ${duration((first - began) / 1000)}`,
    tokens && plural(tokens, "token"),
    tokens > 1 && first && `${amount((1000 * (tokens - 1)) / (performance.now() - first))} a second`,
    reason === "length" && "cut at the limit",
    left && `about ${left} left of the quota`,
  ];
  return facts.filter(Boolean).join(" · ");
}
