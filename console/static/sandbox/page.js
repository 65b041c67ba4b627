// One sandbox: its state and its actions above, and one of its tabs below.
import { get, operate, url } from "../api.js";
import { h } from "../dom.js";
import { onEvents } from "../live.js";
import { button, empty, heading, loader } from "../widgets.js";
import { lifecycleButtons, nameOf, pathOf, stateBadge } from "./actions.js";
import { checkpointsTab } from "./checkpoints.js";
import { filesTab } from "./files.js";
import { networkTab } from "./network.js";
import { overviewTab } from "./overview.js";
import { terminalTab } from "./terminal.js";

/**
 * @typedef {object} Tab
 * @property {string} id
 * @property {string[]} path What follows the tab's name in the address.
 * @property {AbortSignal} signal
 * @property {(refresh: () => Promise<unknown>) => void} onChange Calls that when the sandbox may have changed.
 */

/** @type {Record<string, (tab: Tab) => import("../dom.js").Child>} */
const TABS = {
  Overview: overviewTab,
  Terminal: terminalTab,
  Files: filesTab,
  Network: networkTab,
  Checkpoints: checkpointsTab,
};

/** @param {import("../main.js").View} view */
export function sandboxPage({ path: [id, current = "overview", ...path], signal }) {
  /** @type {(() => Promise<unknown>)[]} */
  const refreshes = [];
  const refresh = () => Promise.all(refreshes.map((each) => each()));

  async function fork() {
    const { results } = await operate("POST", `${pathOf(id)}:fork`, { count: 1 });
    location.hash = url`#/sandboxes/${results[0].sandbox_id}`;
  }

  const head = loader(
    () => get(pathOf(id)),
    (sandbox) =>
      heading(
        [h("span", {}, nameOf(sandbox)), stateBadge(sandbox)],
        sandbox.state === "running" && button("Fork", fork),
        lifecycleButtons(sandbox, refresh, () => location.assign("#/sandboxes")),
      ),
  );
  refreshes.push(head.refresh);
  onEvents(signal, refresh);

  const links = Object.keys(TABS).map((title) => {
    const name = title.toLowerCase();
    return h("a", { href: url`#/sandboxes/${id}/${name}`, "aria-current": name === current && "page" }, title);
  });
  const show = Object.entries(TABS).find(([title]) => title.toLowerCase() === current)?.[1];
  return [
    head.element,
    h("nav", { class: "tabs", "aria-label": "Sandbox" }, links),
    show ? show({ id, path, signal, onChange: (each) => refreshes.push(each) }) : empty("There is no such tab."),
  ];
}
