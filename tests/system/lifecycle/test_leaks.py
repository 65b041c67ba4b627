"""Churn leaves nothing behind."""

import time

import pytest

from tests.harness import inside
from tests.harness.client import Sandbox, unique
from tests.harness.wait import parallel


def create_and_delete(api, number):
    """Every fourth sandbox is deleted in mid-create, and some of the others run a command or suspend."""
    if number % 4 == 0:
        return delete_in_mid_create(api, delay=number % 40 / 200)
    handle = api.insist("POST", "/v1/sandboxes", {"template": "seed"})
    sandbox = Sandbox(api, handle["sandbox_id"])
    api.complete(handle)
    if number % 10 == 1:
        sandbox.spawn("sleep 600")
    if number % 50 == 3:
        sandbox.act("suspend")
    sandbox.delete()
    return False


def delete_in_mid_create(api, delay):
    """Returns whether the delete was accepted before the create had ended."""
    name = unique("doomed")

    # The answer to a create waits for its outcome, so the ID has to come from the list.
    def delete():
        (found,) = api.wait_for(
            lambda: [item for item in api.items("/v1/sandboxes") if item["name"] == name],
            "the sandbox to be listed",
            interval=0.02,
        )
        time.sleep(delay)
        return api.insist("DELETE", f"/v1/sandboxes/{found['id']}")

    def create():
        return api.insist("POST", "/v1/sandboxes", {"template": "seed", "name": name})

    creation, deletion = parallel(lambda step: step(), [create, delete])
    created, deleted = api.outcome(creation), api.complete(deletion)
    return deleted["created_at"] < created["completed_at"]


def churn(api, numbers):
    return parallel(lambda number: create_and_delete(api, number), numbers, workers=3)


def crash_amid_creates(node, api):
    def create():
        return api.insist("POST", "/v1/sandboxes", {"template": "seed"})

    def crash():
        api.wait_for(api.sandbox_ids, "a create to begin", interval=0.02)
        node.run("systemctl kill -s KILL space-worker.service")

    *handles, _ = parallel(lambda step: step(), [create, create, create, crash])
    node.wait_ready()
    for handle in handles:
        api.outcome(handle)
    api.delete_all()


def test_200_sandboxes_and_a_crash_leave_nothing_behind(node, api):
    # space-hostd holds fewer descriptors for a VM that an earlier one launched. A new worker replaces all such spares.
    node.run("systemctl reset-failed space-worker; systemctl restart space-worker")
    node.wait_ready()
    churn(api, range(8))
    baseline = inside.settled_census(node)
    assert baseline["vmms"] == baseline["vm cgroups"] == len(inside.spares(node))

    def excess():
        return {name: (baseline[name], now) for name, now in inside.census(node).items() if now > baseline[name]}

    def assert_back_at_baseline():
        assert api.sandbox_ids() == []
        api.wait_for(excess, "the counts to fall back", until=lambda over: not over, interval=0.5)

    witness = api.create()
    inside.stocked(node)
    assert {"vmms", "vm cgroups", "net namespaces", "pid namespaces", "pool files"} <= set(excess())
    witness.delete()

    # Checked before the crash as well, which would hide what the worker had leaked until then.
    interrupted = churn(api, range(100))
    assert_back_at_baseline()
    crash_amid_creates(node, api)
    with inside.memory_growth(node) as growth:
        interrupted += churn(api, range(100, 200))
    assert_back_at_baseline()
    assert any(interrupted), "no delete overtook its create"
    assert max(growth.values()) < 6, growth


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_memory_after_1000_rounds_is_that_after_100(node, api):
    def create_run_delete(_):
        sandbox = api.create()
        assert sandbox.sh("echo hello") == "hello"
        sandbox.delete()

    def kib_after(rounds):
        parallel(create_run_delete, range(rounds), workers=2)
        inside.settled_census(node)
        return {name: inside.kib(inside.status(node, pid)["VmRSS"]) for name, pid in pids.items()}

    pids = inside.daemon_pids(node)
    early, late = kib_after(100), kib_after(900)
    print(f"\nResident KiB after 100 rounds: {early}\nand after 1000: {late}")
    assert {name: kib for name, kib in late.items() if kib > 1.1 * early[name]} == {}
