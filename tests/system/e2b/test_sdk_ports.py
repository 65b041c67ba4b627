"""A sandbox's ports, under the options that the SDKs give at its creation."""

import base64
import json
import os
import random
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from e2b import Sandbox

from tests.harness import guest
from tests.harness.tls import self_signed
from tests.harness.workspace import EVERYWHERE, GARBAGE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK, SECURE, websocket

AGENT_PORT, INTERPRETER_PORT = 49982, 49999


def serve(sandbox, *arguments):
    sandbox.files.write("/tmp/ports.py", guest.source("ports.py"))
    next(iter(sandbox.commands.run(f"python3 -I -S /tmp/ports.py {' '.join(arguments)}", background=True, timeout=0)))


@pytest.fixture
def visit(node):
    def request(sandbox, port, path="/", *, method="GET", **options):
        url = f"https://{sandbox.get_host(port)}{path}"
        assert urlsplit(url).hostname == "localhost"
        return httpx.request(method, url, timeout=node.patience, **options)

    return request


@pytest.mark.any_sdk
def test_ports_are_public_and_traffic_resumes_a_sandbox(visit):
    with Sandbox.create(timeout=600, lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        serve(sandbox)
        seen = visit(sandbox, ON_IPV4_LOOPBACK, "/a?b").json()
        assert seen["target"] == "/a?b" and "authorization" not in seen["headers"]
        assert visit(sandbox, 8099).status_code == 502
        assert visit(sandbox, AGENT_PORT).status_code == 403

        sandbox.pause()
        assert visit(sandbox, EVERYWHERE).status_code == 200
        assert sandbox.get_info().state == "running"
    assert visit(sandbox, EVERYWHERE).status_code == 502


def test_a_client_that_resolves_localhost_names_gets_a_plain_host_that_keeps_authorization(box):
    """curl resolves them by itself, and checks the certificate."""

    def curl(url, *headers):
        options = ["--silent", "--show-error", "--fail", "--noproxy", "*", "--cacert", os.environ["SSL_CERT_FILE"]]
        return json.loads(subprocess.check_output(["curl", *options, *(f"-H{each}" for each in headers), url]))

    def domain(host, *headers):
        key = f"X-API-Key: {os.environ['E2B_API_KEY']}"
        return curl(f"https://{host}/sandboxes/{box.sandbox_id}", key, *headers)["domain"]

    serve(box)
    local = os.environ["E2B_DOMAIN"]
    plain = domain(f"api.sandbox.{local}", "User-Agent: e2b-python-sdk/2")
    assert plain == domain(local, "User-Agent: e2b-js-sdk/2") == f"sandbox.{local}"
    seen = curl(f"https://{EVERYWHERE}-{box.sandbox_id}.{plain}/", "Authorization: Bearer app-token")
    assert seen["headers"]["authorization"] == "Bearer app-token"
    assert "set-sandbox-domain" in domain(local, "Host: 192.0.2.1")


@pytest.mark.any_sdk
def test_private_ports_with_a_masked_host(visit):
    network = {"allow_public_traffic": False, "mask_request_host": "masked.test:${PORT}"}
    with Sandbox.create(timeout=600, network=network) as sandbox:
        serve(sandbox)
        token = {"e2b-traffic-access-token": sandbox.traffic_access_token}
        assert visit(sandbox, EVERYWHERE).status_code == 403
        headers = visit(sandbox, EVERYWHERE, headers=token).json()["headers"]
        assert headers["host"] == f"masked.test:{EVERYWHERE}" and not set(token) & set(headers)

        sandbox.pause()
        assert visit(sandbox, EVERYWHERE, headers=token).status_code == 502
        assert sandbox.get_info().state == "paused"


@pytest.fixture(scope="module")
def configured(e2b_tenant, tmp_path_factory):
    network = {"expose_localhost_ports": False, "https_ports": [SECURE, GARBAGE]}
    with Sandbox.create(timeout=600, network=network) as sandbox:
        options = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
        pair = self_signed(tmp_path_factory.mktemp("guest"), "another.test", *options)
        serve(sandbox, *(sandbox.files.write(f"/tmp/{file.name}", file.read_text()).path for file in pair))
        yield sandbox


@pytest.mark.current_sdk
def test_loopback_is_out_of_reach_but_for_the_interpreter(configured, visit):
    ports = (EVERYWHERE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK)
    assert [visit(configured, port).status_code for port in ports] == [200, 502, 502]

    server = f"""
import socket
listener = socket.create_server(('127.0.0.1', {INTERPRETER_PORT}))
print(flush=True)
client = listener.accept()[0]
client.recv(9999)
client.sendall(b'HTTP/1.0 200 OK\\n\\nreached')"""
    next(iter(configured.commands.run(f'python3 -I -S -c "{server}"', background=True)))
    assert visit(configured, INTERPRETER_PORT, "/contexts").text == "reached"


@pytest.mark.current_sdk
def test_the_proxy_speaks_tls_to_https_ports(node, configured, visit):
    data = random.randbytes(2**20)
    for path in ("/echo", "/unsized"):
        assert visit(configured, SECURE, path, method="PUT", content=data).content == data
    assert "did not answer in TLS" in visit(configured, GARBAGE).json()["message"]

    login = base64.b64encode(configured.get_host(SECURE).partition("@")[0].encode() + b":").decode()
    with websocket(node, "/", additional_headers={"Authorization": f"Basic {login}"}) as echo:
        echo.send("again")
        assert [echo.recv(node.patience) for _ in range(2)] == ["hello", "again"]
