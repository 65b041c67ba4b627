"""Upgrades that work, fail, are forged or lose their power; rollback; and a backup on another machine."""

import secrets
import subprocess

import pytest

from tests.harness import inside
from tests.harness.appliance import NODE
from tests.harness.client import Sandbox
from tests.harness.egress import NODE_SETTINGS
from tests.harness.internet import issue
from tests.harness.release import new_update_key

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3000)]

BOOT_LOADER = "/efi/EFI/BOOT/BOOTX64.EFI"


@pytest.fixture(scope="module")
def newer(releases):
    return releases("1.1")


@pytest.fixture(scope="module")
def node(new_machine, release, newer):
    node = new_machine("upgraded")
    node.web_root = newer.directory
    node.start_unattended(release, hostname="keeper", tls_names="keeper.example")
    return node


@pytest.fixture(scope="module")
def sleeper(node):
    sandbox = node.api.create()
    sandbox.sh("echo on disk > file; echo in memory > /dev/shm/file")
    sandbox.act("suspend")
    return sandbox


def slots(node):
    return {slot["version"]: slot["state"] for slot in node.describe()["slots"]}


def assert_intact(sandbox):
    assert sandbox.sh("cat file /dev/shm/file") == "on disk\nin memory"
    sandbox.act("suspend")


def repack(bundle, directory, change):
    directory.mkdir()
    names = subprocess.run(["tar", "-xvf", bundle], cwd=directory, check=True, capture_output=True, text=True).stdout
    change(directory)
    subprocess.run(
        ["tar", "-I", "zstd -1", "-cf", "forged", "--remove-files", *names.split()], cwd=directory, check=True
    )
    return directory / "forged"


def test_forged_and_unfit_bundles_are_refused(node, release, newer, tmp_path):
    def flip_a_byte(directory):
        (file,) = directory.glob("*.efi")
        with file.open("r+b") as boot_file:
            boot_file.seek(20_000_000)
            byte = boot_file.read(1)
            boot_file.seek(-1, 1)
            boot_file.write(bytes([byte[0] ^ 1]))

    def raise_the_version(directory):
        manifest = directory / "manifest.json"
        manifest.write_text(manifest.read_text().replace('"1.1"', '"9.9"'))

    def sign_as_a_stranger(directory):
        key = new_update_key(directory / "stranger.pem")
        sign = ["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", key, "-in", "manifest.json", "-out", "manifest.sig"]
        subprocess.run(sign, cwd=directory, check=True)

    for change, complaint in [
        (flip_a_byte, ".efi is not what was signed"),
        (raise_the_version, "signature is wrong"),
        (sign_as_a_stranger, "signature is wrong"),
    ]:
        forged = repack(newer.bundle, tmp_path / change.__name__, change)
        assert complaint in node.spacectl.failure("node", "upgrade", forged)
        forged.unlink()

    with newer.bundle.open("rb") as whole:
        (tmp_path / "short").write_bytes(whole.read(5_000_000))
    assert "cut short" in node.spacectl.failure("node", "upgrade", tmp_path / "short")
    assert "not an update bundle" in node.spacectl.failure("node", "upgrade", release.image)
    assert "only a rollback goes back" in node.spacectl.failure("node", "upgrade", release.bundle)
    assert "404" in node.spacectl.failure("node", "upgrade", f"{node.web_url}/missing")
    assert "no older release" in node.spacectl.failure("node", "rollback")
    assert slots(node) == {"1.0": "good"}
    assert not inside.exists(node, "/var/lib/space/node/upgrade")


def test_download_takes_the_operators_proxy_and_cas(node, newer):
    ca, _ = issue(newer.directory, "company")
    issue(newer.directory, "proxied", names=["updates.test"], ca="company")
    (newer.directory / "note").write_text("no bundle")
    proxy = {"url": node.web_url.replace("//", "//user:password@") + ":80"}

    for settings, complaint in [
        ({"proxy": proxy}, "certificate"),
        ({"proxy": proxy, "trusted_cas": ca.read_text()}, "not an update bundle"),
    ]:
        node.api.call("PUT", NODE_SETTINGS, settings)
        assert complaint in node.spacectl.failure("node", "upgrade", "https://updates.test/note")
    node.api.call("PUT", NODE_SETTINGS, {})


