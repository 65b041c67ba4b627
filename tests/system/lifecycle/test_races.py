"""Calls and crashes at moments that nobody chose. The seeds are fixed; the timing is the machine's."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.harness import inside
from tests.harness.client import TERMINAL, refused
from tests.harness.wait import parallel

VICTIMS = ("space-api", "space-worker", "space-hostd", "space-postgresql")
NOBODYS_MAC = "02:00:0a:0b:00:99"

# Real-time signals queue, so one that was sent twice shows twice.
PRINT_SIGNALS = """
import signal
wanted = {signal.SIGRTMIN, signal.SIGRTMIN + 1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while signal.sigwait(wanted) == signal.SIGRTMIN:
    print("signalled")
"""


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
        # A command that has started does not wake its sandbox.
        sandbox.act("wake")

    parallel(lambda step: step(), [commands, interruptions])
    assert sandbox.sh("cat log").split() == [str(turn) for turn in range(30)]


def send_frames_to(node, sandbox, mac):
    neighbour = f"{inside.GUEST_ADDRESS} lladdr {mac} dev tap0 nud permanent"
    node.run(f"nsenter --net -t {inside.vmm_pid(node, sandbox)} ip neighbour replace {neighbour}")


@contextmanager
def call_in_flight(node, sandbox, call):
    """Yields the future of a call that was admitted while the sandbox ran, and cannot reach the agent."""
    attached = f"SELECT FROM sessions WHERE sandbox_id = '{sandbox.uuid}' AND attached_until IS NOT NULL"
    accessed_at = f"SELECT accessed_at FROM sandboxes WHERE id = '{sandbox.uuid}'"

    # The end of a stream counts as access too.
    sandbox.api.wait_for(lambda: inside.sql(node, f"SELECT EXISTS ({attached})") == "f", "its streams to end")
    sandbox.get()  # A read waits until the uses before it have been written.
    before = inside.sql(node, accessed_at)
    send_frames_to(node, sandbox, NOBODYS_MAC)
    with ThreadPoolExecutor() as pool:
        future = pool.submit(call)
        sandbox.api.wait_for(lambda: inside.sql(node, accessed_at) != before, "the call to be admitted")
        yield future


@pytest.mark.vm
@pytest.mark.parametrize("action", ["pause", "suspend"])
def test_call_that_is_overtaken_wakes_the_sandbox_and_acts_once(node, sandbox, action):
    printer = sandbox.spawn(["python3", "-c", PRINT_SIGNALS], through="stdout")
    with call_in_flight(node, sandbox, lambda: printer.signal(signal.SIGRTMIN)) as call:
        sandbox.act(action)
        if action == "pause":
            sandbox.wait_state("resuming")
            send_frames_to(node, sandbox, inside.GUEST_MAC)
        call.result()

    assert sandbox.reason_for("running") == "access"
    printer.signal(signal.SIGRTMIN + 1)
    assert printer.collect().stdout.split() == [b"ready", b"signalled"]


def test_call_that_a_kill_overtakes_is_told_so(node, api, sandbox):
    with call_in_flight(node, sandbox, lambda: api.request("GET", f"{sandbox.path}/processes")) as call:
        sandbox.act("kill")
        refused(call.result(), 409, "conflict", reason="sandbox_not_running")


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
        # A daemon that was killed is a new process, in a mount namespace that systemd has made anew.
        anew = {f"{victim} mounts" for victim in VICTIMS}
        now = {name: count for name, count in inside.census(node).items() if name not in anew}
        return {name: now[name] for name in now if now[name] > baseline[name] and "descriptors" not in name}

    api.wait_for(excess, "the counts to fall back", until=lambda over: not over, interval=0.5)
    for sandbox, command in zip(sandboxes, commands, strict=True):
        assert sandbox.sh("cat /dev/shm/file") == "kept"
        assert [process["process_id"] for process in sandbox.processes()] == [command.id]
