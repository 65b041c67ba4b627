"""An encrypted, mirrored node under Secure Boot, and what happens to it."""

import os
import secrets
import shutil
import subprocess

import pytest

from tests.harness import inside
from tests.harness.appliance import NODE
from tests.harness.client import refused
from tests.harness.wait import wait_for

pytestmark = [pytest.mark.vm, pytest.mark.timeout(2400)]

MARK = f"guest-data-{secrets.token_hex(16)}"


@pytest.fixture(scope="module")
def signed(releases, tmp_path_factory):
    directory = tmp_path_factory.mktemp("secure-boot")
    request = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=test -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), cwd=directory, check=True, capture_output=True)
    return releases("2.0", SECURE_BOOT_KEY=directory / "key.pem", SECURE_BOOT_CERT=directory / "cert.pem")


@pytest.fixture(scope="module")
def node(new_machine, signed):
    node = new_machine("encrypted", tpm=True, secure_boot=True)
    node.add_blank("left", 8)
    node.add_blank("right", 26)  # The larger one becomes the second system disk.
    node.flash(signed.image)
    settings = node.settings(pool_disks="left, right", mirror="yes", encrypt="yes", guest_timeout=300)
    node.put_on_esp("space-node.conf", settings.encode())
    node.power_on()
    node.recovery_key = node.shown(r"Recovery key ([0-9a-z-]{49})")
    node.trust()
    node.wait_ready()
    node.wait_system_disks("ok", "ok")
    return node


@pytest.fixture(scope="module")
def sandbox(node):
    sandbox = node.api.create(metadata={"mark": MARK})
    sandbox.sh(f"yes {MARK} | head -c 4M > file; sync")
    return sandbox


def holds(path, text):
    """Whether the parts of a sparse file that were ever written hold the text."""
    with path.open("rb") as disk:
        fd, offset = disk.fileno(), 0
        while True:
            try:
                offset = os.lseek(fd, offset, os.SEEK_DATA)
            except OSError:
                return False
            size = min(os.lseek(fd, offset, os.SEEK_HOLE) - offset, 2**26)
            if text.encode() in os.pread(fd, size + len(text), offset):
                return True
            offset += size


def states(node):
    return sorted(member["state"] for member in node.describe()["pool"]["members"])


def assert_intact(sandbox):
    assert sandbox.sh(f"echo 3 | sudo tee /proc/sys/vm/drop_caches >&2; grep -cx {MARK} file") == str(4 * 2**20 // 44)


def test_recovery_key_is_shown_until_it_is_saved(node):
    described = node.describe()
    assert (described["pool"]["mirror"], described["pool"]["encrypted"]) == (True, True)
    assert any("Secure Boot is on" in finding["message"] for finding in described["hardware"])
    assert any("recovery key" in warning for warning in described["warnings"])
    assert node.spacectl.text("node", "recovery-key") == node.recovery_key

    node.spacectl.text("node", "recovery-key", "--saved")
    refused(node.api.request("GET", f"{NODE}/recovery-key"), 404)
    assert node.describe()["warnings"] == []


def test_raw_disks_show_nothing_and_the_node_boots_unattended(node, sandbox):
    assert MARK in inside.output(node, f"grep -aom1 {MARK} {inside.POOL}/machines/{sandbox.uuid}/disk.img")
    node.power_off()
    assert holds(node.disk(), "editor no"), "the search finds nothing, even where it is in the clear"
    for serial in ("system", "left", "right"):
        for secret in (MARK, node.admin_key, node.recovery_key):
            assert not holds(node.disk(serial), secret), serial

    node.power_on()
    node.wait_ready()
    sandbox.wait_state("running")
    assert_intact(sandbox)


def test_running_system_cannot_ask_the_tpm_again(node):
    node.wait_ssh()
    unlock = "cryptsetup open --test-passphrase --token-only /dev/md0"
    assert '"systemd-tpm2"' in inside.output(node, "cryptsetup luksDump --dump-json-metadata /dev/md0")
    assert node.run(unlock, check=False).returncode != 0


def test_sandboxes_survive_the_loss_of_a_disk_and_its_replacement(node, sandbox):
    node.pull_disk("left")
    sandbox.sh("echo after the loss > later; sync")
    assert_intact(sandbox)
    assert states(node) == ["missing", "ok"]
    node.console.expect("of the pool is missing")

    node.spacectl.text("node", "reboot")
    node.wait_ready()
    assert states(node) == ["missing", "ok"]
    assert sandbox.sh("cat later") == "after the loss"

    node.plug_blank("tiny", 5)
    node.plug_blank("spare", 10)
    node.wait_for(f"{NODE}/disks", "the new disks", lambda answer: len(answer["disks"]) == 4)
    assert "and needs" in node.spacectl.failure("node", "add-disk", "tiny", "--replace=missing")
    assert "in the pool already" in node.spacectl.failure("node", "add-disk", "right", "--replace=missing")
    node.spacectl.text("node", "add-disk", "spare", "--replace=missing")
    assert states(node) == ["ok", "ok"]

    node.spacectl.text("node", "scrub")
    scrubbed = node.wait_for(NODE, "the scrub", lambda now: now["pool"]["last_scrub"])
    assert scrubbed["pool"]["last_scrub"]["error"] is None
    assert "space-scrub.timer" in inside.output(node, "systemctl list-timers")

    # The new disk alone must hold everything.
    node.pull_disk("right")
    node.run("echo 3 > /proc/sys/vm/drop_caches")
    assert_intact(sandbox)
    assert sandbox.sh("cat later") == "after the loss"
    assert not holds(node.disk("spare"), MARK)


def test_new_tpm_takes_the_recovery_key_once(node):
    node.power_off()
    shutil.rmtree(node.directory / "tpm")
    node.power_on()

    node.console.expect("The disks are locked")
    node.console.type("not it\r\r")
    node.console.expect("not this node's recovery key")
    node.console.type("\r")
    node.console.expect("Recovery key", "Unlock")
    node.console.type(node.recovery_key.upper().replace("-", " ") + "\r\r")
    node.wait_ready()

    node.power_off()
    node.power_on()
    is_locked = lambda: "The disks are locked" in node.console.text  # noqa: E731
    wait_for(lambda: is_locked() or node.peek("/v1/status").get("ready"), "the boot", timeout=node.patience, interval=3)
    assert not is_locked()


def test_altered_boot_file_does_not_start(node):
    node.power_off()
    name = "EFI/Linux/space-node_2.0.efi"
    original = node.esp("mcopy", f"::/{name}", "-", check=True).stdout
    node.put_on_esp(name, original.replace(b" quiet ", b" debug "))
    node.power_on()
    node.console.expect("space-node_2.0.efi", "Access denied")
