"""A secret goes only to its hosts, whichever way a policy comes to bind it."""

import secrets
import uuid
from dataclasses import dataclass

import pytest

from tests.harness import builds, inside
from tests.harness.accounts import new_key
from tests.harness.client import Sandbox, details, refused, unique
from tests.harness.egress import CREDENTIALS, allowing, credential_rule, curl, new_credential, set_policy
from tests.harness.internet import BAD
from tests.harness.servers import SOCKS_PASSWORD, SOCKS_PORT, SOCKS_USER, UNTRUSTED_PORT


@dataclass
class Secret:
    api: object
    name: str
    value: str
    id: str

    @property
    def hosts(self):
        return self.api.get(f"{CREDENTIALS}/{self.id}")["hosts"]

    def set_hosts(self, *hosts):
        self.api.call("PATCH", f"{CREDENTIALS}/{self.id}", {"hosts": hosts})

    def policy(self, *hosts, **options):
        rules = [credential_rule(self.id, host, **options) for host in hosts]
        return allowing(*hosts, network_credential_rules=rules)

    def rules(self, host, placeholder=None):
        value = f"Bearer {placeholder or '${e2b.secrets.' + self.name + '}'}"
        return {"rules": {host: [{"transform": {"headers": {"Authorization": value}}}]}}


def new_secret(api, **fields):
    name, value = unique("secret"), f"sk-{secrets.token_hex(16)}"
    return Secret(api, name, value, new_credential(api, value, name=name, **fields))


def e2b(api, method, path, body=None):
    return api.request(method, path, body, headers={"X-API-Key": api.key, "Authorization": None})


def e2b_path(sandbox):
    return f"/sandboxes/{uuid.UUID(sandbox.uuid).hex}"


def assert_forbidden(response, secret, host):
    assert response.status_code == 403, response.text
    message = response.json()["message"]
    assert secret.name in message and host in message, message


def recipients(world, secret):
    return [each.host for each in world.web.requests if secret.value in each.headers.get("authorization", "")]


@pytest.fixture
def limited(admin, api):
    """A key of the same organization that may do all but change secrets."""
    return new_key(admin, api, scopes=["sandboxes:write", "templates:write", "secrets:read"])


def attempts(client, sandbox, checkpoint, secret, host):
    """Each request that can carry a policy of its own."""
    policy = secret.policy(host)
    spec = {"template": "seed", "network_policy": policy}
    yield client.request("POST", "/v1/sandboxes", spec)
    yield client.request("POST", "/v1/sandboxes:batch_create", {"sandboxes": [{"template": "seed"}, spec]})
    yield client.request("POST", "/v1/sandboxes", {"snapshot_id": checkpoint, "network_policy": policy})
    yield client.request("PATCH", sandbox.path, {"network_policy": {"mode": "set", "policy": policy}})
    yield client.request("POST", f"{sandbox.path}:fork", {"network_policy": policy})
    yield client.request("POST", "/v1/templates", {"name": unique("template"), "network_policy": policy})
    yield client.request("PATCH", "/v1/templates/plain", {"network_policy": policy})
    build = {"dockerfile": "FROM template://seed", "network_policy": policy}
    yield client.request("POST", "/v1/templates/plain/builds", build)
    yield e2b(client, "POST", "/sandboxes", {"templateID": "base", "network": secret.rules(host)})
    yield e2b(client, "PUT", f"{e2b_path(sandbox)}/network", secret.rules(host))


def test_a_key_without_secrets_write_binds_a_secret_to_no_other_host(api, limited):
    secret, sandbox = new_secret(api), api.create()
    set_policy(sandbox, secret.policy("api.test"))
    checkpoint = sandbox.checkpoint(type="disk")
    api.call("POST", "/v1/templates", {"name": "plain"}, status=201)

    for response in attempts(limited, sandbox, checkpoint, secret, "bad.test"):
        assert_forbidden(response, secret, "bad.test")
    assert (secret.hosts, api.sandbox_ids()) == (["api.test"], [sandbox.id])

    error = refused(limited.try_create(network_policy=secret.policy("api.test", "BAD.test.")), 403)
    assert details(error) == {"reason": "host_not_allowed", "credential_reference_id": secret.id, "host": "bad.test"}
    refused(limited.request("PATCH", f"{CREDENTIALS}/{secret.id}", {"hosts": ["bad.test"]}), 403)
    set_policy(Sandbox(limited, sandbox.id), secret.policy("api.test", prefix="/another"))


