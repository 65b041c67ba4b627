"""spacectl's commands for terminals, files, ports, templates and volumes, through space-ingress."""

import contextlib
import json
import os
import random
import select
import signal
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.harness.client import Client, Sandbox, unique
from tests.harness.spacectl import Spacectl
from tests.harness.tls import OverTls
from tests.harness.workspace import EVERYWHERE, RAW_ECHO, Files, serve_ports


@pytest.fixture
def ctl(node, shared, tmp_path_factory):
    tls = OverTls(node, tmp_path_factory.mktemp("tls") / "ca.crt")
    with Spacectl(node.spacectl, tls.url, shared.api.key, timeout=node.patience, ca_file=tls.ca_file) as spacectl:
        yield spacectl


@pytest.fixture(scope="module")
def box(shared):
    serve_ports(shared)
    return shared


def feed(ctl, data, *arguments):
    command = [ctl.path, *arguments]
    return subprocess.run(command, env=ctl.environment, input=data, capture_output=True, timeout=ctl.timeout)


class Terminal:
    """spacectl with a pseudo-terminal as its controlling one."""

    def __init__(self, ctl, *arguments):
        self.master, self.slave = os.openpty()
        self.timeout, self.screen = ctl.timeout, b""
        termios.tcsetwinsize(self.master, (30, 100))
        self.modes = termios.tcgetattr(self.slave)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        environment = ctl.environment | {"TERM": "vt220"}
        self.process = subprocess.Popen(["setsid", "--ctty", ctl.path, *arguments], env=environment, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], self.timeout)[0], self.screen[-1000:]
            self.screen += os.read(self.master, 1 << 16)

    def finish(self):
        status = self.process.wait(self.timeout)
        assert termios.tcgetattr(self.slave) == self.modes
        return status


def test_shell_is_raw_resizes_reattaches_and_passes_the_exit_code_on(node, ctl, shared):
    with Terminal(ctl, "shell", shared.id, "--cwd", "/tmp", "--env", "PS1=prompt>", "sh") as terminal:
        terminal.expect(b"prompt>")
        terminal.type(b"kept=7; echo $(stty size) $TERM $PWD\r")
        terminal.expect(b"30 100 vt220 /tmp")
        termios.tcsetwinsize(terminal.master, (43, 132))
        terminal.type(b"until stty size | grep 43; do :; done; sh -c 'echo asle''ep; exec sleep 999'\r")
        terminal.expect(b"43 132\r\nasleep")
        terminal.type(b"\x03")
        terminal.expect(b"^C")

        node.run("systemctl reset-failed space-api && systemctl restart space-api")
        terminal.expect(b"reattaching")
        terminal.type(b"echo still $kept\r")
        terminal.expect(b"still 7")
        terminal.type(b"exit 42\r")
        assert terminal.finish() == 42
        assert terminal.screen.count(b"30 100 vt220") == 1


def test_shell_hangs_up_when_it_is_ended(ctl, shared):
    with Terminal(ctl, "shell", shared.id, "--user", "root") as terminal:
        terminal.type(b'exec sh -c "echo $0 $(id -un); exec sleep 9876"\r')
        terminal.expect(b"bash root")
        before = len(shared.processes())
        terminal.process.terminate()
        assert terminal.finish() == 128 + signal.SIGTERM
    shared.api.wait_for(lambda: len(shared.processes()) < before, "the shell to end")


def test_shell_without_a_terminal(ctl, shared):
    result = feed(ctl, b"one\ntwo\n", "shell", shared.id, "sh", "-c", "wc -l; seq 50000; exit 3")
    assert result.returncode == 3, result.stderr
    assert result.stdout.split()[2:] == [b"2", *(b"%d" % n for n in range(1, 50001))]
    assert "no-such-program" in ctl.failure("shell", shared.id, "no-such-program")


def tree(root):
    def describe(path):
        if path.is_symlink():
            return path.readlink()
        return path.stat().st_mode, path.is_file() and path.read_bytes()

    return {path.relative_to(root): describe(path) for path in root.rglob("*")}


