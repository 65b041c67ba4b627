"""A real node for tests and benchmarks, driven through the scripts that `make run` and `make vm` use."""

import contextlib
import os
import secrets
import signal
import subprocess
from pathlib import Path
from typing import Self

REPO = Path(__file__).resolve().parents[2]
KINDS = ("container", "vm")


def checked(result: subprocess.CompletedProcess[str], script: str) -> subprocess.CompletedProcess[str]:
    if result.returncode != 0:
        error = subprocess.CalledProcessError(result.returncode, script, result.stdout, result.stderr)
        error.add_note(result.stdout + result.stderr)
        raise error
    return result


class Node:
    """A node with fresh data, a free port and no route out. As a context manager: start, then destroy."""

    spacectl = REPO / "build" / "spacectl"
    ca_file = None

    def __init__(self, kind: str = "container", name: str | None = None, tree: Path = REPO) -> None:
        if kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}, not {kind!r}")
        self.kind = kind
        self.name = name or f"{os.environ.get('TEST_NODE_PREFIX', 'test')}-{secrets.token_hex(4)}"
        self._tree = tree

    @property
    def _directory(self) -> Path:
        return self._tree / ".nodes" / self.name

    @classmethod
    def attach(cls, name: str) -> Self:
        """The running node that was started with NODE=name."""
        node = cls(name=name)
        node._script("shell", "true")
        node.kind = node._setting("kind")
        return node

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.destroy()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._setting('port')}"

    @property
    def tls_url(self) -> str:
        return f"https://127.0.0.1:{self._setting('tls-port')}"

    @property
    def patience(self) -> int:
        """How long anything may take before a test calls it stuck. It says nothing about speed."""
        return 300 if self.kind == "vm" else 90

    @property
    def admin_key(self) -> str:
        return self._setting(f"{self.kind}/admin-key")

    @property
    def root(self) -> Path:
        """A container's file system with its mounts. The path changes with every boot."""
        return Path("/proc", self._script("leader").strip(), "root")

    def start(self) -> None:
        """Returns when the node is ready. A node that has run before keeps its port."""
        self._script("start", self.kind, PORT="" if (self._directory / "port").exists() else "auto")

    def stop(self) -> None:
        self._script("stop")

    def restart(self) -> None:
        """A clean shutdown and a boot, with the same URL and key."""
        self.stop()
        self.start()

    def move_to(self, tree: Path) -> None:
        """Boots the same data with what another checkout has built, as an upgrade or a rollback does."""
        self.stop()
        (tree / ".nodes").mkdir(mode=0o700, exist_ok=True)
        self._directory.rename(tree / ".nodes" / self.name)
        self._tree = tree
        self.start()

    def destroy(self) -> None:
        self._script("destroy")

    def wait_ready(self) -> None:
        self._script("wait-ready")

    def journal(self, lines: int = 100) -> str:
        return self._script("journal", str(lines))

    def run(
        self, script: str, *, check: bool = True, timeout: float = 120, input: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a bash script as root inside the node."""
        result = self._call("shell", script or ":", timeout=timeout, input=input)
        return checked(result, script) if check else result

    def spawn(self, script: str) -> subprocess.Popen[bytes]:
        """Starts a script in the node, with pipes for its input and output. It must end when its input does."""
        command = [self._tree / "scripts/node/shell", script]
        environment = os.environ | {"NODE": self.name}
        return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def _setting(self, name: str) -> str:
        return (self._directory / name).read_text().strip()

    def _script(self, name: str, *arguments: str, **variables: str) -> str:
        result = self._call(name, *arguments, variables=variables)
        if result.returncode != 0:
            raise RuntimeError(f"scripts/node/{name} failed for node {self.name}:\n{result.stderr}")
        return result.stdout

    def _call(
        self,
        name: str,
        *arguments: str,
        timeout: float | None = None,
        input: str | None = None,
        variables: dict[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        with subprocess.Popen(
            [self._tree / "scripts" / "node" / name, *arguments],
            env=os.environ | {"NODE": self.name, "OFFLINE": "1"} | (variables or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            process_group=0,
        ) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            except BaseException:
                # The whole group, or a script that timed out would live on in the container.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
