"""Standard input and terminals, over a WebSocket."""

import hashlib
import random
import signal

import pytest
from websockets.exceptions import InvalidStatus

from tests.harness.client import refused
from tests.harness.tls import OverTls
from tests.harness.workspace import Attachment, websocket


def terminal(sandbox, **fields):
    return sandbox.api.call("POST", f"{sandbox.path}/terminal-sessions", fields, status=201)


def process(sandbox, script, **fields):
    body = {"command": ["sh", "-c", script], **fields}
    return sandbox.api.call("POST", f"{sandbox.path}/process-sessions", body, status=201)


@pytest.mark.parametrize("transport", ["authorization_header", "sec_websocket_protocol", "first_frame"])
def test_input_reaches_a_command_until_it_is_closed(node, shared, transport):
    with Attachment(node, process(shared, "cat; exit 3", stdin=True)["attach"], transport=transport) as cat:
        assert [cat.receive()["type"] for _ in range(2)] == ["attached", "process_started"]
        cat.type(b"\0\xffone\n", seq=7)
        assert cat.through("input_accepted")["seq"] == 7
        cat.send("close_stdin", seq=8)
        assert cat.through("control_accepted")["seq"] == 8
        assert cat.through("process_exited")["exit_code"] == 3
        assert cat.receive() == {"type": "closed", "reason": "backend_closed"}
        assert cat.output == b"\0\xffone\n"


def test_input_waits_for_a_command_that_reads_late(node, shared):
    pieces = [random.randbytes(64 * 1024) for _ in range(16)]
    with Attachment(node, process(shared, "sleep 2; sha256sum", stdin=True)["attach"]) as command:
        for seq, piece in enumerate(pieces):
            command.type(piece, seq)
        command.send("close_stdin", seq=len(pieces))
        command.through("process_exited")
        assert command.output.split()[0].decode() == hashlib.sha256(b"".join(pieces)).hexdigest()


def test_a_terminal_is_resized_interrupted_and_left_over_tls(node, shared, tmp_path):
    session = terminal(shared, size={"cols": 100, "rows": 30}, cwd="/tmp", env={"WORD": "given"})
    with Attachment(OverTls(node, tmp_path / "ca.crt"), session["attach"]) as shell:
        shell.type(b"echo $(stty size) $PWD $WORD $(tty)\n")
        shell.expect(b"30 100 /tmp given /dev/pts/")
        shell.send("resize", cols=132, rows=43)
        shell.type(b"stty size; sh -c 'echo asle''ep; exec sleep 999'\n")
        shell.expect(b"43 132\r\nasleep")
        shell.type(b"\x03")
        shell.expect(b"^C")
        shell.type(b"exit 42\n")
        assert shell.through("process_exited")["exit_code"] == 42


def test_a_terminal_goes_on_after_a_broken_connection_and_a_suspend(node, shared):
    attach = terminal(shared)["attach"]
    with Attachment(node, attach) as first:
        first.type(b"kept=$((6 * 7)); echo fir''st\n")
        first.expect(b"first")
        first.socket.close_socket()

    with Attachment(node, attach, after=first.seq) as second:
        second.type(b"echo second $kept\n")
        second.expect(b"second 42")
        assert b"first" not in second.output
        second.send("close")
        assert second.through("closed")["reason"] == "client_closed"

    shared.act("suspend")
    with Attachment(node, attach) as third:
        third.type(b"exit $kept\n")
        assert third.through("process_exited")["exit_code"] == 42
        assert third.output.startswith(first.output + second.output)


def test_a_refused_frame_does_not_end_the_stream(node, shared):
    with Attachment(node, process(shared, "exec sleep 999")["attach"]) as command:
        for frame, code in [
            ('{"type": "input", "data_base64": "eA=="}', "input_not_supported"),
            ('{"type": "input", "data_base64": "!"}', "invalid_request"),
            ('{"type": "resize", "cols": 1, "rows": 1}', "resize_not_supported"),
            ('{"type": "attach"}', "already_attached"),
            ('{"type": "signal"}', "invalid_request"),
            ("nonsense", "invalid_request"),
            (b"{}", "binary_client_frames_not_supported"),
        ]:
            command.socket.send(frame)
            assert command.through("error")["code"] == code, frame
        command.send("heartbeat", seq=5)
        assert command.through("control_accepted")["seq"] == 5
        command.send("signal", seq=6, signal=signal.SIGTERM)
        assert command.through("process_exited")["exit_code"] == 128 + signal.SIGTERM


def test_only_its_own_token_opens_a_terminal(node, shared, admin):
    session, other = terminal(shared), terminal(shared)
    wrong = session["attach"] | {"token": other["attach"]["token"]}
    with pytest.raises(InvalidStatus, match="HTTP 401"):
        Attachment(node, wrong)
    with Attachment(node, wrong, transport="first_frame") as socket:
        assert socket.receive()["code"] == "invalid_token"
    with websocket(node, wrong["url"]) as socket:
        socket.send('{"type": "heartbeat"}')
        assert "attach_required" in socket.recv(node.patience)
    refused(admin.new_tenant().request("POST", f"{shared.path}/terminal-sessions"), 404)
    assert shared.api.get(f"{shared.path}/sessions/{session['id']}")["state"] == "pending"

    with Attachment(node, session["attach"]) as shell:
        shell.through("process_started")
        shared.api.call("DELETE", f"{shared.path}/sessions/{session['id']}")
        assert shell.through("closed")["reason"] == "revoked"
