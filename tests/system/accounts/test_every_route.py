"""Walks every route of the three APIs and the port proxy as every kind of caller.

The routes come from the server's own tables, and who may call them from harness/routes.py, so a new route fails here
until someone has said who it is for. Each reply is also searched for tokens, which must be no stronger than its caller.
"""

import hashlib
import http.client
import json
import re
import struct
import subprocess
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.harness import builds, inside
from tests.harness.accounts import new_key, new_user, organization_of
from tests.harness.bounded import agent_key
from tests.harness.client import ADMIN, unique
from tests.harness.egress import CLOSED, new_credential
from tests.harness.mcp import offered, tool
from tests.harness.node import REPO
from tests.harness.routes import ANYONE, EXEC, READ, RULES, TOOLS, UNDONE, Rule
from tests.harness.tokens import Tokens, create_through_e2b, e2b_id, port_path, revoke
from tests.harness.workspace import EVERYWHERE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK, serve_ports

LEVELS = ["read", "exec", "write"]
SECRET = "a secret of the walk"
SCOPE_FOR_KIND = {"access": EXEC, "traffic": EXEC, "port": EXEC, "volume": "volumes:write", "upload": "templates:write"}
SCOPE_FOR_PREFIX = {"dpt_": EXEC, "whsec_": "events:write", "e2b_": "admin:write"}
TOKEN = re.compile(r"\b(?:(?:dpt_|spt_)?[0-9a-f]{64}\b|e2b_[0-9a-f]{40}\b|whsec_[\w+/=]+)")


@dataclass
class Caller:
    name: str  # "none", "revoked", "expired", "foreign", or its one scope.
    key: str | None = None
    key_id: str | None = None
    tokens: Tokens | None = None

    def may(self, needs):
        """Whether its scopes allow that. The foreign key has none, and so all of a user's."""
        if self.name == "foreign":
            return not needs.startswith(("admin:", "metrics:"))
        area, _, level = self.name.partition(":")
        wanted = [scope.split(":") for scope in needs.split()]
        return bool(level) and all(area == a and LEVELS.index(level) >= LEVELS.index(b) for a, b in wanted)


def furnish(api):
    """A sandbox with servers, and a volume."""
    volume = api.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]
    sandbox = api.create(network_policy=CLOSED)
    serve_ports(sandbox)
    return sandbox, volume


@pytest.fixture(scope="module")
def world(node, admin, base_snapshot):
    """One of everything in an organization, and the callers."""
    owner, stranger = admin.new_tenant(), admin.new_tenant()
    sandbox, volume = furnish(owner)
    command = sandbox.spawn(["sleep", "3600"])
    build = builds.start(owner, "walked", recipe=builds.recipe("seed")).succeeded().result["job_id"]
    owner.call("POST", "/secrets", {"name": "walked", "value": SECRET}, status=201)
    owner.call("POST", f"{sandbox.path}/files:changes_enable", {})
    builds.upload(owner, b"walked")
    names = {
        "blob_id": owner.items("/v1/blobs")[0]["id"],
        "sandbox_id": sandbox.id,
        "snapshot_id": sandbox.checkpoint(label="walked", snapshot_type="disk"),
        "operation_id": sandbox.patch(metadata={})["id"],
        "session_id": command.id,
        "process_id": command.id,
        "port": str(EVERYWHERE),
        "credential_reference_id": new_credential(owner, SECRET),
        "volume_id": volume,
        "webhook_id": owner.call("POST", "/v1/webhooks", {"url": "https://hooks.test/"}, status=201)["id"],
        "user_id": new_user(admin, owner)["id"],
        "key_id": owner.get("/v1/whoami")["key_id"],
        "organization_id": organization_of(owner),
        "node_id": admin.node_status()["id"],
        **dict.fromkeys(("name", "template", "secret"), "walked"),
        **dict.fromkeys(("job_id", "release_id"), build),
    }

    def caller(name, client, tokens=None):
        return Caller(name, client.key, client.get("/v1/whoami")["key_id"].removeprefix("key_"), tokens)

    # Admins, so that nothing but the scope or the key's end stands in their way.
    scopes = admin.get("/openapi-full.json")["components"]["schemas"]["CreateKey"]["properties"]["scopes"]["items"][
        "enum"
    ]
    callers = [caller(scope, new_key(admin, owner, role="admin", scopes=[scope])) for scope in scopes]
    revoked, expired = (new_key(admin, owner, role="admin", expires_in="1h") for _ in range(2))
    callers += [
        caller(name, each, Tokens(each, sandbox, volume)) for name, each in [("revoked", revoked), ("expired", expired)]
    ]
    revoke(admin, revoked)
    inside.sql(node, f"UPDATE api_keys SET expires_at = now() WHERE id = '{callers[-1].key_id}'")
    callers += [Caller("none"), caller("foreign", stranger, Tokens(stranger, *furnish(stranger)))]

    yield SimpleNamespace(node=node, owner=owner, sandbox=sandbox, volume=volume, names=names, callers=callers)
    for api in (owner, stranger):
        for webhook in api.items("/v1/webhooks"):
            api.call("DELETE", f"/v1/webhooks/{webhook['id']}")
        api.delete_all()
    inside.sql(node, f"DELETE FROM api_keys WHERE organization_id = '{names['organization_id'][4:]}'")


