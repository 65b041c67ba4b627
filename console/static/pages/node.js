// The node's health, and its upgrades.
import { ADMIN, call, get, getAll } from "../api.js";
import { ask, confirmed, field } from "../dialogs.js";
import { fill, h } from "../dom.js";
import { bytes, mebibytes, shape, time } from "../format.js";
import { poll } from "../live.js";
import { upload } from "../upload.js";
import { badge, button, empty, facts, gauge, heading, loader, problem, section, table } from "../widgets.js";

const REBOOTS = "The sandboxes are suspended, the node reboots, and they are woken.";

async function load() {
  const [node, status, pools] = await Promise.all([
    get(`${ADMIN}/node`),
    get("/v1/status"),
    getAll(`${ADMIN}/warm-pools`),
  ]);
  return { node, status: status.nodes[0], pools };
}

/** @param {() => unknown} afterwards */
function upgrade(afterwards) {
  const progress = h("small", { role: "status" });
  const fields = [
    h("p", {}, `${REBOOTS} A release that cannot run a sandbox is rolled back.`),
    field("The release's file", "file", { type: "file" }),
    field("Or its URL", "url", { type: "url" }),
    progress,
  ];

  ask("Upgrade the node", fields, "Upgrade", async (/** @type {any} */ { file, url }) => {
    if (Boolean(file.name) === Boolean(url)) throw new Error("Give either a file or a URL.");
    if (url) await call("POST", `${ADMIN}/node:upgrade`, { url });
    else await upload(`${ADMIN}/node/bundle`, file, (percent) => fill(progress, `Sent ${percent} %`));
    await afterwards();
  });
}

/** @param {any} job */
function showJob(job) {
  const isAtWork = ["running", "restarting"].includes(job.state);
  return [
    facts({
      [job.kind]: [badge(job.state), " ", job.error ?? job.step],
      Progress: isAtWork && h("progress", { value: job.percent, max: 100, "aria-label": "Progress" }),
      Started: time(job.started_at),
    }),
    job.checks?.length > 0 &&
      table(
        {
          Check: (each) => each.name,
          Outcome: (each) => badge(each.passed ? "ok" : "failed"),
          Problem: (each) => each.problem,
        },
        job.checks,
      ),
  ];
}

/**
 * @param {any} node
 * @param {() => unknown} refresh
 */
function releases(node, refresh) {
  if (!node.appliance)
    return section("Releases", empty("This node runs in a container, and is upgraded by building it again."));

  /** @param {string} verb */
  const act = (verb) => () => call("POST", `${ADMIN}/node:${verb}`).then(refresh);
  const { upgrade: last } = node;
  return section(
    "Releases",
    [
      last &&
        facts({
          "Last upgrade": [
            `${last.from} to ${last.to}: ${last.state.replace("_", " ")}`,
            last.reason && `. ${last.reason}`,
          ],
        }),
      table(
        {
          Version: (each) => each.version,
          State: (each) => badge(each.state),
          Running: (each) => (each.running ? "Yes" : "No"),
        },
        node.slots,
      ),
    ],
    confirmed("Reboot", "the node", REBOOTS, act("reboot")),
    node.slots.length > 1 && confirmed("Roll back", "to the older release", REBOOTS, act("rollback")),
    button("Upgrade", () => upgrade(refresh), "primary"),
  );
}

/**
 * @param {Awaited<ReturnType<typeof load>>} loaded
 * @param {() => unknown} refresh
 */
function show({ node, status, pools }, refresh) {
  const { capacity, allocated } = status ?? {};
  const { pool } = node;
  /** @type {import("../widgets.js").Columns} */
  const poolColumns = {
    Name: (each) => each.name,
    Template: (each) => each.template,
    Size: (each) => each.resources?.vcpu && shape(each.resources),
    Ready: (each) => [`${each.ready} of ${each.size}`, each.problem && h("small", {}, each.problem)],
  };
  /** @type {import("../widgets.js").Columns} */
  const diskColumns = {
    Disk: (each) => each.disk ?? "Missing",
    State: (each) => badge(each.state),
    Size: (each) => bytes(each.size_bytes),
    Errors: (each) => each.errors,
  };

  return [
    heading(
      [h("span", {}, node.hostname), badge(status?.ready ? "ready" : "failing")],
      button("Test the egress gateway", () => call("POST", `${ADMIN}/node:selftest`).then(refresh)),
    ),
    node.warnings.map((/** @type {string} */ warning) => problem(warning)),
    capacity &&
      h(
        "div",
        { class: "cards" },
        gauge("vCPUs promised", allocated.vcpu, capacity.vcpu),
        gauge("Memory promised", allocated.memory_mib, capacity.memory_mib, mebibytes),
        gauge("Disk promised", allocated.disk_mib, capacity.disk_mib, mebibytes),
        pool && gauge("Disk written", pool.size_bytes - pool.free_bytes, pool.size_bytes, bytes),
      ),
    section(
      "Details",
      facts({
        Release: node.version,
        Driver: [status?.driver, status?.driver_reason && h("small", {}, status.driver_reason)],
        Isolation: status?.hardware_isolation ? "By hardware" : "None: emulation is not a security boundary",
        Addresses: node.addresses.join(", "),
        "Certificate ends": node.certificate && time(node.certificate.expires_at),
        Storage:
          pool && `${pool.mirror ? "Mirrored" : "Not mirrored"}, ${pool.encrypted ? "encrypted" : "not encrypted"}`,
      }),
    ),
    node.job && section("Last job", showJob(node.job)),
    releases(node, refresh),
    section("Warm pools", table(poolColumns, pools)),
    pool && section("Disks", table(diskColumns, pool.members)),
    section(
      "Hardware",
      table(
        { Part: (each) => each.name, Verdict: (each) => badge(each.verdict), Details: (each) => each.message },
        node.hardware,
      ),
    ),
  ];
}

/** @param {import("../main.js").View} view */
export function nodePage({ signal }) {
  /** @type {{element: HTMLElement, refresh: () => Promise<void>}} */
  const page = loader(load, (loaded) => show(loaded, page.refresh));
  poll(signal, page.refresh);
  return page.element;
}
