// Who may do what: keys, users, organizations with their quotas, and the trail of such changes.
import { ADMIN, call, get, getAll, url } from "../api.js";
import { ask, confirmed, field, optional, optionalNumber, showOnce } from "../dialogs.js";
import { h } from "../dom.js";
import { time, words } from "../format.js";
import { badge, button, code, heading, listing, loader } from "../widgets.js";

/** @typedef {import("../main.js").View} View */

const LIMITS = {
  sandboxes: "Sandboxes",
  vcpu: "vCPUs",
  memory_mib: "Memory, MiB",
  storage_mib: "Storage, MiB",
  records_mib: "Records, MiB (512 if empty)",
  requests_per_second: "Requests a second",
  request_burst: "Requests in a burst",
};

/** @param {(names: Map<string, string>) => import("../dom.js").Child} show */
function withOrganizations(show) {
  return loader(
    () => getAll(`${ADMIN}/organizations`),
    (all) => show(new Map(all.map((each) => [each.id, each.name]))),
  ).element;
}

/** @param {string} value */
const roleField = (value) =>
  field("Role", "role", { value, options: ["user", "admin"], hint: "An admin manages the whole node." });

/**
 * @param {Map<string, string>} names
 * @param {any} identity
 */
function ownerFields(names, identity) {
  return [
    field("Organization", "organization_id", { options: [...names], value: identity.organization_id }),
    roleField("user"),
  ];
}

/** @param {View} view */
export function keysPage({ identity }) {
  return withOrganizations((names) => {
    function create() {
      const hint = "Empty for all. sandboxes, templates, volumes, secrets, events and admin have :read and :write.";
      const fields = [
        field("Name", "name", { required: true }),
        ownerFields(names, identity),
        field("Scopes", "scopes", { placeholder: "sandboxes:exec metrics:read", hint }),
        field("Expires in", "expires_in", { placeholder: "720h", hint: "Empty for never." }),
      ];
      ask("New key", fields, "Create", async (values) => {
        const limits = {
          scopes: optional(values.scopes) && words(values.scopes),
          expires_in: optional(values.expires_in),
        };
        showOnce("The new key", (await call("POST", `${ADMIN}/api-keys`, { ...values, ...limits })).key);
        await list.refresh();
      });
    }

    /** @param {any} key */
    const revoke = (key) => call("DELETE", ADMIN + url`/api-keys/${key.id}`).then(list.refresh);
    const list = listing(
      `${ADMIN}/api-keys`,
      {
        Name: (each) => [each.name, h("small", {}, code(`${each.prefix}…`))],
        Organization: (each) => names.get(each.organization_id),
        Role: (each) => each.role,
        Scopes: (each) => each.scopes?.join(", ") ?? "All",
        Expires: (each) =>
          each.expires_at && new Date(each.expires_at) < new Date() ? badge("expired") : time(each.expires_at, "Never"),
        "": (each) => confirmed("Revoke", each.name, "Whatever uses it is refused from now on.", () => revoke(each)),
      },
      "There are no keys.",
    );
    return [heading("Keys", button("New key", create, "primary")), list.element];
  });
}

/** @param {View} view */
export function usersPage({ identity }) {
  const password = { type: "password", autocomplete: "new-password" };

  return withOrganizations((names) => {
    function create() {
      const fields = [
        field("Email address", "email", { required: true, inputmode: "email" }),
        field("Password", "password", { ...password, required: true }),
        ownerFields(names, identity),
      ];
      ask("New user", fields, "Create", (values) => call("POST", `${ADMIN}/users`, values).then(list.refresh));
    }

    /** @param {any} user */
    function actions(user) {
      const path = ADMIN + url`/users/${user.id}`;
      const fields = () => [
        roleField(user.role),
        field("New password", "password", { ...password, hint: "Empty keeps the old one." }),
      ];
      /** @type {import("../dialogs.js").Submit} */
      const change = (values) =>
        call("PATCH", path, { role: values.role, password: values.password || undefined }).then(list.refresh);
      return [
        button("Change", () => ask(user.email, fields(), "Save", change)),
        confirmed("Delete", user.email, "They are signed out at once.", () => call("DELETE", path).then(list.refresh)),
      ];
    }

    const list = listing(
      `${ADMIN}/users`,
      {
        "Email address": (each) => each.email,
        Organization: (each) => names.get(each.organization_id),
        Role: (each) => each.role,
        Created: (each) => time(each.created_at),
        "": actions,
      },
      "There are no users. A user signs in with a password, and needs no key.",
    );
    return [heading("Users", button("New user", create, "primary")), list.element];
  });
}

export function organizationsPage() {
  function create() {
    const name = field("Name", "name", { required: true });
    ask("New organization", name, "Create", (values) =>
      call("POST", `${ADMIN}/organizations`, values).then(list.refresh),
    );
  }

  /** @param {any} organization */
  async function changeLimits(organization) {
    const path = ADMIN + url`/organizations/${organization.id}/limits`;
    const { limits, used } = await get(path);
    const fields = Object.entries(LIMITS).map(([name, label]) =>
      field(label, name, {
        type: "number",
        min: 0,
        value: limits[name],
        placeholder: "No limit",
        hint: name in used ? `In use: ${used[name]}` : undefined,
      }),
    );
    ask(`Limits of ${organization.name}`, h("div", { class: "columns" }, fields), "Save", (values) =>
      call(
        "PUT",
        path,
        Object.fromEntries(Object.keys(LIMITS).map((name) => [name, optionalNumber(values[name])])),
      ).then(list.refresh),
    );
  }

  /** @param {any} organization */
  const describe = ({ limits }) =>
    Object.entries(LIMITS)
      .flatMap(([name, label]) => (name in limits ? `${label}: ${limits[name]}` : []))
      .join(" · ");
  const list = listing(
    `${ADMIN}/organizations`,
    {
      Name: (each) => [each.name, h("small", {}, code(each.id))],
      Limits: (each) => describe(each) || "None",
      Created: (each) => time(each.created_at),
      "": (each) => button("Limits", () => changeLimits(each)),
    },
    "There are no organizations.",
  );
  return [heading("Organizations", button("New organization", create, "primary")), list.element];
}

export function auditPage() {
  /** @param {any} record */
  const details = ({ fields }) =>
    Object.entries(fields).map(([name, value]) =>
      h("small", { class: "fields" }, `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`),
    );
  const list = listing(
    `${ADMIN}/audit-log`,
    {
      Time: (each) => time(each.created_at),
      Who: (each) => h("span", { class: "clipped", title: each.actor }, each.actor),
      Action: (each) => [each.action, h("small", {}, each.path)],
      Outcome: (each) => (each.status ? badge(each.status < 400 ? "ok" : "failed") : "Not known"),
      Details: details,
    },
    "Nothing has been changed yet.",
  );
  return [heading("Audit trail", button("Refresh", list.refresh)), list.element];
}
