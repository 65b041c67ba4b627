"""The activity record, through each API. tests/sql/test_activity.py has its bounds."""

import csv
import json
import re
import struct

from tests.harness import inside
from tests.harness.accounts import new_key, organization_of
from tests.harness.activity import recorded, timeline
from tests.harness.client import Client, Sandbox, bare, details, refused, unique, unknown_id
from tests.harness.egress import CLOSED, logged, set_policy
from tests.harness.routes import EXEC, READ, RULES, TOOLS, WRITE
from tests.harness.tokens import e2b_id
from tests.harness.workspace import Attachment, Files

SECRET = "open-sesame-4711"


def key_of(api):
    return api.get("/v1/whoami")["key_id"]


def tool(api, name, request_id=None, /, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    return api.call("POST", "/mcp", message, headers={"X-Request-Id": request_id})


def try_envd(sandbox, path, **options):
    token = sandbox.api.get(f"/sandboxes/{e2b_id(sandbox)}")["envdAccessToken"]
    headers = {"X-Access-Token": token, "E2b-Sandbox-Id": e2b_id(sandbox)} | options.pop("headers")
    return Client(sandbox.api.node, None).request("POST", path, headers=headers, **options)


def envd(sandbox, path, **options):
    response = try_envd(sandbox, path, **options)
    assert response.ok, response.text


def test_each_api_leaves_the_same_entries_and_no_secret(node, shared):
    api, key = shared.api, key_of(shared.api)
    start = json.dumps({"process": {"cmd": "sh", "args": ["-c", "exit 4"], "envs": {"A": SECRET}}}).encode()
    shared.run(f"echo {SECRET}; exit 3", env={"A": SECRET})
    envelope = struct.pack(">BI", 0, len(start)) + start
    envd(shared, "/process.Process/Start", data=envelope, headers={"Content-Type": "application/connect+json"})
    tool(api, "run_command", sandbox_id=shared.id, command="exit 5")
    for name, code in [("native", 3), ("e2b", 4), ("mcp", 5)]:
        recorded(shared, kind="command", api=name, outcome="exited", exit_code=code, key_id=key)
    assert recorded(shared, exit_code=3)["subject"] == "sh -c 'echo ${A}; exit 3'"

    Files(shared).write("/tmp/native", SECRET.encode())
    envd(shared, "/files?path=/tmp/e2b", data=SECRET, headers={"Content-Type": "application/octet-stream"})
    tool(api, "write_file", sandbox_id=shared.id, path="/tmp/mcp", content=SECRET)
    for name in ("native", "e2b", "mcp"):
        entry = recorded(
            shared, kind="file", action="write", api=name, subject=f"/tmp/{name}", outcome="ok", key_id=key
        )
        assert entry["details"]["bytes"] == len(SECRET)

    session = api.call("POST", f"{shared.path}/terminal-sessions", {}, status=201)
    with Attachment(node, session["attach"]) as terminal:
        terminal.through("process_started")
        terminal.type(f": {SECRET}; exit 6\n".encode())
        recorded(shared, kind="terminal", subject="/bin/sh", exit_code=6, key_id=key)

    shared.run(["/absent", "x" * 20000])
    failed = recorded(shared, kind="command", outcome="failed")
    assert failed["details"]["reason"] == "executable_not_found"
    assert failed["details"]["omitted_bytes"] > 10000
    assert SECRET not in inside.sql(node, f"SELECT activity FROM activity WHERE sandbox_id = '{shared.uuid}'")


def test_every_route_and_tool_on_a_sandbox_records_its_refusal(admin, api, shared):
    """The routes are those of the server's own tables, as test_every_route.py checks."""
    outsider = new_key(admin, shared.api, scopes=["events:read"])
    expected = set()
    for route, rule in RULES.items():
        method, template = route.split()
        if ("{sandbox_id}" in template or "#" in template) and rule.needs.startswith("sandboxes:"):
            path = re.sub(r"{\w+}", "1", template.replace("{sandbox_id}", shared.id).replace("#", e2b_id(shared)))
            expected.add(request_id := unique(re.sub(r"\W+", "-", route)))
            assert outsider.request(method, path, headers={"X-Request-Id": request_id}).status_code == 403, route
    for name, (needs, arguments) in TOOLS.items():
        if name not in ("create_sandbox", "list_sandboxes") and needs in (READ, EXEC, WRITE):
            expected.add(request_id := unique(name))
            given = {argument: unknown_id("proc") if value is None else value for argument, value in arguments.items()}
            tool(outsider, name, request_id, sandbox_id=shared.id, **given)

    # Another organization can neither read the record nor write to it.
    refused(api.request("GET", f"{shared.path}/activity"), 404)
    key = key_of(outsider)

    def missing():
        entries = timeline(shared, limit=1000)
        return expected - {
            each["request_id"] for each in entries if (each["key_id"], each["outcome"]) == (key, "refused")
        }

    shared.api.wait_for(missing, "an entry for each refusal", until=lambda left: not left)
    assert key_of(api) not in {each["key_id"] for each in timeline(shared, limit=1000)}


def test_a_bounded_key_reads_only_its_own_records_and_its_prying_is_on_record(admin, shared):
    agent = new_key(admin, shared.api, bounds={})
    refused(agent.request("GET", f"{shared.path}/activity.jsonl"), 404)
    refused(agent.request("POST", f"{shared.path}/commands", {"command": ["cat", "/secrets"]}), 404)
    recorded(shared, outcome="refused", subject="cat /secrets", key_id=key_of(agent))

    own = agent.create()
    own.delete()
    assert recorded(own, action="delete")["key_id"] == key_of(agent)
    assert [each["id"] for each in agent.items("/v1/deleted-sandboxes")] == [own.id]
    assert not new_key(admin, shared.api, bounds={}).items("/v1/deleted-sandboxes")


def test_a_bounded_key_whose_allowances_are_spent_is_refused_and_can_still_clean_up(node, admin, api):
    agent = new_key(admin, api, bounds={})
    sandbox = agent.create()
    sleeper, unstarted = sandbox.spawn("sleep 600"), sandbox.command("touch /tmp/unlisted")
    Files(sandbox).write("/tmp/kept", b"kept")
    for name in ("commands", "files", "changes"):
        inside.sql(
            node,
            f"INSERT INTO activity_charges VALUES ('{bare(organization_of(api))}', now() AT TIME ZONE 'UTC', '{name}',"
            f" true, '{bare(key_of(agent))}', 0, 1e9) ON CONFLICT (organization_id, day, class, is_key, payer)"
            " DO UPDATE SET overdraft = 1e9",
        )
    node.run("systemctl restart space-api")
    agent.insist("GET", "/v1/whoami")

    def spent(response, name):
        error = refused(response, 429, "quota_exceeded", allowance=f"key_{name}")
        assert details(error)["renews_at"] in error["message"]

    spent(sandbox.try_command(), "commands")
    spent(Files(sandbox).attempt("mkdir", path="/tmp/unlisted"), "files")
    spent(agent.request("POST", f"{sandbox.path}/ports/8000/open", {"visibility": "private"}), "changes")
    spent(agent.request("POST", f"{sandbox.path}:fork", {}), "changes")
    spent(agent.try_create(), "changes")
    minted = Client(node, agent.call("POST", "/v1/minted-keys", {"name": "new"}, status=201)["key"])
    spent(minted.try_create(), "changes")
    assert agent.request("POST", f"/sandboxes/{e2b_id(sandbox)}/timeout", {"timeout": 600}).status_code == 429
    assert "allowance for commands" in json.dumps(tool(agent, "run_command", sandbox_id=sandbox.id, command="true"))

    # Tokens are refused with their key: E2B's access token, and the attach token of a command that is yet to start.
    upload = try_envd(
        sandbox, "/files?path=/tmp/unlisted", data="x", headers={"Content-Type": "application/octet-stream"}
    )
    assert upload.status_code == 429
    assert "allowance for commands" in Client(node, unstarted.token).request("GET", unstarted.events_path).text

    assert Files(sandbox).download("/tmp/kept") == b"kept"
    assert Sandbox(api, sandbox.id).run("test -e /tmp/unlisted").code == 1
    sleeper.kill()
    sandbox.act("stop")
    sandbox.delete()
    recorded(sandbox, action="delete", key_id=key_of(agent))
    recorded(sandbox, outcome="refused", api="mcp", subject="true")
    trail = admin.get("/admin/api/v1/audit-log")["data"]
    assert [
        each["refusal"]["error"] for each in trail if each["key_id"] == key_of(agent) and each["status"] == 429
    ] == ["quota_exceeded"]


def test_an_exit_is_recorded_with_no_reader_across_a_restart_and_wakes_nothing(node, sandbox):
    def waiting(code):
        return sandbox.spawn(f"until [ -e /tmp/{code} ]; do sleep 0.1; done; exit {code}")

    waiting(7), waiting(8)
    node.run("systemctl restart space-api")
    sandbox.api.insist("POST", f"{sandbox.path}/files:mkdir", {"path": "/tmp/7"})
    sandbox.get()  # A read waits until the use before it has been written.
    clocks = f"SELECT accessed_at, commanded_at FROM sandboxes WHERE id = '{sandbox.uuid}'"
    before = inside.sql(node, clocks)
    recorded(sandbox, outcome="exited", exit_code=7)
    assert inside.sql(node, clocks) == before

    sandbox.act("kill")
    assert recorded(sandbox, outcome="unknown")["details"]["reason"] == "sandbox_stopped"
    assert not timeline(sandbox, kind="loss")


def test_the_record_outlives_its_sandbox_in_every_form(admin, api, ctl):
    name, colleague = unique("box"), new_key(admin, api)
    sandbox = api.create(name=name, env={"A": SECRET})
    set_policy(sandbox, CLOSED)
    sandbox.run(f"getent hosts denied.test # {SECRET}")
    logged(sandbox, host="denied.test")
    sandbox.run(["=cmd|\x1b[2J"])
    api.call("POST", f"{sandbox.path}/ports/8000/open", {"visibility": "public"})
    api.complete(colleague.call("DELETE", sandbox.path, status=202))

    entries = timeline(sandbox)
    story = iter((entry["kind"], entry["action"], entry["key_id"]) for entry in entries)
    for step in [
        ("lifecycle", "create", key_of(api)),
        ("policy", "update", key_of(api)),
        ("command", "run", key_of(api)),
        ("port", "openPort", key_of(api)),
        ("lifecycle", "delete", key_of(colleague)),
        ("state", "deleted", None),
    ]:
        assert step in story, entries
    assert recorded(sandbox, kind="network", outcome="denied")["details"]["host"] == "denied.test"
    assert recorded(sandbox, kind="policy")["details"]["network_policy"]["policy"]["egress"]["default_action"] == "deny"
    assert timeline(sandbox, limit=2) == entries == timeline(sandbox, limit=3, newest_first="true")[::-1]
    refused(api.request("GET", f"{sandbox.path}/activity", params={"kind": "other"}), 400, field="kind")

    assert [json.loads(line) for line in ctl.text("activity", name, "--json").splitlines()] == entries
    rows = list(csv.DictReader(ctl.text("activity", sandbox.id, "--csv").splitlines()))
    assert [row["time"] for row in rows] == [entry["time"] for entry in entries]
    table = ctl.text("activity", name)
    assert "getent hosts denied.test # ${A}" in table
    assert "\x1b" not in table + "".join(row["subject"] for row in rows)
    assert "no sandbox is called" in ctl.failure("activity", "never-made")

    # This is what `e2b sandbox logs` reads.
    logs = api.get(f"/sandboxes/{e2b_id(sandbox)}/logs")["logs"]
    lines = [json.loads(log["line"]) for log in logs]
    commands = [line["message"] for line in lines if line["logger"] == "process" and "getent" in line["message"]]
    assert [message.partition(":")[0] for message in commands] == ["command run", "command end (exited 2)"]
    assert {line["level"] for line in lines} == {"info", "warn"}
    latest = api.get(f"/v2/sandboxes/{e2b_id(sandbox)}/logs", direction="backward", limit=1, search="lifecycle")
    assert [entry["message"] for entry in latest["logs"]] == ["lifecycle delete (accepted)"]
