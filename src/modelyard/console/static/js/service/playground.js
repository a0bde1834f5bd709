// Trying a service: a chat for an LLM, and otherwise a form made from its model's metadata.

import { h, update } from "../dom.js";
import { prettyJson } from "../format.js";
import { empty, field, loading, options } from "../parts/widgets.js";
import { callModel, exchange, jsonEditor } from "./calls.js";
import { chat } from "./chat.js";
import { tensorForm } from "./tensors.js";

const V1_REQUEST = '{"instances": [[0]]}';

export function playgroundTab({ signal, api }) {
  const element = h("div");
  let isOpen = false;
  function show(service) {
    const { route } = service;
    if (isOpen) return;
    if (route?.private) return update(element, obstacle("It is private", "Only other workloads may call it."));
    if (!route || !service.ready) {
      return update(element, obstacle("It is not serving", "The playground opens once it is."));
    }
    isOpen = true;
    const models = route.models.length ? route.models : [service.name];
    element.replaceChildren((route.openai ? chat : predictions)(api, signal, models));
  }
  return { element, show };
}

const obstacle = (title, text) => h("div.card", empty(title, text));

function predictions(api, signal, models) {
  const editor = jsonEditor(10, V1_REQUEST);
  const model = h("select", { onchange: describe }, options(models));
  const inputs = h("div.stack");

  async function describe() {
    inputs.replaceChildren(loading());
    const form = await readForm(api, model.value, signal).catch(() => null);
    inputs.oninput = form && (() => (editor.value = prettyJson(form.body())));
    inputs.oninput?.();
    const advice = 'The model does not describe its inputs. Write a V1 request, with "instances", or a V2 one, with "inputs".';
    inputs.replaceChildren(...(form?.fieldsets ?? [h("p.quiet", advice)]));
  }

  describe();
  const route = (request) => ({ call: request?.inputs?.[0]?.datatype ? "infer" : "predict", model: model.value });
  return exchange({ api, signal, editor, route, above: [models.length > 1 && field("Model", model), inputs] });
}

async function readForm(api, model, signal) {
  const { inputs } = await (await callModel(api, "metadata", { model, signal })).response.json();
  return inputs?.length ? tensorForm(inputs) : null;
}
