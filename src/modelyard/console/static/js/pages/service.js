// One service or graph: its heading, and one of its tabs.

import { pathOf } from "../api.js";
import { h, update } from "../dom.js";
import { poll } from "../live.js";
import { copyable, loading, notice, pill, problem } from "../parts/widgets.js";
import { actions } from "../service/actions.js";
import { graphTab } from "../service/graph.js";
import { logsTab } from "../service/logs.js";
import { overviewTab } from "../service/overview.js";
import { playgroundTab } from "../service/playground.js";
import { eventsTab, manifestTab } from "../service/records.js";
import { KINDS } from "./services.js";

// A tab takes `{signal, api, service, query, refresh}`. It gives its element, and may follow the service with `show`.
const RECORDS = { events: ["Events", eventsTab], manifest: ["Manifest", manifestTab] };
const GRAPH_TABS = { "": ["Graph", graphTab], ...RECORDS };
const SERVICE_TABS = {
  "": ["Overview", overviewTab],
  playground: ["Playground", playgroundTab],
  logs: ["Logs", logsTab],
  ...RECORDS,
};

// So that a change of tab shows at once.
let last;

export function servicePage(signal, named, tabName, query) {
  const path = pathOf(named);
  const tabs = named.kind === "ig" ? GRAPH_TABS : SERVICE_TABS;
  const chosen = Object.hasOwn(tabs, tabName) ? tabName : "";
  const link = ([name, [text]]) => h("a", { href: `#${path}/${name}`, "aria-current": name === chosen && "page" }, text);
  const [head, nav] = [h("div.stack"), h("nav.tabs", { "aria-label": "Views" }, Object.entries(tabs).map(link))];
  const body = h("div", loading());
  let [service, tab] = [];

  function show(fresh) {
    last = service = fresh;
    nav.hidden = body.hidden = false;
    update(head, headOf(service, refresh));
    if (!tab) {
      tab = tabs[chosen][1]({ signal, api: `/services${path}`, service, query, refresh });
      body.replaceChildren(tab.element);
    }
    tab.show?.(service);
  }

  function fail(error) {
    const isGone = !service || (error.status >= 400 && error.status < 500);
    nav.hidden = body.hidden = isGone;
    if (isGone) update(head, crumbs(named), h("h1", named.name), problem(error));
    else update(head, headOf(service, refresh), problem(error, "This may be out of date"));
  }

  const refresh = poll(`/services${path}`, signal, show, fail);
  if (last && pathOf(last) === path) show(last);
  else update(head, h("div.stack.tight", crumbs(named), h("h1", named.name)));
  return h("div.stack", head, nav, body);
}

const crumbs = ({ namespace }) => h("small", h("a", { href: "#/" }, "Services"), ` / ${namespace}`);

function headOf(service, refresh) {
  const { route, tone, reason, message } = service;
  const tags = [KINDS[service.kind], service.serves, route?.closed && "Needs a token", route?.private && "Private"];
  const title = h(
    "div.row",
    h("h1", service.name),
    pill(service.state, tone),
    tags.filter(Boolean).map((text) => h("span.tag", text)),
  );
  const logs = tone === "bad" && service.replicas.telling && h("a", { href: `#${pathOf(service)}/logs` }, "Read its log");
  return [
    h(
      "div.stack.tight",
      crumbs(service),
      h("div.row.spread", title, h("div.row", actions(service, refresh))),
      service.url && copyable(service.url, "URL", "quiet"),
    ),
    message && notice(tone, reason || service.state, message, logs),
  ];
}
