// What can be done with a sandbox in each of its states.
import { operate, url } from "../api.js";
import { confirmed } from "../dialogs.js";
import { badge, button } from "../widgets.js";

/** @type {Record<string, string[]>} */
const VERBS = {
  running: ["Pause", "Suspend", "Stop"],
  paused: ["Wake", "Suspend", "Stop"],
  suspended: ["Wake", "Stop"],
  stopped: ["Start"],
  failed: ["Start"],
};

/** @param {any} sandbox */
export const nameOf = (sandbox) => sandbox.name || "Unnamed";

/** @param {any} sandbox */
export const isHeld = (sandbox) => sandbox.state_reason === "storage_full";

/** @param {any} sandbox */
export const stateBadge = (sandbox) => badge(isHeld(sandbox) ? "held" : sandbox.state);

/** @param {string} id */
export const pathOf = (id) => url`/v1/sandboxes/${id}`;

/**
 * @param {any} sandbox
 * @param {() => unknown} afterwards
 * @param {() => unknown} afterDeletion
 */
export function lifecycleButtons(sandbox, afterwards, afterDeletion = afterwards) {
  const path = pathOf(sandbox.id);
  const what = sandbox.name || sandbox.id;

  /** @param {string} verb */
  function control(verb) {
    const act = () => operate("POST", `${path}:${verb.toLowerCase()}`).then(afterwards);
    if (verb !== "Stop") return button(verb, act);
    return Object.assign(confirmed(verb, what, "Its processes and its memory are lost. Its disk is kept.", act), {
      className: "",
    });
  }

  return [
    VERBS[sandbox.state]?.map(control),
    confirmed("Delete", what, "Its disk and its checkpoints are deleted too.", () =>
      operate("DELETE", path).then(afterDeletion),
    ),
  ];
}