class Walk:
    """Sends requests, and keeps what was wrong with their answers."""

    def __init__(self, world):
        self.world, self.faults, self.tokens = world, [], []

    def send(self, caller, method, path, headers, body=None):
        headers = {"Idempotency-Key": unique("walk"), "Content-Type": "application/json"} | headers
        if isinstance(body, list):
            headers["Content-Type"] = "application/connect+json"
            body = b"".join(struct.pack(">BI", 0, len(data := json.dumps(each).encode())) + data for each in body)
        elif isinstance(body, bytes):
            headers["Content-Type"] = "application/octet-stream"
        elif body is not None:
            body = json.dumps(body)

        node = self.world.node
        with closing(http.client.HTTPConnection(urlsplit(node.url).netloc, timeout=node.patience)) as connection:
            connection.request(method, path, body, {name: value for name, value in headers.items() if value})
            response = connection.getresponse()
            is_endless = response.headers.get("Content-Type") == "text/event-stream"
            text = (response.read1() if is_endless else response.read()).decode(errors="replace")

        where = f"{method} {path} as {caller.name}"
        self.tokens += [(token, caller, where) for token in TOKEN.findall(text)]
        if SECRET in text:
            self.faults.append(f"{where}: the reply holds a secret")
        if caller.name == "foreign" and response.status < 400 and self.world.sandbox.uuid in text:
            self.faults.append(f"{where}: the reply names another organization's sandbox")

        # A stream of the Connect protocol reports its refusal in its last envelope.
        is_refused = "connect+json" in headers["Content-Type"] and '"unauthenticated"' in text
        return SimpleNamespace(status=401 if is_refused else response.status, text=text, where=where)

    def expect(self, answer, wanted):
        if answer.status not in (wanted if isinstance(wanted, tuple) else (wanted,)):
            self.faults.append(f"{answer.where}: {answer.status}, not {wanted}: {answer.text[:150]}")

    def check(self):
        """A token must be its caller's own, and within its scopes."""
        node = self.world.node
        issued = json.loads(
            inside.sql(node, "SELECT jsonb_object_agg(hash, jsonb_build_array(kind, key_id)) FROM tokens")
        )
        for token, caller, where in self.tokens:
            kind, key_id = issued.get(hashlib.sha256(token.encode()).hexdigest(), (None, caller.key_id))
            needs = SCOPE_FOR_KIND.get(kind) or SCOPE_FOR_PREFIX.get(token[: token.find("_") + 1])
            if needs and not (caller.may(needs) and key_id == caller.key_id):
                self.faults.append(f"{where}: the reply holds a token that needs {needs}")
        if self.faults:
            pytest.fail("\n".join(self.faults), pytrace=False)


@pytest.fixture
def walk(world):
    return Walk(world)


def fill(world, template, rule):
    values = iter(world.names[name] for name in rule.names)
    path = re.sub(r"\*", lambda _: next(values), template).replace("#", e2b_id(world.sandbox))
    return path.format(**world.names) + (f"?{rule.query}" if rule.query else "")


