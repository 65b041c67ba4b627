"""The build guest's Docker engine, run on this machine in namespaces of its own, to compare a node's builds with."""

import json
import os
import subprocess
import tarfile
from pathlib import Path

from tests.harness.internet import RESOLVER
from tests.harness.node import REPO
from tests.harness.wait import wait_for

# Process 1 of namespaces that end with it. The kernel's settings are read-only there.
BOOT = """
packages=$1 scratch=$2 cgroup=$3 ca=$4 resolver=$5
root=$scratch/layers/root
mkdir "$scratch/layers"
mount -t tmpfs tmpfs "$scratch/layers"
mkdir "$scratch"/layers/{upper,work,root}
mount -t overlay -o "lowerdir=$packages,upperdir=$scratch/layers/upper,workdir=$scratch/layers/work" overlay "$root"
mkdir -p "$root"/{work,var/lib/docker,old}
cat "$ca" >>"$root/etc/ssl/certs/ca-certificates.crt"
echo "nameserver $resolver" >"$root/etc/resolv.conf"
mount -t tmpfs tmpfs "$root/var/lib/docker"
mount --bind "$scratch/work" "$root/work"
mount -t proc proc "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
echo 0 >"$cgroup/cgroup.procs"
cd "$root"
pivot_root . old
umount --lazy /old
exec env -i PATH=/usr/sbin:/usr/bin /usr/bin/unshare --cgroup sh -c '
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    exec dockerd --bridge=none --iptables=false --ip-forward=false --userland-proxy=false --host=unix:///work/socket'
"""


class Engine:
    """As a context manager: runs inside the registry's internet."""

    def __init__(self, registry, scratch):
        self._servers, self._scratch, self._work = registry.servers, scratch, scratch / "work"
        top = next(
            path for path in map(Path, ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]) if (path / "cgroup.procs").exists()
        )
        self._cgroup = top / f"space-test-engine-{os.getpid()}"
        self._packages = subprocess.check_output(REPO / "scripts/layers/builder-packages", text=True).strip()

    def __enter__(self):
        self._work.mkdir()
        self._cgroup.mkdir()
        arguments = [self._packages, self._scratch, self._cgroup, self._servers.ca, RESOLVER]
        with self._servers.network.inside(), open(self._scratch / "log", "w") as log:
            self._process = subprocess.Popen(
                [
                    "unshare",
                    "--mount",
                    "--pid",
                    "--uts",
                    "--ipc",
                    "--kill-child",
                    "bash",
                    "-euc",
                    BOOT,
                    "boot",
                    *arguments,
                ],
                stdout=log,
                stderr=log,
            )

        def is_ready():
            assert self._process.poll() is None, (self._scratch / "log").read_text()
            return (self._work / "socket").exists()

        try:
            wait_for(is_ready, "the engine")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        wait_for(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "the engine's end")
        for directory, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(directory)

    def _run(self, *command):
        enter = ["nsenter", f"--mount=/proc/{self._process.pid}/ns/mnt", f"--net=/proc/{self._process.pid}/ns/net"]
        enter += [f"--pid=/proc/{self._process.pid}/ns/pid_for_children", "env", "-i", "PATH=/usr/bin", "HOME=/root"]
        result = subprocess.run([*enter, "DOCKER_HOST=unix:///work/socket", *command], text=True, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def build(self, directory, *options):
        """The image's files as a tar, and its configuration. The directory is within `work`."""
        build = ["/usr/libexec/docker/cli-plugins/docker-buildx", "build", "--network=host", f"/work/{directory.name}"]
        self._run(*build, *options, "--output=type=tar,dest=/work/files.tar")
        self._run(*build, *options, "--tag=result")
        image = self._run("curl", "--silent", "--unix-socket", "/work/socket", "http://engine/images/result/json")
        return tarfile.open(self._work / "files.tar"), json.loads(image)["Config"]

    def new_directory(self, name):
        (self._work / name).mkdir()
        return self._work / name
