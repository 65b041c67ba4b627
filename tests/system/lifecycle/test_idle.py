"""Idle policies and the rules for waking."""

import time
from datetime import UTC, datetime

import pytest

from tests.harness import inside
from tests.harness.client import refused
from tests.harness.wait import rounds

CONDITIONS = {
    "access_idle": {"kind": "inactivity", "activity_source": "access"},
    "command_idle": {"kind": "inactivity", "activity_source": "command"},
}


def policy(*stages, condition="access_idle", wake=()):
    return {
        "wake": {"on": list(wake)},
        "condition_sets": {condition: CONDITIONS[condition]},
        "stages": [{"condition_set": condition, "at": at, "action": action} for at, action in stages],
    }


def set_policy(sandbox, document):
    sandbox.patch(auto_lifecycle={"mode": "set", "policy": document})


def expiry(record):
    return datetime.fromisoformat(record["expires_at"])


def assert_never_left_running(sandbox):
    assert [step for step in sandbox.transitions() if step["from_state"] == "running"] == []


@pytest.mark.vm
def test_default_is_to_suspend_after_six_hours(sandbox):
    record = sandbox.get()
    assert (record["idle_timeout"], record["idle_action"]) == ("21600s", "suspend")
    assert record["auto_lifecycle"]["wake"]["on"] == ["access"]
    left = expiry(record) - datetime.fromisoformat(record["created_at"])
    assert 21600 <= left.total_seconds() <= 21600 + sandbox.api.patience


@pytest.mark.vm
def test_idle_sandbox_suspends_with_its_unsynced_writes_and_a_command_wakes_it(node, api, sandbox):
    digest = sandbox.sh("head -c 8M /dev/urandom > blob; sha256sum blob")
    seconds = rounds(node, 3, nested=10)
    api.call("POST", f"{sandbox.path}:set_timeout", {"timeout": f"{seconds}s"})
    sandbox.wait_state("suspended")
    assert sandbox.get()["state_reason"] == "idle"
    assert inside.vmm_pid(node, sandbox) is None

    assert sandbox.sh("sha256sum blob") == digest
    assert sandbox.reason_for("running") == "access"


def test_idle_delete(api):
    sandbox = api.create(idle_timeout="2s", idle_action="delete")
    sandbox.wait_gone()


def test_stages_rise_in_severity(api):
    sandbox = api.create(auto_lifecycle=policy(("1s", "pause"), ("3s", "suspend"), ("7s", "stop")))
    assert sandbox.get()["idle_timeout"] is None
    sandbox.wait_state("stopped")
    goals = ("paused", "suspended", "stopped")
    reached = [(step["to_state"], step["reason"]) for step in sandbox.transitions() if step["to_state"] in goals]
    assert reached == [(state, "idle") for state in goals]


def test_use_keeps_a_sandbox_awake(api):
    """Three sandboxes outlive the same timeout, each for its own reason, while a fourth does not."""
    pause = ("4s", "pause")
    streaming = api.create(auto_lifecycle=policy(pause))
    with streaming.command("sleep 600").attach() as stream:
        stream.through("process_started")
        exempt = api.create(auto_lifecycle={})
        polled = api.create(auto_lifecycle=policy(pause))
        commandless = api.create(auto_lifecycle=policy(pause, condition="command_idle"))

        def poll():
            polled.processes()
            # Access does not count for a clock that only commands reset.
            api.request("GET", f"{commandless.path}/processes")
            return commandless.state == "paused"

        api.wait_for(poll, "the sandbox without commands to pause", interval=0.5)
        for _ in range(4):
            time.sleep(0.5)
            polled.processes()
        for sandbox in (streaming, exempt, polled):
            assert_never_left_running(sandbox)
    assert exempt.get()["expires_at"] is None
    streaming.wait_state("paused")
    polled.wait_state("paused")


def test_set_timeout_restarts_the_clock_and_never_wakes(api, sandbox):
    sandbox.act("pause")
    earliest = datetime.now(UTC)
    answer = api.call("POST", f"{sandbox.path}:set_timeout", {"timeout": "1.5m"})
    assert (answer["sandbox_id"], answer["idle_timeout"]) == (sandbox.id, "90s")
    assert (expiry(answer) - earliest).total_seconds() >= 89
    assert (expiry(answer) - datetime.now(UTC)).total_seconds() <= 91
    assert sandbox.state == "paused"

    set_policy(sandbox, policy(("1h", "pause"), ("2h", "suspend")))
    refused(api.request("POST", f"{sandbox.path}:set_timeout", {"timeout": "5m"}), 412, "failed_precondition")
    sandbox.patch(auto_lifecycle={"mode": "inherit_template_default"})
    assert sandbox.get()["idle_timeout"] == "21600s"


@pytest.mark.parametrize(("action", "state"), [("pause", "paused"), ("suspend", "suspended")])
def test_explicit_policy_without_wake_refuses_and_says_how(api, action, state):
    sandbox = api.create(auto_lifecycle={})
    sandbox.act(action)
    hint = {"reason": "sandbox_not_running", "state": state, "wake": f"POST {sandbox.path}:wake"}
    refused(sandbox.try_command(), 409, "conflict", **hint)
    refused(api.request("GET", f"{sandbox.path}/processes"), 409, "conflict", **hint)
    assert sandbox.state == state


def test_wake_on_command_ignores_mere_access(api):
    sandbox = api.create(auto_lifecycle=policy(wake=["command"]))
    earlier = sandbox.spawn("sleep 600")
    sandbox.act("pause")
    refused(api.request("GET", f"{sandbox.path}/processes"), 409, "conflict", reason="sandbox_not_running")
    reattach = earlier.attach()
    assert (reattach.status, reattach.refusal["error"]["retryable"]) == (409, False)
    assert sandbox.state == "paused"
    assert sandbox.sh("echo awake") == "awake"


def test_access_wakes_but_reading_the_record_does_not(api, sandbox):
    command = sandbox.spawn("sleep 600")
    sandbox.act("pause")
    for path in ("", "/transitions", "/sessions"):
        api.get(sandbox.path + path)
    assert sandbox.state == "paused"

    assert [process["process_id"] for process in sandbox.processes()] == [command.id]
    assert (sandbox.state, sandbox.reason_for("running")) == ("running", "access")

    sandbox.act("suspend")
    with command.attach() as stream:
        stream.through("process_started")
    assert (sandbox.state, sandbox.reason_for("running")) == ("running", "access")


def test_busy_guest_is_spared_until_it_rests(api, sandbox):
    command = sandbox.spawn("while :; do :; done")
    policy = {
        "condition_sets": {"guest_activity": {"kind": "guest_activity"}},
        "stages": [{"condition_set": "guest_activity", "at": "2s", "action": "pause"}],
    }
    sandbox.patch(auto_lifecycle={"mode": "set", "policy": policy})

    deadlines = set()

    def deadline_moved_twice():
        record = sandbox.get()
        assert record["state"] == "running"
        deadlines.add(record["expires_at"])
        return len(deadlines) > 2

    api.wait_for(deadline_moved_twice, "the deadline to be put off")
    command.kill()
    sandbox.wait_state("paused")
    assert sandbox.reason_for("paused") == "idle"
