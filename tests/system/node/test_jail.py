"""The VMM's jail, and the node that no guest reaches."""

import os

import pytest

from tests.harness import guest, inside
from tests.harness.wait import wait_for

pytestmark = pytest.mark.vm

NAMESPACES = ("mnt", "net", "pid", "ipc", "uts")
# From the range for documentation. It exists only on the node's loopback device, while a test runs.
FIXTURE_ADDRESS = "192.0.2.77"
PORT = 7077
LOG = "/run/listener.log"


def namespaces(node, pid):
    return set(inside.output(node, f"cd /proc/{pid}/ns && readlink {' '.join(NAMESPACES)}").split())


def interfaces(node, pid):
    return set(inside.fields(inside.output(node, f"tail -n +3 /proc/{pid}/net/dev"), ":"))


@pytest.fixture
def listener(node):
    """A TCP and UDP server on all the node's addresses. Yields a function that reads what it has heard."""
    if node.kind == "container":
        ours = os.readlink("/proc/self/ns/net")
        assert inside.output(node, "readlink /proc/self/ns/net") != ours, "the node shares the host's network"
    node.run("cat > /run/listener.pl", input=guest.source("listener.pl"))
    try:
        node.run(f"ip address add {FIXTURE_ADDRESS}/32 dev lo")
        node.run(f"systemd-run --collect --unit test-listener perl /run/listener.pl {PORT} {LOG}")
        wait_for(lambda: inside.exists(node, LOG), "the listener")
        yield lambda: inside.output(node, f"cat {LOG}").splitlines()
    finally:
        node.run(
            f"systemctl stop test-listener; ip address del {FIXTURE_ADDRESS}/32 dev lo; rm /run/listener.*",
            check=False,
        )


def test_vmm_is_unprivileged_and_alone(node, shared, sandbox):
    pids = [inside.vmm_pid(node, each) for each in (shared, sandbox)]
    for pid in pids:
        status = inside.status(node, pid)
        (uid,) = set(status["Uid"].split())
        assert "0" not in (uid, *status["Gid"].split(), *status["Groups"].split())
        assert inside.output(node, f"ps -o pid= -U {uid}") == str(pid)
        assert [int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Inh", "Amb")] == [0] * 4
        assert status["NoNewPrivs"] == "1"
        assert interfaces(node, pid) == {"lo", "tap0"}

    distinct = set().union(*(namespaces(node, pid) for pid in (1, *pids)))
    assert len(distinct) == 3 * len(NAMESPACES)


def test_vmm_has_a_seccomp_filter_of_its_own(node, shared):
    pid = inside.vmm_pid(node, shared)
    if shared.get()["driver"] == "firecracker" and inside.output(node, f"grep -c GLIBC_ /proc/{pid}/exe; true") != "0":
        pytest.skip("this Firecracker is a glibc build, which has no filter; the official release has one")
    # It inherits those of space-hostd.
    inherited = inside.status(node, inside.main_pid(node, "space-hostd"))["Seccomp_filters"]
    # One more is the jail's, which holds the limit on file sizes.
    assert int(inside.status(node, pid)["Seccomp_filters"]) > int(inherited) + 1


def test_vmm_sees_only_its_own_files(node, shared, sandbox):
    def identity(path):
        return inside.output(node, f"stat -L -c %d:%i {path}")

    pid = inside.vmm_pid(node, sandbox)
    root = f"/proc/{pid}/root"
    assert inside.output(node, f"stat -f -c %T {root}/") == "tmpfs"
    own, foreign = (identity(f"{inside.POOL}/machines/{each.uuid}/disk.img") for each in (sandbox, shared))
    assert identity(f"{root}/disk.img") == own

    # Libraries aside, everything in the jail and everything held open.
    listing = f"find {root}/ -path {root}/usr -prune -o -path {root}/proc -prune -o -printf '%D:%i %P\\n'"
    visible = inside.fields(inside.output(node, listing), " ")
    held = inside.output(node, f"stat -L -c %d:%i /proc/{pid}/fd/* || true").split()
    assert own in visible
    assert own in held
    for hidden in (foreign, *map(identity, (inside.POOL, f"{inside.POOL}/machines", "/", "/etc/passwd"))):
        assert hidden not in (*visible, *held)

    # The base snapshot's files are shared with every other clone.
    uid = inside.status(node, pid)["Uid"].split()[0]
    writable = f"setpriv --reuid {uid} --regid {uid} --clear-groups test -w /proc/self/fd/0 < {root}"
    assert node.run(f"{writable}/disk.img", check=False).returncode == 0
    for name in ("memory", "vmstate", "modules.img"):
        assert name in visible.values()
        assert node.run(f"{writable}/{name}", check=False).returncode == 1, name


def test_sandboxes_share_no_disk_or_memory(shared, sandbox):
    sandbox.sh("echo private > /home/user/secret; echo private > /dev/shm/secret; sync")
    assert shared.sh("cat /home/user/secret /dev/shm/secret 2>/dev/null || true") == ""


def test_root_in_the_guest_reaches_nothing(node, api, shared, listener):
    # The most open policy, so that it is the construction that holds.
    sandbox = api.create(network_policy={"egress": {"default_action": "allow"}})

    for address in ("127.0.0.1", FIXTURE_ADDRESS):
        node.run(f"curl -s --noproxy '*' --http0.9 -m 20 http://{address}:{PORT}/control; true")
        node.run(f"echo control > /dev/udp/{address}/{PORT}")
    heard = api.wait_for(listener, "the listener to hear the node", until=lambda lines: len(lines) == 4)

    shared.spawn(["perl", "-e", guest.source("listener.pl"), str(PORT), "heard"])
    shared.sh("until [ -e heard ]; do sleep 0.2; done", timeout="60s")
    itself = f"{inside.GUEST_ADDRESS}:{PORT}"
    assert shared.sh(guest.python("dial.py", "control", itself)) == itself

    listening = inside.output(node, "ss -Hltn | awk '{ print $4 }'").split()
    ports = {int(local.rpartition(":")[2]) for local in listening}
    assert {PORT} < ports, "the API is not among the listeners"
    addresses = ("127.0.0.1", inside.TAP_ADDRESS, inside.GUEST_ADDRESS, FIXTURE_ADDRESS)
    targets = [f"{address}:{port}" for address in addresses for port in ports]

    assert sandbox.sh(guest.python("dial.py", "escaped", *targets), user="root") == ""
    assert listener() == heard
    assert "escaped" not in shared.sh("cat heard")


def test_agent_refuses_callers_inside_the_guest(shared):
    assert shared.sh(guest.python("call_agent.py"), user="root").split() == ["0", "0"]
