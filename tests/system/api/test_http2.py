"""The API and guests' ports over HTTP/2, with curl and with a client that writes its own frames."""

import json
import os
import socket
import ssl
import subprocess
from collections import defaultdict
from urllib.parse import urlsplit

import h2.config
import h2.connection
import h2.events
import pytest

from tests.harness import inside
from tests.harness.accounts import new_key
from tests.harness.client import unique
from tests.harness.tls import OverTls
from tests.harness.tokens import port_path, revoke
from tests.harness.wait import wait_for
from tests.harness.workspace import EVERYWHERE, serve_ports


@pytest.fixture(scope="module")
def tls(node, tmp_path_factory):
    return OverTls(node, tmp_path_factory.mktemp("tls") / "ca.crt")


@pytest.fixture(scope="module")
def box(shared):
    serve_ports(shared)
    shared.api.call("POST", f"{shared.path}/ports/{EVERYWHERE}/open", {"visibility": "public"})
    return shared


def curl(tls, key, path, *options, data=None):
    """Returns the status and the body."""
    command = ["curl", "--silent", "--show-error", "--noproxy", "*", "--http2", "--cacert", tls.ca_file, *options]
    command += ["--header", f"Authorization: Bearer {key}", "--write-out", "%{stderr}%{http_version} %{http_code}"]
    done = subprocess.run([*command, tls.url + path], input=data, capture_output=True, timeout=tls.patience)
    assert done.returncode == 0, done.stderr
    version, status = done.stderr.split()
    assert version == b"2"
    return int(status), done.stdout


class Peer:
    """One connection. It checks nothing that it sends, and opens a stream's window only when told to read it."""

    def __init__(self, tls, key):
        context = ssl.create_default_context(cafile=tls.ca_file)
        context.set_alpn_protocols(["h2"])
        plain = socket.create_connection(("127.0.0.1", urlsplit(tls.url).port), timeout=tls.patience)
        self.socket = context.wrap_socket(plain, server_hostname="localhost")
        unchecked = h2.config.H2Configuration(validate_outbound_headers=False, normalize_outbound_headers=False)
        self.h2, self.key = h2.connection.H2Connection(unchecked), key
        self.heads, self.bodies, self.ends, self.unread = {}, defaultdict(bytes), {}, set()
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(2**30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, method, path, *fields, body=None):
        stream = self.h2.get_next_available_stream_id()
        head = [(":method", method), (":scheme", "https"), (":authority", "node"), (":path", path)]
        self.h2.send_headers(stream, [*head, ("authorization", f"Bearer {self.key}"), *fields], body is None)
        if body is not None:
            self.h2.send_data(stream, body, end_stream=True)
        return stream

    def start(self, sandbox, script):
        fields = ("accept", "text/event-stream"), ("content-type", "application/json"), ("idempotency-key", unique("k"))
        body = json.dumps({"command": ["sh", "-c", script]}).encode()
        return self.send("POST", f"{sandbox.path}/commands", *fields, body=body)

    def until(self, condition):
        while not condition():
            self.socket.sendall(self.h2.data_to_send())
            data = self.socket.recv(2**16)
            assert data, "the connection was closed"
            for event in self.h2.receive_data(data):
                self.take(event)

    def take(self, event):
        if isinstance(event, h2.events.ResponseReceived):
            self.heads[event.stream_id] = dict(event.headers)
        elif isinstance(event, h2.events.DataReceived):
            self.bodies[event.stream_id] += event.data
            if event.stream_id not in self.unread:
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
            self.ends.setdefault(event.stream_id, "reset" if isinstance(event, h2.events.StreamReset) else "whole")

    def finish(self, stream):
        self.until(lambda: stream in self.ends)
        return self.ends[stream]


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [(["h2", "http/1.1"], "h2"), (["http/1.1", "h2"], "http/1.1"), (["spdy/3", "h2"], "h2"), (["spdy/3"], None)],
)
def test_the_client_gets_the_first_protocol_that_both_speak(tls, offered, chosen):
    context, address = ssl.create_default_context(cafile=tls.ca_file), urlsplit(tls.url)
    context.set_alpn_protocols(offered)
    plain = socket.create_connection((address.hostname, address.port), timeout=tls.patience)
    with context.wrap_socket(plain, server_hostname=address.hostname) as connection:
        assert connection.selected_alpn_protocol() == chosen


def test_bodies_pass_whole_with_and_without_a_length(tls, box, tmp_path):
    content, key = os.urandom(6_000_000), box.api.key
    (tmp_path / "file").write_bytes(content)
    for name, source in (("sized", tmp_path / "file"), ("piped", "-")):
        assert curl(tls, key, f"{box.path}/files:upload?path={name}", "--upload-file", source, data=content)[0] == 200
        assert curl(tls, key, f"{box.path}/files:download?path={name}") == (200, content)
    for target in ("echo", "chunked", "unsized"):
        path = f"{port_path(box, EVERYWHERE)}/{target}"
        assert curl(tls, key, path, "--data-binary", "@-", data=content[:300_000]) == (200, content[:300_000])


