"""Process recovery: a request that is repeated takes effect once, and one for another memory is refused."""

import contextlib
import hashlib
import random
import signal

import pytest
from websockets.exceptions import ConnectionClosed

from tests.harness import inside
from tests.harness.activity import recorded, timeline
from tests.harness.client import refused, unique
from tests.harness.recovery import SUBPROTOCOL, Recoverable, execution, try_create
from tests.harness.wait import parallel
from tests.harness.workspace import Attachment

REQUESTS = {
    "start": {},
    "connect": {},
    "input": {"data": b"x", "seq": 1},
    "close_stdin": {},
    "signal": {"signal": signal.SIGTERM},
    "resize": {"cols": 1, "rows": 1},
}


def test_a_repeated_create_and_start_run_the_command_once(shared):
    options = {"headers": {"Idempotency-Key": unique("create")}}
    first, command = (Recoverable(shared, "echo ran >>runs; cat runs; exit 3", **options) for _ in range(2))
    assert first.id == command.id

    command.lose_answer("start")
    assert parallel(lambda _: command.finish("start"), range(4)) == [(b"ran\n", 3)] * 4
    assert command.finish("start") == (b"ran\n", 3)
    assert shared.sh("cat runs") == "ran"
    recorded(shared, subject="sh -c 'cat runs'")
    assert len([entry for entry in timeline(shared) if "echo ran" in str(entry["subject"])]) == 1


@pytest.mark.parametrize("transport", ["authorization_header", "sec_websocket_protocol", "first_frame"])
def test_only_a_start_starts_it(shared, transport):
    command = Recoverable(shared, "echo once", stdin=True)
    for verb, fields in REQUESTS.items():
        if verb != "start":
            assert command.refusal(verb, transport=transport, **fields) == "process_not_started"
    assert command.finish("start", transport=transport) == (b"once\n", 0)


def test_a_start_that_the_guest_missed_can_be_repeated_after_a_connect(node, shared):
    command = Recoverable(shared, "echo once")
    # This is how a space-api that died before it reached the guest leaves the session.
    inside.sql(
        node, f"UPDATE sessions SET state = 'attaching', first_attached_at = now() WHERE id = '{command.id[5:]}'"
    )
    assert command.refusal("connect") == "process_not_started"
    assert command.finish("start") == (b"once\n", 0)


def test_input_is_taken_once_and_in_order_whatever_is_lost_or_repeated(shared):
    dice = random.Random(1)
    pieces = [dice.randbytes(dice.choice([1, 100, 200_000])) for _ in range(20)]
    command = Recoverable(shared, "sleep 1; sha256sum", stdin=True).start()

    for seq, piece in enumerate(pieces, 1):
        if dice.random() < 0.5:
            command.lose_answer("input", piece, seq=seq)
        assert command.refusal("input", b"early", seq=seq + 2) == "seq_gap"
        assert command.ask("input", piece, seq=seq)["type"] == "input_accepted"
        assert command.refusal("input", b"other", seq=seq) == "seq_reused"
        late = dice.randint(1, seq)
        assert command.ask("input", pieces[late - 1], seq=late) == {
            "type": "input_accepted",
            "seq": late,
            "repeated": True,
        }

    with command.open("connect") as socket:
        assert socket.through("process_started")["next_seq"] == len(pieces) + 1
    for _ in range(2):
        assert command.ask("close_stdin")["type"] == "control_accepted"
    assert command.finish()[0].split()[0].decode() == hashlib.sha256(b"".join(pieces)).hexdigest()
    assert command.ask("input", pieces[-1], seq=len(pieces))["repeated"]
    assert command.refusal("input", b"late", seq=len(pieces) + 1) == "input_not_supported"


def test_a_numbered_signal_is_sent_once_and_a_terminal_is_resized(shared):
    script = "trap 'n=$((n + 1)); echo got' USR1; echo ready; until read word; do :; done; echo $n $(stty size)"
    command = Recoverable(shared, script, pty={"cols": 80, "rows": 24})
    with command.open("start") as screen:
        screen.expect(b"ready")
        assert command.ask("signal", signal=signal.SIGUSR1, seq=1)["repeated"] is False
        screen.expect(b"got")
        assert command.ask("signal", signal=signal.SIGUSR1, seq=1)["repeated"] is True
        assert command.ask("resize", cols=132, rows=43)["type"] == "control_accepted"
        command.ask("input", b"\n", seq=2)
        screen.expect(b"1 43 132")
    assert recorded(shared, kind="signal")["action"] == "signal"


