"""The code interpreter's real server on the stock templates' packages, without a VM, and a plain HTTP client."""

import contextlib
import http.client
import json
import socket
import subprocess
from pathlib import Path

from tests.harness.node import REPO
from tests.harness.wait import wait_for

# Process 1 of namespaces that end with it. Changes to the tree go to a tmpfs.
BOOT = """
packages=$1 source=$2 scratch=$3 port=$4
root=$scratch/layers/root
mkdir "$scratch/layers"
mount -t tmpfs tmpfs "$scratch/layers"
mkdir "$scratch"/layers/{upper,work,root}
mount -t overlay -o "lowerdir=$packages,upperdir=$scratch/layers/upper,workdir=$scratch/layers/work" overlay "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/dev/shm"
mount --bind "$scratch/run" "$root/run"
cp --recursive "$source/interpreter" "$root/usr/lib/python3/dist-packages/space_interpreter"
chroot "$root" /bin/bash <"$source/seed/configure"
env -i HOME=/root INHERITED=yes FIRST_SANDBOX=yes /usr/sbin/chroot "$root" /bin/sh -c "$5 --port $port"
exit
"""


class Execution:
    def __init__(self, lines):
        self.lines = lines
        self.results = self.of_type("result")
        self.stdout = "".join(line["text"] for line in self.of_type("stdout"))
        self.stderr = "".join(line["text"] for line in self.of_type("stderr"))
        self.error = next(iter(self.of_type("error")), None)
        self.text = next((result["text"] for result in self.results if result["is_main_result"]), None)

    def of_type(self, kind):
        return [line for line in self.lines if line["type"] == kind]


class Call:
    """A cell that may still run. Closing the call hangs up on it."""

    def __init__(self, connection):
        self.close = connection.close
        self._response = connection.getresponse()
        assert self._response.status == 200, self._response.read()

    def next_line(self):
        raw = self._response.readline()
        assert raw.isascii()
        return json.loads(raw, parse_constant=lambda name: 1 / 0) if raw else None

    def read_until(self, text):
        while text not in (line := self.next_line()).get("text", ""):
            assert line["type"] not in ("error", "end_of_execution"), line
        return self

    def finish(self):
        with contextlib.closing(self):
            lines = list(iter(self.next_line, None))
        assert lines[-1] == {"type": "end_of_execution"}
        return Execution(lines)


class Interpreter:
    def __init__(self, scratch):
        self._scratch = scratch
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def __enter__(self):
        packages = subprocess.check_output(REPO / "scripts/layers/seed-packages", text=True).strip()
        source = REPO / "guest-rootfs"
        (app,) = json.loads((source / "interpreter/template.json").read_text())["apps"]
        (self._scratch / "run").mkdir()
        self.become("first", FIRST_SANDBOX="yes")
        unshare = ["unshare", "--mount", "--pid", "--kill-child"]
        arguments = [packages, source, self._scratch, str(self.port), app["command"]]
        self._process = subprocess.Popen([*unshare, "bash", "-euc", BOOT, "boot", *arguments])

        def ready():
            assert self._process.poll() is None, "the server has ended"
            return subprocess.call(app["ready"].replace("49999", str(self.port)) + " >/dev/null", shell=True) == 0

        try:
            wait_for(ready, "the interpreter", timeout=180, interval=0.3)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def become(self, hostname, **variables):
        """Does what the agent does when a snapshot is restored."""
        (self._scratch / "run/space-sandbox.json").write_text(json.dumps({"hostname": hostname, "env": variables}))

    def forget_identity(self):
        (self._scratch / "run/space-sandbox.json").unlink()

    def threads(self):
        """The /proc directory of every thread of the server and its kernels."""
        pending, found = [self._process.pid], []
        while pending:
            for thread in Path(f"/proc/{pending.pop()}/task").iterdir():
                found.append(thread)
                pending += (thread / "children").read_text().split()
        return found

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def request(self, method, path, body=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body))
            response = connection.getresponse()
            return response.status, json.load(response)

    def create(self, **fields):
        status, context = self.request("POST", "/contexts", fields)
        assert status == 200, context
        return Context(self, context_id=context["id"])

    def default(self, language=None):
        return Context(self, language=language)


class Context:
    def __init__(self, interpreter, *, context_id=None, language=None):
        self._interpreter, self.id, self._language = interpreter, context_id, language

    def start(self, code, *, user_agent="python-httpx", **variables):
        body = {"code": code, "context_id": self.id, "language": self._language, "env_vars": variables or None}
        connection = self._interpreter.connect()
        connection.request("POST", "/execute", json.dumps(body), {"User-Agent": user_agent})
        return Call(connection)

    def attempt(self, code, **options):
        return self.start(code, **options).finish()

    def run(self, code, **options):
        execution = self.attempt(code, **options)
        assert not execution.error, execution.error
        return execution

    def restart(self):
        assert self._interpreter.request("POST", f"/contexts/{self.id}/restart")[0] == 200

    def remove(self):
        assert self._interpreter.request("DELETE", f"/contexts/{self.id}")[0] == 200
