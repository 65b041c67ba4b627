"""VMs that are ready before anyone asks, and what a create has to wait for."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from tests.harness import inside
from tests.harness.client import ADMIN, Sandbox, refused
from tests.harness.spacectl import Spacectl

POOLS = f"{ADMIN}/warm-pools"


def in_stage(node, stage):
    return {uuid for uuid, found in inside.stocked(node).items() if found == stage}


def pool(admin, name):
    (found,) = (each for each in admin.items(POOLS) if each["name"] == name)
    return found


def full_pool(node, admin):
    admin.wait_for(lambda: pool(admin, "seed")["ready"] == 2, "the pool to fill")
    return in_stage(node, "active")


def timed_create(api, **fields):
    """The sandbox, and the milliseconds of each stage."""
    response = api.request("POST", "/v1/sandboxes", {"template": "seed", **fields}, headers={"Prefer": "wait=600"})
    assert response.json()["operation"]["state"] == "succeeded", response.text
    entries = (entry.partition(";dur=") for entry in response.headers["Server-Timing"].split(", "))
    return Sandbox(api, response.json()["sandbox_id"]), {name: float(value) for name, _, value in entries}


@pytest.mark.vm
def test_a_warm_vm_serves_one_tenant_and_is_replaced(node, admin, api):
    ready = full_pool(node, admin)
    # A build that an earlier test canceled has its VM for a moment longer.
    admin.wait_for(lambda: admin.node_status()["allocated"]["vcpu"] == 0, "no vCPU to be allocated")
    assert in_stage(node, "active") == ready
    time.sleep(2)

    before = inside.clock(node)
    sandbox, stages = timed_create(api)
    assert sandbox.uuid in ready
    assert not {"vmm", "guest"} & set(stages)
    name, variable, now = sandbox.sh("hostname; echo $SPACE_SANDBOX_ID; date +%s.%N; touch used").split()
    assert (name, variable) == (f"sbx-{sandbox.uuid}", sandbox.id)
    assert before - 1 < float(now) < inside.clock(node) + 1
    assert sandbox.processes() == []

    vmm = inside.vmm_pid(node, sandbox)
    sandbox.delete()
    assert not inside.exists(node, f"/proc/{vmm}/root")
    ready = full_pool(node, admin)
    assert sandbox.uuid not in ready

    later = [api.create(), api.create()]
    assert {each.uuid for each in later} == ready
    assert [each.sh("ls") for each in later] == ["", ""]
    assert len({each.sh("head -c 16 /dev/urandom | base64") for each in later}) == 2
    assert api.sandbox_ids() == [each.id for each in reversed(later)]


def test_a_base_snapshot_policy_is_a_pool_of_one(admin):
    path = f"{ADMIN}/templates/seed/base-snapshot-policy"
    try:
        policy = admin.call("PATCH", path, {"ensure_base_snapshot": True, "snapshot_memory_mib": 272})
        assert policy == {"ensure_base_snapshot": True, "snapshot_vcpu": 1, "snapshot_memory_mib": 272}
        admin.wait_for(lambda: pool(admin, "seed.base")["ready"] == 1, "the base snapshot")
        assert 272 in [each["memory_mib"] for each in admin.get("/v1/templates/seed")["variants"][0]["snapshots"]]
    finally:
        assert admin.call("PATCH", path, {"ensure_base_snapshot": False})["ensure_base_snapshot"] is False
    assert "seed.base" not in [each["name"] for each in admin.items(POOLS)]

    for wanted in (True, False):
        refused(admin.request("PATCH", path.replace("seed", "absent"), {"ensure_base_snapshot": wanted}), 404)


def test_a_warm_vm_takes_on_what_the_create_asks_for(node, admin, api):
    ready = full_pool(node, admin)
    sandbox = api.create(env={"OWNER": "me"}, resources={"disk_mib": 6000}, idle_timeout="3s")
    assert sandbox.uuid in ready
    owner, size = sandbox.sh("echo $OWNER; df -m --output=size / | tail -n 1").split()
    assert owner == "me"
    assert int(size) > 5500

    # One that needs no work of the worker's is watched all the same.
    plain = api.create(idle_timeout="2s")
    assert plain.uuid in ready
    plain.wait_state("suspended")
    assert plain.sh("echo woken") == "woken"


@pytest.mark.vm
@pytest.mark.parametrize(("size", "ends_at_once"), [(10, True), (8192, False)])
def test_a_warm_vm_has_its_variables_from_its_first_command_on(node, admin, api, size, ends_at_once):
    """The worker is held up, so that only the command can have brought them."""
    env = {"OWNER": "x" * size, "SPACE_SANDBOX_ID": "mine"}
    show = "echo ${#OWNER} $SPACE_SANDBOX_ID"
    full_pool(node, admin)
    with inside.stopped_process(node, inside.main_pid(node, "space-worker")):
        accepted = api.request("POST", "/v1/sandboxes", {"template": "seed", "env": env}).json()
        sandbox = Sandbox(api, accepted["sandbox_id"])
        assert (sandbox.get()["state"] == "running") == ends_at_once
        assert not ends_at_once or sandbox.sh(show) == f"{size} {sandbox.id}"

    sandbox.wait_state("running")
    assert sandbox.sh(show) == f"{size} {sandbox.id}"
    sandbox.act("suspend")
    assert sandbox.sh(show) == f"{size} {sandbox.id}"


def test_a_warm_vm_of_e2b_samples_its_metrics_before_any_command(node, admin, api):
    ready = full_pool(node, admin)
    made = api.call("POST", "/sandboxes", {"templateID": "seed", "envVars": {"OWNER": "me"}}, status=201)["sandboxID"]
    sandbox = Sandbox(api, f"sbx_{UUID(made)}")
    assert sandbox.uuid in ready

    # A request takes a sample of its own only if the last is over ten seconds old.
    path = f"/sandboxes/{made}/metrics"
    samples = api.wait_for(lambda: api.call("GET", path), "three samples", until=lambda found: len(found) >= 3)
    assert samples[2]["timestampUnix"] - samples[1]["timestampUnix"] < 10
    assert sandbox.sh("echo $OWNER $E2B_SANDBOX_ID") == f"me {made}"


@pytest.mark.vm
def test_a_miss_finds_its_vmm_started(node, admin, api):
    api.create(use_warm_pool=False)
    ready, waiting = full_pool(node, admin), in_stage(node, "prestarted")
    sandbox, stages = timed_create(api, use_warm_pool=False)
    assert sandbox.uuid in waiting
    assert sandbox.sh("hostname") == f"sbx-{sandbox.uuid}"
    assert ready <= set(inside.spares(node))

    total = stages.pop("total")
    assert {"api", "database", "vmm", "guest"} <= set(stages)
    assert sum(stages.values()) == pytest.approx(total, abs=0.01)


@pytest.mark.vm
def test_a_wait_for_the_host_counts_as_its_stage(node, api):
    """Held up, since its usual few milliseconds may be over before the API has begun to wait."""
    with ThreadPoolExecutor() as threads:
        with inside.stopped_process(node, inside.main_pid(node, "space-hostd")):
            create = threads.submit(timed_create, api, use_warm_pool=False)
            api.wait_for(lambda: api.items("/v1/sandboxes"), "the create to be accepted")
            time.sleep(2)
        _, stages = create.result()
    assert stages["host"] > stages.get("worker", 0)


def test_a_spare_that_died_is_replaced_and_fails_no_create(node, admin, api):
    dead = full_pool(node, admin) | in_stage(node, "prestarted")
    node.run(" ".join(["kill -KILL", *(f"$(cat {inside.VM_CGROUPS}/vm-{uuid}/cgroup.procs)" for uuid in dead)]))
    admin.wait_for(lambda: not dead & set(inside.spares(node)), "their rows to go")
    assert api.create().sh("echo fine") == "fine"
    assert not dead & full_pool(node, admin)


def test_spares_are_given_up_when_memory_is_short(node, admin, api):
    machines = f"ls {inside.POOL}/machines"
    old = full_pool(node, admin)
    with inside.settings(node, SPACE_MEMORY_MIB=4096, SPACE_WARM_RESERVE_MIB=2**30):
        sandbox = api.create()
        assert inside.stocked(node) == {}
        assert not old & set(inside.output(node, machines).split())
        assert sandbox.sh("echo served") == "served"

    with inside.settings(node, SPACE_MEMORY_MIB=1536):
        full_pool(node, admin)
        api.create(use_warm_pool=False)
        admin.wait_for(lambda: pool(admin, "seed")["ready"] == 1, "the pool to yield to a sandbox")


def test_an_operator_keeps_a_pool_for_another_shape(node, admin, api):
    with Spacectl(node.spacectl, node.url, admin.key, timeout=admin.patience) as ctl:
        ctl.text("pool", "set", "roomy", "1", "--template", "seed", "--disk", "8192")
        try:
            admin.wait_for(lambda: pool(admin, "roomy")["ready"] == 1, "the pool to fill")
            assert [row["name"] for row in json.loads(ctl.text("pool", "ls", "--json"))] == ["roomy", "seed"]
            sandbox, stages = timed_create(api, resources={"disk_mib": 8192})
            assert "vmm" not in stages
            assert int(sandbox.sh("df -m --output=size / | tail -n 1")) > 7500
        finally:
            ctl.text("pool", "rm", "roomy")
        admin.wait_for(lambda: len(in_stage(node, "active")) == 2, "its VM to go")
        assert "nothing" in ctl.failure("pool", "set", "nothing", "1")

    refused(api.request("PUT", f"{POOLS}/seed", {"size": 9}), 403)
    refused(admin.request("PUT", f"{POOLS}/seed", {"size": -1}), 400)
    refused(admin.request("DELETE", f"{POOLS}/roomy"), 404)
    assert pool(admin, "seed")["size"] == 2


def test_the_bench_gives_percentiles_and_stages(node, admin, api):
    full_pool(node, admin)
    with Spacectl(node.spacectl, node.url, api.key, timeout=2 * api.patience) as ctl:
        measures = json.loads(ctl.text("bench", "--samples", "1", "--json"))["measures"]
        assert set(measures) == {"warm_create", "create", "command", "checkpoint", "fork", "suspend", "wake"}
        for result in measures.values():
            assert 0 < result["p50_ms"] <= result["p90_ms"] <= result["p99_ms"]
            assert sum(result["stages_p50_ms"].values()) == pytest.approx(result["p50_ms"])
        assert measures["warm_create"]["stages_p50_ms"]["vmm"] == 0 < measures["create"]["stages_p50_ms"]["vmm"]

        assert "SPACE: 60 ms" in ctl.text("bench", "--samples", "1")
        assert "--samples" in ctl.failure("bench", "--samples", "0")
    assert api.sandbox_ids() == []


def test_a_create_whose_last_statement_fails_keeps_the_spare(node, api):
    spares = inside.stocked(node)
    inside.sql(node, 'REVOKE INSERT ON operations FROM "space-api"')
    try:
        refused(api.try_create(), 500)
    finally:
        inside.sql(node, 'GRANT INSERT ON operations TO "space-api"')
    assert api.sandbox_ids() == []
    assert inside.spares(node) == spares
    assert api.create().sh("echo made") == "made"
