"""A sandbox gets what it asked for, no more, and survives using all of it."""

import time

import pytest

from tests.harness import inside

MIB = 2**20
SHAPE = "nproc; awk '/MemTotal/ { print int($2 / 1024) }' /proc/meminfo"


def disk_mib(sandbox):
    return int(sandbox.sh("df -m --output=size / | tail -n 1"))


def cgroup_file(node, sandbox, name):
    return inside.output(node, f"cat {inside.cgroup(sandbox)}/{name}")


@pytest.fixture
def controllers(node):
    present = set(inside.output(node, f"cat {inside.VM_CGROUPS}/cgroup.controllers").split())
    if missing := {"cpu", "memory", "pids"} - present:
        assert node.kind != "vm", f"the virtual machine lacks the controllers {missing}"
        pytest.skip(f"this host gives the node no {', '.join(sorted(missing))} cgroup controller")


@pytest.fixture
def io_controller(node):
    if "io" not in inside.output(node, f"cat {inside.VM_CGROUPS}/cgroup.controllers").split():
        assert node.kind != "vm", "the virtual machine lacks the io controller"
        pytest.skip("this host gives the node no io cgroup controller")


def test_new_shape_applies_at_the_next_start(api, sandbox):
    cpus, memory = map(int, sandbox.sh(SHAPE).split())
    assert cpus == 1
    assert 400 < memory <= 512

    sandbox.patch(resources={"vcpu": 2, "memory_mib": 768})
    assert api.get(f"{sandbox.path}/stats")["cpu_max"].split()[0] == "200000"
    # The snapshot holds the old shape, and must still be restored.
    sandbox.act("suspend")
    assert sandbox.sh(SHAPE).split() == [str(cpus), str(memory)]
    assert sandbox.get()["state_reason"] == "access"

    sandbox.act("stop")
    sandbox.act("start")
    cpus, memory = map(int, sandbox.sh(SHAPE).split())
    assert cpus == 2
    assert 640 < memory <= 768


def test_guest_may_be_larger_than_8_gib(admin, api):
    wanted = 9 * 1024
    if admin.node_status()["capacity"]["memory_mib"] < wanted:
        pytest.skip(f"this node has less than {wanted} MiB for guests")
    sandbox = api.create(resources={"vcpu": 2, "memory_mib": wanted})
    cpus, memory = map(int, sandbox.sh(SHAPE).split())
    assert cpus == 2
    assert 8192 < memory <= wanted


@pytest.mark.vm
def test_disk_is_grown_to_the_size_asked_for(api):
    sandbox = api.create(resources={"disk_mib": 6000})
    assert 5500 < disk_mib(sandbox) <= 6000
    sandbox.sh("fallocate -l 4300M large")
    sandbox.act("suspend")
    assert sandbox.sh("stat -c %s large") == str(4300 * MIB)


@pytest.mark.vm
def test_guest_with_a_full_disk_still_answers(api, shared):
    sandbox = api.create(resources={"disk_mib": 1})
    size = sandbox.get()["allocated"]["disk_mib"]
    assert 0.85 * size < disk_mib(sandbox) <= size < 2048

    # Reserving most of it first spares the test from writing it.
    fill = 'fallocate -l "$(($(df -m --output=avail / | tail -n 1) - 8))M" /most; head -c 300M /dev/zero > /rest'
    result = sandbox.run(fill, user="root")
    assert result.code != 0
    assert b"No space left on device" in result.stderr

    assert sandbox.sh("echo alive") == "alive"
    shared.sh("head -c 4M /dev/zero > fits; sync; rm fits")
    sandbox.act("suspend")
    assert sandbox.sh("rm /most /rest; echo again > /file; cat /file", user="root") == "again"


@pytest.mark.vm
def test_guest_out_of_memory_still_answers(node, sandbox):
    pid = inside.vmm_pid(node, sandbox)
    # tail keeps a line in memory until it ends, and this one never does.
    hog = sandbox.run(["tail", "/dev/zero"], user="root")
    assert hog.code == 128 + 9, hog.stderr
    assert sandbox.sh("echo alive") == "alive"
    assert inside.vmm_pid(node, sandbox) == pid


