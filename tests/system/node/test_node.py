"""What the operator does to a node: settings, upgrades, and letting its disk fill."""

from contextlib import contextmanager

import pytest

from tests.harness import inside, pool

KIT_ID = "/usr/lib/space/kit/id"


@contextmanager
def replaced(node, path, text):
    """Restarts the worker with other contents in a file, and afterwards with the old ones."""
    original = node.run(f"cat {path} 2>/dev/null || true").stdout
    try:
        yield node.run(f"cat > {path} && systemctl restart space-worker", input=text, check=False)
    finally:
        node.run(f"cat > {path} && systemctl restart space-worker", input=original)
        node.wait_ready()


@pytest.fixture
def writable_kit_id(node):
    """An appliance's root is read-only."""
    node.run(f"cp {KIT_ID} /run/kit-id && mount --bind /run/kit-id {KIT_ID}")
    yield
    node.run(f"umount {KIT_ID} && rm /run/kit-id")


@pytest.mark.parametrize("line", ["SPACE_MEMORY_OVERCOMMIT=lots", "SPACE_CPU_OVERCOMMIT=0", "SPACE_DRIVER=xen"])
def test_bad_setting_is_named_and_harms_no_sandbox(node, admin, shared, line):
    name, value = line.split("=")
    with replaced(node, inside.SETTINGS, line) as restart:
        assert restart.returncode != 0
        admin.wait_for(
            lambda: (
                f'{name} in node.conf is "{value}"' in inside.output(node, "journalctl -o cat -n 50 -u space-worker")
            ),
            "the complaint",
        )
        assert admin.get("/v1/status")["ready"] is False
        assert shared.sh("echo served") == "served"


def test_node_that_insists_on_firecracker_never_emulates(node, admin, api, sandbox):
    if admin.node_status()["driver"] != "qemu":
        pytest.skip("Firecracker works on this node")
    with replaced(node, inside.SETTINGS, "SPACE_DRIVER=firecracker"):
        status = admin.wait_for(admin.node_status, "the verdict", until=lambda now: now["driver"] == "firecracker")
        assert (status["ready"], status["hardware_isolation"]) == (False, False)
        assert "cannot boot a guest" in status["driver_reason"]

        operation = api.outcome(api.begin_create())
        assert operation["state"] == "failed"
        assert operation["terminal_error"]["message"] == status["driver_reason"]
        assert api.get(f"/v1/sandboxes/{operation['target_id']}")["failure_code"] == "runtime_failure"
        sandbox.delete()
        assert inside.stocked(node) == {}
        assert inside.census(node)["vmms"] == admin.node_status()["allocated"]["vcpu"]


@pytest.mark.vm
@pytest.mark.usefixtures("writable_kit_id")
def test_suspended_sandbox_wakes_with_its_own_kit_after_an_upgrade(node, api, sandbox):
    def modules_of(each):
        mounts = inside.output(node, f"cat /proc/{inside.vmm_pid(node, each)}/mountinfo")
        return next(line.split()[3] for line in mounts.splitlines() if " /modules.img " in line)

    old, new = inside.output(node, f"cat {KIT_ID}"), "f" * 64
    command = sandbox.spawn("sleep 600")
    sandbox.act("suspend")

    with replaced(node, KIT_ID, new):
        node.wait_ready()
        fresh = api.create()
        assert new in modules_of(fresh)
        assert [process["process_id"] for process in sandbox.processes()] == [command.id]
        assert old in modules_of(sandbox)
        fresh.delete()

    api.wait_for(lambda: not inside.exists(node, f"{inside.POOL}/kits/{new}"), "the unused kit to go")


def test_the_initramfs_leaves_qemus_acpi_tables_their_page(node):
    assert int(inside.output(node, "stat -c %s /usr/lib/space/kit/initramfs")) % 4096 == 0


def test_full_pool_refuses_new_work_and_loses_nothing(node, api, sandbox):
    command = sandbox.spawn("sleep 600")
    with pool.restored(node):
        pool.leave(node, 256)
        api.wait_for(lambda: inside.spares(node) == {}, "the spares to be given up")
        for handle in (api.begin_create(), sandbox.begin("suspend")):
            operation = api.outcome(handle)
            assert (operation["state"], operation["terminal_error_code"]) == ("failed", "capacity_unavailable")
        assert sandbox.state == "running"
        assert sandbox.sh("echo thawed") == "thawed"

    sandbox.act("suspend")
    assert [process["process_id"] for process in sandbox.processes()] == [command.id]
    api.wait_for(lambda: "active" in inside.spares(node).values(), "the warm pool to fill again")
