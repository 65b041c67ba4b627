"""A node that the last release has set up, with a mirrored pool, takes this one and then mirrors its system disk."""

import pytest

from tests.harness.release import EARLIER_RELEASES, built_from_history

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3000)]


def test_node_upgrades_and_then_outlives_its_first_disk(new_machine, releases, release):
    node = new_machine("earlier", system_on_scsi=True)
    node.add_blank("second", 32)
    earlier = releases("0.9", tree=built_from_history(EARLIER_RELEASES[-1]))
    node.start_unattended(earlier, pool_disks="system, second", mirror="yes", guest_timeout=300)
    sleeper = node.api.create()
    sleeper.sh("echo on disk > file; echo in memory > /dev/shm/file")
    sleeper.act("suspend")

    node.spacectl.text("node", "upgrade", release.bundle)
    assert node.describe()["version"] == release.version
    node.spacectl.text("node", "mirror")
    node.spacectl.text("node", "reboot")
    node.wait_system_disks("ok", "ok")

    node.wait_ssh()
    node.pull_disk("system")
    node.wait_system_disks("missing", "ok")
    node.spacectl.text("node", "reboot")
    node.wait_ready()
    assert sleeper.sh("cat file /dev/shm/file") == "on disk\nin memory"
