"""What of the node's administration a container has too: some settings, and backups."""

import subprocess

import pytest

from tests.harness import inside
from tests.harness.client import ADMIN, Client, Sandbox, refused
from tests.harness.egress import CREDENTIALS, curl
from tests.harness.node import Node
from tests.harness.spacectl import Spacectl
from tests.harness.tls import OverTls
from tests.harness.wait import wait_for

NODE = f"{ADMIN}/node"
CREDENTIAL = {"secret": "in the backup", "request_id": "once"}
PASSPHRASE = "correct horse battery"


def spacectl_for(node, passphrase=PASSPHRASE):
    runner = Spacectl(node.spacectl, node.url, node.admin_key, timeout=600, ca_file=node.ca_file)
    return runner.with_passphrase(passphrase)


def test_tenants_are_kept_out(api):
    for method, path in [
        ("GET", NODE),
        ("POST", f"{NODE}:backup"),
        ("PUT", f"{NODE}/backup"),
        ("PUT", f"{NODE}/bundle"),
    ]:
        refused(api.request(method, path), 403, "forbidden")


def test_container_refuses_what_needs_a_machine(admin):
    for method, path, body in [
        ("POST", f"{NODE}:reboot", None),
        ("POST", f"{NODE}:rollback", None),
        ("POST", f"{NODE}:factory-reset", {"hostname": "space-node"}),
        ("PUT", f"{NODE}/bundle", {}),
        ("POST", f"{NODE}/pool:change", {"disk": "sda", "erase": True}),
        ("PATCH", f"{NODE}/settings", {"settings": {"address": ["192.0.2.9/24"]}}),
    ]:
        assert "container" in refused(admin.request(method, path, body), 412)["message"]


def test_bad_change_names_its_setting_and_changes_nothing(admin):
    before = admin.get(f"{NODE}/settings")
    for name, value in [
        ("driver", "docker"),
        ("cpu_overcommit", "2"),
        ("tls_names", "a"),
        ("drivr", "qemu"),
        ("mirror", True),
    ]:
        body = {"settings": {"guest_timeout": 99, name: value}}
        refused(admin.request("PATCH", f"{NODE}/settings", body), 400, field=name)
    refused(admin.request("PATCH", f"{NODE}/settings", {"driver": "qemu"}), 422)
    assert admin.get(f"{NODE}/settings") == before


def test_capacity_follows_the_settings(node, admin, sandbox):
    def vcpus():
        return admin.insist("GET", "/v1/status")["nodes"][0]["capacity"]["vcpu"]

    before, vmm = vcpus(), inside.vmm_pid(node, sandbox)
    for value, expected in [("32", 2 * before), ("", before)]:
        spacectl_for(node).text("node", "set", f"cpu_overcommit={value}")
        wait_for(vcpus, "the new capacity", until=expected.__eq__)
        node.wait_ready()
    assert inside.vmm_pid(node, sandbox) == vmm


def test_check_reads_every_machine_of_a_file(node, tmp_path):
    spacectl, file = Spacectl(node.spacectl, "", "", timeout=30), tmp_path / "rack.conf"
    file.write_text("gateway = 192.0.2.1\n[52:54:00:00:00:01]\naddress = 192.0.2.11/24\n")
    assert spacectl.text("node", "check", file) == "[52:54:00:00:00:01]\naddress = 192.0.2.11/24\ngateway = 192.0.2.1"

    file.write_text(file.read_text() + "[52:54:00:00:00:02]\naddress = 192.0.3.12/24\n")
    assert "for 52:54:00:00:00:02: line 1: gateway" in spacectl.failure("node", "check", file)


@pytest.fixture(scope="module")
def backup(node, admin, base_snapshot, tmp_path_factory):
    """An archive, made over TLS, and the tenant whose sandboxes it holds: one of each kind."""
    directory = tmp_path_factory.mktemp("backup")
    tenant = admin.new_tenant()
    sandboxes = {state: tenant.create() for state in ("suspended", "stopped", "running")}
    for state, sandbox in sandboxes.items():
        sandbox.sh(f"echo {state} | tee file /dev/shm/file; sync")
    tenant.call("POST", CREDENTIALS, CREDENTIAL, status=201)
    sandboxes["suspended"].act("suspend")
    sandboxes["stopped"].act("stop")

    archive = directory / "node.backup"
    spacectl_for(OverTls(node, directory / "ca.crt")).text("node", "backup", archive)
    yield archive, tenant, sandboxes
    node.wait_ready()
    tenant.delete_all()
    archive.unlink()