def status_for(caller, template, rule):
    if rule.needs == ANYONE:
        return rule.status
    if caller.name in ("none", "revoked", "expired"):
        return 401
    if not caller.may(rule.needs):
        return 403
    if caller.name == "foreign":
        return rule.foreign or (404 if re.search(r"[{#*]", template) else rule.status)
    return rule.status


def test_every_route_has_a_rule():
    listed = subprocess.run([REPO / "build/meson/tests/system/list-routes"], capture_output=True, text=True, check=True)
    assert set(listed.stdout.splitlines()) == set(RULES)


def test_routes_that_take_a_key(world, walk):
    for route, rule in RULES.items():
        method, template = route.split()
        for caller in [] if rule.needs.startswith("token:") else world.callers:
            wanted = status_for(caller, template, rule)
            headers = {"Authorization": caller.key and f"Bearer {caller.key}"}
            if template.endswith("/health"):
                headers["E2b-Sandbox-Id"] = e2b_id(world.sandbox)

            # Whoever calls, the node itself is never put at risk.
            if wanted == UNDONE or (rule.status == UNDONE and template.startswith(ADMIN)):
                answer = walk.send(caller, method, fill(world, template, rule), headers | {"Content-Length": 2**30})
            else:
                answer = walk.send(caller, method, fill(world, template, rule), headers, rule.body)
            walk.expect(answer, wanted)
    assert {caller.name for _, caller, _ in walk.tokens} >= {EXEC, "volumes:write", "templates:write", "admin:write"}
    walk.check()


def test_bounded_key_finds_nothing_of_its_colleagues(world, walk, admin):
    """A route that names a colleague's object is 404, one that changes what all share is 403, and no list shows any."""
    agent = agent_key(admin, world.owner)
    caller = Caller("agent", agent.key)
    headers = {"Authorization": f"Bearer {agent.key}"}
    scopes = {*agent.get("/v1/whoami")["scopes"], READ, EXEC}
    names = ("sandbox_id", "snapshot_id", "operation_id", "credential_reference_id", "volume_id", "job_id", "blob_id")
    hidden = [e2b_id(world.sandbox), "walked", *(world.names[name].rpartition("_")[2] for name in names)]

    for route, rule in RULES.items():
        method, template = route.split()
        names_object = re.search(r"[{#*]", template)
        if rule.needs == ANYONE or rule.needs.startswith("token:"):
            continue
        if not scopes.issuperset(rule.needs.split()) or route in ("GET /v1/usage", "GET /v1/webhooks"):
            wanted = 403
        elif names_object or method == "GET":
            wanted = 404 if names_object else rule.status
        else:
            continue  # What it creates for itself is the subject of test_bounded.py.

        if rule.status == UNDONE and template.startswith(ADMIN):
            answer = walk.send(caller, method, fill(world, template, rule), headers | {"Content-Length": 2**30})
        else:
            answer = walk.send(caller, method, fill(world, template, rule), headers, rule.body)
        walk.expect(answer, wanted)
        if answer.status < 400 and "openapi" not in template and any(name in answer.text for name in hidden):
            walk.faults.append(f"{answer.where}: the reply names a colleague's object")

    walk.expect(walk.send(caller, "GET", f"{port_path(world.sandbox, EVERYWHERE)}/", headers), 403)
    walk.check()


