"""An agent of OpenAI's SDK starts a server in its sandbox, which is then reached at the URL that the SDK gives."""

import asyncio
import json
import subprocess

from agents import RunConfig, Runner
from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.testing import ScriptedModel, assistant_message, function_call

COMMAND = "echo made by the agent >index.html; setsid python3 -m http.server 8000 >/dev/null 2>&1 & sleep 1"


async def main():
    model = ScriptedModel(
        [[function_call("exec_command", {"cmd": COMMAND}, call_id="1")], [assistant_message("It runs.")]]
    )
    agent = SandboxAgent(name="server", model=model, capabilities=[Shell()])
    options = E2BSandboxClientOptions(sandbox_type="e2b", exposed_ports=(8000,), timeout=600)

    async with await E2BSandboxClient().create(options=options) as session:
        result = await Runner.run(
            agent, "Serve a page.", run_config=RunConfig(sandbox=SandboxRunConfig(session=session))
        )
        url = (await session.resolve_exposed_port(8000)).url_for("http")
        # curl resolves names under localhost by itself.
        page = subprocess.check_output(
            ["curl", "--silent", "--fail", "--retry", "30", "--retry-delay", "1", url], text=True
        )
    print(json.dumps({"answer": result.final_output, "url": url, "page": page}))


asyncio.run(main())
