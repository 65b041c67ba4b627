import { call, events, get, url } from "../api.js";
import { ask, confirmed, field, optional } from "../dialogs.js";
import { h } from "../dom.js";
import { shape, time } from "../format.js";
import { onEvents } from "../live.js";
import { badge, button, code, facts, heading, listing, loader, problem, section } from "../widgets.js";

const EXAMPLE = "FROM template://seed\nRUN echo hello > /etc/greeting\n";
const LOG_LINES_MAX = 5000;

/** @param {{ state: string, queued: boolean }} found */
function stateOf(found) {
  return badge(found.queued ? "queued" : found.state);
}

function build(name = "") {
  const fields = [
    field("Name", "name", { value: name, required: true }),
    field("Dockerfile", "dockerfile", {
      rows: 10,
      value: EXAMPLE,
      required: true,
      hint: "To COPY files, build with spacectl.",
    }),
    field("Start command", "start", { hint: "Optional. Sandboxes begin with it running." }),
  ];
  ask("Build a template", fields, "Build", async (values) => {
    const body = { dockerfile: values.dockerfile, start_command: optional(values.start) };
    const started = await call("POST", url`/v1/templates/${values.name}/builds`, body);
    location.hash = url`#/templates/${started.template_name}/${started.job_id}`;
  });
}

/**
 * @param {string} name
 * @param {string} job
 * @param {AbortSignal} signal
 */
function buildPage(name, job, signal) {
  const path = url`/v1/templates/${name}/builds/${job}`;
  const log = h("pre", { class: "log", tabindex: 0, role: "log", "aria-label": "Build log" });
  async function stop() {
    await call("DELETE", path);
    location.hash = url`#/templates/${name}`;
  }
  const head = loader(
    () => get(path),
    (found) => [
      heading(
        [h("a", { href: url`#/templates/${name}` }, name), stateOf(found)],
        ["pending", "running"].includes(found.state) &&
          confirmed("Stop", "this build", "It is deleted, with its log. Steps that have ended stay cached.", stop),
      ),
      facts({
        Build: code(job),
        Started: time(found.created_at),
        "Failed step": found.failed_step,
        Error: found.error,
      }),
    ],
  );

  async function follow() {
    let hasBegun = false;
    for await (const { name: kind, data } of events(`${path}/log`, signal)) {
      if (kind === "finished" || !hasBegun) head.refresh();
      if (kind !== "log") continue;

      hasBegun = data.step !== "queue";
      const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 8;
      log.append(h("div", { class: data.level }, data.message));
      if (log.childElementCount > LOG_LINES_MAX) log.firstElementChild?.remove();
      if (isAtEnd) log.scrollTop = log.scrollHeight;
    }
  }

  follow().catch((error) => log.after(problem(error)));
  return [head.element, section("Log", log)];
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function templatePage(name, signal) {
  const builds = listing(
    url`/v1/templates/${name}/builds`,
    {
      Build: (each) => h("a", { href: url`#/templates/${name}/${each.job_id}` }, code(each.job_id)),
      State: stateOf,
      Started: (each) => time(each.created_at),
      Error: (each) => each.error,
    },
    "It has no builds yet.",
  );
  onEvents(signal, builds.refresh);
  return [
    heading(
      name,
      button("New build", () => build(name), "primary"),
    ),
    builds.element,
  ];
}

/** @param {import("../main.js").View} view */
export function templatesPage({ path: [name, job], signal }) {
  if (name) return job ? buildPage(name, job, signal) : templatePage(name, signal);

  /** @param {any} template */
  const remove = (template) => call("DELETE", url`/v1/templates/${template.name}`).then(list.refresh);
  const list = listing(
    "/v1/templates",
    {
      Name: (each) => [
        each.shared ? each.name : h("a", { href: url`#/templates/${each.name}` }, each.name),
        each.description && h("small", {}, each.description),
      ],
      Owner: (each) => (each.shared ? "The node" : "This organization"),
      Tags: (each) => each.variants.map((/** @type {any} */ variant) => variant.reference).join(", ") || "Not built",
      Size: (each) => each.variants[0] && shape(each.variants[0].resources),
      Updated: (each) => time(each.updated_at),
      "": (each) =>
        !each.shared && confirmed("Delete", each.name, "Its builds go too. Its sandboxes run on.", () => remove(each)),
    },
    "There are no templates.",
  );
  onEvents(signal, list.refresh);
  return [
    heading(
      "Templates",
      button("Build a template", () => build(), "primary"),
    ),
    list.element,
  ];
}
