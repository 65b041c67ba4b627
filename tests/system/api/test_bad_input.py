"""Bad requests get an error that names the field, and change nothing."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.harness import inside
from tests.harness.client import refused, unique, unknown_id
from tests.harness.wait import parallel

JSON = {"Content-Type": "application/json"}
IDLE = {"access_idle": {"kind": "inactivity", "activity_source": "access"}}


def stages(*pairs):
    listed = [{"condition_set": "access_idle", "at": at, "action": action} for at, action in pairs]
    return {"auto_lifecycle": {"condition_sets": IDLE, "stages": listed}}


def allow(destination):
    return {"network_policy": {"egress": {"default_action": "deny", "allow": [destination]}}}


@pytest.fixture
def api(node, shared):
    """The shared sandbox's client. Afterwards no row may have appeared and no daemon restarted."""
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in ("sandboxes", "operations", "sessions"))

    def state():
        return inside.sql(node, f"SELECT {counts}"), inside.daemon_pids(node), shared.get()

    before = state()
    yield shared.api
    assert state() == before


def check_all(cases, send):
    """Reports every case that is answered wrongly, not just the first."""
    wrong = []
    for fields, status, field in cases:
        try:
            error = refused(send(fields), status, "invalid_request")
            named = [entry["value"] for entry in error["details"] if entry["key"] == "field"]
            assert len(named) == 1, error
            # For a fault deep in a policy, "policy." stands for any path below it.
            assert named[0] == field or (field.endswith(".") and f"{named[0]}.".startswith(field)), error
        except AssertionError as failure:
            wrong.append(f"{fields!r:.120}: expected {status} for {field}: {failure}")
    assert not wrong, "\n".join(wrong)


BAD_CREATES = [
    ({"template": None}, 422, "template"),
    ({"template": 7}, 422, "template"),
    ({"template": ""}, 400, "template"),
    ({"template": ".."}, 400, "template"),
    ({"template": "../seed"}, 400, "template"),
    ({"template": "seed@sha256:xyz"}, 400, "template"),
    ({"template": "s" * 385}, 400, "template"),
    ({"runtime": "docker"}, 422, "runtime"),
    ({"name": ["x"]}, 422, "name"),
    ({"name": "n" * 257}, 400, "name"),
    ({"name": "a\0b"}, 400, "name"),
    ({"env": ["A=b"]}, 422, "env"),
    ({"env": {"A": 1}}, 422, "env"),
    ({"env": {"A": "a\0b"}}, 400, "env"),
    ({"env": {"A": "v" * 8193}}, 400, "env"),
    ({"env": {"K" * 129: "v"}}, 400, "env"),
    ({"env": {f"K{i}": "v" for i in range(257)}}, 400, "env"),
    ({"env": {f"K{i}": "v" * 8000 for i in range(9)}}, 400, "env"),
    ({"metadata": {"a": {"b": 1}}}, 422, "metadata"),
    ({"metadata": {"a": 1.5}}, 422, "metadata"),
    ({"metadata": {"a": "a\0b"}}, 400, "metadata"),
    ({"metadata": {"a": "v" * 1025}}, 400, "metadata"),
    ({"metadata": {f"k{i}": i for i in range(65)}}, 400, "metadata"),
    ({"resources": 4}, 422, "resources"),
    ({"resources": {"vcpu": "2"}}, 422, "resources.vcpu"),
    ({"resources": {"vcpu": 1.5}}, 422, "resources.vcpu"),
    ({"resources": {"vcpu": 0}}, 400, "resources.vcpu"),
    ({"resources": {"vcpu": 33}}, 400, "resources.vcpu"),
    ({"resources": {"vcpu": 2**32 + 1}}, 400, "resources.vcpu"),
    ({"resources": {"memory_mib": 127}}, 400, "resources.memory_mib"),
    ({"resources": {"memory_mib": 4194305}}, 400, "resources.memory_mib"),
    ({"resources": {"disk_mib": -1}}, 400, "resources.disk_mib"),
    ({"resources": {"max_processes": 63}}, 400, "resources.max_processes"),
    ({"idle_timeout": 30}, 422, "idle_timeout"),
    *(({"idle_timeout": text}, 400, "idle_timeout") for text in ("30", "0s", "-1s", "1.5s", "1e3s", "5w")),
    ({"idle_timeout": "5s", "idle_action": "explode"}, 422, "idle_action"),
    ({"auto_lifecycle": {"wake": {"on": ["noise"]}}}, 422, "auto_lifecycle."),
    (stages(("5s", "explode")), 422, "auto_lifecycle."),
    (stages(("5s", "pause"), ("5s", "suspend")), 400, "auto_lifecycle."),
    (stages(("5s", "suspend"), ("9s", "pause")), 400, "auto_lifecycle."),
    (stages(*((f"{i + 1}s", "none") for i in range(101))), 400, "auto_lifecycle."),
    ({"auto_lifecycle": {"stages": stages(("5s", "pause"))["auto_lifecycle"]["stages"]}}, 400, "auto_lifecycle."),
    ({"network_policy": {}}, 422, "network_policy."),
    ({"network_policy": {"egress": {"default_action": "maybe"}}}, 422, "network_policy."),
    (allow({"cidr": "192.0.2.0/33"}), 400, "network_policy."),
    (allow({"ip": "192.0.2"}), 400, "network_policy."),
    (allow({"domain": "single"}), 400, "network_policy."),
    (allow({"wildcard_domain": "example.test"}), 400, "network_policy."),
]

