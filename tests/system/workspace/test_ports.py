"""A guest's ports, reached through space-ingress."""

import http.client
import json
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from tests.harness import inside
from tests.harness.client import ADMIN, Client, refused
from tests.harness.internet import entered
from tests.harness.tls import OverTls
from tests.harness.workspace import (
    EVERYWHERE,
    GARBAGE,
    ON_IPV4_LOOPBACK,
    ON_IPV6_LOOPBACK,
    RAW_ECHO,
    dial,
    serve_ports,
    websocket,
)

AGENT_PORT, SILENT_PORT = 49982, 8099
DOMAIN = "sandboxes.test"


@pytest.fixture(scope="module")
def box(shared):
    serve_ports(shared)
    return shared


@pytest.fixture(scope="module")
def tls(node, tmp_path_factory):
    return OverTls(node, tmp_path_factory.mktemp("tls") / "ca.crt")


@pytest.fixture
def visitor(tls):
    return Client(tls, None)


@pytest.fixture
def domain(node, admin):
    def change(value):
        before = inside.main_pid(node, "space-api")
        admin.call("PATCH", f"{ADMIN}/node/settings", {"settings": {"sandbox_domain": value}})
        admin.wait_for(lambda: inside.main_pid(node, "space-api") not in (0, before), "the API to restart")
        node.wait_ready()

    change(DOMAIN)
    yield
    change("")


def expose(box, port, **fields):
    return box.api.call("POST", f"{box.path}/ports/{port}/open", fields)["exposure"]


def prefix(box, port):
    return f"/ports/{port}-{box.uuid.replace('-', '')}"


def public(box, port):
    return urlsplit(expose(box, port, visibility="public")["path_url"]).path.rstrip("/")


def port_session(box, port, protocol="http"):
    route = "protocol-sessions" if protocol == "cdp" else "port-sessions"
    return box.api.call("POST", f"{box.path}/{route}", {"port": port, "protocol": protocol}, status=201)


def read_until(connection, end):
    data = b""
    while not data.endswith(end):
        byte = connection.recv(1)
        assert byte, data
        data += byte
    return data


def raw_tunnel(node, path, token):
    connection = dial(node)
    head = f"GET {path} HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer {token}\r\nConnection: Upgrade\r\nUpgrade: tcp"
    connection.sendall(f"{head}\r\n\r\n".encode())
    assert read_until(connection, b"\r\n\r\n").startswith(b"HTTP/1.1 101")
    return connection


def test_a_port_is_closed_then_private_then_public(box, admin, visitor):
    path = f"{prefix(box, EVERYWHERE)}/"

    def status(**headers):
        return visitor.request("GET", path, headers=headers).status_code

    owner = {"Authorization": f"Bearer {box.api.key}"}
    box.api.call("POST", f"{box.path}/ports/{EVERYWHERE}/close")
    assert status(**owner) == visitor.request("GET", f"{prefix(box, 1)}/", headers=owner).status_code == 403

    exposure = expose(box, EVERYWHERE)
    assert (exposure["visibility"], exposure["desired_state"], exposure["host_url"]) == ("private", "open", None)
    assert urlsplit(exposure["path_url"]).path == path
    assert exposure in box.api.get(f"{box.path}/ports")["exposures"]
    assert status() == status(**{"X-Space-Port-Token": "0" * len(exposure["token"])}) == 403
    assert status(**{"X-Space-Port-Token": exposure["token"]}) == status(**owner) == 200
    assert status(Authorization=f"Bearer {exposure['token']}") == 200

    stranger = admin.new_tenant()
    assert status(Authorization=f"Bearer {stranger.key}") == status(Authorization=f"Bearer {admin.key}") == 403
    refused(stranger.request("GET", f"{box.path}/ports"), 404)
    refused(stranger.request("POST", f"{box.path}/ports/{EVERYWHERE}/open", {"visibility": "public"}), 404)
    refused(stranger.request("POST", f"{box.path}/port-sessions", {"port": EVERYWHERE, "protocol": "http"}), 404)
    assert status() == 403

    assert expose(box, EVERYWHERE, visibility="public")["token"] is None
    assert status() == 200


@pytest.mark.parametrize("port", [EVERYWHERE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK])
def test_a_request_arrives_as_it_was_sent(box, visitor, port):
    seen = visitor.call("PROPFIND", f"{public(box, port)}/a%2Fb/%C3%A9?x=1&y=%20", headers={"X-Custom": "kept"})
    assert (seen["method"], seen["target"]) == ("PROPFIND", "/a%2Fb/%C3%A9?x=1&y=%20")
    assert (seen["headers"]["host"], seen["headers"]["x-custom"]) == (f"localhost:{port}", "kept")


def test_a_visitor_who_leaves_before_the_answer_leaves_the_api_idle(node, box):
    port = 8098
    script = f"import socket; s = socket.create_server(('', {port})); print(end='.'); c, _ = s.accept(); c.recv(9)"
    with box.command(f'python3 -uc "{script}; print(); import time; time.sleep(20)"').attach() as mute:
        mute.through("stdout")
        with dial(node) as connection:
            connection.sendall(f"GET {public(box, port)}/ HTTP/1.1\r\nHost: node\r\n\r\n".encode())
            mute.through("stdout")
        assert not inside.spins(node, "space-api")