def test_routes_that_take_a_token(world, walk):
    """No key will do in place of a token, and neither will the token of a key that has ended, or of another sandbox."""
    holder = Caller("holder", tokens=Tokens(world.owner, world.sandbox, world.volume))

    def send(caller, route, rule, tokens, given):
        method, template = route.split()
        kind = rule.needs.removeprefix("token:")
        # The object is the one that the token was made for, unless that is another organization's.
        target = getattr(holder.tokens if tokens is None or caller.name == "foreign" else tokens, kind)
        token = getattr(tokens, kind) if tokens else given
        if kind == "upload":
            target = template.partition("/templates/")[0] + urlsplit(target).path
            return walk.send(
                caller, method, f"{target.rpartition('/')[0]}/{str(token).rpartition('/')[2]}", {}, rule.body
            )
        if isinstance(target, dict):
            path = f"{target['url'].rpartition('/')[0]}/{template.rpartition('/')[2]}"
            token = token["token"] if tokens else token
        else:
            path = fill(world, template, rule)
        headers = {"X-Access-Token": token, "E2b-Sandbox-Id": e2b_id(world.sandbox)}
        return walk.send(
            caller,
            method,
            path,
            headers if kind == "access" else {"Authorization": token and f"Bearer {token}"},
            rule.body,
        )

    for route, rule in RULES.items():
        if not rule.needs.startswith("token:"):
            continue
        refusal = 403 if rule.needs == "token:upload" else 401
        for caller in world.callers:
            is_misshapen = caller.key and route.startswith("GET /v1/sessions/")
            walk.expect(send(caller, route, rule, None, caller.key), 400 if is_misshapen else refusal)
            if caller.tokens:
                walk.expect(send(caller, route, rule, caller.tokens, None), refusal)
        walk.expect(send(holder, route, rule, holder.tokens, None), rule.status)
    walk.check()


def test_port_proxy(world, walk):
    sandbox, interpreter = world.sandbox, create_through_e2b(world.owner)
    world.owner.call("POST", f"{sandbox.path}/ports/{ON_IPV4_LOOPBACK}/open", {"visibility": "public"})
    # The guest echoes the headers that it gets, so a credential that reached it would be found in the reply.
    cases = [
        (sandbox, EVERYWHERE, Rule(EXEC, 200)),
        (sandbox, ON_IPV4_LOOPBACK, Rule(ANYONE, 200)),
        (sandbox, ON_IPV6_LOOPBACK, Rule("nobody:read")),
        (interpreter, 49999, Rule(EXEC, 502)),  # Nothing listens there.
        (interpreter, 49982, Rule("nobody:read")),
    ]
    for box, port, rule in cases:
        routings = [
            (f"{port_path(box, port)}/execute", {}),
            ("/execute", {"Host": f"{port}-{e2b_id(box)}.sandboxes.test"}),
            ("/execute", {"E2b-Sandbox-Id": e2b_id(box), "E2b-Sandbox-Port": str(port)}),
        ]
        for caller in world.callers:
            is_allowed = rule.needs == ANYONE or (caller.name != "foreign" and caller.may(rule.needs))
            offers = [{"Authorization": caller.key and f"Bearer {caller.key}"}]
            if tokens := caller.tokens:
                offers += [{"X-Access-Token": tokens.access}, {"X-Space-Port-Token": tokens.port}]
                offers += [{"E2b-Traffic-Access-Token": tokens.traffic}, {"Authorization": f"Bearer {tokens.port}"}]
            for path, routing in routings:
                for offer in offers:
                    walk.expect(walk.send(caller, "GET", path, routing | offer), rule.status if is_allowed else 403)
    walk.check()


def test_mcp_tools(world, walk):
    """The last tool deletes its sandbox, so these have one of their own."""
    sandbox = world.owner.create()
    sandbox.checkpoint(label="walked")
    command = tool(world.owner, "run_command", sandbox_id=sandbox.id, command="cat", background=True)["command_id"]

    def rpc(caller, method, **parameters):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        return walk.send(caller, "POST", "/mcp", {"Authorization": caller.key and f"Bearer {caller.key}"}, message)

    assert set(offered(world.owner)) == set(TOOLS)

    for name, (needs, arguments) in TOOLS.items():
        names_sandbox = name not in ("create_sandbox", "list_sandboxes")
        for caller in sorted(world.callers, key=lambda caller: caller.name == needs):
            given = arguments | ({"sandbox_id": sandbox.id} if names_sandbox else {})
            given |= {"command_id": command} if "command_id" in given else {}
            answer = rpc(caller, "tools/call", name=name, arguments=given)
            if answer.status == 200 and (result := json.loads(answer.text)["result"])["isError"]:
                code = result["content"][0]["text"].partition(":")[0]
                answer.status = {"forbidden": 403, "not_found": 404}.get(code, 500)
                if name == "diff_files" and "not on the sandbox's disk" in answer.text:
                    answer.status = 200
            answer.where += f" ({name})"
            walk.expect(answer, status_for(caller, "{sandbox_id}" if names_sandbox else "", Rule(needs)))
    walk.check()
