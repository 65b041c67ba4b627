"""A token ends with the key that obtained it, and so does all that it has opened."""

import contextlib
import json
import struct

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key, new_user, organization_of, set_limits, sign_in
from tests.harness.client import ADMIN, Client, refused
from tests.harness.tokens import ALL, OF_SANDBOX, Tokens, e2b_id, port_path, read_head, revoke, send, still_open, visit
from tests.harness.workspace import EVERYWHERE, ON_IPV4_LOOPBACK, RAW_ECHO, Attachment, serve_ports

# The promise is 2 s. The rest allows for a busy machine, and is still less than any heartbeat.
STREAMS_END_WITHIN = 8


@pytest.fixture(scope="module")
def place(admin, base_snapshot):
    """A sandbox with servers and a volume."""
    tenant = admin.new_tenant()
    volume = tenant.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]
    sandbox = tenant.create(volume_mounts=[{"volume_id": volume, "mount": "/data"}])
    serve_ports(sandbox)
    yield sandbox, volume
    tenant.delete_all()


@pytest.fixture
def box(place):
    return place[0]


def test_tokens_end_with_their_key_and_no_others_do(node, admin, place, box):
    leaked = new_key(admin, box.api)
    theirs, ours = Tokens(leaked, *place), Tokens(box.api, *place)
    assert theirs.working() == ours.working() == ALL

    revoke(admin, leaked)
    assert (theirs.working(), ours.working()) == (set(), ALL)
    node.run("systemctl restart space-api space-egress")
    assert (theirs.working(), ours.working()) == (set(), ALL)
    assert Tokens(box.api, *place).access == ours.access


@pytest.mark.parametrize("ending", ["deletion", "new password", "sign-out", "expiry"])
def test_tokens_end_with_a_sign_in(node, admin, place, box, ending):
    user = new_user(admin, box.api)
    session = sign_in(node, user["email"])
    tokens = Tokens(session, *place)
    assert tokens.working() == ALL

    if ending == "deletion":
        admin.call("DELETE", f"{ADMIN}/users/{user['id']}")
    elif ending == "new password":
        admin.call("PATCH", f"{ADMIN}/users/{user['id']}", {"password": "another long password"})
    elif ending == "sign-out":
        session.call("DELETE", "/auth/v1/session")
    else:
        inside.sql(node, f"UPDATE api_keys SET expires_at = now() WHERE name = '{user['email']}'")
    assert tokens.working() == set()


def open_streams(stack, api, sandbox, volume):
    """One of each kind, by name. Some use the key itself, and the others its tokens."""
    node, tokens = api.node, Tokens(api, sandbox, volume)
    events = {"Accept": "text/event-stream"}
    tcp = {"Connection": "Upgrade", "Upgrade": "tcp"}
    key = {"Authorization": f"Bearer {api.key}"}
    access = {"X-Access-Token": tokens.access}

    def session(route, **body):
        attach = api.call("POST", f"{sandbox.path}/{route}", body, status=201)["attach"]
        return attach, {"Authorization": f"Bearer {attach['token']}"}

    def envelope(message):
        data = json.dumps(message).encode()
        headers = {"Content-Type": "application/connect+json", "Content-Length": len(data) + 5}
        return access | headers, struct.pack(">BI", 0, len(data)) + data

    api.call("POST", f"{sandbox.path}/ports/{RAW_ECHO}/open")
    command, for_command = session("commands", command=["sleep", "600"])
    watch, for_watch = session("file-watch-sessions", path="/var/tmp")
    proxy, for_proxy = session("port-sessions", port=RAW_ECHO, protocol="tcp")
    sleep = {"process": {"cmd": "sleep", "args": ["600"]}}
    requests = {
        "command": ("GET", command["events_url"], for_command | events),
        "watch": ("GET", watch["events_url"], for_watch | events),
        "port session": ("GET", proxy["url"], for_proxy | tcp),
        "port": ("GET", port_path(sandbox, RAW_ECHO), {"X-Space-Port-Token": tokens.port} | tcp),
        "endless reply": ("GET", f"{port_path(sandbox, EVERYWHERE)}/endless", {"X-Space-Port-Token": tokens.traffic}),
        "E2B command": ("POST", "/process.Process/Start", *envelope(sleep)),
        "E2B watch": ("POST", "/filesystem.Filesystem/WatchDir", *envelope({"path": "/var/tmp"})),
        "key: events": ("GET", "/v1/events", key | events),
        "key: port": ("GET", port_path(sandbox, RAW_ECHO), key | tcp),
    }
    streams = {name: stack.enter_context(send(node, *request)) for name, request in requests.items()}
    for name, connection in streams.items():
        assert read_head(connection).split()[1] in (b"101", b"200"), name

    unfinished = {"Content-Length": 2**20, "Content-Type": "application/octet-stream"}
    for name, method, path, headers in [
        ("E2B upload", "POST", "/files?path=/tmp/unfinished", access),
        ("key: upload", "PUT", f"{sandbox.path}/files:upload?path=/tmp/unfinished", key),
    ]:
        streams[name] = stack.enter_context(send(node, method, path, headers | unfinished, b"begun"))
    return streams, stack.enter_context(Attachment(node, tokens.terminal))


