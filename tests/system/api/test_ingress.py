"""The API over TLS, and its certificates."""

import hashlib
import socket
import ssl
import time
from urllib.parse import urlsplit

import pytest
import requests

from tests.harness import inside
from tests.harness.client import ADMIN, Client, refused
from tests.harness.spacectl import Spacectl
from tests.harness.tls import OverTls, self_signed
from tests.harness.wait import parallel, wait_for

NODE = f"{ADMIN}/node"


@pytest.fixture
def tls(node, tmp_path):
    return OverTls(node, tmp_path / "ca.crt")


@pytest.fixture
def spacectl(tls):
    with Spacectl(tls.spacectl, tls.url, tls.admin_key, timeout=tls.patience, ca_file=tls.ca_file) as runner:
        yield runner


def dial(tls):
    return socket.create_connection(("127.0.0.1", urlsplit(tls.url).port), timeout=30)


def shake_hands(tls, name="localhost", context=None):
    context = context or ssl.create_default_context(cafile=tls.ca_file)
    return context.wrap_socket(dial(tls), server_hostname=name)


def test_large_output_and_large_bodies_pass_whole(tls, api):
    sandbox = Client(tls, api.key).create()
    assert sandbox.run("seq 600000").stdout == "".join(f"{n}\n" for n in range(1, 600001)).encode()
    refused(sandbox.api.request("POST", "/v1/sandboxes", {"name": "x" * 3 * 2**20}), 413)
    assert len(set(parallel(lambda _: sandbox.get()["id"], range(200), workers=16))) == 1


def test_slow_reader_costs_no_memory_and_leaves_nothing(node, tls, api):
    sandbox = Client(tls, api.key).create()
    before = inside.descriptors(node, "space-ingress")

    with inside.memory_growth(node) as growth, sandbox.command("cat /dev/zero").attach() as stream:
        stream.through("stdout")
        time.sleep(3)
        assert not inside.spins(node, "space-ingress"), "it spins while it waits"
    assert max(mib for name, mib in growth.items() if "ingress" in name) < 4
    wait_for(lambda: inside.descriptors(node, "space-ingress") <= before, "its sockets to close")


def test_any_process_resumes_a_session_and_all_come_back_when_one_dies(node, tls):
    def visit(session=None):
        with context.wrap_socket(dial(tls), server_hostname="localhost", session=session) as connection:
            connection.sendall(b"GET /ca.crt HTTP/1.1\r\nHost: x\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 200"
            return connection.session, connection.session_reused

    context = ssl.create_default_context(cafile=tls.ca_file)
    pids = inside.processes_of(node, "space-ingress")
    if len(pids) == 1:
        pytest.skip("the node has one CPU")

    with inside.stopped_process(node, " ".join(map(str, pids[1:]))):
        session, _ = visit()
    with inside.stopped_process(node, pids[0]):
        assert visit(session)[1]

    node.run(f"kill -9 {pids[1]}")
    wait_for(lambda: inside.main_pid(node, "space-ingress") not in (0, pids[0]), "a restart")
    visit()
    assert len(inside.processes_of(node, "space-ingress")) == len(pids)


def test_what_is_not_tls_is_dropped_and_harms_nobody(node, tls):
    pid = inside.main_pid(node, "space-ingress")
    with dial(tls) as silent, shake_hands(tls) as patient:
        for nonsense in (b"GET / HTTP/1.1\r\n\r\n", b"\x16\x03\x01\xff\xff" + bytes(100), bytes(range(256))):
            with dial(tls) as plain:
                plain.sendall(nonsense)
                assert b"HTTP" not in plain.recv(100)

        patient.sendall(b"GET /ca.crt HTTP/1.1\r\nHost: x\r\n\r\n")
        assert patient.recv(12) == b"HTTP/1.1 200"
        assert silent.recv(1) == b""
    assert inside.main_pid(node, "space-ingress") == pid


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_tls_is_refused(tls):
    context = ssl.create_default_context(cafile=tls.ca_file)
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version, context.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_2
    with shake_hands(tls, context=context) as connection:
        assert connection.version() == "TLSv1.2"

    context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        shake_hands(tls, context=context)


def test_trust_takes_only_the_ca_with_that_fingerprint(tls, spacectl):
    pem = tls.ca_file.read_text()
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest()
    assert "PRIVATE" not in pem

    stranger = Spacectl(tls.spacectl, tls.url, "", timeout=tls.patience)
    assert stranger.text("node", "trust", fingerprint.hex(":").upper()) == pem.strip()
    assert "another fingerprint" in stranger.failure("node", "trust", "0" * 64)
    stranger.environment["SPACE_API_TOKEN"] = tls.admin_key
    assert "SPACE_CA_FILE" in stranger.failure("status")
    assert fingerprint.hex() in spacectl.text("node", "status")


def test_names_follow_the_settings(tls, spacectl):
    spacectl.text("node", "set", "tls_names=API.example.com, *.wild.example, 192.0.2.7")
    for name in ("api.example.com", "any.wild.example", "192.0.2.7"):
        shake_hands(tls, name).close()
    assert "tls_names = api.example.com, *.wild.example, 192.0.2.7" in spacectl.text("node", "settings")

    spacectl.text("node", "set", "tls_names=")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(tls, "api.example.com")


def test_uploaded_certificate_is_served_until_it_is_dropped(node, tls, admin, spacectl, tmp_path):
    certificate, key = self_signed(tmp_path, "own.example")
    _, other_key = self_signed(tmp_path, "other.example")
    weak = self_signed(tmp_path, "weak.example", "-newkey", "rsa:512")
    expired = self_signed(tmp_path, "old.example", *["-not_before", "20200101000000Z", "-not_after", "20210101000000Z"])
    for files, complaint in [
        ((certificate, other_key), "does not belong"),
        ((key, certificate), "not a certificate"),
        ((certificate, certificate), "not a private key"),
        (weak, "cannot be served"),
        (expired, "has expired"),
    ]:
        assert complaint in spacectl.failure("node", "certificate", *files)

    assert "own.example" in spacectl.text("node", "certificate", certificate, key)
    try:
        node.run("/usr/lib/space/space-admin certificate")
        shake_hands(tls, "own.example", ssl.create_default_context(cafile=certificate)).close()
        with pytest.raises(requests.exceptions.SSLError):
            Client(tls, node.admin_key).get(NODE)
    finally:
        admin.call("DELETE", f"{NODE}/certificate")
    assert Client(tls, node.admin_key).get(NODE)["certificate"]["uploaded"] is False


def test_only_root_and_the_ingress_can_read_a_key(node):
    def can_read(user, path):
        return node.run(f"runuser -u {user} -- test -r {path}", check=False).returncode == 0

    assert can_read("space-ingress", "/run/space/server.pem")
    assert not can_read("space-api", "/run/space/server.pem")
    assert inside.exists(node, "/var/lib/space/node/identity/ca.pem")
    assert not can_read("space-ingress", "/var/lib/space/node/identity/ca.pem")
    call = "varlinkctl call /run/space/admin.varlink io.space.Admin.GetSettings {}"
    for user in ("space-ingress", "space-claim", "space-worker"):
        assert "Permission" in node.run(f"runuser -u {user} -- {call}", check=False).stderr
