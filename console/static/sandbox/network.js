// The egress log, of one sandbox or of all.
import { url } from "../api.js";
import { ask, field } from "../dialogs.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { poll } from "../live.js";
import { badge, button, code, facts, heading, listing, loader, notify, section } from "../widgets.js";
import { pathOf } from "./actions.js";
import { allowDomain, loadPolicy, storePolicy } from "./policy.js";

/**
 * A deny rule, a ceiling or a closed range would refuse it all the same.
 * @param {any} record
 */
const canBeAllowed = (record) =>
  record.decision === "denied" && record.rule === "default deny" && record.host?.includes(".");

/**
 * @param {any} record
 * @param {() => unknown} afterwards
 */
async function offerToAllow({ sandbox_id: id, host }, afterwards) {
  const text = [
    h("p", {}, "The sandbox chose this name. It will be able to send anything that it holds there, on any port."),
    !(await loadPolicy(id)) &&
      h("p", {}, "It has no policy yet. The new one takes the place of the operator's default."),
  ];
  ask(`Allow ${host}?`, text, "Allow", async () => {
    await allowDomain(id, host);
    notify(`${host} is allowed.`);
    await afterwards();
  });
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {import("../widgets.js").Columns} more
 * @param {() => unknown} afterChange
 */
function log(path, signal, more, afterChange) {
  /** @type {import("../widgets.js").Columns} */
  const columns = {
    Time: (each) => time(each.time),
    ...more,
    Decision: (each) => [badge(each.decision), each.count > 1 && ` × ${each.count}`],
    Kind: (each) => each.kind,
    Target: (each) => [
      [each.host ?? each.address, each.port].filter(Boolean).join(":"),
      each.method && h("small", {}, `${each.method} ${each.path ?? ""}`),
    ],
    Rule: (each) => [each.rule, each.reason && h("small", {}, each.reason)],
    "": (each) => canBeAllowed(each) && button("Allow this domain", () => offerToAllow(each, afterChange)),
  };
  const list = listing(`${path}/network-log?newest_first=true`, columns, "Nothing has tried to reach the network yet.");
  poll(signal, list.refresh);
  return list.element;
}

/** @param {any} rule */
function describeRule(rule) {
  const host = rule.domain ?? rule.wildcard_domain ?? rule.ip ?? rule.cidr;
  const path = rule.path ?? rule.path_prefix?.replace(/\/?$/, "/**");
  return [rule.methods?.join(","), rule.port ? `${host}:${rule.port}` : host, path].filter(Boolean).join(" ");
}

/** @param {any[]} rules */
const describe = (rules) => rules.map(describeRule).join(", ");

/** @param {any} policy */
function showPolicy(policy) {
  if (!policy) return facts({ Policy: "None of its own. Unless the operator has set a default, it has no network." });
  return facts({
    "By default": policy.egress.default_action,
    Allowed: describe(policy.egress.allow ?? []),
    Denied: describe(policy.egress.deny ?? []),
    Profiles: policy.profiles?.join(", "),
    Credentials: policy.network_credential_rules
      ?.map((/** @type {any} */ rule) => rule.destination.exact_host)
      .join(", "),
  });
}

/** @param {import("./page.js").Tab} tab */
export function networkTab({ id, signal }) {
  const policy = loader(() => loadPolicy(id), showPolicy);

  async function edit() {
    const value = JSON.stringify((await loadPolicy(id)) ?? { egress: { default_action: "deny", allow: [] } }, null, 2);
    ask("Network policy", field("Policy, in JSON", "policy", { rows: 16, value }), "Save", async (values) => {
      await storePolicy(id, JSON.parse(values.policy));
      await policy.refresh();
    });
  }

  return [
    section("Policy", policy.element, button("Edit", edit)),
    section("Log", log(pathOf(id), signal, {}, policy.refresh)),
  ];
}

/** @param {import("../main.js").View} view */
export function networkPage({ signal }) {
  /** @param {any} each */
  const link = (each) =>
    h("a", { href: url`#/sandboxes/${each.sandbox_id}/network` }, code(`…${each.sandbox_id.slice(-8)}`));
  return [heading("Egress log"), log("/v1", signal, { Sandbox: link }, () => {})];
}
