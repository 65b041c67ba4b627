"""Finding a policy: `net show`, `net check` and `net suggest` say what the sandbox's gateway really does."""

import json
import re

import pytest

from tests.harness.client import Sandbox, refused
from tests.harness.egress import CLOSED, allowing, credential_rule, curl, logged, new_credential
from tests.harness.internet import BAD, GOOD, LAN, PROXY
from tests.harness.servers import PROXY_PORT
from tests.harness.spacectl import Spacectl


@pytest.fixture
def shared_ctl(node, shared):
    with Spacectl(node.spacectl, node.url, shared.api.key, timeout=node.patience) as spacectl:
        yield spacectl


def test_suggestions_lead_from_no_network_to_the_narrowest_policy(api, ctl, world):
    sandbox = api.create()

    def adopt_suggestion():
        result = ctl.run("net", "suggest", sandbox.id)
        ctl.text("net", "set", sandbox.id, "--policy", "-", input=result.stdout.decode())
        return json.loads(result.stdout)["egress"]["allow"], result.stderr.decode()

    assert adopt_suggestion()[0] == []

    # A name that does not resolve stops the client before its request, so the first rule only lets it go on.
    curl(sandbox, f"https://good.test/v1/a http://{LAN}/")
    logged(sandbox, address=LAN)
    rules, notes = adopt_suggestion()
    assert rules == [{"domain": "good.test", "port": 443, "methods": ["GET"], "path": "/"}]
    assert f"leaves out {LAN}:80: no rule can allow it (private range 10.0.0.0/8)" in notes

    assert "hello" not in curl(sandbox, "'https://good.test/v1/a?key=1' 'https://good.test/v1/*'")
    logged(sandbox, path="/v1/*")
    rules, notes = adopt_suggestion()
    assert rules == [{"domain": "good.test", "port": 443, "methods": ["GET"], "path": "/v1/a"}]
    assert "opens GET good.test:443/v1/a" in notes and "leaves out GET good.test:443/v1/*" in notes

    curl(sandbox, "https://good.test/v1/a https://good.test/v1/b https://good.test/ --next -d x https://good.test/v1/a")
    assert [(each.method, each.path) for each in world.web.requests] == [("GET", "/v1/a")]

    curl(sandbox, "https://pypi.org/simple/")
    logged(sandbox, host="pypi.org")
    sandbox.delete()
    assert "--profile pypi would cover pypi.org" in ctl.run("net", "suggest", sandbox.id).stderr.decode()
    policy = json.loads(ctl.text("net", "suggest", sandbox.id, "--profile", "pypi"))
    assert policy["profiles"] == ["pypi"] and "pypi.org" not in str(policy["egress"])
    assert 'no profile "pipy"' in ctl.failure("net", "suggest", sandbox.id, "--profile", "pipy")


def test_check_names_the_rule_that_the_gateway_applies(under, shared_ctl, configure, world):
    sandbox = under(CLOSED)
    configure(ceiling=allowing("good.test", "api.test:80", "other.test", BAD))
    rules = ["--allow", "GET,HEAD good.test/v1/**", "--deny", "good.test/v1/*/secret", "--allow", "api.test"]
    shared_ctl.text("net", "set", sandbox.id, *rules)
    expected = {
        ("GET", "https://good.test/v1/a/b?c", False): ("allowed", "allow GET,HEAD good.test /v1/**"),
        ("GET", "http://api.test/", False): ("allowed", "allow api.test"),
        ("GET", "https://good.test/v1/a", True): ("denied", "default deny"),
        ("PUT", "https://good.test/v1/a", False): ("denied", "default deny"),
        ("GET", "https://good.test/v1/a/SECRET", False): ("denied", "deny good.test /v1/*/secret"),
        ("GET", "https://api.test/", False): ("denied", "node's ceiling: default deny"),
        ("GET", f"http://{LAN}/", False): ("denied", "private range 10.0.0.0/8"),
    }

    world.reset()
    for (method, url, has_body), ruling in expected.items():
        body = {"method": method, "url": url, "has_body": has_body}
        answer = sandbox.api.call("POST", f"{sandbox.path}/network-policy:check", body)
        assert (answer["decision"], answer["rule"]) == ruling, body
    assert world.queries == [] and world.web.requests == []

    for (method, url, has_body), (decision, rule) in expected.items():
        answer = curl(sandbox, f"-X {method} {'-d x' if has_body else ''} '{url}'")
        if decision == "allowed":
            assert "hello from" in answer and logged(sandbox, decision="allowed", rule=rule)
        else:
            assert re.search(r"x-space-egress-rule: (.*)\r", answer)[1] == rule

    def check(*arguments):
        result = shared_ctl.run("net", "check", sandbox.id, *arguments)
        return result.returncode, " ".join((result.stdout + result.stderr).decode().split())

    assert check("other.test")[0] == 125
    assert check("https://other.test")[0] == 1
    assert check("post", "https://good.test/v1", "--ip", GOOD) == (
        1,
        "Decision denied Rule default deny Stage request TLS intercepted",
    )
    assert check("https://good.test/v1", "--ip", LAN)[0] == 1
    status, output = check("https://good.test/v1")
    assert status == 0 and "--ip" in output


def test_show_has_the_defaults_and_the_ceilings_and_no_secret(admin, api, ctl, configure, world):
    network = {
        "egressProxy": {"address": "proxy.test:1080", "username": "someone", "password": "the proxy's password"},
        "rules": {"good.test": [{"transform": {"headers": {"X-Key": "a header's value"}}}]},
    }
    headers = {"X-API-Key": api.key, "Authorization": None}
    api.call("POST", "/sandboxes", {"templateID": "base", "network": network}, headers=headers, status=201)
    sandbox = Sandbox(api, *api.sandbox_ids())

    def show():
        text = ctl.text("net", "show", sandbox.id)
        assert not re.search("sealed|password|header.s value|the secret|operator.s", text), text
        return json.loads(text)

    shown = show()
    assert (shown["egress"]["default_action"], shown["in_force"]["source"]) == ("allow", "built_in")
    assert shown["in_force"]["socks_proxy"] == {"host": "proxy.test", "port": 1080}
    assert shown["in_force"]["header_transforms"] == ["good.test"]

    configure(
        default_policies={"e2b": allowing("good.test", profiles=["pypi"])},
        ceiling=allowing(default="allow", deny=[BAD]),
        limits={"max_connections": 50},
        proxy={"url": f"http://me:operator's%20login@{PROXY}:{PROXY_PORT}"},
    )
    shown = show()
    policy, ceiling = shown["in_force"]["layers"]
    assert (shown["profiles"], shown["in_force"]["source"]) == (["pypi"], "operator")
    assert {"good.test", "pypi.org"} <= {rule["domain"] for rule in policy["allow"]}
    assert (ceiling["name"], ceiling["deny"]) == ("node's ceiling", [{"ip": BAD}])
    assert shown["in_force"]["limits"] == {"max_connections": 50}

    shown["network_credential_rules"] = [credential_rule(new_credential(api, "the secret itself"))]
    ctl.text("net", "set", sandbox.id, "--policy", "-", input=json.dumps(shown))
    again = show()
    assert (again["egress"], again["in_force"]["source"]) == (shown["egress"], "sandbox")
    refused(admin.request("GET", f"{sandbox.path}/network-policy:in_force"), 404)
