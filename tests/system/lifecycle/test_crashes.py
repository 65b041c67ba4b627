"""Any daemon can be killed at any time."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import inside
from tests.harness.client import SETTLED, TERMINAL, Sandbox
from tests.harness.stream import BROKEN, Transcript

# Writes numbered lines until told to end, then says on stderr how many there were.
WRITER = """
i=0
while [ ! -e done ] && [ $i -lt 300000 ]; do seq $((i + 1)) $((i + 200)); i=$((i + 200)); sleep 0.2; done
echo $i >&2
"""


def read_some(stream, transcript, count):
    """Reads up to `count` output frames. The stream may break, or end in an error, at any point."""
    with contextlib.suppress(*BROKEN):
        for event in stream:
            transcript.events.append(event)
            count -= event.id is not None
            if count == 0:
                return


def read_to_exit(command, transcript):
    def attempt():
        with contextlib.suppress(*BROKEN), command.attach(transcript.ids[-1]) as stream:
            if stream.refusal:
                assert stream.refusal["error"]["retryable"], stream.refusal
            else:
                read_some(stream, transcript, 10_000)
        return transcript.named("process_exited")

    command.api.wait_for(attempt, "the rest of the output", interval=0.5)


@pytest.mark.parametrize(
    "victim",
    [
        "space-api",
        pytest.param("space-worker", marks=pytest.mark.vm),
        "space-hostd",
        "space-egress",
        "space-postgresql",
    ],
)
def test_killed_daemon_loses_nothing(node, api, victim):
    runner, sleeper, doomed = api.create(), api.create(), api.create()
    sleeper.sh("echo kept > file; sync")
    runner_vmm, sleeper_vmm = inside.vmm_pid(node, runner), inside.vmm_pid(node, sleeper)
    old_pid = inside.main_pid(node, victim)

    command = runner.command(WRITER)
    transcript = Transcript()
    with command.attach() as stream, ThreadPoolExecutor(3) as pool:
        read_some(stream, transcript, 2)

        # A frozen VMM holds the suspend in flight, however long the kill takes to arrive.
        with inside.stopped_process(node, sleeper_vmm):
            suspend = pool.submit(api.insist, "POST", f"{sleeper.path}:suspend")
            sleeper.wait_state("suspending")
            create = pool.submit(api.insist, "POST", "/v1/sandboxes", {"template": "seed"})
            delete = pool.submit(api.insist, "DELETE", doomed.path)
            node.run(f"systemctl kill -s KILL {victim}.service")

        read_some(stream, transcript, 10)
        handles = [future.result() for future in (suspend, create, delete)]

    api.wait_for(lambda: inside.main_pid(node, victim) not in (0, old_pid), f"a new {victim}")
    node.wait_ready()

    def outcome(handle):
        return api.wait_for(
            lambda: api.insist("GET", f"/v1/operations/{handle['operation_id']}"),
            "the operation to end",
            until=lambda operation: operation["state"] in TERMINAL,
        )["state"]

    suspend_state, create_state, delete_state = map(outcome, handles)

    assert (runner.state, inside.vmm_pid(node, runner)) == ("running", runner_vmm)
    assert [step for step in runner.transitions() if step["from_state"] == "running"] == []
    runner.sh("touch done")
    read_to_exit(command, transcript)
    assert transcript.code == 0
    assert "resync_required" not in transcript.names
    assert transcript.ids == sorted(set(transcript.ids))
    assert transcript.stdout.split() == [b"%d" % i for i in range(1, int(transcript.stderr) + 1)]

    # An interrupted operation may fail, but its record must be true and nothing may be left half done.
    created = Sandbox(api, handles[1]["sandbox_id"])
    assert set(api.sandbox_ids()) - {doomed.id} == {runner.id, sleeper.id, created.id}
    assert (doomed.id in api.sandbox_ids()) == (delete_state != "succeeded")
    assert created.state == ("running" if create_state == "succeeded" else "failed")
    assert sleeper.state in SETTLED
    assert (sleeper.state == "suspended") == (suspend_state == "succeeded")
    assert (inside.vmm_pid(node, sleeper) is None) == (sleeper.state in ("suspended", "stopped"))
    sleeper.act("wake")
    assert sleeper.sh("cat file") == "kept"

    # The survivor is under control again, not merely alive.
    runner.act("suspend")
    assert runner.sh("ls done") == "done"


def test_vmm_that_dies_while_the_worker_is_down_is_noticed(node, sandbox):
    paused = sandbox.api.create()
    paused.act("pause")
    paused_vmm, vmm = inside.vmm_pid(node, paused), inside.vmm_pid(node, sandbox)
    node.run(f"systemctl kill -s KILL space-worker.service; kill -KILL {vmm}")
    sandbox.wait_state("stopped")
    assert sandbox.reason_for("stopped") == "vm_exited"
    node.wait_ready()
    assert (paused.state, inside.vmm_pid(node, paused)) == ("paused", paused_vmm)
    assert paused.sh("echo awake") == "awake"