def test_a_refusal_reaches_a_client_that_is_still_sending(tls, api):
    options = ["--json", "@-", "--header", "Idempotency-Key: k"]
    status, body = curl(tls, api.key, "/v1/sandboxes", *options, data=b" " * 8_000_000)
    assert (status, "larger than" in json.loads(body)["message"]) == (413, True)


def test_a_guest_gets_an_ordinary_request_and_its_answer_comes_back(tls, box):
    with Peer(tls, box.api.key) as peer:
        host = f"{EVERYWHERE}-{box.uuid.replace('-', '')}.test"
        stream = peer.h2.get_next_available_stream_id()
        head = [(":method", "GET"), (":scheme", "https"), (":authority", host), (":path", "/a?b=c")]
        peer.h2.send_headers(stream, [*head, ("cookie", "a=1"), ("x-own", "kept"), ("cookie", "b=2")], True)
        asks_head = peer.send("HEAD", f"{port_path(box, EVERYWHERE)}/")
        cut_short = peer.send("GET", f"{port_path(box, EVERYWHERE)}/short")

        assert [peer.finish(each) for each in (stream, asks_head, cut_short)] == ["whole", "whole", "reset"]
        seen = json.loads(peer.bodies[stream])
        assert (seen["target"], seen["headers"]["cookie"], seen["headers"]["x-own"]) == ("/a?b=c", "a=1; b=2", "kept")
        assert (peer.heads[asks_head][b":status"], peer.bodies[asks_head]) == (b"200", b"")


SMUGGLED = b"GET /ca.crt HTTP/1.1\r\nHost: node\r\n\r\n"


@pytest.mark.parametrize(
    ("method", "path", "fields", "body"),
    [
        ("POST", "/healthz", [("content-length", "0")], SMUGGLED),
        ("POST", "/healthz", [("content-length", "500")], b"short"),
        ("POST", "/healthz", [("transfer-encoding", "chunked")], b"0\r\n\r\n" + SMUGGLED),
        ("GET", "/healthz HTTP/1.1\r\nHost: node\r\n\r\nGET /ca.crt", [], None),
        ("GET /ca.crt?", "/healthz", [], None),
        ("GET", "/healthz", [("x", "y\r\n\r\n" + SMUGGLED.decode())], None),
        ("GET", "/healthz", [("upgrade", "websocket"), ("connection", "upgrade")], None),
    ],
)
def test_no_request_can_hide_another(tls, api, method, path, fields, body):
    with Peer(tls, api.key) as peer:
        assert peer.finish(peer.send(method, path, *fields, body=body)) == "reset"
    with Peer(tls, api.key) as peer:
        stream = peer.send("GET", "/v1/whoami")
        assert (peer.finish(stream), "key_id" in json.loads(peer.bodies[stream])) == ("whole", True)


def test_a_stream_that_is_not_read_holds_up_no_other_and_leaves_nothing(node, tls, api, sandbox):
    before = inside.descriptors(node, "space-ingress")
    with inside.memory_growth(node) as growth, Peer(tls, api.key) as peer:
        flood = peer.start(sandbox, "cat /dev/zero")
        peer.unread.add(flood)
        peer.until(lambda: len(peer.bodies[flood]) >= 65535)
        others = [peer.send("GET", sandbox.path) for _ in range(100)]
        assert {(peer.finish(each), json.loads(peer.bodies[each])["id"]) for each in others} == {("whole", sandbox.id)}
        assert not inside.spins(node, "space-ingress")

        peer.h2.reset_stream(flood)
        assert peer.finish(peer.send("GET", sandbox.path)) == "whole"
        wait_for(lambda: inside.descriptors(node, "space-ingress") <= before + 1, "all but the connection to close")
    assert max(mib for name, mib in growth.items() if "ingress" in name) < 16


def test_revoking_a_key_ends_its_streams_and_not_the_connection(tls, admin, api, sandbox):
    leaked = new_key(admin, api)
    with Peer(tls, leaked.key) as peer:
        command = peer.start(sandbox, "sleep 600")
        peer.until(lambda: b"process_started" in peer.bodies[command])
        revoke(admin, leaked)
        peer.finish(command)
        assert b"revoked" in peer.bodies[command]

        for peer.key, status in ((leaked.key, b"401"), (api.key, b"200")):
            stream = peer.send("GET", "/v1/whoami")
            assert (peer.finish(stream), peer.heads[stream][b":status"]) == ("whole", status)
