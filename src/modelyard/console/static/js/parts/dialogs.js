import { h } from "../dom.js";
import { problem } from "./widgets.js";

function open(title, form) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  form.prepend(h("h2", title));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function tell(title, ...content) {
  const close = h("button.primary", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Done");
  const dialog = open(title, h("div.stack", content, h("div.row.end", close)));
}

/** Stays open, with the error, until `act(fields)` succeeds or the user gives up. */
export function ask({ title, content, verb, tone, act }) {
  const failure = h("div", { hidden: true });
  const confirm = h("button.primary", { class: tone }, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      failure.replaceChildren(problem(error));
      failure.hidden = confirm.disabled = false;
    }
  }
  const dialog = open(title, h("form.stack", { onsubmit }, content, failure, h("div.row.end", cancel, confirm)));
}