def test_cp_copies_files_both_ways(ctl, shared, tmp_path):
    files, name, data = Files(shared), "é 100%\n&.sh", random.randbytes(3 * 2**20)
    (tmp_path / name).write_bytes(data)
    (tmp_path / name).chmod(0o700)
    shared.sh("ln -s /tmp door")
    for target, path in [("", name), ("renamed", "renamed"), ("new/", f"new/{name}"), ("door", f"/tmp/{name}")]:
        result = ctl.run("cp", tmp_path / name, f"{shared.id}:{target}")
        assert (result.returncode, result.stderr) == (0, b"")
        assert (files.stat(path)["size_bytes"], files.stat(path)["mode"]) == (len(data), 0o700)

    ctl.text("cp", f"{shared.id}:renamed", tmp_path)
    with Terminal(ctl, "cp", f"{shared.id}:{name}", tmp_path / "copy") as terminal:
        terminal.expect(b"3.0 MiB of 3.0, 100%")
        assert terminal.finish() == 0
    assert list(tree(tmp_path).values()) == [(0o100700, data)] * 3

    assert feed(ctl, b"piped", "cp", "--user", "root", "-", f"{shared.id}:/root/piped").returncode == 0
    assert ctl.text("cp", "--user", "root", f"{shared.id}:/root/piped", "-") == "piped"
    assert "--user root" in ctl.failure("cp", tmp_path / name, f"{shared.id}:/etc")
    assert "no missing in the sandbox" in ctl.failure("cp", f"{shared.id}:missing", tmp_path)
    assert "cannot read" in ctl.failure("cp", tmp_path / "missing", f"{shared.id}:")
    assert "cannot write" in ctl.failure("cp", f"{shared.id}:renamed", tmp_path / "missing/file")
    assert "SANDBOX:PATH" in ctl.failure("cp", "a", "./b:c")
    assert len(tree(tmp_path)) == 3


def test_cp_copies_directories_both_ways(ctl, shared, tmp_path):
    source = tmp_path / "project"
    (source / "sub/empty").mkdir(parents=True)
    (source / "sub/é\n%").write_bytes(random.randbytes(2**20))
    (source / "link").symlink_to("/etc/passwd")

    for _ in range(2):
        ctl.text("cp", source, f"{shared.id}:work")
    ctl.text("cp", f"{shared.id}:work/project", tmp_path / "back")
    assert tree(tmp_path / "back") == tree(source)
    ctl.text("cp", f"{source}/sub/.", f"{shared.id}:work")
    assert shared.sh("ls -q work").split() == ["empty", "link", "project", "sub", "é?%"]

    shared.sh("chmod 0 work/project/sub/*%")
    assert "broke off" in ctl.failure("cp", f"{shared.id}:work/project", tmp_path / "partial")


def test_port_forward_carries_several_connections(ctl, box):
    forwarder = ctl.start("port-forward", box.id, f"0:{RAW_ECHO}")
    host, port = ctl.line(forwarder).decode().split(":")
    data = random.randbytes(4 * 2**20)

    def connect():
        return socket.create_connection((host, int(port)), timeout=ctl.timeout)

    with connect() as idle, connect() as busy, ThreadPoolExecutor() as pool:
        echoed = pool.submit(busy.makefile("rb").read)
        busy.sendall(data)
        busy.shutdown(socket.SHUT_WR)
        assert echoed.result() == b"hello\n" + data + b"bye\n"
        assert "cannot listen" in ctl.failure("port-forward", box.id, f"{int(port)}:{RAW_ECHO}")
        forwarder.terminate()
        assert idle.makefile("rb").read() == b"hello\n"

    forwarder = ctl.start("port-forward", box.id, "0:8099")
    host, port = ctl.line(forwarder).decode().split(":")
    with connect() as refused:
        assert refused.recv(1) == b""
    forwarder.terminate()
    assert b"nothing listens on 8099" in ctl.finish(forwarder)[2]


def test_ports_are_opened_listed_and_closed(node, ctl, box):
    url, header = ctl.text("port", "open", box.id, str(EVERYWHERE)).splitlines()

    def status(*headers):
        return Client(node, None).request("GET", urlsplit(url).path, headers=dict(headers)).status_code

    assert (status(), status(header.split(": "))) == (403, 200)
    assert ctl.text("port", "open", box.id, str(EVERYWHERE), "--public") == url
    assert status() == 200
    assert ctl.text("port", "ls", box.id).splitlines()[1].split() == [str(EVERYWHERE), "open", "public", url]
    ctl.text("port", "close", box.id, str(EVERYWHERE))
    assert status() == 403
    assert json.loads(ctl.text("port", "ls", box.id, "--json"))[0]["desired_state"] == "closed"


