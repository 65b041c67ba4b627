"""What the worker notices by itself: a clock that is off, a VMM or a boot that hangs, and a CPU that has changed."""

import pytest

from tests.harness import builds, inside

pytestmark = pytest.mark.vm

LINK_DOWN_SOON = """
import fcntl, os, socket, struct, time
if os.fork() == 0:
    os.setsid()
    os.closerange(0, 3)
    time.sleep(2)
    link = socket.socket()
    fcntl.ioctl(link, 0x8914, struct.pack("16s24x", b"eth0"))  # SIOCSIFFLAGS, with none set.
"""


def guest_time(sandbox):
    return float(sandbox.sh(["date", "+%s.%N"]))


def worker_log(node):
    return inside.output(node, "journalctl -o cat -u space-worker")


def impatient(node, seconds):
    return inside.settings(node, SPACE_GUEST_TIMEOUT=seconds, SPACE_MEMORY_OVERCOMMIT=3)


def test_clock_of_a_running_guest_is_corrected(node, api, sandbox):
    sandbox.sh("date -s '-1 hour'", user="root")
    assert guest_time(sandbox) < inside.clock(node) - 3000

    # A new worker does not wait the usual minutes for the first checkups.
    node.run("systemctl reset-failed space-worker; systemctl restart space-worker")
    node.wait_ready()
    api.wait_for(lambda: guest_time(sandbox) > inside.clock(node) - 60, "the clock", interval=0.5)
    earliest = inside.clock(node)
    assert earliest - 2 <= guest_time(sandbox) <= inside.clock(node) + 2


def test_memory_needs_the_features_that_it_was_saved_with(node, sandbox):
    def wake_with(features):
        sandbox.act("suspend")
        inside.sql(node, f"UPDATE snapshots SET cpu_features = {features} WHERE sandbox_id = '{sandbox.uuid}'")
        sandbox.act("wake")
        return sandbox.get()

    if sandbox.get()["driver"] == "qemu":
        pytest.skip("an emulated guest sees the same CPU on every node")
    sandbox.sh("echo kept | tee /dev/shm/memory > file")

    # That is a snapshot of an earlier release, and one from a CPU with fewer features.
    for features in ("NULL", "cpu_features - 0"):
        wake_with(features)
        assert sandbox.sh("cat /dev/shm/memory") == "kept"

    woken = wake_with("""cpu_features || '"unheard_of"'""")
    assert woken["state_reason"] == "memory_not_restored"
    assert "unheard_of" in woken["state_message"]
    assert sandbox.sh("cat file") == "kept"


@pytest.mark.slow
def test_vmm_that_hangs_is_ended_and_one_whose_guest_is_silent_is_not(node, api):
    hung, silent = api.create(), api.create()
    hung.sh("echo kept > file; sync")
    # With its link down the guest cannot answer, while its VMM can.
    silent.sh(["python3", "-c", LINK_DOWN_SOON], user="root")

    with inside.stopped_process(node, inside.vmm_pid(node, hung)), impatient(node, 3):
        hung.wait_state("stopped")
    assert "its VMM hung" in hung.get()["state_message"]
    assert (inside.vmm_pid(node, hung), silent.state) == (None, "running")
    hung.act("start")
    assert hung.sh("cat file") == "kept"


@pytest.mark.slow
def test_boot_that_hangs_ends_with_its_console_in_the_log(node, api):
    """The ready check would wait five minutes. It takes the guest's link down first."""
    check = f"python3 -c '{LINK_DOWN_SOON}'; sleep 999"
    app = {"command": "exec sleep 999", "user": "root", "readiness": {"type": "exec", "command": check}}
    steps = [{"set_runtime": {"schema_version": 1, "apps": [app]}}]
    since = len(worker_log(node))

    build = builds.start(api, "hangs", recipe={"origin": {"from_template": {"base": "seed"}}, "steps": steps}).failed()
    assert "during the template's ready check, the guest's agent" in build.result["error"]
    assert any("The console of" in line and "Agent ready." in line for line in worker_log(node)[since:].splitlines())
