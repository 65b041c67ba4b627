import { call, url } from "../api.js";
import { ask, confirmed, field } from "../dialogs.js";
import { h } from "../dom.js";
import { time, words } from "../format.js";
import { button, code, heading, listing } from "../widgets.js";

const PATH = "/v1/credential-references";

const secretField = () =>
  field("Secret", "secret", {
    type: "password",
    required: true,
    hint: "Nothing gives it back, and no sandbox sees it.",
  });

/** @param {string[]} hosts */
const hostsField = (hosts) =>
  field("Hosts", "hosts", {
    value: hosts.join(" "),
    placeholder: "api.example.com *.example.org",
    hint: "It is sent to no others. A key with secrets:write adds one by naming it in a policy.",
  });

export function secretsPage() {
  function create() {
    const fields = [field("Name", "name", { required: true }), secretField(), hostsField([])];
    ask("New secret", fields, "Store", (values) =>
      call("POST", PATH, { ...values, hosts: words(values.hosts) }).then(list.refresh),
    );
  }

  /** @param {any} secret */
  function actions(secret) {
    const path = PATH + url`/${secret.credential_reference_id}`;
    const name = secret.name ?? "this secret";
    return [
      button("Rotate", () =>
        ask(`Rotate ${name}`, secretField(), "Store", (values) => call("PATCH", path, values).then(list.refresh)),
      ),
      button("Hosts", () =>
        ask(`Hosts of ${name}`, hostsField(secret.hosts), "Store", (values) =>
          call("PATCH", path, { hosts: words(values.hosts) }).then(list.refresh),
        ),
      ),
      confirmed("Delete", name, "This cannot be undone.", () => call("DELETE", path).then(list.refresh)),
    ];
  }

  const list = listing(
    PATH,
    {
      Name: (each) => [each.name ?? "Unnamed", h("small", {}, code(each.credential_reference_id))],
      Source: (each) => [each.secret_arn ? code(each.secret_arn) : "This node", h("small", {}, each.problem ?? "")],
      Hosts: (each) => each.hosts.join(" ") || "None",
      "Rate limit": (each) => (each.rate_limit ? `${each.rate_limit.requests} in ${each.rate_limit.per}` : "None"),
      Changed: (each) => time(each.updated_at),
      "": actions,
    },
    "There are no secrets. The gateway adds one to a sandbox's requests where its policy says so.",
  );
  return [heading("Secrets", button("New secret", create, "primary")), list.element];
}