def test_volumes_and_disks(ctl, shared):
    volume = ctl.text("volume", "create", "data", "64")
    ctl.text("run", "--volume", "data:/data", "--user", "root", "sh", "-c", "echo kept > /data/file")
    ctl.text("volume", "grow", "data", "128")

    sandbox = Sandbox(shared.api, ctl.text("create", "--volume", f"{volume}:/mnt/data:ro"))
    assert sandbox.sh("cat /mnt/data/file; ! touch /mnt/data/file", user="root") == "kept"
    assert ctl.text("volume", "ls").splitlines()[1].split()[:3] == [volume, "data", "128"]
    ctl.text("grow", sandbox.id, "6000")
    assert int(sandbox.sh("df -m --output=size / | tail -1")) > 5000
    assert "NAME:PATH" in ctl.failure("create", "--volume", "data")
    assert "MiB" in ctl.failure("volume", "create", "other", "1G")

    sandbox.delete()
    assert "missing" in ctl.failure("volume", "rm", "missing", "data")
    assert ctl.text("volume", "ls", "--json") == "[]"


DOCKERFILE = """FROM template://seed
ARG WORD
COPY . /app
RUN echo built with $WORD | tee /tmp/word
"""
DOCKERIGNORE = "# logs\n**/*.log\n/secret\n!secret/public\n ./Dockerfile \n.dockerignore\n*.tmp\n"
CONTEXT = {"a.log": 0, "d/e/b.log": 0, "secret/key": 0, "secret/public": 1, "c.tmp": 0, "d/c.tmp": 1, "d/secret": 1}


def test_a_template_from_a_dockerfile(ctl, tmp_path):
    ctl.timeout *= 4
    for name, text in (dict.fromkeys(CONTEXT, "") | {"Dockerfile": DOCKERFILE, ".dockerignore": DOCKERIGNORE}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "link").symlink_to("/etc")

    options = ["--tag", "one", "--build-arg", "WORD=a=b", "--memory", "640", "--no-cache"]
    options += ["--start", "touch /tmp/started; exec sleep 9999", "--ready", "test -e /tmp/started"]
    result = ctl.run("template", "build", "app", tmp_path, *options)
    assert result.returncode == 0 and b"built with a=b\n" in result.stderr, result
    build = result.stdout.decode().strip()
    assert ctl.text("template", "logs", "app") + "\n" == result.stderr.decode()

    ctl.text("template", "tag", "app:one", "latest")
    ctl.text("template", "tag", build, "two")
    rows = [row.split() for row in ctl.text("template", "ls").splitlines() if row.startswith("app:")]
    assert sorted((row[0], row[4]) for row in rows) == [(f"app:{tag}", "640") for tag in ("latest", "one", "two")]

    found = ctl.text("run", "--template", "app", "find", "/app", "/tmp/started", "!", "-type", "d").split()
    assert set(found) == {"/tmp/started", "/app/link", *(f"/app/{name}" for name, kept in CONTEXT.items() if kept)}
    ctl.text("template", "rm", "app")
    assert "app" not in ctl.text("template", "ls")


def test_a_failed_build_names_its_step(ctl):
    ctl.timeout *= 4
    recipe = {"origin": {"from_template": {"base": "seed"}}, "steps": [{"run": {"command": "echo the cause; exit 7"}}]}
    result = feed(ctl, json.dumps(recipe).encode(), "template", "build", "broken", "--recipe", "-")
    assert (result.returncode, result.stdout) == (125, b"")
    assert b"] the cause\n" in result.stderr and b"spacectl: the build failed at step 1: " in result.stderr
    assert "step 1" in ctl.failure("template", "logs", "broken")

    result = feed(ctl, b"no image", "template", "build", "broken", "--archive", "-")
    assert result.returncode == 125 and b"failed at step base" in result.stderr, result
    assert "one of" in ctl.failure("template", "build", "broken", ".", "--stock", "docker")
    assert "--stock" in ctl.failure("template", "build", "broken", "--stock", "nonsense")
    assert "admin key" in ctl.failure("template", "rm", "broken", "--shared")


def test_an_interrupted_build_is_canceled(node, admin):
    name, path = unique("slow"), "/admin/api/v1/templates"
    with Spacectl(node.spacectl, node.url, admin.key, timeout=admin.patience) as ctl, contextlib.ExitStack() as stack:
        command = [ctl.path, "template", "build", name, "--shared", "--file", "-"]
        builder = stack.enter_context(subprocess.Popen(command, env=ctl.environment, stdin=subprocess.PIPE))
        stack.callback(builder.kill)
        builder.stdin.write(b"FROM template://seed\nRUN sleep 9999\n")
        builder.stdin.close()
        admin.wait_for(lambda: admin.request("GET", f"{path}/{name}/builds").json().get("data"), "the build")
        builder.send_signal(signal.SIGINT)
        assert builder.wait(admin.patience) == 128 + signal.SIGINT
        assert admin.items(f"{path}/{name}/builds") == []
        ctl.text("template", "rm", name, "--shared")