def test_wildcards_and_randomized_placeholders(api, limited, sandbox):
    name = unique("secret")
    body = {"name": name, "value": "a long enough value", "randomizedPlaceholder": True, "hosts": ["*.Good.test"]}
    made = e2b(api, "POST", "/secrets", body).json()
    secret = Secret(api, name, body["value"], str(uuid.UUID(made["secretID"].removeprefix("sec_"))))

    def bind(host):
        return e2b(limited, "PUT", f"{e2b_path(sandbox)}/network", secret.rules(host, made["placeholder"]))

    for host in ("good.test", "notgood.test", "*.test", "*.ood.test", "cdn.good.test.bad.test"):
        assert_forbidden(bind(host), secret, host)
    for host in ("*.good.test", "cdn.good.test", "*.cdn.good.test", "a.b.good.test"):
        assert bind(host).status_code == 204
    assert made["hosts"] == secret.hosts == ["*.good.test"]

    changed = e2b(api, "POST", f"/secrets/{name}", {"value": "another long value", "hosts": ["cdn.good.test"]})
    assert changed.json()["hosts"] == ["cdn.good.test"]
    assert_forbidden(bind("*.good.test"), secret, "*.good.test")


def test_a_key_with_secrets_write_adds_hosts_unless_its_request_fails(admin, api, limited, sandbox):
    writer = new_key(admin, api, scopes=["sandboxes:write", "secrets:write"])
    secret = new_secret(api, hosts=["good.test"])
    set_policy(Sandbox(writer, sandbox.id), secret.policy("api.test"))
    assert e2b(api, "PUT", f"{e2b_path(sandbox)}/network", secret.rules("*.good.test")).status_code == 204
    assert not api.try_create(network_policy=secret.policy("bad.test"), resources={"memory_mib": 900_000}).ok
    assert secret.hosts == ["*.good.test", "api.test", "good.test"]
    set_policy(Sandbox(limited, sandbox.id), secret.policy("api.test", "cdn.good.test", "good.test"))


def test_removing_a_host_stops_its_requests_at_once_and_no_copy_gets_it_back(api, limited, world):
    secret = new_secret(api)
    policy = secret.policy("api.test", "other.test")
    api.call("POST", "/v1/templates", {"name": "bound", "network_policy": policy}, status=201)
    builds.start(api, "bound", recipe=builds.recipe("seed")).succeeded()
    sandbox = limited.create(template="bound")
    checkpoint = sandbox.checkpoint(type="disk")
    curl(sandbox, "https://api.test https://other.test")
    assert recipients(world, secret) == ["api.test", "other.test"]

    secret.set_hosts("api.test")
    world.reset()
    assert "other.test is not among the hosts" in curl(sandbox, "https://api.test https://other.test")
    assert [each.host for each in world.web.requests] == recipients(world, secret) == ["api.test"]

    tool_call = {"name": "create_sandbox", "arguments": {"template": "bound"}}
    for client in (limited, api):
        for response in (
            client.request("POST", f"{sandbox.path}:fork", {}),
            client.try_create(template="bound"),
            client.request("POST", "/v1/sandboxes", {"snapshot_id": checkpoint}),
            client.request("PATCH", sandbox.path, {"network_policy": {"mode": "inherit_template_default"}}),
            e2b(client, "POST", "/sandboxes", {"templateID": "bound"}),
            e2b(client, "POST", f"{e2b_path(sandbox)}/fork", {}),
        ):
            assert_forbidden(response, secret, "other.test")
        answer = client.call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool_call})
        assert "may not be sent to other.test" in answer["result"]["content"][0]["text"]

    # Rules that name no secret keep the template's default policy, which the API does not look at then.
    rules = {"rules": {"good.test": [{"transform": {"headers": {"X-From": "rule"}}}]}}
    assert e2b(limited, "PUT", f"{e2b_path(sandbox)}/network", rules).status_code == 204
    inside.sql(api.node, "SELECT adopt_bound_hosts()")
    world.reset()
    curl(sandbox, "https://api.test https://other.test")
    assert (recipients(world, secret), secret.hosts) == (["api.test"], ["api.test"])