BAD_COMMANDS = [
    ({"command": None}, 422, "command"),
    ({"command": "true"}, 422, "command"),
    ({"command": ["echo", 1]}, 422, "command"),
    ({"command": []}, 400, "command"),
    ({"command": ["echo", "a\0b"]}, 400, "command"),
    ({"command": ["x"] * 4097}, 400, "command"),
    ({"command": ["x" * 100_000] * 3}, 400, "command"),
    ({"cwd": 1}, 422, "cwd"),
    *(({"cwd": text}, 400, "cwd") for text in ("", "/a\nb", "C:\\x", "//x", "/" + "d" * 4096)),
    ({"env": {"1A": "v"}}, 400, "env"),
    ({"env": {"A=B": "v"}}, 400, "env"),
    ({"user": 0}, 422, "user"),
    ({"user": "a\0b"}, 400, "user"),
    ({"timeout": 5}, 422, "timeout"),
    *(({"timeout": text}, 400, "timeout") for text in ("soon", "0s", "1234567890s")),
    ({"stdin": "yes"}, 422, "stdin"),
    ({"pty": {"cols": -1, "rows": 24}}, 400, "pty.cols"),
]


def test_bad_create_fields(api):
    check_all(BAD_CREATES, lambda fields: api.try_create(**fields))
    refused(api.request("POST", "/v1/sandboxes", {}), 422, field="template")
    refused(api.try_create(idle_action="delete"), 400)
    refused(api.try_create(idle_timeout="5s", auto_lifecycle={}), 400)


def test_bad_command_fields(api, shared):
    check_all(BAD_COMMANDS, lambda fields: shared.try_command(**fields))


def test_bad_updates(api, shared):
    patches = [
        ({"metadata": "x"}, 422, "metadata"),
        ({"metadata": {"kept": "no"}, "resources": {"vcpu": 0}}, 400, "resources.vcpu"),
        ({"resources": {"disk_mib": 8192}}, 400, "resources.disk_mib"),
        ({"auto_lifecycle": {"mode": "merge"}}, 422, "auto_lifecycle."),
        ({"network_policy": {"mode": "set"}}, 422, "network_policy."),
    ]
    check_all(patches, lambda fields: api.request("PATCH", shared.path, fields))
    timeouts = [({}, 422, "timeout"), ({"timeout": "4294967296s"}, 400, "timeout")]
    check_all(timeouts, lambda fields: api.request("POST", f"{shared.path}:set_timeout", fields))
    signals = [({"signal": 0}, 400, "signal"), ({"signal": 65}, 400, "signal"), ({"signal": "9"}, 422, "signal")]
    check_all(signals, lambda fields: api.request("POST", f"{shared.path}/processes/x:signal", fields))


def test_unknown_template_is_refused_at_once(api):
    for reference in ("no-such-template", "seed:no-such-tag", "seed@sha256:" + "0" * 64):
        refused(api.try_create(template=reference), 404, "not_found", field="template")


