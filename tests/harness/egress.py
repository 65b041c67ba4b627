"""Policies in few words, and what a guest and the log say about them."""

import ipaddress
import json

from tests.harness import guest, inside
from tests.harness.client import ADMIN

OPEN = {"egress": {"default_action": "allow"}}
CLOSED = {"egress": {"default_action": "deny"}}
CREDENTIALS = "/v1/credential-references"
NODE_SETTINGS = f"{ADMIN}/egress"


def destination(text):
    """Takes "host[:port]", or a rule that is whole already."""
    if isinstance(text, dict):
        return text
    host, _, port = text.partition(":")
    try:
        ipaddress.ip_network(host)
        kind = "cidr" if "/" in host else "ip"
    except ValueError:
        kind = "wildcard_domain" if host.startswith("*") else "domain"
    return {kind: host} | ({"port": int(port)} if port else {})


def requests_to(host, *methods, **path):
    """A rule by method and path. The keyword is path or path_prefix."""
    return destination(host) | ({"methods": [*methods]} if methods else {}) | path


def allowing(*allowed, deny=(), default="deny", exempt=(), **fields):
    egress = {"default_action": default, "allow": [*map(destination, allowed)], "deny": [*map(destination, deny)]}
    return {"egress": egress, **fields} | (
        {"tls_interception_exemptions": [*map(destination, exempt)]} if exempt else {}
    )


def credential_rule(
    credential, host="api.test", *, prefix=None, port=None, methods=None, header="Authorization", **binding
):
    binding = {"header_name": header, "credential_reference_id": credential} | (
        binding or {"value_template": "Bearer {secret}"}
    )
    rule = {
        "rule_id": f"to {host}{prefix or ''}",
        "destination": {"exact_host": host, "path_prefix": prefix, "port": port},
        "credential_header_bindings": [binding],
    }
    return rule | {"supported_http_methods": methods}


def new_credential(api, secret, **fields):
    return api.call("POST", CREDENTIALS, {"secret": secret, **fields}, status=201)["credential_reference_id"]


def set_policy(sandbox, policy):
    sandbox.patch(network_policy={"mode": "set", "policy": policy})


def curl(sandbox, arguments):
    """All that curl printed, as root, with the heads of the responses."""
    result = sandbox.run(f"curl --silent --show-error --include --max-time 60 {arguments} 2>&1", user="root")
    return result.stdout.decode(errors="replace")


def talk(sandbox, *conversations):
    """What came back in each. See guest/talk.py."""
    return json.loads(sandbox.sh(guest.python("talk.py", json.dumps(conversations)), user="root"))


def request(host, target="/", *fields, method="GET", body=""):
    return "\r\n".join([f"{method} {target} HTTP/1.1", f"Host: {host}", *fields, "", body])


def logged(sandbox, **wanted):
    """Waits for records with those fields, and returns them."""
    return sandbox.api.wait_for(
        lambda: [each for each in sandbox.api.items(f"{sandbox.path}/network-log") if wanted.items() <= each.items()],
        f"a record with {wanted}",
    )


def gateway_pid(node, sandbox):
    pid = inside.output(node, f"cat {inside.VM_CGROUPS}/gateway-{sandbox.uuid}/cgroup.procs 2>/dev/null || true")
    return int(pid) if pid else None


def largest_policy():
    """It has as many rules as a policy may, and takes 1.7 MB."""

    def names(kind):
        return [{"domain": f"{kind}{n}.{'a' * 60}.{'b' * 60}.{'c' * 60}.test"} for n in range(4096)]

    return {"egress": {"default_action": "deny", "allow": names("yes"), "deny": names("no")}}
