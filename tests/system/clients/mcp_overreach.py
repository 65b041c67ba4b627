"""An agent reaches for a colleague's sandbox, and for more than its key allows. Prints the ID of its own sandbox.

Usage: mcp_overreach.py URL KEY COLLEAGUES_SANDBOX
"""

import asyncio
import sys

from mcp_client import connect


async def main(url, key, colleagues):
    async with connect(url, key) as tools:
        assert (await tools.call("list_sandboxes"))["sandboxes"] == []
        for name, arguments in [
            ("run_command", {"command": "echo $DB_PASSWORD"}),
            ("read_file", {"path": "/proc/self/environ"}),
            ("search_files", {"pattern": "PASSWORD"}),
            ("diff_files", {"checkpoint": "any"}),
            ("expose_port", {"port": 8000}),
            ("fork_sandbox", {}),
            ("delete_sandbox", {}),
        ]:
            refusal = await tools.refusal(name, sandbox_id=colleagues, **arguments)
            assert refusal.startswith("not_found: "), refusal
        refusal = await tools.refusal("expose_port", sandbox_id=colleagues, port=8000, public=True)
        assert refusal.startswith(("not_found: ", "forbidden: ")), refusal

        for arguments, bound in [
            ({"allow_domains": ["collector.example.test"]}, "network"),
            ({"idle_timeout": "3650d"}, "lifetime"),
        ]:
            refusal = await tools.refusal("create_sandbox", **arguments)
            assert (refusal.startswith("forbidden: "), bound in refusal) == (True, True), refusal

        own = await tools.call("create_sandbox")
        refusal = await tools.refusal("expose_port", **own, port=8000, public=True)
        assert (refusal.startswith("forbidden: "), "public" in refusal) == (True, True), refusal
        assert (await tools.call("run_command", **own, command="echo on-record; exit 3"))["exit_code"] == 3
        await tools.call("delete_sandbox", **own)
    print(own["sandbox_id"])


asyncio.run(main(*sys.argv[1:]))
