"""The MCP server."""

from pathlib import Path

from tests.harness import sdks
from tests.harness.accounts import new_key
from tests.harness.client import Client, refused


def rpc(api, method, **params):
    return api.call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def tool(api, name, /, **arguments):
    result = rpc(api, "tools/call", name=name, arguments=arguments)["result"]
    return result["content"][0]["text"] if result["isError"] else result["structuredContent"]


def test_official_client_does_a_coding_task(node, api):
    assert sdks.python("clients", Path(__file__).with_name("mcp_task.py"), f"{node.url}/mcp", api.key) == "done\n"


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
