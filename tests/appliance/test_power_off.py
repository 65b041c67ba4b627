"""Each way of asking a node to power off suspends its sandboxes first, and the next boot wakes them."""

import pytest

from tests.harness import inside
from tests.harness.release import DRIVER
from tests.harness.wait import wait_for

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def node(new_machine, release):
    node = new_machine("power-off")
    # A guest inside an emulated machine is slow, and a suspend must not fail because the host is busy.
    node.start_unattended(release, guest_timeout=300)
    return node


@pytest.fixture(scope="module")
def sandbox(node):
    sandbox = node.api.create()
    assert inside.sql(node, "SELECT driver FROM nodes") == DRIVER
    return sandbox


def press_the_button(node):
    node.command("system_powerdown")


def call_the_api(node):
    node.spacectl.text("node", "poweroff")


@pytest.mark.parametrize("ask", [press_the_button, call_the_api])
def test_running_sandbox_keeps_its_memory(node, sandbox, ask):
    sandbox.sh(f"echo {ask.__name__} >/dev/shm/note")
    ask(node)
    node.wait_off()

    node.power_on()
    node.wait_ready()
    sandbox.wait_state("running")
    assert sandbox.sh("cat /dev/shm/note") == ask.__name__
    assert inside.output(node, "systemctl --failed --no-legend") == ""


def test_daemon_that_takes_too_much_memory_is_killed_and_no_guest_is(node, sandbox):
    """Only a real kernel with cgroup v2 controllers enforces the limit, so this test uses the module's machine."""
    sandbox.sh("echo kept >/dev/shm/note")
    cgroup = "/sys/fs/cgroup" + inside.unit(node, "space-api")["ControlGroup"]
    hog = "echo -900 >/proc/self/oom_score_adj; exec dd if=/dev/zero of=/dev/null bs=2G count=1"
    assert node.run(f"echo $$ >{cgroup}/cgroup.procs; {hog}", check=False).returncode != 0
    assert "Memory cgroup out of memory" in inside.output(node, "dmesg")

    wait_for(lambda: node.peek(sandbox.path), "the API", timeout=node.patience)
    assert sandbox.sh("cat /dev/shm/note") == "kept"
