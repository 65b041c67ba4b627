"""The OCI image under podman, started with the line that the manual gives."""

import contextlib
import re
import shlex
import subprocess

import pytest

from tests.harness.node import REPO
from tests.harness.rack import Switch
from tests.harness.wait import wait_for
from tests.harness.worker import IMAGE, Worker

# These machines have no systemd, and their cgroups may have no controllers.
CONTAINERS_CONF = """
[containers]
pids_limit = 0
default_ulimits = []
oom_score_adj = 0
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
[network]
firewall_driver = "nftables"
"""


@pytest.fixture(scope="module")
def machine(tmp_path_factory, image):
    with Switch() as switch, Worker(switch, 1, tmp_path_factory.mktemp("podman") / "machine") as worker:
        (worker.directory / "containers.conf").write_text(CONTAINERS_CONF)
        policy = worker.directory / "policy.json"
        policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        podman(worker, "load", "--signature-policy", policy, "--input", image)
        yield worker


def podman(machine, *arguments, **options):
    return machine.run("env", f"CONTAINERS_CONF={machine.directory}/containers.conf", "podman", *arguments, **options)


def start(machine, *more):
    """Runs the manual's line, with no KVM. Returns once the node is ready."""
    (line,) = re.findall(r"^docker (run .*)$", (REPO / "docs/container.md").read_text(), re.MULTILINE)
    *arguments, _ = shlex.split(line)
    podman(machine, *arguments, "--env=SPACE_SETTINGS=driver=qemu", "--env=SPACE_POOL_MIB=8192", *more, IMAGE)

    def admin_key():
        return podman(machine, "exec", "space", "timeout", "30", "space-setup", "admin-key", check=False).stdout.strip()

    key = wait_for(admin_key, "a key", timeout=300, interval=2)
    ca = machine.directory / "ca.crt"
    ca.write_text(podman(machine, "exec", "space", "cat", "/run/space/ca.crt").stdout)

    def spacectl(*command, **options):
        login = ("SPACE_API_URL=https://127.0.0.1:8443", f"SPACE_API_TOKEN={key}", f"SPACE_CA_FILE={ca}")
        return machine.run("env", *login, REPO / "build/stage/usr/bin/spacectl", *command, **options)

    wait_for(lambda: spacectl("status", check=False).returncode == 0, "the node", timeout=300, interval=2)
    return spacectl


def stop(machine):
    podman(machine, "stop", "space")
    assert podman(machine, "inspect", "--format={{.State.ExitCode}}", "space").stdout == "0\n"
    podman(machine, "rm", "space")


@contextlib.contextmanager
def disk(path):
    subprocess.run(["truncate", "--size=8G", path], check=True)
    device = subprocess.check_output(["losetup", "--find", "--show", path], text=True).strip()
    try:
        yield device
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)


def test_a_new_container_has_the_sandboxes_of_the_last(machine):
    spacectl = start(machine)
    spacectl("create", "--name", "kept")
    spacectl("exec", "kept", "--", "sh", "-c", "echo in memory >/dev/shm/file")

    second = podman(machine, "run", "--rm", "--privileged", "--volume=space:/var/lib/space", IMAGE, check=False)
    assert "another container uses the volume" in second.stderr
    assert "The driver is qemu" in podman(machine, "logs", "space").stdout
    assert podman(machine, "exec", "space", "systemctl", "is-system-running", "--wait").stdout == "running\n"
    stop(machine)

    spacectl = start(machine)
    assert spacectl("exec", "kept", "--", "cat", "/dev/shm/file").stdout == "in memory\n"
    stop(machine)
    podman(machine, "volume", "rm", "space")


def test_a_blank_disk_becomes_the_pool_and_no_other_does(machine):
    with disk(machine.directory / "disk") as device:
        subprocess.run(["mkfs.ext4", "-q", device], check=True)
        refusal = podman(machine, "run", "--rm", "--privileged", f"--volume={device}:/pool", IMAGE, check=False)
        assert "the disk at /pool must be blank" in refusal.stderr
        subprocess.run(["wipefs", "--all", "--quiet", device], check=True)

        spacectl = start(machine, f"--volume={device}:/pool")

        assert spacectl("run", "--", "echo", "hello").stdout == "hello\n"
        assert "pool.img" not in podman(machine, "exec", "space", "ls", "/var/lib/space").stdout
        stop(machine)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "the container must be privileged"),
        (["--privileged", "--env=SPACE_SETTINGS=drivre=qemu"], 'no setting "drivre"; is it driver?'),
        (["--privileged", "--env=SPACE_SETTINGS=vlan=7"], "vlan is for a node that was booted from the image"),
        (["--privileged", "--env=SPACE_POOL_MIB=100"], "the pool needs at least 4096 MiB"),
    ],
)
def test_a_mistake_ends_the_container_with_its_cause(machine, options, cause):
    result = podman(machine, "run", "--rm", *options, IMAGE, check=False)

    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
