// API keys, and the subscriptions whose quotas they use.

import { post, remove } from "../api.js";
import { h } from "../dom.js";
import { period, sentence, whole } from "../format.js";
import { live } from "../live.js";
import { ask, tell } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { card, copyable, empty, field, heading, options, pill, table, toast, when } from "../parts/widgets.js";

const KEY_TONES = { active: "good", revoked: "off", expired: "warn" };
const PHASE_TONES = { Active: "good", Pending: "busy", Degraded: "warn" };
const LIFETIMES = [["", "The longest allowed"], ["1d", "1 day"], ["7d", "7 days"], ["30d", "30 days"]];

export function keysPage(signal) {
  let subscriptions = [];
  const keys = live("/keys", signal, renderKeys, { seconds: 5 });
  const quotas = live("/subscriptions", signal, renderQuotas, { seconds: 5 });

  function renderQuotas({ items }) {
    subscriptions = items;
    keys.draw();
    const none = empty("No subscriptions", "A MaaSSubscription gives its users a quota of tokens, and a key belongs to one.");
    return card("Subscriptions and quotas", null, items.length ? table(QUOTAS, items) : none);
  }

  function renderKeys({ items, more, administrator }) {
    const onclick = () => askForKey(subscriptions, administrator, keys.refresh);
    const create = h("button.primary", { onclick, disabled: !subscriptions.length }, icon("add"), "New key");
    const none = empty("No keys", "A key lets a program call the models of one subscription.");
    return [
      card(administrator ? "All keys" : "Your keys", create, items.length ? keyTable(items, keys.refresh) : none),
      more && h("small", `These are the newest ${items.length}.`),
    ];
  }

  return h("div.stack", heading("API keys", "Who may call offered models, and how much"), keys.element, quotas.element);
}

function keyTable(items, refresh) {
  const revoke = (key) =>
    key.status === "active" &&
    h("button.small", { "aria-label": `Revoke ${key.name}`, onclick: () => askToRevoke(key, refresh) }, "Revoke");
  const columns = [
    ["Name", (key) => [h("b", key.name), h("small", key.id)]],
    ["User", (key) => key.username],
    ["Subscription", (key) => [key.subscription, h("small", key.tenant)]],
    ["State", (key) => pill(sentence(key.status), KEY_TONES[key.status])],
    ["Last used", (key) => (key.lastUsedAt ? when(key.lastUsedAt) : "Never"), "number quiet"],
    ["Expires", (key) => when(key.expirationDate), "number quiet"],
    ["", revoke, "number"],
  ];
  return table(columns, items, (key) => key.id);
}

function allowance([model, { rates, costPerToken }]) {
  const limits = rates.map(({ limit, seconds }) => `${whole(limit)} tokens in ${period(seconds)}`);
  return h("div", model, h("small", [...limits, costPerToken && `${costPerToken} a token`].filter(Boolean).join(" · ")));
}

const QUOTAS = [
  ["Subscription", (each) => [h("b", each.name), h("small", each.tenant)]],
  ["For", (each) => h("p.brief", each.owners?.join(", ") ?? "You")],
  ["Quota of each user", (each) => Object.entries(each.models).map(allowance)],
  ["", (each) => each.phase && pill(each.phase, PHASE_TONES[each.phase] ?? "bad"), "number"],
];

function askForKey(subscriptions, administrator, refresh) {
  const choices = subscriptions.map(({ name, tenant }, index) => [index, tenant ? `${name} (${tenant})` : name]);
  async function act({ choice, groups = "", ...fields }) {
    const { name: subscription, tenant } = subscriptions[choice];
    groups = groups.split(",").map((each) => each.trim()).filter(Boolean);
    const { key } = await post("/keys", { ...fields, user: fields.user?.trim(), groups, subscription, tenant });
    refresh();
    tell("Your new key", h("p", "Copy it now. It cannot be shown again."), copyable(key, "key", "boxed"));
  }
  const content = [
    field("Name", h("input", { name: "name", required: true, maxlength: 128 })),
    administrator && field("User", h("input", { name: "user", required: true }), "Whom the key stands for."),
    administrator && field("Groups", h("input", { name: "groups" }), "Theirs, with commas between."),
    field("Subscription", h("select", { name: "choice" }, options(choices))),
    field("Lifetime", h("select", { name: "expiresIn" }, options(LIFETIMES))),
  ];
  ask({ title: "New API key", content, verb: "Create", act });
}

function askToRevoke(key, refresh) {
  async function act() {
    toast(sentence((await remove(`/keys/${key.id}`)).message));
    refresh();
  }
  const content = h("p", "Programs that use it are refused from now on. This cannot be undone.");
  ask({ title: `Revoke ${key.name}?`, content, verb: "Revoke", tone: "bad", act });
}