def test_bodies_pass_in_every_framing(box, visitor):
    path, data = public(box, EVERYWHERE), random.randbytes(3 * 2**20)
    assert visitor.request("PUT", f"{path}/echo", data=data).content == data
    assert visitor.request("POST", f"{path}/chunked", data=iter([data[:9], data[9:]])).content == data
    assert visitor.request("POST", f"{path}/unsized", data=data).content == data
    head = visitor.request("HEAD", path)
    assert (head.status_code, head.content) == (200, b"") and int(head.headers["Content-Length"]) > 0

    with visitor.request("GET", f"{path}/endless", stream=True) as response:
        assert response.raw.read(6) == b"first\n"
    with pytest.raises(OSError, match=r"prematurely|Connection"):
        visitor.request("GET", f"{path}/short")


@pytest.mark.parametrize("target", ["short", "garbled", "undersized"])
def test_an_answer_that_breaks_off_arrives_as_far_as_it_went(node, box, target):
    with dial(node) as connection:
        connection.sendall(f"GET {public(box, EVERYWHERE)}/{target} HTTP/1.1\r\nHost: node\r\n\r\n".encode())
        response = http.client.HTTPResponse(connection)
        response.begin()
        with pytest.raises(http.client.IncompleteRead) as broken:
            response.read()
    assert (response.status, broken.value.partial) == (200, b"ab")


def test_by_path_a_guest_cannot_act_on_the_origin_of_the_api(box, visitor):
    token, path = expose(box, EVERYWHERE)["token"], prefix(box, EVERYWHERE)
    secrets = {"Authorization": f"Bearer {box.api.key}", "X-Api-Key": box.api.key, "X-Space-Port-Token": token}
    response = visitor.request("GET", f"{path}/", headers=secrets | {"Cookie": "console=1"})

    assert not {"authorization", "x-api-key", "x-space-port-token", "cookie"} & set(response.json()["headers"])
    assert "Set-Cookie" not in response.headers and "Clear-Site-Data" not in response.headers
    policy = response.headers["Content-Security-Policy"].split()
    assert policy[0] == "sandbox" and "allow-same-origin" not in policy
    assert visitor.request("GET", f"{path}/redirect", headers=secrets).headers["Location"] == f"{path}/next?a=b"

    own = {"Authorization": "Bearer the-applications-own", "X-Space-Port-Token": token}
    assert visitor.call("GET", path, headers=own)["headers"]["authorization"] == own["Authorization"]


def test_a_link_lets_a_browser_into_one_port_until_that_is_closed(box, visitor):
    def get(host, path="/", method="GET", **headers):
        return visitor.request(method, path, headers={"Host": host} | headers)

    link = urlsplit(expose(box, EVERYWHERE)["link"])
    other = urlsplit(expose(box, ON_IPV4_LOOPBACK)["link"]).netloc
    redeemed = get(link.netloc, f"{link.path}?from=mail")
    assert (redeemed.status_code, redeemed.headers["Location"]) == (303, "/")
    cookie = redeemed.headers["Set-Cookie"].partition(";")[0]
    name, _, value = cookie.partition("=")
    assert get(link.netloc, Cookie=f"a=1; {cookie}; b=2").json()["headers"]["cookie"] == "a=1; b=2"
    assert "cookie" not in get(link.netloc, Cookie=cookie).json()["headers"]

    # Neither pass is good for the other's purpose, for another port, or by path.
    for wrong in (value, link.path[-192:-1] + "x", "00" * 96, ""):
        assert "wrong or has expired" in get(link.netloc, f"/.space/link/{wrong}").json()["message"]
    assert get(link.netloc, Cookie=f"{name}={link.path.rpartition('/')[2]}").status_code == 403
    assert get(other, link.path).status_code == get(other, Cookie=cookie).status_code == 403
    assert get("localhost", f"{prefix(box, EVERYWHERE)}/", Cookie=cookie).status_code == 403
    assert get(link.netloc, Cookie=cookie, Origin=f"https://{other}").status_code == 403

    box.api.call("POST", f"{box.path}/ports/{EVERYWHERE}/close")
    assert expose(box, EVERYWHERE, visibility="public")["link"] is None
    expose(box, EVERYWHERE)
    assert get(link.netloc, Cookie=cookie).status_code == 403


def test_by_name_a_guest_has_an_origin_of_its_own(box, tls, domain):
    host = urlsplit(expose(box, EVERYWHERE, visibility="public")["host_url"]).hostname
    assert host == f"{prefix(box, EVERYWHERE).removeprefix('/ports/')}.{DOMAIN}"

    def get(path, **headers):
        with closing(http.client.HTTPConnection(host)) as connection:
            connection.sock = dial(tls, host)
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response, json.load(response)

    response, seen = get("/v1/sandboxes", Cookie="a=1", Authorization=f"Bearer {box.api.key}")
    assert (seen["target"], seen["headers"]["cookie"]) == ("/v1/sandboxes", "a=1")
    assert "authorization" not in seen["headers"]
    assert response.headers.get_all("Set-Cookie") == ["a=1", "b=2"]
    assert "Content-Security-Policy" not in response.headers
    with websocket(tls, "/", host=host) as echo:
        assert echo.recv(tls.patience) == "hello"

    token = expose(box, EVERYWHERE, keep_host=True)["token"]
    assert get("/")[0].status == 403
    assert get("/", **{"X-Space-Port-Token": token})[1]["headers"]["host"] == host


