"""The recipes that the node ships, built from a copy of Debian's archive in the test's internet."""

import base64
import json
import subprocess
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.harness import builds
from tests.harness.egress import allowing
from tests.harness.harnesses import Harnesses
from tests.harness.node import REPO
from tests.harness.registry import HOST, LOGIN, busybox_layer, debian_archive, image_archive, tar_of
from tests.harness.workspace import Files

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def tenant(admin, registry):
    with debian_archive(registry):
        client = admin.new_tenant()
        client.patience = 3000
        yield client
        client.delete_all()


@pytest.fixture(autouse=True)
def no_sandbox_left(tenant):
    """Under emulation, an idle Docker takes much of a CPU."""
    yield
    tenant.delete_sandboxes()


@pytest.fixture
def harnesses(node, tenant, tmp_path):
    return Harnesses(node, tenant.key, tmp_path)


@pytest.fixture(scope="module")
def image(registry):
    return registry.push(
        "small:1",
        image_archive(
            [busybox_layer(), tar_of({"bin/bash": b'#!/bin/sh\nexec sh "$@"', "tmp": None})], Env=["PATH=/bin"]
        ),
    )


@pytest.fixture(scope="module")
def docker(tenant):
    builds.start(tenant, "docker", stock="docker", resources={"memory_mib": 1024}).succeeded()
    return "docker"


def test_docker_runs_builds_and_survives_a_suspend(tenant, image, docker):
    sandbox = tenant.create(template=docker, network_policy=allowing(HOST, "good.test"))

    sandbox.sh(["docker", "login", "--username", LOGIN["username"], "--password", LOGIN["password"], HOST])
    assert sandbox.sh(f"docker run --rm {image} wget -q -O - http://good.test/") == "hello from good.test"
    assert sandbox.run(f"docker run --rm {image} wget -q -O - http://bad.test/").code != 0

    sandbox.sh(f"printf 'FROM {image}\\nRUN echo served >/index.html' | docker build --tag site -")
    sandbox.sh("docker run --detach --publish 8080:80 site httpd -f -h /")
    sandbox.act("suspend")
    assert sandbox.sh("curl --silent --retry 20 --retry-all-errors http://127.0.0.1:8080/") == "served"
    assert sandbox.sh("systemctl is-active docker") == "active"

    compose = {"web": {"image": "site", "command": "httpd -f -h /"}, "client": {"image": image, "command": "sleep 999"}}
    Files(sandbox).upload("/home/user/compose.yaml", json.dumps({"services": compose}).encode())
    sandbox.sh("docker compose up --detach --wait")
    (child,) = sandbox.fork()
    assert child.sh("docker compose exec -T client wget -q -O - http://web/") == "served"


def test_containers_trust_the_interception_ca(tenant, image, docker):
    """The container has the guest's own curl, and not its CAs."""
    policy = allowing(HOST, "good.test", tls_interception="on")
    sandbox = tenant.create(template=docker, network_policy=policy)
    sandbox.sh(["docker", "login", "--username", LOGIN["username"], "--password", LOGIN["password"], HOST])

    run = f"docker run --detach --volume /usr:/usr:ro --volume /lib64:/lib64:ro --volume /lib:/lib:ro {image}"
    container = sandbox.sh(f"{run} sh -c '/usr/bin/curl --silent https://good.test/; exec sleep 999'")
    assert sandbox.sh(f"docker exec {container} /usr/bin/curl --silent https://good.test/") == "hello from good.test"
    assert tenant.wait_for(lambda: sandbox.sh(f"docker logs {container}"), "its output") == "hello from good.test"
    assert sandbox.run(f"docker exec {container} env -i /usr/bin/curl https://good.test/").code != 0