def test_malformed_bodies(api):
    def nested(depth):
        return b'{"template":"seed","extra":' + b"[" * depth + b"]" * depth + b"}"

    for body in [
        b"{",
        b"{'template':'seed'}",
        b'{"template":"seed"} trailing',
        b'{"template":"seed"}\0',
        b'{"template":"se\0ed"}',
        b'{"template":"seed","env":{"A\\u0000":"v"}}',
        b'{"template":"seed","name":"\xff\xfe"}',
        b'{"template":"seed","name":"\\ud800"}',
        nested(40),
        nested(500_000),
        b"[" * 1_000_000,
    ]:
        refused(api.request("POST", "/v1/sandboxes", data=body, headers=JSON), 400, "invalid_request")
    refused(api.request("POST", "/v1/sandboxes", data=b'["seed"]', headers=JSON), 422, "invalid_request")
    plain = {"Content-Type": "text/plain"}
    refused(api.request("POST", "/v1/sandboxes", data=b'{"template":"seed"}', headers=plain), 415)


def test_bad_paths_and_methods(api, shared):
    for path in ("sandboxes/sbx_nonsense", f"sandboxes/op_{shared.uuid}", "operations/1", "sandboxes/sbx_%27"):
        refused(api.request("GET", f"/v1/{path}"), 400, "invalid_request")
    # Cut at the NUL, this would be a path that exists.
    assert api.request("GET", f"{shared.path}%00x").status_code in (400, 404)
    for path in ("nowhere", f"sandboxes/{unknown_id('sbx')}", f"operations/{unknown_id('op')}"):
        refused(api.request("GET", f"/v1/{path}"), 404, "not_found")
    for action in ("explode", "delete"):
        refused(api.request("POST", f"{shared.path}:{action}"), 400, "invalid_request")
    refused(api.request("PUT", "/v1/sandboxes", {}), 405, "invalid_request")


def head(api, *extra):
    lines = [
        "POST /v1/sandboxes HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {api.key}",
        f"Idempotency-Key: {unique('raw')}",
        "Content-Type: application/json",
        *extra,
    ]
    return "".join(f"{line}\r\n" for line in lines).encode()


def connect(node):
    url = urlsplit(node.url)
    return socket.create_connection((url.hostname, url.port), timeout=30)


def read_refusal(connection):
    """The status and error of an answer, after which the server must close."""
    with connection, connection.makefile("rb") as reader:
        headers, _, body = reader.read(65536).partition(b"\r\n\r\n")
    assert headers, "closed without an answer"
    return int(headers.split()[1]), json.loads(body)


def test_oversized_body_is_refused_before_it_is_sent(node, api):
    connection = connect(node)
    connection.sendall(head(api, f"Content-Length: {2**40}", "Connection: close", ""))
    status, error = read_refusal(connection)
    assert (status, error["code"]) == (413, "invalid_request")


def test_a_refused_body_that_is_sent_all_the_same_leaves_the_api_idle(node, api):
    size = 3 * 2**20
    connection = connect(node)
    connection.sendall(head(api, f"Content-Length: {size}", "") + bytes(size))
    assert read_refusal(connection)[0] == 413
    assert not inside.spins(node, "space-api")


def test_oversized_body_is_refused_however_it_is_framed(api):
    body = b'{"template":"seed","extra":"' + b"x" * 2**21 + b'"}'
    refused(api.request("POST", "/v1/sandboxes", data=body, headers=JSON), 413, "invalid_request")
    chunks = (body[i : i + 65536] for i in range(0, len(body), 65536))
    refused(api.request("POST", "/v1/sandboxes", data=chunks, headers=JSON), 413, "invalid_request")


def test_stalled_clients_get_408_and_hold_up_nobody(node, api):
    beginnings = [b"POST /v1/sandb", head(api), head(api, "Content-Length: 100", "") + b'{"template":"seed"}']
    stalled = []
    for beginning in beginnings * 10:
        stalled.append(connect(node))
        stalled[-1].sendall(beginning)

    api.get("/v1/status")
    with pytest.raises(BlockingIOError):
        stalled[0].setblocking(False)
        stalled[0].recv(1)
    stalled[0].settimeout(30)

    for status, error in parallel(read_refusal, stalled):
        assert (status, error["code"]) == (408, "invalid_request")
