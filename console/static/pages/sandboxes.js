import { getAll, operate, url } from "../api.js";
import { ask, field, optional, optionalNumber } from "../dialogs.js";
import { h, refill } from "../dom.js";
import { shape, time, words } from "../format.js";
import { onEvents } from "../live.js";
import { lifecycleButtons, nameOf, stateBadge } from "../sandbox/actions.js";
import { sandboxPage } from "../sandbox/page.js";
import { policyFor } from "../sandbox/policy.js";
import { button, code, empty, heading, loader, table, toolbar } from "../widgets.js";

const STATES = ["running", "paused", "suspended", "stopped", "failed"];
const ROWS_MAX = 200;

async function create() {
  const [templates, profiles] = await Promise.all([
    getAll("/v1/templates").catch(() => []),
    getAll("/v1/egress-profiles"),
  ]);
  const built = templates.filter((template) => template.variants.length > 0).map((template) => template.name);
  const fields = [
    field("Name", "name"),
    field("Template", "template", { value: "seed", options: built.length > 0 ? built : undefined }),
    h(
      "div",
      { class: "columns" },
      field("vCPUs", "vcpu", { type: "number", min: 1, placeholder: "Default" }),
      field("Memory, MiB", "memory", { type: "number", min: 1, placeholder: "Default" }),
      field("Suspend when idle", "idle", { placeholder: "6h" }),
    ),
    field("Allowed domains", "domains", { placeholder: "api.example.com *.example.org" }),
    field("Profiles", "profiles", { hint: `Any of: ${profiles.map((profile) => profile.name).join(", ")}` }),
  ];

  ask("New sandbox", fields, "Create", async (values) => {
    const handle = await operate("POST", "/v1/sandboxes", {
      name: optional(values.name),
      template: values.template,
      resources: { vcpu: optionalNumber(values.vcpu), memory_mib: optionalNumber(values.memory) },
      idle_timeout: optional(values.idle),
      network_policy: policyFor(words(values.domains), words(values.profiles)),
    });
    location.hash = url`#/sandboxes/${handle.sandbox_id}`;
  });
}

/** @param {import("../main.js").View} view */
export function sandboxesPage(view) {
  if (view.path.length > 0) return sandboxPage(view);

  /** @type {any[]} */
  let sandboxes = [];
  const rows = h("div");
  const search = h("input", {
    type: "search",
    placeholder: "Name, ID, template or metadata",
    "aria-label": "Filter",
    oninput: draw,
  });
  const options = [h("option", { value: "" }, "Any state"), STATES.map((each) => h("option", {}, each))];
  const state = h("select", { "aria-label": "State", onchange: draw }, options);

  /** @type {import("../widgets.js").Columns} */
  const columns = {
    Name: (each) => [
      h("a", { href: url`#/sandboxes/${each.id}` }, nameOf(each)),
      h("small", { class: "clipped", title: each.id }, code(each.id)),
    ],
    State: stateBadge,
    Template: (each) => each.template,
    Size: (each) => shape(each.allocated),
    Created: (each) => time(each.created_at),
    "": (each) => lifecycleButtons(each, list.refresh),
  };

  /** @param {any} sandbox */
  function matches(sandbox) {
    const metadata = Object.entries(sandbox.metadata).map((entry) => entry.join("="));
    const text = [sandbox.name, sandbox.id, sandbox.template, ...metadata].join("\n").toLowerCase();
    return text.includes(search.value.trim().toLowerCase()) && ["", sandbox.state].includes(state.value);
  }

  function draw() {
    const found = sandboxes.filter(matches);
    const ifEmpty =
      sandboxes.length > 0
        ? "No sandbox matches the filter."
        : "There are no sandboxes yet. Create one to get a terminal.";
    refill(
      rows,
      table(columns, found.slice(0, ROWS_MAX), ifEmpty),
      found.length > ROWS_MAX &&
        empty(`These are the newest ${ROWS_MAX} of ${found.length}. Filter to find the others.`),
    );
  }

  const list = loader(
    () => getAll("/v1/sandboxes"),
    (loaded) => {
      sandboxes = loaded;
      draw();
      return rows;
    },
  );
  onEvents(view.signal, list.refresh);
  return [heading("Sandboxes", button("New sandbox", create, "primary")), toolbar(search, state), list.element];
}
