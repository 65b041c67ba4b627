"""Mends a failing program with every one of the node's MCP tools. Usage: mcp_task.py URL KEY"""

import asyncio
import sys

from mcp_client import connect

BROKEN = "def mean(values):\n    return sum(values) / (len(values) + 1)\n"
CHECK = "python3 -B -c 'from stats import mean; assert mean([2, 4]) == 3, mean([2, 4])'"
PATCH = """\
--- a/app/stats.py
+++ b/app/stats.py
@@ -1,2 +1,2 @@
 def mean(values):
-    return sum(values) / (len(values) + 1)
+    return sum(values) / (len(values))
"""


async def check_diff(tools, box, saved):
    changes = "touch same; chmod 755 tool; rm old; echo new >'new file'; ln -s tool link"
    await tools.call("run_command", **box, command=changes, cwd="app")

    # A slow node gets its time from the request for progress.
    async def ignore(*_):
        pass

    result = await tools.client.call_tool("diff_files", box | saved | {"path": "app"}, progress_callback=ignore)
    assert not result.is_error, result.content
    tools.used.add("diff_files")
    diff = result.structured_content
    assert diff["files"] == [
        {"path": "app/link", "change": "added", "link_target": "tool"},
        {"path": "app/new file", "change": "added"},
        {"path": "app/old", "change": "deleted"},
        {"path": "app/stats.py", "change": "modified"},
        {"path": "app/tool", "change": "modified", "mode": "100644 -> 100755"},
    ], diff
    assert diff["diff"].endswith(PATCH), diff
    assert "+new\n--- a/app/old\n+++ /dev/null\n" in diff["diff"], diff
    assert (diff["truncated"], "warnings" in diff) == (False, False), diff


async def talk_to_a_command(call, box):
    started = await call("run_command", **box, command='read line; echo "got $line"; sleep 600', background=True)
    command = box | {"command_id": started["command_id"]}
    await call("send_input", **command, text="it\n")
    for _ in range(100):
        if (polled := await call("poll_command", **command, wait_seconds=0))["stdout"]:
            break
    assert (polled["status"], polled["stdout"]) == ("running", "got it\n"), polled
    killed = await call("kill_command", **command, cursor=polled["cursor"])
    assert (killed["exit_code"], killed["stdout"]) == (137, ""), killed


async def work(tools):
    call = tools.call
    box = await call("create_sandbox", name="task")
    await call("write_file", **box, path="app/stats.py", content=BROKEN)
    failed = await call("run_command", **box, command=f"echo 1 | tee same tool old; chmod 644 tool; {CHECK}", cwd="app")
    assert (failed["exit_code"], "AssertionError: 2.0" in failed["stderr"]) == (1, True), failed

    saved = await call("checkpoint_sandbox", **box)
    found = await call("search_files", **box, pattern=r"len\(", glob="*.py", path="app")
    assert found["matches"] == "app/stats.py:2:    return sum(values) / (len(values) + 1)\n", found
    await call("edit_file", **box, path="app/stats.py", old_text=" + 1", new_text="")
    await check_diff(tools, box, saved)
    assert len((await call("list_sandboxes"))["sandboxes"]) == 1

    (child,) = (await call("fork_sandbox", **box))["sandboxes"]
    copy = {"sandbox_id": child["sandbox_id"]}
    await call("rollback_sandbox", **box, **saved)
    assert (await call("read_file", **box, path="app/stats.py"))["content"] == BROKEN
    assert (await call("run_command", **copy, command=f"cd app && {CHECK}"))["exit_code"] == 0

    await talk_to_a_command(call, copy)
    assert "stats.py" in [each["name"] for each in (await call("list_files", **copy, path="app"))["entries"]]
    assert (await call("expose_port", **copy, port=8000))["token"]
    for each in (box, copy):
        await call("delete_sandbox", **each)
    assert (await call("list_sandboxes"))["sandboxes"] == []

    listed = (await tools.client.list_tools()).tools
    assert tools.used == {tool.name for tool in listed}
    assert all(tool.description for tool in listed)


async def main(url, key):
    async with connect(url, key) as tools:
        assert tools.client.protocol_version == "2026-07-28"
        await work(tools)
    print("done")


asyncio.run(main(*sys.argv[1:]))
