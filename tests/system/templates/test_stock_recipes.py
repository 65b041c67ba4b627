"""The recipes that the node ships, built from a copy of Debian's archive in the test's internet."""

import functools
import http.server
import json
import subprocess

import pytest
from websockets.sync.client import connect

from tests.harness import builds
from tests.harness.egress import allowing
from tests.harness.internet import PROXY
from tests.harness.node import REPO
from tests.harness.registry import HOST, LOGIN, busybox_layer, image_archive
from tests.harness.servers import in_background

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def tenant(admin, registry):
    mirror = subprocess.run([REPO / "scripts/layers/mirror"], check=True, stdout=subprocess.PIPE, text=True)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=mirror.stdout.strip())
    with registry.servers.network.inside():
        server = http.server.ThreadingHTTPServer((PROXY, 80), files)
    registry.servers.zone["deb.debian.org"] = PROXY
    in_background(server.serve_forever)

    client = admin.new_tenant()
    client.patience = 3000
    yield client
    client.delete_all()
    server.shutdown()
    server.server_close()


def test_docker_runs_builds_and_survives_a_suspend(tenant, registry):
    image = registry.push("small:1", image_archive([busybox_layer()], Env=["PATH=/bin"]))
    builds.start(tenant, "docker", stock="docker", resources={"memory_mib": 1024}).succeeded()
    sandbox = tenant.create(template="docker", network_policy=allowing(HOST, "good.test"))

    sandbox.sh(["docker", "login", "--username", LOGIN["username"], "--password", LOGIN["password"], HOST])
    assert sandbox.sh(f"docker run --rm {image} wget -q -O - http://good.test/") == "hello from good.test"
    assert sandbox.run(f"docker run --rm {image} wget -q -O - http://bad.test/").code != 0

    sandbox.sh(f"printf 'FROM {image}\\nRUN echo served >/index.html' | docker build --tag site -")
    sandbox.sh("docker run --detach --publish 8080:80 site httpd -f -h /")
    sandbox.act("suspend")
    assert sandbox.sh("curl --silent --retry 20 --retry-all-errors http://127.0.0.1:8080/") == "served"
    assert sandbox.sh("cat /proc/$(pgrep httpd)/cgroup").startswith("0::/sandbox/docker/")


def test_chromium_is_driven_from_outside(tenant):
    builds.start(tenant, "chromium", stock="chromium", resources={"memory_mib": 2048}).succeeded()
    sandbox = tenant.create(template="chromium")
    session = tenant.call("POST", f"{sandbox.path}/protocol-sessions", {"port": 9222, "protocol": "cdp"}, status=201)
    headers = {"Authorization": f"Bearer {session['attach']['token']}"}
    page, *_ = tenant.call("GET", f"/v1/sessions/{session['id']}/proxy/json/list", headers=headers)

    with connect(page["webSocketDebuggerUrl"], additional_headers=headers, proxy=None, open_timeout=120) as debugger:
        expression = "document.body.innerHTML = '<p style=\"width: 42px\">'; document.querySelector('p').offsetWidth"
        debugger.send(json.dumps({"id": 1, "method": "Runtime.evaluate", "params": {"expression": expression}}))
        assert json.loads(debugger.recv(600))["result"]["result"]["value"] == 42
