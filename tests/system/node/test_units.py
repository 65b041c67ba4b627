"""The daemons run as their units promise, judged by the processes that result."""

import json

import pytest

from tests.harness import inside

pytestmark = pytest.mark.usefixtures("base_snapshot")


@pytest.mark.parametrize("name", inside.DAEMONS)
def test_daemon_is_activated_watched_and_confined(node, name):
    unit = inside.unit(node, f"{name}.service")
    assert (unit["ActiveState"], unit["Type"]) == ("active", "notify")
    assert f"{name}.socket" in unit["TriggeredBy"].split()
    assert unit["WatchdogUSec"] not in ("0", "infinity")

    status, init = inside.status(node, unit["MainPID"]), inside.status(node, 1)
    assert int(status["Seccomp_filters"]) > int(init["Seccomp_filters"])
    assert int(status["CapBnd"], 16).bit_count() < int(init["CapBnd"], 16).bit_count()


def test_only_hostd_is_root(node):
    statuses = {name: inside.status(node, pid) for name, pid in inside.daemon_pids(node).items()}
    statuses["space-postgresql"] = inside.status(node, inside.main_pid(node, "space-postgresql"))
    uids = {name: status["Uid"].split()[0] for name, status in statuses.items()}
    assert uids["space-hostd"] == "0"
    assert len(set(uids.values())) == len(uids)

    for name in ("space-api", "space-worker"):
        assert (int(statuses[name]["CapPrm"], 16), statuses[name]["NoNewPrivs"]) == (0, "1")
        assert inside.unit(node, name)["ProtectSystem"] == "strict"


def test_api_user_cannot_read_guest_disks_or_control_vms(node, sandbox):
    user = inside.unit(node, "space-api")["User"]
    disk = f"{inside.POOL}/machines/{sandbox.uuid}/disk.img"
    hostd = inside.unit(node, "space-hostd.socket")["Listen"].split()[0]
    node.run(f"test -f {disk} && test -S {hostd} && runuser -u {user} -- test -r /etc/passwd")
    assert node.run(f"runuser -u {user} -- test -r {disk}", check=False).returncode == 1

    def call(caller, verb, machine=sandbox.uuid):
        # Varlink checks a call against its definition before the server looks at the caller.
        shape = {"driver": "qemu", "kit": "0" * 64, "vcpu": 1, "memory_mib": 128, "disk_mib": 1024}
        arguments = json.dumps({"machine": machine} | (shape if verb == "Launch" else {}))
        script = f"runuser -u {caller} -- varlinkctl call {hostd} io.space.Host.{verb} '{arguments}'"
        return node.run(script, check=False)

    assert call(user, "OpenSocket").returncode == 0
    for verb in ("Connect", "Kill", "RemoveMachine", "Launch"):
        assert "Permission" in call(user, verb).stderr, verb
    assert "Permission denied" in call("nobody", "OpenSocket").stderr
    assert "Invalid argument" in call("space-worker", "RemoveMachine", f"../machines/{sandbox.uuid}").stdout
    assert sandbox.sh("echo unharmed") == "unharmed"


@pytest.mark.parametrize("daemon, interface, method", [("hostd", "Host", "Launch"), ("admin", "Admin", "GetNode")])
def test_roots_interfaces_are_defined_and_enforced(node, daemon, interface, method):
    address = f"/run/space/{daemon}.varlink"
    assert f"method {method}(" in inside.output(node, f"varlinkctl introspect {address} io.space.{interface}")
    refused = node.run(f"""varlinkctl call {address} io.space.{interface}.{method} '{{"path": "/"}}'""", check=False)
    assert refused.returncode != 0
    assert "parameter" in refused.stdout + refused.stderr


def test_database_is_local_and_each_daemon_has_a_plain_role(node):
    assert inside.sql(node, "SHOW server_version").startswith("17.")
    assert inside.sql(node, "SHOW listen_addresses") == ""
    roles = inside.sql(
        node,
        "SELECT DISTINCT rolname, rolsuper FROM pg_stat_activity JOIN pg_roles ON oid = usesysid"
        " WHERE datname = 'space' AND backend_type = 'client backend' AND pid <> pg_backend_pid()",
    ).split()
    assert len(roles) >= 2
    assert all(role.endswith("|f") for role in roles), roles


def test_guest_disk_is_a_copy_on_write_clone(node, sandbox):
    usage = inside.output(node, f"btrfs filesystem du -s --raw {inside.POOL}/machines/{sandbox.uuid}/disk.img")
    total, exclusive = map(int, usage.splitlines()[-1].split()[:2])
    assert total > 100 * 2**20
    assert exclusive < total / 10


def test_no_unit_has_failed(node):
    assert inside.output(node, "systemctl --failed --no-legend") == ""
