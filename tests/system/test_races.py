"""Calls and crashes at moments that nobody chose. The seeds are fixed; the timing is the machine's."""

import random
import time

import pytest

from tests.harness import inside
from tests.harness.client import TERMINAL
from tests.harness.wait import parallel

VICTIMS = (*inside.DAEMONS, "space-postgresql")


@pytest.mark.vm
def test_commands_run_once_while_the_sandbox_is_paused_and_suspended_under_them(sandbox):
    def commands():
        for turn in range(30):
            assert sandbox.sh(f"echo {turn} >> log; echo {turn}") == str(turn)

    def interruptions():
        dice = random.Random(1)
        for _ in range(12):
            time.sleep(dice.uniform(0, 0.2))
            sandbox.act(dice.choice(["pause", "pause", "suspend"]) if sandbox.state == "running" else "wake")

    parallel(lambda step: step(), [commands, interruptions])
    assert sandbox.sh("cat log").split() == [str(turn) for turn in range(30)]


@pytest.mark.vm
def test_every_operation_succeeds_through_kills_at_random_moments(node, api):
    sandboxes = [api.create(), api.create()]
    commands = [sandbox.spawn("echo kept > /dev/shm/file; echo; sleep 600", through="stdout") for sandbox in sandboxes]
    for sandbox in sandboxes:
        sandbox.act("suspend")
    baseline = inside.settled_census(node)

    def finish(handle):
        operation = api.wait_for(
            lambda: api.insist("GET", f"/v1/operations/{handle['operation_id']}"),
            "the operation to end",
            until=lambda now: now["state"] in TERMINAL,
        )
        assert operation["state"] == "succeeded", operation
        return operation["target_id"]

    def cycle(sandbox):
        for action in ("wake", "pause", "wake", "suspend", "wake", "pause", "suspend") * 3:
            finish(api.insist("POST", f"{sandbox.path}:{action}"))

    def churn():
        for _ in range(15):
            created = finish(api.insist("POST", "/v1/sandboxes", {"template": "seed"}))
            finish(api.insist("DELETE", f"/v1/sandboxes/{created}"))

    def kill():
        dice = random.Random(2)
        for victim in VICTIMS * 5:
            time.sleep(dice.uniform(0.2, 1.2))
            node.run(f"systemctl kill -s KILL {victim}.service; systemctl reset-failed {victim}.service", check=False)

    parallel(lambda step: step(), [*(lambda each=each: cycle(each) for each in sandboxes), churn, kill])
    node.wait_ready()

    def excess():
        now = inside.census(node)
        return {name: now[name] for name in now if now[name] > baseline[name] and "descriptors" not in name}

    api.wait_for(excess, "the counts to fall back", until=lambda over: not over, interval=0.5)
    for sandbox, command in zip(sandboxes, commands, strict=True):
        assert sandbox.sh("cat /dev/shm/file") == "kept"
        assert [process["process_id"] for process in sandbox.processes()] == [command.id]
