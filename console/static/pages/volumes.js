import { get, operate, url } from "../api.js";
import { ask, confirmed, field } from "../dialogs.js";
import { h } from "../dom.js";
import { mebibytes, time } from "../format.js";
import { badge, button, code, heading, loader, table } from "../widgets.js";

async function load() {
  const volumes = [];
  for (let query = ""; ; ) {
    const page = await get(`/v1/volumes${query}`);
    volumes.push(...page.volumes);
    if (!page.next_after) return volumes;
    query = url`?after=${page.next_after}`;
  }
}

export function volumesPage() {
  function create() {
    const fields = [
      field("Name", "name", { required: true }),
      field("Size, GiB", "size", { type: "number", min: 1, value: 1, required: true }),
    ];
    ask("New volume", fields, "Create", ({ name, size }) =>
      operate("POST", "/v1/volumes", { name, size_gib: Number(size) }).then(list.refresh),
    );
  }

  /** @param {any} volume */
  const remove = (volume) => operate("DELETE", url`/v1/volumes/${volume.volume_id}`).then(list.refresh);

  /** @type {import("../widgets.js").Columns} */
  const columns = {
    Name: (each) => [each.name ?? "Unnamed", h("small", {}, code(each.volume_id))],
    State: (each) => badge(each.state),
    Size: (each) => mebibytes(each.size_mib),
    "Mounted at": (each) => each.sandbox_id && h("a", { href: url`#/sandboxes/${each.sandbox_id}` }, each.mount),
    Created: (each) => time(each.created_at),
    "": (each) => confirmed("Delete", each.name ?? each.volume_id, "Its files are lost.", () => remove(each)),
  };
  const list = loader(load, (volumes) =>
    table(columns, volumes, "There are no volumes. A volume's files outlive its sandboxes."),
  );
  return [heading("Volumes", button("New volume", create, "primary")), list.element];
}