def test_it_goes_on_after_a_crash_of_the_api_a_checkpoint_and_a_suspend(node, sandbox):
    ids = execution(sandbox)
    command = Recoverable(sandbox, "while read line; do echo $line; done", stdin=True)
    with command.open("start") as first:
        first.through("process_started")
        command.ask("input", b"one\n", seq=1)
        first.expect(b"one\n")
        command.ask("input", b"two\n", seq=2)
        node.run("systemctl kill --signal=KILL space-api.service")
    node.wait_ready()

    sandbox.checkpoint()
    sandbox.act("suspend")
    assert (execution(sandbox), sandbox.state) == (ids, "suspended")
    assert command.ask("input", b"two\n", seq=2)["repeated"]
    command.ask("input", b"three\n", seq=3)
    command.ask("close_stdin", seq=4)
    assert command.finish(after=first.seq) == (b"two\nthree\n", 0)
    assert execution(sandbox) == ids


def check_stale(sandbox, ids, commands, reason):
    refused(try_create(sandbox, "touch ran", ids), 409, "conflict", reason=reason)
    for command in commands:
        assert {command.refusal(verb, **fields) for verb, fields in REQUESTS.items()} == {reason}
        with command.attach() as stream:
            assert reason in str(stream.refusal)


def test_stale_ids_are_refused_in_a_fork_and_after_a_rollback_or_a_boot(sandbox):
    ids = execution(sandbox)
    running, waiting = Recoverable(sandbox, "cat", stdin=True).start(), Recoverable(sandbox, "touch ran")
    checkpoint = sandbox.checkpoint()

    (child,) = sandbox.fork()
    check_stale(child, ids, [], "stale_instance")
    child.delete()
    assert execution(sandbox) == ids

    with running.open("connect") as stream:
        stream.through("process_started")
        sandbox.roll_back(checkpoint, auto_restart=True)
        assert stream.through("error")["code"] == "stale_activation"
    check_stale(sandbox, ids, [running, waiting], "stale_activation")

    # The second rollback writes the snapshot that the sandbox was restored from.
    rewound = execution(sandbox)
    sandbox.roll_back(checkpoint)
    check_stale(sandbox, rewound, [], "stale_activation")
    assert sandbox.state == "suspended"

    sandbox.act("stop")
    refused(sandbox.api.request("GET", f"{sandbox.path}/process-execution"), 409, reason="sandbox_not_running")
    check_stale(sandbox, ids, [running, waiting], "stale_instance")
    sandbox.begin("start")
    assert Recoverable(sandbox, "test -e ran || echo never").finish("start") == (b"never\n", 0)
    check_stale(sandbox, ids, [running, waiting], "stale_instance")


def test_bad_requests_are_refused(node, shared):
    ids = execution(shared)
    refused(try_create(shared, "true", ids | {"instance_id": "x"}), 400, field="expected_instance_id")
    refused(try_create(shared, "true", timeout="soon"), 400)
    body = {
        "contract_version": 2,
        "expected_instance_id": "",
        "expected_activation_id": "",
        "process": {"command": ["a"]},
    }
    refused(shared.api.request("POST", f"{shared.path}/recovery-commands", body), 400, field="contract_version")

    command = Recoverable(shared, "exec sleep 999").start()
    for verb, fields, code in [
        ("dance", {}, "invalid_request"),
        ("input", {"data": b"x"}, "invalid_request"),
        ("input", {"data": b"x", "seq": 0}, "invalid_request"),
        ("input", {"data_base64": "!", "seq": 1}, "invalid_request"),
        ("signal", {}, "invalid_request"),
        ("resize", {"cols": 1}, "invalid_request"),
        ("input", {"data": b"x", "seq": 1}, "input_not_supported"),
        ("resize", {"cols": 1, "rows": 1}, "resize_not_supported"),
    ]:
        assert command.refusal(verb, **fields) == code

    with command.open("connect") as socket:
        socket.through("process_started")
        socket.send("recovery_signal", signal=signal.SIGKILL)
        assert "one request" in socket.through("error")["message"]
    assert command.ask("signal", signal=signal.SIGTERM, seq=1)["repeated"] is False
    assert command.finish() == (b"", 128 + signal.SIGTERM)

    plain = shared.api.call("POST", f"{shared.path}/commands", {"command": ["true"]}, status=201)
    with Attachment(node, plain["attach"], subprotocol=SUBPROTOCOL) as socket:
        socket.send("recovery_start")
        assert "recovery-commands" in socket.through("error")["message"]


def test_a_socket_needs_a_live_token(node, shared):
    command = Recoverable(shared, "cat", stdin=True).start()
    with Attachment(
        node, command.link | {"token": "dpt_" + "0" * 64}, transport="first_frame", subprotocol=SUBPROTOCOL
    ) as socket:
        assert socket.receive()["code"] == "invalid_token"

    with Attachment(node, command.link, subprotocol=SUBPROTOCOL) as socket:
        shared.api.call("DELETE", command.session_path)
        with contextlib.suppress(ConnectionClosed):
            socket.send("recovery_signal", signal=signal.SIGKILL)
            assert socket.receive()["type"] == "error"
    assert "state" not in shared.api.get(command.process_path)
    command.kill()