def test_power_cut_in_mid_upgrade_leaves_a_node_that_boots(node, newer, sleeper):
    node.spacectl.text("node", "upgrade", "--no-wait", newer.bundle)

    # Until some of the new root is in its slot, and not all.
    node.run("until cmp -s -i 65536 -n 4096 /var/lib/space/node/upgrade/*.root /dev/nvme0n1p5; do sleep 0.2; done")
    node.cut_power()
    assert b"1.1" not in node.esp("mdir", "-b", "::/EFI/Linux", check=True).stdout

    node.power_on()
    node.wait_ready()
    assert slots(node) == {"1.0": "good"}
    assert sleeper.state == "suspended"


def test_upgrade_keeps_keys_settings_and_sandboxes(node, newer, sleeper):
    runner, pauser = node.api.create(), node.api.create()
    runner.spawn(["sleep", "100000"])
    pauser.act("pause")
    node.wait_ssh()
    node.run(f"printf outdated >> {BOOT_LOADER}")
    before, settings = node.describe(), node.api.get(f"{NODE}/settings")

    result = node.spacectl.run("node", "upgrade", f"{node.web_url}/{newer.bundle.name}")
    assert result.returncode == 0, result
    for progress in (b"receiving: ", b"installing", b"the node runs release 1.1"):
        assert progress in result.stderr

    after = node.describe()
    assert (after["version"], after["upgrade"]["state"]) == ("1.1", "succeeded")
    assert slots(node) == {"1.0": "good", "1.1": "good"}
    assert (after["machine_id"], after["certificate"]) == (before["machine_id"], before["certificate"])
    assert node.api.get(f"{NODE}/settings") == settings
    assert [key["name"] for key in node.api.items("/admin/api/v1/api-keys")] == ["admin"]
    health = inside.output(node, "journalctl -b -u space-health")
    assert "ran a command in a sandbox" in health
    assert "woke a copy of the snapshot" in health
    node.run(f"until cmp {BOOT_LOADER} /usr/lib/space/boot-loader.efi; do sleep 1; done")
    assert "space-worker" in inside.output(node, "journalctl -b -1 -u space-worker")

    runner.wait_state("running")
    assert runner.reason_for("running") == "node_started"
    assert [process["command"] for process in runner.processes()] == [["sleep", "100000"]]
    assert (pauser.state, sleeper.state) == ("suspended", "suspended")
    assert_intact(sleeper)
    runner.delete()
    pauser.delete()


def test_release_that_cannot_run_a_sandbox_rolls_back_unattended(node, releases, sleeper, tmp_path):
    kit = tmp_path / "usr/lib/space/kit"
    kit.mkdir(parents=True)
    (kit / "vmlinux").write_text("no kernel")
    (kit / "id").write_text(secrets.token_hex(32) + "\n")
    broken = releases("1.2", IMAGE_EXTRA=tmp_path)

    message = node.spacectl.run("node", "upgrade", broken.bundle).stderr.decode()
    assert "release 1.2 was rolled back, and the node runs 1.1: its health check failed" in message
    assert slots(node) == {"1.1": "good", "1.2": "bad"}
    node.console.expect("Release 1.2 was rolled back")
    node.wait_ready()
    assert_intact(sleeper)


