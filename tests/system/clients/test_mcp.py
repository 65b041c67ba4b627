"""The MCP server."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness import builds, inside, sdks
from tests.harness.accounts import new_key
from tests.harness.bounded import agent_key, colleagues_sandbox
from tests.harness.client import Client, refused, unique
from tests.harness.mcp import MODERN, message, modern, offered, outcome, rpc, tool
from tests.harness.wait import parallel


def official_client(script, api, *arguments):
    return sdks.python("clients", Path(__file__).with_name(script), f"{api.node.url}/mcp", api.key, *arguments).strip()


def tools_of(sandbox):
    return functools.partial(tool, sandbox.api, sandbox_id=sandbox.id)


def test_official_client_does_a_coding_task(admin, api):
    """The key has room for the sandbox and its fork, and the VM of a diff is not counted among those."""
    assert official_client("mcp_task.py", agent_key(admin, api, max_sandboxes=2)) == "done"


def test_official_clients_of_both_eras_get_progress_and_cancel(shared):
    assert official_client("mcp_cancel.py", shared.api, shared.id) == "done"


def test_an_agent_is_refused_or_on_record(admin, api):
    colleagues = colleagues_sandbox(api)
    agent = agent_key(admin, api)
    own = official_client("mcp_overreach.py", agent, colleagues.id)

    assert api.sandbox_ids() == [colleagues.id]
    assert api.get(f"{colleagues.path}/ports")["exposures"] == []

    def await_entries(sandbox_id, what, until):
        api.wait_for(lambda: api.items(f"/v1/sandboxes/{sandbox_id}/activity"), what, until=until)

    def refused_calls(entries):
        return {entry["call"] for entry in entries if entry.get("outcome") == "refused"}

    def has_command(entries):
        return any(entry.get("exit_code") == 3 and "echo on-record" in entry["subject"] for entry in entries)

    tried = {"run_command", "read_file", "expose_port", "fork_sandbox", "delete_sandbox"}
    await_entries(colleagues.id, "the refusals", lambda entries: refused_calls(entries) >= tried)
    await_entries(own, "the refused port", lambda entries: refused_calls(entries) == {"expose_port"})
    await_entries(own, "the command", has_command)


def test_a_key_is_offered_what_it_may_use(admin, api):
    assert set(offered(new_key(admin, api, scopes=["sandboxes:read"]))) == {"list_sandboxes"}

    runner = offered(new_key(admin, api, scopes=["sandboxes:exec"]))
    assert ("run_command" in runner, "delete_sandbox" in runner, "public" in runner["expose_port"]) == (
        True,
        False,
        False,
    )

    agent = offered(agent_key(admin, api, max_sandboxes=1, max_vcpu=2, templates=["seed"]))
    create = agent["create_sandbox"]
    assert (create["vcpu"]["maximum"], create["template"]["enum"]) == (2, ["seed"])
    assert not {"allow_domains", "profiles", "public", "fork_sandbox"} & {*create, *agent["expose_port"], *agent}

    network = {"egress": {"default_action": "deny"}, "profiles": ["pypi"]}
    create = offered(agent_key(admin, api, network=network))["create_sandbox"]
    assert (create["profiles"]["items"]["enum"], "allow_domains" in create) == (["pypi"], False)
    assert "allow_domains" in offered(api)["create_sandbox"]


def test_all_tools_share_the_templates_directory(api):
    steps = [{"user": {"name": "root"}}, {"workdir": {"path": "/app"}}]
    builds.start(api, "workdir", recipe=builds.recipe("seed") | {"steps": steps}).succeeded()
    sandbox = api.create(template="workdir")
    call = tools_of(sandbox)

    call("write_file", path="sub/x", content="41\n")
    call("edit_file", path="sub/x", old_text="41", new_text="42")
    assert call("run_command", command="pwd; cat sub/x")["stdout"] == "/app\n42\n"
    assert call("run_command", command="pwd", cwd="sub")["stdout"] == "/app/sub\n"
    assert call("read_file", path="sub/x")["content"] == "42\n"
    assert [entry["name"] for entry in call("list_files")["entries"]] == ["sub"]
    assert call("search_files", pattern="42")["matches"] == "sub/x:1:42\n"

    call("run_command", command="rm -r /app")
    call("write_file", path="y", content="home")
    assert call("run_command", command="cat y ~/y")["stdout"] == "homehome"


def test_edits_change_nothing_else(shared):
    call = tools_of(shared)
    shared.sh(r"printf 'caf\351\r\na\r\nb\r\nc\r\nd\r\n' >edited; chmod 751 edited; ln -s edited link")

    assert call("edit_file", path="link", old_text="a\nb", new_text="A\nB") == {"replacements": 1, "line": 2}
    parallel(lambda old: call("edit_file", path="edited", old_text=f"{old}\n", new_text=f"{old.upper()}\n"), "Bcd")
    assert "more than once" in call("edit_file", path="edited", old_text="\n", new_text="")
    assert shared.run("cat link; stat -c '%a %U %F' edited link").stdout == (
        b"caf\xe9\r\nA\r\nB\r\nC\r\nD\r\n751 user regular file\n777 user symbolic link\n"
    )


def test_a_command_outlives_its_call(shared):
    call = tools_of(shared)
    started = call("run_command", command="echo one; until [ -e go ]; do sleep 0.1; done; echo two", wait_seconds=0)
    assert started["status"] == "running"

    call("write_file", path="go", content="")
    ended = call("poll_command", command_id=started["command_id"], cursor=started["cursor"], wait_seconds=45)
    assert (ended["exit_code"], started["stdout"] + ended["stdout"]) == (0, "one\ntwo\n")
    assert call("poll_command", command_id=started["command_id"])["stdout"] == "one\ntwo\n"


def test_only_its_own_key_and_session_cancel_a_call(admin, shared):
    api, mine = shared.api, {"Mcp-Session-Id": "mine"}
    request = message("tools/call", 7, name="run_command", arguments={"sandbox_id": shared.id, "command": "sleep 503"})
    cancellation = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}

    def is_running():
        return shared.run(["pgrep", "-fx", "sleep 503"]).code == 0

    with ThreadPoolExecutor() as pool:
        reply = pool.submit(api.request, "POST", "/mcp", request, headers=mine)
        api.wait_for(is_running, "the command")
        for client, headers in [(new_key(admin, api), mine), (api, {"Mcp-Session-Id": "other"})]:
            assert client.request("POST", "/mcp", cancellation, headers=headers).status_code == 202
        assert is_running()

        api.request("POST", "/mcp", cancellation, headers=mine)
        assert (reply.result().status_code, reply.result().text) == (200, "")
    api.wait_for(lambda: not is_running(), "the command's end")


def test_each_call_of_a_batch_is_answered_and_logged(node, admin, shared):
    reader, request = new_key(admin, shared.api, scopes=["sandboxes:read"]), unique("request")
    batch = [
        message("tools/call", "a", name="delete_sandbox", arguments={"sandbox_id": shared.id}),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        message("tools/call", "b", name="list_sandboxes"),
    ]
    first, second = reader.call("POST", "/mcp", batch, headers={"x-request-id": request})
    assert (first["id"], outcome(first).startswith("forbidden: ")) == ("a", True)
    assert (second["id"], len(outcome(second)["sandboxes"])) == ("b", 1)
    reader.call("POST", "/mcp", batch, headers={"MCP-Protocol-Version": "2025-06-18"}, status=400)

    def logged():
        lines = inside.output(node, f"journalctl --output=json REQUEST_ID={request}").splitlines()
        return [(entry["HTTP_ROUTE"], entry.get("ERROR_CODE", "")) for entry in map(json.loads, lines)]

    expected = [("/mcp#delete_sandbox", "forbidden"), ("/mcp#list_sandboxes", "")]
    reader.wait_for(logged, "both calls in the journal", until=expected.__eq__)


def test_outputs_are_bounded(shared):
    def run(command, **arguments):
        return tool(shared.api, "run_command", sandbox_id=shared.id, command=command, **arguments)

    long = run(r"seq 200000 | tee numbers; printf 'bad \377 byte' >&2")
    assert long["truncated"]
    assert len(long["stdout"]) < 17 * 1024
    assert long["stdout"].startswith("1\n2\n")
    assert long["stdout"].endswith("199999\n200000\n")
    assert "bytes left out" in long["stdout"]
    assert long["stderr"] == "bad \ufffd byte"
    assert run("sleep 600", timeout_seconds=1)["status"] == "timed_out"

    text = "a" + "é" * 20000
    tool(shared.api, "write_file", sandbox_id=shared.id, path="text", content=text)
    first = tool(shared.api, "read_file", sandbox_id=shared.id, path="text")
    rest = tool(shared.api, "read_file", sandbox_id=shared.id, path="text", offset=first["next_offset"])
    assert (first["content"] + rest["content"], "next_offset" in rest) == (text, False)
    assert "no text file" in tool(shared.api, "read_file", sandbox_id=shared.id, path="/bin/true")
    listing = tool(shared.api, "list_files", sandbox_id=shared.id, path="/usr/bin")
    assert (len(listing["entries"]), listing["truncated"]) == (200, True)


def test_failures_are_for_the_model_to_read(admin, api, shared):
    reader = new_key(admin, shared.api, scopes=["sandboxes:read"])
    for name, arguments in [("run_command", {"command": "true"}), ("read_file", {"path": "a"}), ("delete_sandbox", {})]:
        assert tool(api, name, sandbox_id=shared.id, **arguments).startswith("not_found: ")
        assert "scope" in tool(reader, name, sandbox_id=shared.id, **arguments)
    assert "command" in tool(shared.api, "run_command", sandbox_id=shared.id)
    assert "not a domain" in tool(api, "create_sandbox", allow_domains=["http://example.com"])
    assert api.sandbox_ids() == []


def test_protocol_errors(node, api):
    assert rpc(api, "resources/list")["error"]["code"] == -32601
    assert rpc(api, "tools/call", name="missing")["error"]["code"] == -32602
    assert rpc(api, "initialize", protocolVersion="2025-03-26")["result"]["protocolVersion"] == "2025-03-26"
    assert api.call("POST", "/mcp", data=b"{", status=400)["error"]["code"] == -32700
    assert api.request("POST", "/mcp", {"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
    refused(api.request("GET", "/mcp"), 405)
    refused(api.request("POST", "/mcp", {}, headers={"Origin": "http://evil.test"}), 403)
    refused(Client(node, None).request("POST", "/mcp", {}), 401)


def test_the_modern_revision_has_its_own_statuses(api):
    def send(status, request, **changed):
        body, headers = request
        return api.call("POST", "/mcp", body, headers=headers | changed, status=status)

    assert send(200, modern("server/discover"))["result"]["supportedVersions"][0] == MODERN
    listed = send(200, modern("tools/list"))["result"]
    assert (listed["resultType"], listed["cacheScope"]) == ("complete", "private")
    assert send(404, modern("ping"))["error"]["code"] == -32601
    assert send(400, modern("tools/list", "2099-01-01"))["error"]["code"] == -32022
    assert send(400, modern("tools/call", name="list_sandboxes"), **{"Mcp-Name": "other"})["error"]["code"] == -32020