def test_a_websocket_lasts_until_its_port_is_closed(box, tls):
    path = public(box, ON_IPV6_LOOPBACK)
    with websocket(tls, f"{path}/socket") as echo:
        echo.send(b"\0\xff")
        assert [echo.recv(tls.patience) for _ in range(2)] == ["hello", b"\0\xff"]
        box.api.call("POST", f"{box.path}/ports/{ON_IPV6_LOOPBACK}/close")
        with pytest.raises(ConnectionClosedError):
            echo.recv(tls.patience)
    with pytest.raises(InvalidStatus, match="HTTP 403"):
        websocket(tls, f"{path}/socket")


def test_raw_tcp_passes_both_ways_and_closes_by_halves(node, box, tls):
    token, path, data = expose(box, RAW_ECHO)["token"], prefix(box, RAW_ECHO), random.randbytes(4 * 2**20)
    with raw_tunnel(tls, path, token) as connection:
        connection.sendall(b"\0ping")
        assert read_until(connection, b"ping") == b"hello\n\0ping"

    with raw_tunnel(node, path, token) as connection, ThreadPoolExecutor() as pool:
        echoed = pool.submit(connection.makefile("rb").read)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert echoed.result() == b"hello\n" + data + b"bye\n"


def test_a_client_that_vanishes_frees_its_tunnel(node, box):
    if node.kind != "container":
        pytest.skip("only a container's network can be entered, and port forwarding would soften the reset")

    def connections():
        return box.sh(f"grep -c ':{RAW_ECHO:04X} 0100007F:.... 01' /proc/net/tcp || true")

    token, within = (
        expose(box, RAW_ECHO)["token"],
        SimpleNamespace(url="http://127.0.0.1:8080", ca_file=None, patience=node.patience),
    )
    with entered(node.root / "proc/1/ns/net"), raw_tunnel(within, prefix(box, RAW_ECHO), token) as connection:
        read_until(connection, b"hello\n")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    box.api.wait_for(connections, "the guest's connection to end", until=lambda count: count == "0")


def test_a_session_reaches_one_port_until_it_is_revoked(box, tls):
    session = port_session(box, ON_IPV4_LOOPBACK)
    url, token = session["attach"]["url"], session["attach"]["token"]
    seen = Client(tls, token).call("DELETE", f"{url}/a/b?c")
    assert (seen["target"], "authorization" in seen["headers"]) == ("/a/b?c", False)
    for wrong in (None, port_session(box, EVERYWHERE)["attach"]["token"]):
        assert Client(tls, wrong).request("GET", url).status_code in (401, 403)

    with websocket(tls, url, subprotocols=[token]) as echo:
        assert (echo.subprotocol, echo.recv(tls.patience)) == (token, "hello")
        box.api.call("DELETE", f"{box.path}/sessions/{session['id']}")
        with pytest.raises(ConnectionClosedError):
            echo.recv(tls.patience)
    assert Client(tls, token).request("GET", url).status_code in (401, 403)


def test_a_debuggers_urls_lead_through_its_session(box, tls):
    attach = port_session(box, EVERYWHERE, "cdp")["attach"]
    document = Client(tls, attach["token"]).get(f"{attach['url']}/json/version")
    assert document["debugger"] == f"{tls.url.replace('https', 'wss')}{attach['url']}/devtools/1"


def test_a_port_that_does_not_answer_in_http_is_a_bad_gateway(box, visitor):
    for port, words in [(SILENT_PORT, "nothing listens"), (GARBAGE, "did not answer in HTTP")]:
        assert words in visitor.call("GET", public(box, port), status=502)["message"]


def test_the_agent_is_out_of_reach(box, visitor):
    for port in (AGENT_PORT, 0, 65536):
        refused(box.api.request("POST", f"{box.path}/ports/{port}/open"), 400)
    refused(box.api.request("POST", f"{box.path}/port-sessions", {"port": AGENT_PORT, "protocol": "tcp"}), 400)
    assert box.api.request("GET", prefix(box, AGENT_PORT)).status_code == 403


def test_traffic_wakes_a_suspended_sandbox_only_if_it_is_let_in(box, tls, visitor):
    token, path = expose(box, RAW_ECHO)["token"], public(box, EVERYWHERE)
    with raw_tunnel(tls, prefix(box, RAW_ECHO), token) as connection:
        assert read_until(connection, b"\n") == b"hello\n"
        box.act("suspend")
        assert connection.recv(1) == b""

    assert visitor.request("GET", prefix(box, RAW_ECHO)).status_code == 403
    assert box.state == "suspended"
    assert visitor.request("POST", f"{path}/echo", data=b"awake").content == b"awake"
    assert box.state == "running"
