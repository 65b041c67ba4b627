"""The output stream: resuming it, holding it back, and what happens to the sandbox under it."""

import hashlib
import time

import pytest

from tests.harness import inside
from tests.harness.client import Command, bare, unique
from tests.harness.stream import Transcript

MIB = 2**20
KEPT = 16 * MIB


def until_exists(name):
    return f"for i in $(seq 900); do [ -e {name} ] && break; sleep 1; done"


def numbers(last):
    return "".join(f"{value}\n" for value in range(1, last + 1)).encode()


@pytest.fixture(scope="module", autouse=True)
def slow_commands(shared):
    """Two commands that only time can test. They start first and are looked at last."""
    writer = f"head -c {KEPT + 4 * MIB} /dev/zero; echo tail; touch written; {until_exists('seen')}"
    return {
        "started": time.monotonic(),
        "old": shared.spawn(f"sleep 120; {until_exists('asked')}; echo ok"),
        "abandoned": shared.spawn(writer),
    }


@pytest.mark.vm
def test_resume_continues_after_any_event(shared):
    command = shared.command("for i in 1 2 3 4; do echo out$i; sleep 0.2; echo err$i >&2; done; exit 3")
    whole = command.collect()
    output = [event for event in whole.events if event.id is not None]
    assert len(output) >= 4
    for index, last_id in enumerate([0, *whole.ids]):
        rest = command.collect(last_id)
        assert rest.names[:2] == ["attached", "process_started"]
        assert [event for event in rest.events if event.id is not None] == output[index:]
        assert (rest.code, rest.exit["output_truncated"]) == (3, False)


def test_id_past_the_end_resyncs_and_replays(shared):
    command = shared.command(["echo", "all"])
    result = command.collect(command.collect().ids[-1] + 1000)
    assert [event.data["reason"] for event in result.named("resync_required")] == ["cursor_out_of_window"]
    assert (result.stdout, result.code) == (b"all\n", 0)


def test_process_outlives_its_stream(shared):
    gate = unique("gate")
    command = shared.command(f"echo before; {until_exists(gate)}; echo after; exit 5")
    with command.attach() as stream:
        last = stream.through("stdout")[-1]
    shared.sh(["touch", gate])
    command.wait_exited()
    rest = command.collect(last.id)
    assert (last.payload, rest.stdout, rest.code) == (b"before\n", b"after\n", 5)


def test_multibyte_text_is_not_garbled_between_chunks(shared):
    result = shared.run("yes € | head -n 100000 | tr -d '\\n'")
    assert len(result.named("stdout")) > 1
    assert result.stdout.decode() == "€" * 100_000


def test_100_mb_reach_a_slow_reader_intact_in_bounded_memory(node, sandbox):
    block = numbers(200_000)[:1_000_000]
    sandbox.sh("seq 200000 | head -c 1000000 > block")
    # The labels make every block unlike the others, so a repeated or swapped one shows.
    command = sandbox.command("for i in $(seq 100); do echo $i; cat block; done; touch finished")
    expected, received = hashlib.sha256(), hashlib.sha256()
    for label in range(1, 101):
        expected.update(b"%d\n" % label + block)

    rest, size, naps = Transcript(), 0, [5 * MIB, 45 * MIB]
    with inside.memory_growth(node) as growth, command.attach(timeout=400) as stream:
        for event in stream:
            if event.name != "stdout":
                rest.events.append(event)
                continue
            payload = event.payload
            received.update(payload)
            size += len(payload)
            if naps and size > naps[0]:
                naps.pop(0)
                # Long enough for the writer to fill every buffer on the way.
                time.sleep(8)
                assert sandbox.run(["test", "-e", "finished"]).code == 1, "the writer was not held back"

    assert "resync_required" not in rest.names
    assert (rest.code, rest.exit["output_truncated"]) == (0, False)
    assert received.hexdigest() == expected.hexdigest(), f"{size} bytes arrived"
    assert max(growth.values()) < 8, growth


@pytest.mark.vm
def test_stream_waits_through_pause_and_suspend(sandbox):
    command = sandbox.command(f"seq 1000; {until_exists('gate')}; seq 1001 2000")
    with command.attach() as stream:
        events = stream.through("stdout")
        for action in ("pause", "resume", "suspend"):
            sandbox.act(action)
        events += stream.through("backend_reconnecting")
        assert sandbox.state == "suspended"
        sandbox.sh("touch gate")
        result = Transcript(events + list(stream))
    assert "backend_reconnected" in result.names
    assert (result.stdout, result.code) == (numbers(2000), 0)


@pytest.mark.parametrize("ending", ["stop", "delete"])
def test_stream_ends_with_an_error_when_the_vm_goes(sandbox, ending):
    with sandbox.command("sleep 600").attach() as stream:
        stream.through("process_started")
        if ending == "stop":
            sandbox.act("stop")
        else:
            sandbox.delete()
        result = Transcript(list(stream))
    assert result.error["retryable"] is False
    assert "process_exited" not in result.names


def test_only_a_started_command_outlives_its_token(node, shared):
    running, unstarted = shared.spawn("echo old; sleep 600", through="stdout"), shared.command(["true"])
    columns = ("created_at", "expires_at", "token_expires_at")
    older = ", ".join(f"{column} = {column} - interval '30 days'" for column in columns)
    ids = f"'{bare(running.id)}', '{bare(unstarted.id)}'"
    assert inside.sql(node, f"UPDATE sessions SET {older} WHERE id IN ({ids})") == "UPDATE 2"

    assert unstarted.attach().status == 401
    with running.attach() as stream:
        assert stream.through("stdout")[-1].payload == b"old\n"

    # Whoever has lost the token gets a new one with the API key.
    token = shared.api.call("POST", f"{running.session_path}:attach")["attach"]["token"]
    assert token != running.token
    running.kill()
    result = Command(shared, running.id, token).collect()
    assert (result.stdout, result.code) == (b"old\n", 137)


def test_abandoned_output_is_evicted_and_the_gap_reported(shared, slow_commands):
    command = slow_commands["abandoned"]
    # A reader would hold the process back again, so its progress is read from the side.
    shared.sh(until_exists("written"))
    shared.sh("touch seen")

    result = command.collect(0)
    assert result.names[2] == "resync_required"
    assert result.events[2].data["reason"] == "cursor_out_of_window"
    assert result.stdout.endswith(b"\0tail\n")
    assert KEPT - MIB <= len(result.stdout) <= KEPT + MIB
    assert (result.code, result.exit["output_truncated"]) == (0, True)


def test_silent_stream_gets_keep_alive_comments(shared):
    with shared.command(["sleep", "17"]).attach() as stream:
        assert Transcript(list(stream)).code == 0
    assert stream.comments >= 1


def test_reattach_after_two_minutes(shared, slow_commands):
    time.sleep(max(0, slow_commands["started"] + 125 - time.monotonic()))
    with slow_commands["old"].attach() as stream:
        stream.through("process_started")
        shared.sh("touch asked")
        result = Transcript(list(stream))
    assert (result.stdout, result.code) == (b"ok\n", 0)