def test_release_that_cannot_restore_memory_rolls_back_with_that_memory(node, releases, sleeper, tmp_path):
    """In this release the VMM refuses the device state that the older one saved. New sandboxes work."""

    def add_drop_in(unit, *lines):
        path = tmp_path / f"usr/lib/systemd/system/{unit}.service.d/test.conf"
        path.parent.mkdir(parents=True)
        path.write_text("\n".join(["[Service]", *lines, ""]))

    node.wait_ssh()
    snapshot = inside.sql(node, f"SELECT snapshot_id FROM sandboxes WHERE id = '{sleeper.uuid}'")
    add_drop_in("space-hostd", f"BindReadOnlyPaths=/usr/lib/os-release:{inside.POOL}/snapshots/{snapshot}/vmstate")

    # Its owner asks for the sandbox during the trial, and must not lose the memory by that.
    wake = f"until spacectl status; do sleep 2; done; spacectl wake {sleeper.id}"
    add_drop_in("space-health", f"Environment=SPACE_API_TOKEN={node.admin_key}", f"ExecStartPre=-sh -c '{wake}'")

    message = node.spacectl.run("node", "upgrade", releases("1.2.1", IMAGE_EXTRA=tmp_path).bundle).stderr.decode()
    assert "release 1.2.1 was rolled back, and the node runs 1.1" in message
    assert "it cannot restore saved memory" in message
    node.wait_ready()
    node.wait_ssh()
    assert "checking a new release" in inside.output(node, "journalctl -b -1 -u space-worker")
    assert sleeper.state == "suspended"
    assert_intact(sleeper)


def test_upgrade_is_refused_without_room_to_suspend(node, newer):
    runner, filler = node.api.create(), f"{inside.POOL}/.filler"
    node.run(f"fallocate --length {node.describe()['pool']['free_bytes'] - 200 * 2**20} {filler}; sync {filler}")
    try:
        message = node.spacectl.failure("node", "upgrade", f"{node.web_url}/{newer.bundle.name}")
    finally:
        node.run(f"rm {filler}; btrfs filesystem sync {inside.POOL}")
    assert "suspending the sandboxes for the reboot needs" in message
    runner.delete()


def test_release_that_crashes_has_three_boots(node, releases, sleeper, tmp_path):
    init = tmp_path / "usr/lib/systemd/systemd"
    init.parent.mkdir(parents=True)
    init.write_text("#!/bin/sh\nexit 1\n")
    init.chmod(0o755)

    message = node.spacectl.run("node", "upgrade", releases("1.3", IMAGE_EXTRA=tmp_path).bundle).stderr.decode()
    assert "release 1.3 was rolled back, and the node runs 1.1: it did not finish booting" in message
    assert (node.directory / "serial.log").read_bytes().count(b"Kernel panic - not syncing") == 3
    assert slots(node) == {"1.1": "good", "1.3": "bad"}
    node.wait_ready()
    assert_intact(sleeper)


def test_rollback_on_request(node, releases, sleeper):
    node.spacectl.text("node", "upgrade", "--no-reboot", releases("1.10").bundle)
    assert slots(node) == {"1.1": "good", "1.10": "trial"}
    node.spacectl.text("node", "reboot")
    assert node.describe()["version"] == "1.10"

    node.spacectl.text("node", "rollback")
    assert (node.describe()["version"], slots(node)) == ("1.1", {"1.1": "good", "1.10": "bad"})
    node.wait_ready()
    assert_intact(sleeper)


def test_backup_restores_onto_a_fresh_node(node, new_machine, newer, sleeper, tmp_path):
    archive = tmp_path / "node.backup"
    node.spacectl.with_passphrase("correct horse battery").text("node", "backup", archive)
    host_key = inside.output(node, "ssh-keygen -yf /var/lib/space/node/identity/ssh_host_key")
    node.cut_power()

    fresh = new_machine("restored")
    fresh.start_unattended(newer)
    fresh.spacectl.with_passphrase("correct horse battery").text("node", "restore", archive)
    archive.unlink()

    fresh.admin_key, fresh.ca_file, fresh.ssh_key = node.admin_key, node.ca_file, node.ssh_key
    fresh.wait_ready()
    assert fresh.describe()["hostname"] == "keeper"
    assert_intact(Sandbox(fresh.api, sleeper.id))
    fresh.run("true")
    assert host_key in (fresh.directory / "known_hosts").read_text()
    assert fresh.api.create().sh("echo new") == "new"