@pytest.fixture(scope="module")
def fresh():
    with Node() as started:
        yield started


def test_backup_disturbs_nothing_and_is_a_plain_gpg_file(node, admin, backup, tmp_path):
    archive, _, sandboxes = backup
    assert sandboxes["running"].sh("cat /dev/shm/file") == "running"
    assert admin.get(f"{NODE}/job")["state"] == "succeeded"
    assert inside.output(node, f"ls -A {inside.POOL} | grep '^[.]' || true") == ""

    opened = f"gpg --homedir {tmp_path} --batch --no-autostart --pinentry-mode loopback --passphrase-fd 0 -qd {archive}"
    start = subprocess.run(
        f"{opened} | zstd -d | head -c 12", shell=True, input=PASSPHRASE.encode(), capture_output=True
    )
    assert start.stdout == b"btrfs-stream"
    assert "at least 12" in spacectl_for(node, "short").failure("node", "backup", archive)
    assert archive.stat().st_size > 2**20


def test_client_that_leaves_mid_backup_leaves_nothing(node, admin, backup):
    with admin.stream(f"{NODE}:backup", body={"passphrase": PASSPHRASE}) as stream:
        assert stream.status == 200
        refused(admin.request("PATCH", f"{NODE}/settings", {"settings": {}}), 409, "conflict")
    admin.wait_for(lambda: admin.get(f"{NODE}/job")["state"] == "failed", "the job to end")
    assert inside.output(node, f"ls -A {inside.POOL} | grep '^[.]' || true") == ""


def test_bad_restore_changes_nothing(fresh, backup, tmp_path):
    archive, admin = backup[0], Client(fresh, fresh.admin_key)
    data = archive.read_bytes()
    assert "passphrase is wrong" in spacectl_for(fresh, "another passphrase").failure("node", "restore", archive)
    for damaged in (data[: len(data) // 2], data[:-5] + bytes([data[-5] ^ 1]) + data[-4:], b"a letter", b""):
        (tmp_path / "damaged").write_bytes(damaged)
        assert "damaged" in spacectl_for(fresh).failure("node", "restore", tmp_path / "damaged")
    (tmp_path / "damaged").unlink()

    own = admin.create()
    assert "would destroy" in spacectl_for(fresh).failure("node", "restore", archive)
    assert own.sh("echo still here") == "still here"
    assert inside.output(fresh, f"ls -A {inside.POOL} | grep '^[.]' || true") == ""


def test_restore_brings_keys_and_sandboxes_and_keeps_what_they_share(node, fresh, backup, tmp_path):
    archive, tenant, sandboxes = backup
    spacectl_for(OverTls(fresh, tmp_path / "fresh.crt")).text("node", "restore", "--erase", archive)
    wait_for(lambda: inside.output(fresh, "systemctl list-units --no-legend 'space-admin@*'") == "", "the job to end")

    tls = OverTls(fresh, tmp_path / "restored.crt")
    assert tls.ca_file.read_text() == OverTls(node, tmp_path / "original.crt").ca_file.read_text()
    refused(Client(tls, fresh.admin_key).request("GET", "/v1/status"), 401)
    api = Client(tls, tenant.key)
    restored = {state: Sandbox(api, sandbox.id) for state, sandbox in sandboxes.items()}

    assert restored["suspended"].sh("cat file /dev/shm/file") == "suspended\nsuspended"
    for state in ("stopped", "running"):
        restored[state].wait_state("stopped")
        restored[state].act("start")
        assert restored[state].sh("cat file") == state

    # A repeated request is recognized by opening its secret. The guest trusts the CA that signs the refusal.
    api.call("POST", CREDENTIALS, CREDENTIAL, status=201)
    assert "403 Forbidden" in curl(restored["suspended"], "--resolve a.test:443:192.0.2.1 https://a.test")

    usage = inside.output(fresh, f"btrfs filesystem du -s --raw {inside.POOL}/machines/{restored['stopped'].uuid}")
    total, exclusive = map(int, usage.splitlines()[-1].split()[:2])
    assert exclusive < total / 4
    assert api.create().sh("echo new") == "new"
