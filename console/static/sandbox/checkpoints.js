import { call, operate, url } from "../api.js";
import { ask, confirmed, field, optional } from "../dialogs.js";
import { shape, time } from "../format.js";
import { badge, button, code, listing, notify, section } from "../widgets.js";
import { pathOf } from "./actions.js";

/** @param {import("./page.js").Tab} tab */
export function checkpointsTab({ id, onChange }) {
  const path = pathOf(id);

  /** @param {any} checkpoint */
  function actions(checkpoint) {
    const name = checkpoint.label ?? "this checkpoint";
    const rollBack = () => operate("POST", `${path}:rollback`, { snapshot_name: checkpoint.id, auto_restart: true });
    const remove = () => call("DELETE", path + url`/snapshots/${checkpoint.id}`);
    return [
      confirmed("Roll back", `to ${name}`, "All that has happened since is lost.", () =>
        rollBack().then(() => notify("Rolled back.")),
      ),
      confirmed("Delete", name, "Sandboxes that were made from it run on.", () => remove().then(list.refresh)),
    ];
  }

  function create() {
    ask("New checkpoint", field("Label", "label"), "Save", async ({ label }) => {
      await operate("POST", `${path}:checkpoint`, { label: optional(label) });
      await list.refresh();
    });
  }

  const list = listing(
    `${path}/snapshots`,
    {
      Checkpoint: (each) => each.label ?? code(each.id),
      State: (each) => badge(each.state),
      Type: (each) => each.snapshot_type,
      Size: (each) => each.resources && shape(each.resources),
      Created: (each) => time(each.created_at),
      "": actions,
    },
    "There are none. A checkpoint saves memory and disk while the sandbox runs on.",
  );
  onChange(list.refresh);
  return section("Checkpoints", list.element, button("New checkpoint", create, "primary"));
}
