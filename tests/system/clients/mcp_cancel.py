"""Has a command report progress, and cancels it, as a client of each era. Usage: mcp_cancel.py URL KEY SANDBOX"""

import asyncio
import sys

from mcp_client import connect


async def cancel(url, key, sandbox, mode, version, seconds):
    async def await_processes(count):
        line = f"until [ $(pgrep -cfx 'sleep {seconds}') = {count} ]; do sleep 0.1; done"
        assert (await tools.call("run_command", sandbox_id=sandbox, command=line))["status"] == "exited"

    async def note_progress(*_):
        progressed.set()

    progressed = asyncio.Event()
    async with connect(url, key, mode) as tools:
        assert tools.client.protocol_version == version
        arguments = {"sandbox_id": sandbox, "command": f"sleep {seconds} & sleep {seconds}", "wait_seconds": 600}
        running = asyncio.create_task(tools.client.call_tool("run_command", arguments, progress_callback=note_progress))
        await await_processes(2)
        await asyncio.wait_for(progressed.wait(), 60)
        running.cancel()
        await await_processes(0)


async def main(*arguments):
    await asyncio.gather(
        cancel(*arguments, "legacy", "2025-11-25", 501), cancel(*arguments, "2026-07-28", "2026-07-28", 502)
    )
    print("done")


asyncio.run(main(*sys.argv[1:]))
