import { get } from "../api.js";
import { duration, mebibytes, shape, time } from "../format.js";
import { badge, code, facts, listing, loader, section } from "../widgets.js";
import { isHeld, pathOf } from "./actions.js";
import { plots } from "./plots.js";

/** @param {any} sandbox */
function describe(sandbox) {
  return facts({
    ID: code(sandbox.id),
    Template: sandbox.template,
    Size: [shape(sandbox.allocated), `, ${mebibytes(sandbox.allocated.disk_mib)} of disk`],
    Created: time(sandbox.created_at),
    "When idle": sandbox.idle_action && `${sandbox.idle_action} after ${duration(sandbox.idle_timeout)}`,
    Volumes: sandbox.volume_mounts.map((/** @type {any} */ each) => each.mount).join(", "),
    Metadata: Object.entries(sandbox.metadata)
      .map((entry) => entry.join("="))
      .join(", "),
    Held: isHeld(sandbox) && sandbox.state_message,
    Failure: sandbox.failure_code && sandbox.state_message,
  });
}

/** @param {import("./page.js").Tab} tab */
export function overviewTab({ id, signal, onChange }) {
  const details = loader(() => get(pathOf(id)), describe);
  const history = listing(
    `${pathOf(id)}/transitions`,
    {
      Time: (each) => time(each.created_at),
      State: (each) => badge(each.to_state),
      Reason: (each) => [each.reason, each.message].filter(Boolean).join(": "),
    },
    "Nothing has happened yet.",
  );

  onChange(details.refresh);
  onChange(history.refresh);
  return [plots(id, signal), section("Details", details.element), section("History", history.element)];
}
