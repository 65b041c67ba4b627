"""spacectl against a scripted server, for the faults that a real node cannot be asked to produce."""

import base64
import json
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.harness.client import unknown_id
from tests.harness.node import Node
from tests.harness.spacectl import Spacectl
from tests.harness.wait import wait_for

SANDBOX = unknown_id("sbx")
PENDING = (202, {"sandbox_id": SANDBOX, "operation_id": "op_1"})
DONE = (202, PENDING[1] | {"operation": {"state": "succeeded"}})
COMMAND = (201, {"session_id": "proc_1", "process_id": "proc_1", "attach": {"token": "dpt_1"}})
OK = (200, {"ok": True})
HANG_UP = (None, None)


def error(code, *, retryable):
    return {"code": code, "message": "scripted", "retryable": retryable, "details": []}


def event(kind, event_id=None, **fields):
    head = "" if event_id is None else f"id: {event_id}\n"
    return f"{head}event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def stdout(event_id, data):
    return event("stdout", event_id, data_base64=base64.b64encode(data).decode())


STARTED = event("attached") + event("process_started")


def exited(code):
    return event("process_exited", exit_code=code, status="exited")


class Handler(BaseHTTPRequestHandler):
    """Gives the next answer of the script: a JSON object, or a list of stream pieces and functions to call."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        script = self.server.script
        status, content = script.pop(0) if script else (400, error("unscripted", retryable=False))
        self.server.seen.append(SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers, body=body))
        if status is None:
            return
        self.send_response(status)
        self.end_headers()
        for piece in content if isinstance(content, list) else [json.dumps(content).encode()]:
            piece() if callable(piece) else self.wfile.write(piece)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as scripted:
        scripted.script, scripted.seen = [], []
        threading.Thread(target=scripted.serve_forever, args=(0.01,), daemon=True).start()
        yield scripted
        scripted.shutdown()


@pytest.fixture
def ctl(server):
    with Spacectl(Node.spacectl, f"http://127.0.0.1:{server.server_port}/", "e2b_key", timeout=60) as spacectl:
        yield spacectl


@pytest.fixture
def dead_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def wait_for_requests(server, count):
    wait_for(lambda: len(server.seen) >= count, f"{count} requests", interval=0.01)


def test_usage_errors_send_nothing(server, ctl):
    for arguments, expected in [
        ([], "--help"),
        (["launch"], "launch"),
        (["key", "melt"], "key melt"),
        (["ls", "--vcpu", "2"], "--vcpu"),
        (["ls", "--colour"], "--colour"),
        (["ls", "extra"], "usage"),
        (["exec", SANDBOX], "usage"),
        (["create", "--memory", "2G"], "--memory"),
        (["create", "--name"], "needs a value"),
        (["run", "--env", "A", "true"], "KEY=VALUE"),
        (["run", b"\xff"], "UTF-8"),
    ]:
        assert expected in ctl.failure(*arguments)
    for token in ("", "e2b_key\r\nX-Injected: 1"):
        ctl.environment["SPACE_API_TOKEN"] = token
        assert "SPACE_API_TOKEN" in ctl.failure("ls")
    assert "suspend" in ctl.text("--help")
    assert "--keep" in ctl.text("run", "--help")
    assert ctl.text("--version").startswith("spacectl ")
    assert server.seen == []


def test_unreachable_node_is_named(ctl, dead_url):
    ctl.environment["SPACE_API_URL"] = dead_url
    assert dead_url in ctl.failure("ls")


def test_loopback_bypasses_the_proxy(server, ctl, dead_url):
    ctl.environment |= {"http_proxy": dead_url, "all_proxy": dead_url, "no_proxy": "", "NO_PROXY": ""}
    server.script += [(200, {"data": [], "next_cursor": None})]
    assert ctl.text("ls", "--json") == "[]"


def test_retries_carry_one_idempotency_key(server, ctl):
    busy = (503, error("service_unavailable", retryable=True))
    server.script += [HANG_UP, busy, PENDING, (200, {"state": "running"}), busy, (200, {"state": "succeeded"})]
    assert ctl.text("create", "--vcpu", "2") == SANDBOX
    assert len({request.headers["Idempotency-Key"] for request in server.seen[:3]}) == 1
    assert json.loads(server.seen[2].body) == {"template": "seed", "resources": {"vcpu": 2}}


def test_retries_are_bounded(server, ctl):
    server.script += [(500, error("internal", retryable=True))] * 20
    assert "scripted" in ctl.failure("ls")
    assert len(server.seen) == 8


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        (["create"], (503, error("capacity_unavailable", retryable=True))),
        (["create"], (503, error("service_unavailable", retryable=False))),
        (["key", "create", "ci"], HANG_UP),
        (["status"], (200, [b"<html>"])),
    ],
)
def test_what_is_not_retried(server, ctl, arguments, answer):
    server.script += [answer]
    ctl.failure(*arguments)
    assert len(server.seen) == 1


def test_ls_reads_all_pages_and_escapes_them(server, ctl):
    ctl.environment["LC_ALL"] = "C.UTF-8"
    server.script += [
        (200, {"data": [{"id": "sbx_1", "name": "a\x1b[2J\n\x9b\u202e", "state": "S"}], "next_cursor": "a&b"}),
        (200, {"data": [{"id": "sbx_2", "name": "é", "state": "S"}], "next_cursor": None}),
    ]
    header, first, second = ctl.text("ls").split("\n")
    assert server.seen[1].line.endswith("&cursor=a%26b")
    assert first.split()[1] == r"a\x1b[2J\x0a\xc2\x9b\xe2\x80\xae"
    assert second.split()[1] == "é"
    assert header.index("STATE") == first.index("S") == second.index("S")


def test_stream_resumes_after_its_last_whole_event(server, ctl):
    server.script += [
        COMMAND,
        (200, [STARTED, b": keep-alive\n\n", *(bytes([byte]) for byte in stdout(7, b"a\0")), stdout(9, b"b")[:-1]]),
        (503, {"error": error("not_ready", retryable=True)}),
        (200, [STARTED, event("from_the_future"), event("error", **error("internal", retryable=True))]),
        (200, [STARTED, stdout(9, b"b").replace(b"\n", b"\r\n"), exited(3)]),
    ]
    result = ctl.run("exec", SANDBOX, "program")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"a\0b", b"")
    assert [request.headers["Last-Event-ID"] for request in server.seen[1:]] == [None, "7", "7", "7"]
    assert server.seen[1].headers["Authorization"] == "Bearer dpt_1"


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([event("resync_required", 1), exited(0)], "lost"),
        ([event("error", **error("backend_stream_error", retryable=False))], "scripted"),
        ([event("stdout", 1, data_base64="!!!!")], "base64"),
        ([b"data: {\n\n"], "malformed"),
        ([exited(256)], "exit status"),
    ],
)
def test_run_fails_and_deletes_when_the_stream_is_unsound(server, ctl, pieces, expected):
    server.script += [DONE, COMMAND, (200, [STARTED, *pieces]), DONE]
    assert expected in ctl.failure("run", "program")
    assert server.seen[-1].line == f"DELETE /v1/sandboxes/{SANDBOX}"


def test_interrupt_during_create_still_deletes(server, ctl):
    signalled = threading.Event()
    server.script += [(202, [lambda: signalled.wait(60), json.dumps(PENDING[1]).encode()]), DONE]
    process = ctl.start("run", "program")
    wait_for_requests(server, 1)
    process.send_signal(signal.SIGINT)
    signalled.set()
    assert ctl.finish(process) == (130, b"", b"")
    assert [request.line for request in server.seen] == ["POST /v1/sandboxes", f"DELETE /v1/sandboxes/{SANDBOX}"]


def test_signals_pass_a_blocked_output_and_the_third_kills(server, ctl):
    more_than_a_pipe_holds = stdout(2, b"x" * 2**20)
    stream = [STARTED, stdout(1, b"ready\n"), more_than_a_pipe_holds, lambda: wait_for_requests(server, 5), exited(137)]
    server.script += [COMMAND, (200, stream), OK, OK, OK]
    process = ctl.start("exec", SANDBOX, "program")
    ctl.line(process)
    for count, number in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGINT], start=3):
        process.send_signal(number)
        wait_for_requests(server, count)
    assert ctl.finish(process)[:2] == (137, b"x" * 2**20)
    sent = [(request.line.rpartition(":")[2], request.body) for request in server.seen[2:]]
    assert sent == [("signal", b'{"signal":2}'), ("signal", b'{"signal":15}'), ("kill", b"")]


def test_closed_output_kills_the_program(server, ctl):
    server.script += [COMMAND, (200, [STARTED, stdout(1, b"y\n" * 2**19)]), OK]
    process = ctl.start("exec", SANDBOX, "yes")
    ctl.line(process)
    process.stdout.close()
    assert process.wait(60) == 128 + signal.SIGPIPE
    assert server.seen[-1].line.endswith(":kill")


def test_a_build_sends_its_login_and_resumes_its_log(server, ctl):
    def line(number):
        return event("log", number, step="base", message=f"line {number}\x1b[2J")

    finished = event("finished", job_id="job", state="succeeded")
    server.script += [(202, {"job_id": "job"}), (200, [line(1), line(2)[:-9]]), (200, [line(2), finished])]
    command = [ctl.path, "template", "build", "app", "--image", "registry.test/app:1", "--login", "me", "--plain-http"]
    result = subprocess.run(command, env=ctl.environment, input=b"password\n", capture_output=True, timeout=ctl.timeout)

    assert (result.returncode, result.stdout) == (0, b"job\n")
    assert result.stderr == b"[base] line 1\\x1b[2J\n[base] line 2\\x1b[2J\n"
    body = json.loads(server.seen[0].body)
    assert body["recipe"] == {"origin": {"from_image": {"image": "registry.test/app:1"}}}
    assert body["login"] == {"username": "me", "password": "password", "plain_http": True}
    assert server.seen[2].headers["Last-Event-ID"] == "1"
