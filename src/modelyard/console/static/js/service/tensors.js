// A form for one row of each input that a model's V2 metadata lists.

import { h } from "../dom.js";
import { field } from "../parts/widgets.js";

const MOST_FIELDS = 64;
const MOST_VALUES = 200_000;

/** `fieldsets` are the form, and `body()` is the request that it now describes, as JSON. */
export function tensorForm(inputs) {
  const tensors = inputs.map(tensor);
  return {
    fieldsets: tensors.map((each) => each.fieldset),
    body: () => `{"inputs": [${tensors.map((each) => each.json()).join(", ")}]}`,
  };
}

function tensor({ name, datatype, shape }) {
  const sizes = shape.map((size) => (size < 0 ? 1 : size));
  const count = sizes.reduce((product, size) => product * size, 1);
  const controls = count <= MOST_FIELDS ? Array.from({ length: count }, () => control(datatype)) : null;
  const blank = { BYTES: '""', BOOL: "false" }[datatype] ?? "0";
  const fields = controls
    ? h("div.features", controls.map((each, index) => field(count > 1 ? `Value ${index + 1}` : "Value", each)))
    : h("small", `Its ${count} values are too many for a form. Edit them in the request body.`);
  const values = () => controls?.map((each) => literal(datatype, each.value)) ?? Array(Math.min(count, MOST_VALUES)).fill(blank);
  const head = JSON.stringify({ name, shape: sizes, datatype }).slice(0, -1);
  return {
    fieldset: h("fieldset", h("legend", String(name), " ", h("small", `${datatype} [${shape.join(", ")}]`)), fields),
    json: () => `${head}, "data": [${values().join(", ")}]}`,
  };
}

function control(datatype) {
  if (datatype === "BOOL") return h("select", h("option", "false"), h("option", "true"));
  if (datatype === "BYTES") return h("input");
  return h("input", { type: "number", step: datatype.includes("INT") ? 1 : "any", value: 0, required: true });
}

function literal(datatype, text) {
  if (datatype === "BYTES") return JSON.stringify(text);
  if (datatype === "BOOL") return text;
  // A 64-bit integer has more digits than a Number holds.
  return String(/^-?\d+$/.test(text) ? BigInt(text) : Number(text));
}