def test_open_streams_end_with_their_key(admin, place, box):
    leaked = new_key(admin, box.api)
    with contextlib.ExitStack() as stack:
        theirs, their_terminal = open_streams(stack, leaked, *place)
        ours, our_terminal = open_streams(stack, box.api, *place)
        their_terminal.through("process_started")
        assert still_open(theirs, 1) == set(theirs)

        revoke(admin, leaked)
        assert still_open(theirs, STREAMS_END_WITHIN) == set()
        while (frame := their_terminal.receive())["type"] != "closed":
            pass
        assert frame["reason"] == "revoked"

        assert still_open(ours, 1) == set(ours)
        our_terminal.type(b"echo $((6 * 7))\n")
        our_terminal.expect(b"42")


def test_another_key_can_take_over_a_revoked_keys_command(admin, box):
    leaked = new_key(admin, box.api)
    body = {"command": ["sh", "-c", "echo begun; sleep 600"]}
    command = leaked.call("POST", f"{box.path}/commands", body, status=201)
    with Client(box.api.node, command["attach"]["token"]).stream(command["attach"]["events_url"]) as stream:
        stream.through("stdout")
        revoke(admin, leaked)
        assert stream.through("closed")[-1].data["reason"] == "revoked"

    attach = box.api.call("POST", f"{box.path}/sessions/{command['session_id']}:attach")["attach"]
    with Client(box.api.node, attach["token"]).stream(attach["events_url"]) as stream:
        assert stream.through("stdout")[-1].payload == b"begun\n"


def test_rotation_ends_every_keys_tokens_and_their_streams(admin, place, box):
    other, volume = new_key(admin, box.api), place[1]
    old = Tokens(other, *place)
    with contextlib.ExitStack() as stack:
        streams, _ = open_streams(stack, other, *place)
        box.api.call("POST", f"{box.path}:rotate_tokens")
        of_tokens = {name: each for name, each in streams.items() if not name.startswith("key:")}
        assert still_open(of_tokens, STREAMS_END_WITHIN) == set()
        assert still_open({name: streams[name] for name in streams.keys() - of_tokens}, 1) == streams.keys() - of_tokens
    assert old.working() == ALL - OF_SANDBOX

    fresh = box.api.call("POST", f"/v1/volumes/{volume}:rotate_token")["token"]
    assert old.working() == {"upload"}
    assert Tokens(box.api, *place).for_volume == fresh
    assert Tokens(other, *place).working() == ALL


def test_closing_a_port_ends_its_token(box):
    def change(port, verb):
        return box.api.call("POST", f"{box.path}/ports/{port}/{verb}")["exposure"]["token"]

    def opens(token):
        return [visit(box, port, token).status_code == 200 for port in (EVERYWHERE, ON_IPV4_LOOPBACK)]

    first, second = change(EVERYWHERE, "open"), change(ON_IPV4_LOOPBACK, "open")
    traffic = box.api.get(f"/sandboxes/{e2b_id(box)}")["trafficAccessToken"]
    assert opens(first) == opens(second) == [True, True]

    change(EVERYWHERE, "close")
    renewed = change(EVERYWHERE, "open")
    assert opens(first) == [False, False]
    assert opens(second) == [False, True]
    assert not opens(traffic)[0]
    assert opens(renewed) == [True, True]
    box.api.call("POST", f"{box.path}:rotate_tokens")


def test_a_dump_of_the_database_holds_no_token(node, place, box):
    texts = Tokens(box.api, *place).texts
    dump = inside.output(node, "cd / && runuser -u postgres -- pg_dump space")
    assert box.uuid in dump
    assert [text for text in texts if text.rpartition("_")[2] in dump] == []

    access, traffic = inside.sql(
        node, f"SELECT access_token, traffic_token FROM sandboxes WHERE id = '{box.uuid}'"
    ).split("|")
    stored = inside.sql(node, f"SELECT concat(hash, ' ', sealed) FROM tokens WHERE subject = '{box.uuid}'").split()
    for guess in (access, traffic, *stored[:20]):
        assert visit(box, EVERYWHERE, guess, headers={"X-Access-Token": guess}).status_code == 403


def test_access_can_be_taken_away_past_the_rate_limit(node, admin, api, sandbox):
    session = sign_in(node, new_user(admin, api)["email"])
    command, organization = sandbox.command(["true"]), organization_of(api)
    set_limits(admin, api, requests_per_second=1, request_burst=1)

    def while_limited(client, method, path):
        """Uses up the organization's rate just before the request, as a thief would."""
        assert 429 in [api.request("GET", "/v1/whoami").status_code for _ in range(3)]
        return client.request(method, path).status_code

    try:
        assert while_limited(session, "DELETE", "/auth/v1/session") == 200
        assert while_limited(api, "DELETE", command.session_path) == 200
        assert while_limited(api, "POST", f"{sandbox.path}/ports/80/close") == 200
        assert while_limited(api, "POST", f"{sandbox.path}:rotate_tokens") == 200
    finally:
        admin.call("PUT", f"{ADMIN}/organizations/{organization}/limits", {})
    refused(session.request("GET", "/v1/whoami"), 401)
