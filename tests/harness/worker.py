"""A machine that runs containers: a set of namespaces, a cgroup, and a link to a switch that leads nowhere."""

import contextlib
import os
import subprocess
from pathlib import Path

from tests.harness.internet import entered, feed
from tests.harness.node import REPO, checked
from tests.harness.wait import wait_for

CGROUPS = next(
    path for path in map(Path, ("/sys/fs/cgroup", "/sys/fs/cgroup/unified")) if (path / "cgroup.procs").exists()
)
VERSION = (REPO / "VERSION").read_text().strip()
IMAGE = f"docker.io/library/space-node:{VERSION.replace('~', '-')}"


def layer(name):
    return Path(subprocess.check_output([REPO / "scripts/layers" / name], text=True).strip())


class Worker:
    def __init__(self, switch, number, directory):
        self.switch, self.number, self.directory = switch, number, directory
        self.name, self.address = f"machine{number}", f"203.0.113.{number}"
        self._layer = layer("kubernetes")
        self._cgroup = CGROUPS / f"space-test-{os.getpid()}-{self.name}"
        self._daemons = []

    def __enter__(self):
        self.directory.mkdir()
        self._cgroup.mkdir()
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self._boot()
            undo.pop_all()
        return self

    def _in_cgroup(self, cgroup, *command):
        # The machine ends with the tests, even if they are killed.
        return [
            "setpriv",
            "--pdeathsig=KILL",
            "sh",
            "-c",
            'echo 0 >"$0" && exec "$@"',
            cgroup / "cgroup.procs",
            *command,
        ]

    def _boot(self):
        unshare = ["unshare", "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child", "--mount-proc"]
        boot = [REPO / "tests/harness/boot-worker", self.directory, self._layer, "sleep", "infinity"]
        first = subprocess.Popen(self._in_cgroup(self._cgroup, *unshare, *boot))
        self._daemons.append(first)
        wait_for((self.directory / "booted").exists, f"{self.name} to boot")
        self._init = int(Path(f"/proc/{first.pid}/task/{first.pid}/children").read_text())

        network = f"/proc/{self._init}/ns/net"
        link = f"link add {self.name} type veth peer name eth0 netns {network}"
        self.switch.ip(link, f"link set {self.name} master switch up")
        with entered(network):
            lines = ["link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up"]
            feed("ip -batch -", "\n".join([*lines, f"route add default via {self.switch.address}"]))
        self.run("hostname", self.name)

    def __exit__(self, *_):
        (self._cgroup / "cgroup.kill").write_text("1")
        for daemon in self._daemons:
            daemon.wait()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), f"{self.name} to end")
        for directory, _, _ in self._cgroup.walk(top_down=False):
            directory.rmdir()

    def _inside(self, *command):
        enter = [
            "nsenter",
            f"--target={self._init}",
            "--all",
            "env",
            "-i",
            f"PATH={self._layer}/bin:/usr/sbin:/usr/bin",
        ]
        return self._in_cgroup(self._cgroup / "init", *enter, *command)

    def run(self, *command, check=True, timeout=600):
        result = subprocess.run(self._inside(*command), text=True, capture_output=True, timeout=timeout)
        return checked(result, str(command)) if check else result

    def network_of(self, container):
        tasks = self.run("ctr", "--namespace=k8s.io", "tasks", "list").stdout.split()
        return f"/proc/{self._init}/root/proc/{tasks[tasks.index(container) + 1]}/ns/net"

    def start(self, *command):
        with (self.directory / f"{command[0]}.log").open("a") as log:
            self._daemons.append(subprocess.Popen(self._inside(*command), stdout=log, stderr=log))
