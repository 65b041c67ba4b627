"""An encrypted node becomes a mirrored one, and then loses each of its system disks in turn."""

import pytest

from tests.harness import inside
from tests.harness.appliance import NODE
from tests.harness.egress import NODE_SETTINGS
from tests.harness.internet import issue

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3000)]


@pytest.fixture(scope="module")
def node(new_machine, release):
    node = new_machine("converted", tpm=True, system_on_scsi=True)
    node.add_blank("small", 8)
    node.add_blank("second", 32)
    node.web_root = node.directory / "web"
    node.web_root.mkdir()
    node.start_unattended(release, encrypt="yes", guest_timeout=300)
    return node


@pytest.fixture(scope="module")
def sleeper(node):
    sandbox = node.api.create()
    sandbox.sh("echo on disk > file; echo in memory > /dev/shm/file")
    sandbox.act("suspend")
    return sandbox


@pytest.fixture(scope="module")
def use_secret(node):
    """Stores a proxy's password, which is sealed with the key for secrets. A download must unseal it."""
    ca, _ = issue(node.web_root, "company")
    issue(node.web_root, "proxied", names=["updates.test"], ca="company")
    (node.web_root / "note").write_text("no bundle")
    proxy = {"url": node.web_url.replace("//", "//user:password@") + ":80"}
    node.api.call("PUT", NODE_SETTINGS, {"proxy": proxy, "trusted_cas": ca.read_text()})

    def use():
        assert "not an update bundle" in node.spacectl.failure("node", "upgrade", "https://updates.test/note")

    return use


def assert_intact(sandbox):
    assert sandbox.sh("cat file /dev/shm/file") == "on disk\nin memory"
    sandbox.act("suspend")


def pull_and_run_on(node, serial):
    """With its caches dropped, the node must read its programs, its state and its pool from the other disk."""
    node.wait_ssh()
    node.pull_disk(serial)
    node.run("sync; echo 3 > /proc/sys/vm/drop_caches; cat /usr/lib/space/space-* > /dev/null")
    node.wait_system_disks("missing", "ok")
    node.wait_for(NODE, "the other ESP", lambda now: [slot["state"] for slot in now["slots"]][-1:] == ["good"])


def test_running_node_becomes_mirrored(node, sleeper, use_secret):
    assert "a copy of the system" in node.spacectl.failure("node", "add-disk", "small", "--mirror")
    assert len(node.describe()["pool"]["members"]) == 1

    assert b"spacectl node reboot" in node.spacectl.run("node", "add-disk", "second", "--mirror").stderr
    assert node.describe()["system_disks"] == []

    node.spacectl.text("node", "reboot")
    node.wait_system_disks("ok", "ok")
    node.wait_ready()
    assert [warning for warning in node.describe()["warnings"] if "recovery key" not in warning] == []
    use_secret()


def test_node_runs_on_and_boots_without_its_system_disk(node, sleeper):
    before, runner = node.describe(), node.api.create()
    runner.spawn(["sleep", "100000"])
    tenant = node.api.new_tenant()

    pull_and_run_on(node, "system")
    node.console.expect("A system disk is missing")
    assert "replace it first" in node.spacectl.failure("node", "upgrade", f"{node.web_url}/any")
    assert runner.sh("echo after the loss | tee later") == "after the loss"

    node.spacectl.text("node", "reboot")
    node.wait_ready()
    after = node.describe()
    assert (after["machine_id"], after["certificate"]) == (before["machine_id"], before["certificate"])
    assert tenant.sandbox_ids() == []
    assert_intact(sleeper)
    runner.wait_state("running")
    assert [process["command"] for process in runner.processes()] == [["sleep", "100000"]]
    assert runner.sh("cat later") == "after the loss"
    runner.delete()


def test_replacement_takes_upgrades_and_stands_alone(node, releases, sleeper, use_secret):
    node.plug_blank("third", 32)
    node.wait_for(f"{NODE}/disks", "the new disk", lambda answer: len(answer["disks"]) == 3)
    assert "and needs" in node.spacectl.failure("node", "add-disk", "small", "--replace=missing")
    node.spacectl.text("node", "add-disk", "third", "--replace=missing")
    node.wait_system_disks("ok", "ok")
    use_secret()

    node.spacectl.text("node", "upgrade", releases("1.5").bundle)
    node.wait_system_disks("ok", "ok")
    pull_and_run_on(node, "second")

    node.power_off()
    node.power_on()
    node.wait_ready()
    node.wait_ssh()
    assert inside.output(node, "ls /efi/EFI/Linux").split() == ["space-node_1.0.efi", "space-node_1.5.efi"]
    assert node.describe()["version"] == "1.5"
    assert_intact(sleeper)