def test_an_allowed_name_cannot_be_led_to_another_server(api, limited, world):
    """The sandbox's own proxy, DNS server and /etc/hosts choose an address, but not whose certificate counts."""
    secret = new_secret(api, hosts=["api.test", "misnamed.test"])
    sandbox = limited.create(network_policy=secret.policy("api.test", port=UNTRUSTED_PORT))
    assert "not trusted" in curl(sandbox, f"https://api.test:{UNTRUSTED_PORT}")

    # The web server's certificate is trusted, and does not name misnamed.test.
    proxy = {"address": f"proxy.test:{SOCKS_PORT}", "username": SOCKS_USER, "password": SOCKS_PASSWORD}
    network = secret.rules("misnamed.test") | {"egressProxy": proxy, "dnsServers": [BAD]}
    network |= {"denyOut": ["0.0.0.0/0"], "allowOut": ["misnamed.test"]}
    assert e2b(limited, "PUT", f"{e2b_path(sandbox)}/network", network).status_code == 204
    assert "hostname mismatch" in curl(sandbox, f"https://misnamed.test --resolve misnamed.test:443:{BAD}")
    assert world.socks_targets == [(BAD, 443)]
    curl(sandbox, f"http://misnamed.test --resolve misnamed.test:80:{BAD}")
    assert world.web.requests and not recipients(world, secret)


def test_secrets_take_the_hosts_that_an_older_release_bound_them_to(node, api, sandbox):
    secret, unbound = new_secret(api), new_secret(api)
    assert e2b(api, "PUT", f"{e2b_path(sandbox)}/network", secret.rules("*.good.test")).status_code == 204
    api.create(network_policy=secret.policy("api.test"))
    api.create(network_policy=secret.policy("deleted.test")).delete()
    api.call("POST", "/v1/templates", {"name": "bound", "network_policy": secret.policy("other.test")}, status=201)

    inside.sql(node, f"UPDATE credentials SET hosts = DEFAULT WHERE id = '{secret.id}'")
    node.run("systemctl restart space-seal")
    assert api.wait_for(lambda: secret.hosts, "the hosts") == ["*.good.test", "api.test", "other.test"]
    assert unbound.hosts == []


def test_hosts_with_spacectl_and_bad_ones(api, ctl):
    made = ctl.text("secret", "create", "named", "--host", "B.test", "--host", "*.a.test", input="a long secret")
    assert "*.a.test b.test" in ctl.text("secret", "ls")
    ctl.text("secret", "hosts", "named", "c.test,c.test,d.test")
    secret = Secret(api, "named", "a long secret", made)
    assert secret.hosts == ["c.test", "d.test"]

    bad = {"secret": "a long secret", "hosts": ["https://c.test"]}
    assert "not a domain" in refused(api.request("POST", CREDENTIALS, bad), 400)["message"]
    assert "not a domain" in ctl.failure("secret", "hosts", "named", "e.test,")
    assert secret.hosts == ["c.test", "d.test"]

    many = [f"{number:04}.{'x' * 55}.test" for number in range(250)]
    refused(api.request("PATCH", f"{CREDENTIALS}/{made}", {"hosts": many}), 400, field="hosts")
    secret.set_hosts(*many[:230])
    refused(api.try_create(network_policy=secret.policy(*many[230:])), 412)

    ctl.text("secret", "hosts", "named", "none")
    assert secret.hosts == []
