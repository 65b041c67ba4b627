"""A full node says so, and never makes room by harming a sandbox."""

import os

import pytest

from tests.harness import inside
from tests.harness.accounts import let_fill_node, set_limits
from tests.harness.client import Sandbox, refused
from tests.harness.wait import parallel

NOTHING = {"vcpu": 0, "memory_mib": 0, "disk_mib": 0}


@pytest.fixture(autouse=True)
def empty_node(admin):
    """Hidden sandboxes outlive the tests that caused them: a canceled build's goes only once it has booted."""
    admin.wait_for(lambda: admin.node_status()["allocated"] == NOTHING, "the node to be empty")


def assert_full(response):
    assert refused(response, 503, "capacity_unavailable")["retryable"] is True
    assert int(response.headers["Retry-After"]) >= 1


def test_what_each_state_counts_for(admin, api):
    assert admin.node_status()["allocated"] == NOTHING
    sandbox = api.create()
    everything = {"vcpu": 1, "memory_mib": 512, "disk_mib": 4096}
    disk_only = NOTHING | {"disk_mib": 4096}
    for action, expected in [("pause", everything), ("suspend", disk_only), ("wake", everything), ("kill", disk_only)]:
        sandbox.act(action)
        assert admin.node_status()["allocated"] == expected, action
    sandbox.delete()
    assert admin.node_status()["allocated"] == NOTHING


def test_what_can_never_fit_is_not_worth_retrying(admin, api):
    too_much = admin.node_status()["capacity"]["memory_mib"] + 1
    error = refused(api.try_create(resources={"memory_mib": too_much}), 503, "capacity_unavailable")
    assert error["retryable"] is False
    assert "memory" in error["message"]
    assert api.sandbox_ids() == []


def test_full_node_refuses_every_way_in(node, admin, api):
    let_fill_node(admin, api)
    suspended, stopped = api.create(), api.create()
    suspended.act("suspend")
    stopped.act("kill")

    with inside.settings(node, SPACE_MEMORY_MIB=1024, SPACE_MEMORY_OVERCOMMIT=1):
        # Racing creates must not share the last place.
        answers = parallel(lambda _: api.try_create(), range(6), workers=6)
        admitted = [answer.json() for answer in answers if answer.status_code == 202]
        assert len(admitted) == 2
        for answer in answers:
            if answer.status_code != 202:
                assert_full(answer)
        first, second = (Sandbox(api, api.complete(handle)["target_id"]) for handle in admitted)
        assert len(api.sandbox_ids()) == 4
        vmms = [inside.vmm_pid(node, sandbox) for sandbox in (first, second)]

        second.act("pause")
        for path in (f"{suspended.path}:wake", f"{suspended.path}:restore", f"{stopped.path}:start"):
            assert_full(api.request("POST", path))
        assert_full(suspended.try_command())
        assert (suspended.state, stopped.state) == ("suspended", "stopped")

        # A paused sandbox never gave up its place.
        assert [sandbox.sh("echo alive") for sandbox in (first, second)] == ["alive", "alive"]
        assert [inside.vmm_pid(node, sandbox) for sandbox in (first, second)] == vmms

        first.act("suspend")
        assert suspended.sh("echo admitted") == "admitted"


def test_overcommit_stretches_the_capacity(node, admin, api):
    let_fill_node(admin, api)
    with inside.settings(node, SPACE_MEMORY_MIB=1024, SPACE_MEMORY_OVERCOMMIT=2):
        for _ in range(4):
            api.create()
        assert_full(api.try_create())


@pytest.mark.parametrize(
    ("two_places", "reason"),
    [
        ({"SPACE_MEMORY_MIB": 1024, "SPACE_MEMORY_OVERCOMMIT": 1}, "memory_share"),
        ({"SPACE_CPU_OVERCOMMIT": 2 / len(os.sched_getaffinity(0))}, "cpu_share"),
    ],
)
def test_with_no_quota_the_last_place_is_left_to_the_others(node, admin, api, two_places, reason):
    sleeper, stranger = api.create(), admin.new_tenant()
    sleeper.act("suspend")

    with inside.settings(node, **two_places):
        runner = api.create()
        for response in (api.try_create(), api.request("POST", f"{runner.path}:fork"), sleeper.try_command()):
            refused(response, 503, "capacity_unavailable", reason=reason)

        stranger.create().delete()

        # What an organization has already comes back after a reboot, whatever its share.
        let_fill_node(admin, api)
        sleeper.act("wake")
        set_limits(admin, api)
        for method, state in [("Drain", "suspended"), ("Wake", "running")]:
            inside.call_worker(node, method)
            for sandbox in (runner, sleeper):
                sandbox.wait_state(state)


def test_disk_is_admitted_too(admin, api):
    capacity = admin.node_status()["capacity"]["disk_mib"]
    error = refused(api.try_create(resources={"disk_mib": capacity + 1}), 503, "capacity_unavailable")
    assert "disk" in error["message"]
