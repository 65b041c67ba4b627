"""Runs other people's harnesses, from scripts/layers/harnesses.

Some of them report their use over the internet. So they run in the node's own network, which leads nowhere.
"""

import functools
import os
import subprocess
from pathlib import Path

import requests

from tests.harness.node import REPO

SCRIPTS = REPO / "tests/system/harnesses"
API_HOST = "api.sandbox.localhost"


@functools.cache
def layer():
    return Path(subprocess.check_output(REPO / "scripts/layers/harnesses", text=True).strip())


class Harnesses:
    def __init__(self, node, key, directory):
        self.directory = directory
        with requests.Session() as http:
            http.trust_env = False
            (directory / "ca.crt").write_bytes(http.get(f"{node.url}/ca.crt", timeout=node.patience).content)
        (directory / "hosts").write_text(f"127.0.0.1 localhost {API_HOST}\n")

        bind = 'mount --bind hosts /etc/hosts && exec "$@"'
        self._enter = ["nsenter", f"--net={node.root.parent}/ns/net", "unshare", "--mount", "sh", "-c", bind, "sh"]
        self.variables = {
            **dict.fromkeys(["E2B_API_URL", "E2B_SANDBOX_URL"], f"https://{API_HOST}"),
            **dict.fromkeys(["E2B_API_KEY", "SPACE_API_TOKEN"], key),
            "E2B_DOMAIN": "sandbox.localhost",
            "SPACE_API_URL": "http://127.0.0.1:8080",
            "SSL_CERT_FILE": str(directory / "ca.crt"),
            "HOME": str(directory),
            "PATH": os.environ["PATH"],
            "PYTHONPYCACHEPREFIX": str(directory / "bytecode"),
            "HARBOR_TELEMETRY": "off",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }

    def start(self, *command, **variables):
        return subprocess.Popen(
            [*self._enter, *command],
            env=self.variables | variables,
            cwd=self.directory,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def output(self, *command, **variables):
        with self.start(*command, **variables) as process:
            try:
                output, errors = process.communicate(timeout=1500)
            finally:
                process.kill()
        assert process.returncode == 0, output[-8000:] + errors[-8000:]
        return output

    def script(self, environment, name, *arguments):
        """The last line that the script prints."""
        return self.output(layer() / environment / "bin/python", SCRIPTS / name, *arguments).splitlines()[-1]

    def harbor(self, files, *options, **variables):
        """Runs a task's own solution as the agent, and gives each trial's reward."""
        task = Path(self.output("mktemp", "--directory", "--tmpdir=.", "task-XXXX").strip())
        for name, text in ({"instruction.md": "Do it.", "task.toml": ""} | files).items():
            (self.directory / task / name).parent.mkdir(exist_ok=True)
            (self.directory / task / name).write_text(text)

        program = [layer() / "harbor/bin/python", "-c", "from harbor.cli.main import app; app()"]
        report = self.output(
            *program, "run", "-p", task, "-a", "oracle", "-o", f"{task}-jobs", "-y", *options, **variables
        )
        results = sorted((self.directory / f"{task}-jobs").glob("*/*/verifier/reward.txt"))
        assert results, report + "".join(map(Path.read_text, self.directory.glob(f"{task}-jobs/*/*/exception.txt")))
        return [result.read_text().strip() for result in results]
