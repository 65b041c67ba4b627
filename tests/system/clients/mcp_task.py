"""Mends a failing program through the node's MCP tools, with the official client. Usage: mcp_task.py URL KEY"""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

BROKEN = "def mean(values):\n    return sum(values) / (len(values) + 1)\n"
CHECK = "python3 -B -c 'from stats import mean; assert mean([2, 4]) == 3, mean([2, 4])'"


async def work(client):
    async def call(name, /, **arguments):
        result = await client.call_tool(name, arguments)
        assert not result.is_error, result.content
        used.add(name)
        return result.structured_content

    used = set()
    box = await call("create_sandbox", name="task")
    await call("write_file", **box, path="app/stats.py", content=BROKEN)
    failed = await call("run_command", **box, command=CHECK, cwd="/home/user/app")
    assert (failed["exit_code"], "AssertionError: 2.0" in failed["stderr"]) == (1, True), failed

    saved = await call("checkpoint_sandbox", **box)
    source = (await call("read_file", **box, path="app/stats.py"))["content"]
    await call("write_file", **box, path="app/stats.py", content=source.replace(" + 1", ""))
    (child,) = (await call("fork_sandbox", **box))["sandboxes"]
    copy = {"sandbox_id": child["sandbox_id"]}
    await call("rollback_sandbox", **box, **saved)
    assert (await call("read_file", **box, path="app/stats.py"))["content"] == BROKEN
    assert (await call("run_command", **copy, command=f"cd app && {CHECK}"))["exit_code"] == 0

    assert [each["name"] for each in (await call("list_files", **copy, path="app"))["entries"]] == ["stats.py"]
    assert (await call("expose_port", **copy, port=8000))["token"]
    for each in (box, copy):
        await call("delete_sandbox", **each)
    assert (await call("list_sandboxes"))["sandboxes"] == []

    tools = (await client.list_tools()).tools
    assert used == {tool.name for tool in tools}
    assert all(tool.description for tool in tools)


async def main(url, key):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=300, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await work(client)
    print("done")


asyncio.run(main(*sys.argv[1:]))