def docker_client(directory):
    """Debian's, unpacked. Returns its variables."""
    mirror = subprocess.check_output(REPO / "scripts/layers/mirror", text=True).strip()
    for package in Path(mirror).glob("**/docker-*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, directory], check=True)
    login = base64.b64encode(":".join(LOGIN.values()).encode()).decode()
    (directory / "usr/libexec/docker/config.json").write_text(json.dumps({"auths": {HOST: {"auth": login}}}))
    return {"PATH": f"{directory}/usr/bin:/usr/bin", "DOCKER_CONFIG": f"{directory}/usr/libexec/docker"}


def test_harbor_runs_a_compose_task_on_a_sandboxs_docker(node, tenant, image, docker, harnesses):
    services = {"main": {"depends_on": ["web"]}, "web": {"image": image, "command": "httpd -f -h /etc"}}
    task = {
        "environment/Dockerfile": f"FROM {image}\n",
        "environment/docker-compose.yaml": json.dumps({"services": services}),
        "solution/solve.sh": "#!/bin/sh\nwget -O /fetched http://web/group\n",
        "tests/test.sh": "#!/bin/sh\ncmp /fetched /etc/group; echo $((1 - $?)) >/logs/verifier/reward.txt\n",
    }
    sandbox = tenant.create(template=docker, network_policy=allowing(HOST))
    socket = harnesses.directory / "docker.sock"
    variables = docker_client(harnesses.directory / "client")
    variables |= {"DOCKER_HOST": f"unix://{socket}", "PYTHONPATH": str(REPO / "docs/examples")}

    (harnesses.directory / "ssh_config").write_text(harnesses.output(node.spacectl, "ssh-config"))
    forward = ["ssh", "-F", "ssh_config", "-N", "-L", f"{socket}:/run/docker.sock", f"{sandbox.id}.sandbox"]
    with harnesses.start(*forward) as tunnel:
        try:
            tenant.wait_for(lambda: socket.exists() or tunnel.poll() is not None, "the tunnel")
            assert socket.exists(), tunnel.communicate()
            assert harnesses.harbor(task, "-e", "remote_docker:RemoteDocker", **variables) == ["1"]
        finally:
            tunnel.terminate()


def test_an_e2b_build_that_enables_a_service_gets_systemd(tenant):
    """As Inspect's template for Compose counts on: it only installs Docker."""
    script = "printf '[Service]\\nExecStart=sleep 9999\\n' >/etc/systemd/system/own.service; cd /etc/systemd/system; "
    script += "mkdir multi-user.target.wants; ln -s ../own.service multi-user.target.wants"
    started = tenant.call("POST", "/v3/templates", {"name": "with-service"}, status=202)
    steps = {"fromTemplate": "base", "steps": [{"type": "RUN", "args": [script, "root"]}]}
    tenant.request("POST", "/v2/templates/{templateID}/builds/{buildID}".format(**started), steps).raise_for_status()
    builds.Build(tenant, f"/v1/templates/with-service/builds/{started['buildID']}").succeeded()
    assert tenant.create(template="with-service").sh("systemctl is-active own") == "active"


def test_the_desktop_sdk_sees_types_and_streams(tenant, harnesses):
    builds.start(tenant, "desktop", stock="desktop", resources={"memory_mib": 2048}).succeeded()
    assert json.loads(harnesses.script("desktop", "use_desktop.py")) == {
        "screen": [800, 600],
        "picture": [800, 600],
        "pointer": [300, 200],
        "typed": "hello",
        "page": 200,
        "stream": "RFB 003.008",
    }


def test_the_interpreter_runs_r_and_java(tenant, harnesses):
    builds.start(tenant, "code-interpreter-v1", stock="r-and-java").succeeded()
    assert json.loads(harnesses.script("desktop", "use_r_and_java.py")) == {
        "r": {"result": "[1] 42", "output": '[1] "é"\n', "error": "bad", "after_timeout": "[1] 41", "plots": 1},
        "java": {"result": "42", "output": "é\n", "error": "bad", "after_timeout": "41", "plots": 0},
    }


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
