"""A release as the EKS reference has it: a managed database, and pods whose volumes stay with their machines."""

import json
import socket

import pytest

from tests.harness.chart import Release, Resident, holdings, rack_nodes
from tests.harness.client import ADMIN
from tests.harness.internet import entered
from tests.harness.managed import ManagedServer
from tests.harness.wait import parallel, wait_for

TOKEN_FILE = "/var/run/secrets/kubernetes.io/serviceaccount/token"
AGENT_PORT = 2703


@pytest.fixture(scope="module")
def release(cluster, values, store, database):
    cluster.add_worker()
    identity = {"CREDENTIALS_FULL_URI": f"http://127.0.0.1:{AGENT_PORT}/", "AUTHORIZATION_TOKEN_FILE": TOKEN_FILE}
    own = {"replicas": 2, "store": store, "database": database, "warmPools": {"seed": None}}
    own |= {"state": {"hostPath": "/var/lib/state"}, "pool": {"hostPath": "/var/lib/pool", "size": "12Gi"}}
    own["env"] = [{"name": f"AWS_CONTAINER_{name}", "value": value} for name, value in identity.items()]
    installed = Release(cluster, "space", values | own)
    installed.upgrade()
    return installed


@pytest.fixture(scope="module")
def api(release):
    return release.connect()


def test_two_pods_form_a_rack_on_an_empty_server(release, api):
    rack = api.get(f"{ADMIN}/rack")

    assert (rack["database"]["primary_node"], rack["database"]["hosts"]) == (None, [ManagedServer.name])
    assert [node["state"] for node in rack["nodes"]] == ["ready", "ready"]
    assert [release.run(ordinal, "ls /var/lib/space/postgresql") for ordinal in (0, 1)] == ["", ""]


def test_the_daemons_get_the_pods_identity(release, api, store):
    with entered(release.machine_of(0).network_of(release.container_of(0))):
        agent = socket.create_server(("127.0.0.1", AGENT_PORT))

    def hear():
        with agent, agent.accept()[0] as connection:
            return connection.recv(65536).decode()

    def ask():
        login = f"SPACE_API_TOKEN={api.key}"
        return release.run(0, f"{login} spacectl rack store {store['url']} 2>&1 || true")

    agent.settimeout(release.patience)
    request, _ = parallel(lambda step: step(), [hear, ask])

    assert f"Authorization: {release.run(0, f'cat {TOKEN_FILE}')}\r\n" in request


def test_an_evicted_pod_leaves_nothing_on_its_machine(release, api):
    home = rack_nodes(api)["space-0"]["id"]
    running, stopped = Resident(api, node_id=home), Resident(api, node_id=home)
    stopped.sandbox.act("stop")

    release.cluster.kubectl("delete", "pod", "space-0")

    assert holdings(api) == {"space-0": 0, "space-1": 2}
    running.check()
    stopped.sandbox.act("start")
    assert stopped.sandbox.sh("cat ~/file") == "kept"
    release.await_pods(2)
    api.delete_sandboxes()


def test_a_pod_whose_machine_is_lost_comes_back_from_the_store(release, api):
    before = rack_nodes(api)["space-0"]["id"]
    resident = Resident(api, node_id=before)
    resident.sandbox.act("suspend")
    api.wait_for(lambda: rack_nodes(api)["space-0"]["unstored_snapshots"] == 0, "the upload")

    with release.crashed(0) as machine:
        machine.run("rm", "--recursive", "/var/lib/state", "/var/lib/pool")
    release.await_pods(2)

    assert "another pool than before" in release.cluster.kubectl("logs", "space-0")
    assert (rack_nodes(api)["space-0"]["id"], rack_nodes(api)["space-0"]["state"]) == (before, "ready")
    resident.sandbox.act("wake")
    resident.check()


def test_a_pod_does_not_start_while_guests_could_reach_the_cluster(release):
    release.upgrade(cluster={"networks": []}, wait=False)

    def last_words():
        pod = release.pods().get("space-1", {})
        return json.dumps(pod.get("status", {}).get("containerStatuses"))

    wait_for(last_words, "the refusal", until=lambda text: "cluster.networks" in text, timeout=600, interval=2)
