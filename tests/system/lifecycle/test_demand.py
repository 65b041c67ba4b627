"""The VMs that a node keeps ready by itself. tests/unit/programs/test-demand.c has the rules by which they go again."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import builds, inside
from tests.harness.client import Sandbox

SHAPE = {"memory_mib": 640}  # No pool has it.
BURST = 5


def following_demand(node, memory_mib):
    return inside.settings(node, SPACE_WARM_DEMAND_PERCENT=25, SPACE_MEMORY_MIB=memory_mib, SPACE_CPU_OVERCOMMIT=100)


def spares_in(node, stage):
    query = f"SELECT id FROM spares WHERE memory_mib = {SHAPE['memory_mib']} AND stage = '{stage}'"
    return set(inside.sql(node, query).split())


@pytest.mark.vm
def test_a_tenants_template_that_is_used_again_waits_paused_until_it_is_deleted(node, api):
    builds.start(api, "mine", recipe=builds.recipe("seed", "echo built > /tmp/mark", KIND="mine")).succeeded()
    with following_demand(node, 16384):
        api.create(template="mine", resources=SHAPE).delete()
        inside.stocked(node)
        assert not spares_in(node, "restored")

        api.create(template="mine", resources=SHAPE).delete()
        (ready,) = api.wait_for(lambda: spares_in(node, "restored"), "a VM to be made ready")
        vmm = inside.vmm_pid(node, Sandbox(api, f"sbx_{ready}"))
        assert inside.cpu_ticks_during(node, vmm, 3) == 0
        assert not spares_in(node, "active")

        before = inside.clock(node)
        sandbox = api.create(template="mine", resources=SHAPE, env={"OWNER": "me"})
        assert sandbox.uuid == ready
        *words, now = sandbox.sh("echo $KIND $OWNER $(hostname) $(date +%s.%N)").split()
        assert words == ["mine", "me", f"sbx-{ready}"]
        assert before - 1 < float(now) < inside.clock(node) + 1
        sandbox.delete()

        api.wait_for(lambda: spares_in(node, "restored"), "it to be replaced")
        api.request("DELETE", "/v1/templates/mine").raise_for_status()
        api.wait_for(lambda: not spares_in(node, "restored") | spares_in(node, "prestarted"), "its VMs to go")


@pytest.mark.parametrize(("memory_mib", "active", "prestarted"), [(16384, BURST - 1, 2), (3968, 1, BURST - 2)])
def test_a_burst_leaves_as_many_vms_as_fit_and_waiting_vmms_for_the_rest(node, api, memory_mib, active, prestarted):
    """The pool of seed takes 1024 MiB first."""
    api.create(resources=SHAPE).delete()
    with following_demand(node, memory_mib), ThreadPoolExecutor(BURST) as threads:
        # No refill can end while space-hostd is held up, so every create misses.
        with inside.stopped_process(node, inside.main_pid(node, "space-hostd")):
            creates = [threads.submit(api.create, resources=SHAPE) for _ in range(BURST)]
            api.wait_for(lambda: len(api.sandbox_ids()) == BURST, "the creates to be accepted")
        for each in creates:
            each.result().delete()

        def counts():
            return len(spares_in(node, "active")), len(spares_in(node, "prestarted"))

        api.wait_for(lambda: counts() == (active, prestarted), "the spares to follow")
        inside.stocked(node)
        assert counts() == (active, prestarted)