@pytest.mark.vm
def test_guest_that_thrashes_just_under_its_limit_is_rescued(sandbox):
    # It leaves less room than the file that it keeps reading needs, and never asks for more than there is.
    hog = """
import mmap, pathlib
group = pathlib.Path("/sys/fs/cgroup/sandbox")
held = b"x" * (int((group / "memory.max").read_text()) - 20 * 2**20)
with open("file", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
    while True:
        pages[::4096]
"""
    sandbox.sh("head -c 24M /dev/zero > file; sync")
    assert sandbox.run(["python3", "-c", hog], timeout="80s").code == 128 + 9
    assert sandbox.sh("grep '^oom ' /sys/fs/cgroup/sandbox/memory.events") == "oom 0"


@pytest.mark.vm
def test_fork_bomb_is_gone_when_its_end_is_reported(api):
    sandbox = api.create(resources={"max_processes": 300})
    bomb = "exec >/dev/null 2>&1; f() { f | f & sleep 60; }; f"
    assert sandbox.run(["bash", "-c", bomb], timeout="6s").code == 124
    assert sandbox.sh("ps -eo stat,comm | grep -cE '^[^Z].* (bash|sleep)$'; true") == "0"


@pytest.mark.vm
def test_flood_on_the_console_is_bounded_and_harmless(node, sandbox):
    sandbox.sh("head -c 80000 /dev/zero | tr '\\0' x > /dev/ttyS0", user="root")
    assert inside.output(node, f"stat -L -c %s /proc/{inside.vmm_pid(node, sandbox)}/fd/1") == "65536"
    sandbox.act("suspend")
    assert sandbox.sh("echo alive") == "alive"


@pytest.mark.vm
def test_guest_out_of_processes_still_answers(api):
    sandbox = api.create(resources={"max_processes": 64})
    # The shell gives up at the first failed fork, and the sleepers that it leaves keep the table full.
    # No one command may take all of it, so it takes several.
    for _ in range(3):
        result = sandbox.run("i=0; while [ $i -lt 200 ]; do sleep 600 & i=$((i + 1)); done")
        assert result.code != 0
        assert b"fork" in result.stderr
    stats = api.get(f"{sandbox.path}/stats")
    assert stats["pids_max"] == 64
    assert 60 <= stats["pids_current"] <= 64

    holder = sandbox.spawn(["sleep", "600"])
    assert sandbox.sh(["echo", "alive"]) == "alive"
    holder.kill()
    assert holder.collect().code == 137


@pytest.mark.vm
@pytest.mark.usefixtures("controllers")
def test_host_cgroup_bounds_the_vmm(node, sandbox):
    assert cgroup_file(node, sandbox, "cpu.max") == "100000 100000"
    assert 512 * MIB < int(cgroup_file(node, sandbox, "memory.max")) <= 1024 * MIB
    assert int(cgroup_file(node, sandbox, "pids.current")) < int(cgroup_file(node, sandbox, "pids.max")) <= 1024

    # What the guest touches is charged to its own cgroup.
    before = int(cgroup_file(node, sandbox, "memory.current"))
    sandbox.sh(["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1"])
    assert int(cgroup_file(node, sandbox, "memory.peak")) > before + 32 * MIB

    sandbox.patch(resources={"vcpu": 2})
    assert cgroup_file(node, sandbox, "cpu.max") == "200000 100000"
    assert cgroup_file(node, sandbox, "cpu.weight") == "200"


@pytest.mark.vm
@pytest.mark.usefixtures("io_controller")
def test_disk_limits_hold_again_after_a_save(node, sandbox):
    # Firecracker limits each drive itself, and its cgroup is only the backstop.
    factor = 2 if sandbox.get()["driver"] == "firecracker" else 1
    limits = f"wbps={factor * 250 * MIB} riops=max wiops={factor * 10_000}"
    assert limits in cgroup_file(node, sandbox, "io.max")
    sandbox.checkpoint()
    assert limits in cgroup_file(node, sandbox, "io.max")

    if node.kind == "vm":
        assert "enable=1" in inside.output(node, "cat /sys/fs/cgroup/io.cost.qos")
        assert cgroup_file(node, sandbox, "io.weight") == "default 100"
        assert inside.output(node, f"cat {inside.VM_CGROUPS}/../space-postgresql.service/io.weight") == "default 1000"


@pytest.mark.vm
@pytest.mark.usefixtures("io_controller")
def test_guest_cannot_write_faster_than_its_limit(node, api):
    with inside.settings(node, SPACE_SANDBOX_DISK_MIBPS=1, SPACE_MEMORY_OVERCOMMIT=3):
        sandbox = api.create()
        began = time.monotonic()
        sandbox.sh("dd if=/dev/zero of=file bs=256k count=64 oflag=direct conv=fsync status=none")
        assert time.monotonic() - began > 12
