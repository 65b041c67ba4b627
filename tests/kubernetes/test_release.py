"""One release on the bundled database, from its installation to its end. The tests run in order."""

import itertools
import socket

import pytest

from tests.harness import builds, metrics
from tests.harness.chart import Release, Resident, holdings, rack_nodes
from tests.harness.client import ADMIN, Client, refused
from tests.harness.cluster import API_SERVICE, OUTSIDE
from tests.harness.wait import wait_for

essential = pytest.mark.essential


@pytest.fixture(scope="module")
def release(cluster, values):
    quotas = {"acme": {"limits": {"sandboxes": 3}}}
    installed = Release(cluster, "space", values | {"warmPools": {"seed": {"size": 1}}, "organizations": quotas})
    installed.upgrade()
    return installed


@pytest.fixture(scope="module")
def api(release):
    return release.connect()


@pytest.fixture(scope="module")
def residents(api):
    return [Resident(api)]


def scrape(release):
    return metrics.parse(Client(release, release.secret("metrics-key")).request("GET", "/metrics").text)


@essential
def test_an_installation_ends_with_a_command_from_a_warm_pool(release, api):
    api.wait_for(lambda: api.items(f"{ADMIN}/warm-pools")[0]["ready"] == 1, "the warm pool")

    output = release.cluster.tool("helm", "test", "space", "--logs").stdout

    assert "GNU/Linux" in output
    creates = {name: count for name, count in scrape(release).items() if name.startswith("space_creates_total")}
    assert [name for name, count in creates.items() if count] == ['space_creates_total{daemon="worker",start="warm"}']


@essential
def test_values_set_quotas_and_settings(release, api):
    (acme,) = [each for each in api.items(f"{ADMIN}/organizations") if each["name"] == "acme"]
    assert api.get(f"{ADMIN}/organizations/{acme['id']}/limits")["limits"]["sandboxes"] == 3

    error = refused(api.request("PATCH", f"{ADMIN}/node/settings", {"settings": {"api_threads": 2}}), 412)
    assert "the chart's values" in error["message"]
    refused(Client(release, release.secret("metrics-key")).request("GET", "/v1/sandboxes"), 403)


@essential
def test_a_guest_with_an_open_policy_reaches_nothing_of_the_cluster(release, api):
    cluster = release.cluster
    cluster.kubectl("run", "neighbour", "--image=pause:0", "--command", "--", "/busybox", "httpd", "-f", "-p", "8000")
    cluster.kubectl("expose", "pod", "neighbour", "--port=8000")
    cluster.kubectl("wait", "--for=condition=Ready", "pod/neighbour", "--timeout=120s")
    inside = [
        (cluster.get("pod", "neighbour")["status"]["podIP"], 8000),
        (cluster.get("service", "neighbour")["spec"]["clusterIP"], 8000),
        (API_SERVICE, 443),
        (cluster.switch.address, 6443),
        (cluster.workers[0].address, 10250),
    ]
    sandbox = api.create(network_policy={"egress": {"default_action": "allow"}})

    def fetch(host, port):
        return f"curl --silent --include --max-time 20 http://{host}:{port}/"

    for target in inside:
        api.wait_for(lambda t=target: release.run(0, f"{fetch(*t)} || true").startswith("HTTP/"), "the pod's own try")
        assert "x-space-egress-rule: the cluster's" in sandbox.sh(fetch(*target))
    assert sandbox.run("getent hosts neighbour.default.svc.cluster.local").code == 2
    assert sandbox.sh("getent hosts outside.test").startswith(OUTSIDE)

    with socket.create_server((OUTSIDE, 0)) as server:
        server.settimeout(api.patience)
        sandbox.spawn(fetch(OUTSIDE, server.getsockname()[1]))
        with server.accept()[0] as connection:
            assert connection.recv(3) == b"GET"

    sandbox.delete()
    cluster.kubectl("delete", "pod/neighbour", "service/neighbour", "--now")


@essential
def test_a_deleted_pod_comes_back_with_its_sandboxes(release, api, residents):
    before = release.pods()["space-0"]["status"]["podIP"]

    release.cluster.kubectl("delete", "pod", "space-0")
    release.await_pods(1)

    assert release.pods()["space-0"]["status"]["podIP"] != before
    residents[0].check()
    assert residents[0].sandbox.reason_for("suspended") == "node_shutdown"
    assert rack_nodes(api)["space-0"]["state"] == "ready"


def test_a_second_pod_joins_by_itself(release, api, residents, store):
    release.cluster.add_worker()

    release.upgrade(replicas=2, store=store)

    nodes = rack_nodes(api)
    assert {name: node["state"] for name, node in nodes.items()} == {"space-0": "ready", "space-1": "ready"}
    assert len({pod["spec"]["nodeName"] for pod in release.pods().values()}) == 2
    residents.append(Resident(api, node_id=nodes["space-1"]["id"]))
    assert holdings(api) == {"space-0": 1, "space-1": 1}
    assert scrape(release)["space_nodes_wanted"] == 1


def test_an_evicted_pod_moves_its_sandboxes_first(release, api, residents):
    machine = release.pods()["space-1"]["spec"]["nodeName"]

    release.cluster.kubectl("drain", machine, "--pod-selector=app.kubernetes.io/component=node", "--timeout=10m")

    assert holdings(api) == {"space-0": 2, "space-1": 0}
    for resident in residents:
        resident.check()
    release.cluster.kubectl("uncordon", machine)
    release.await_pods(2)
    assert rack_nodes(api)["space-1"]["state"] == "ready"


def test_an_upgrade_replaces_every_pod_and_loses_nothing(release, api, residents):
    before = {pod["metadata"]["uid"] for pod in release.pods().values()}
    secret = release.secret("rack-secret")

    release.upgrade(
        settings={"driver": "qemu", "guest_timeout": 60},
        templates={"tools": {"recipe": builds.recipe("seed", "true")}},
        warmPools={"seed": None},
    )
    release.await_pods(2)

    assert not before & {pod["metadata"]["uid"] for pod in release.pods().values()}
    assert release.secret("rack-secret") == secret
    for resident in residents:
        resident.check()
    assert holdings(api) == {"space-0": 0, "space-1": 2}
    assert api.get("/v1/templates/tools")["shared"]
    assert api.items(f"{ADMIN}/warm-pools") == []


def test_scaling_in_moves_the_sandboxes_and_removes_the_node(release, api, residents):
    release.upgrade(replicas=1)
    release.await_pods(1)

    assert holdings(api) == {"space-0": 2}
    for resident in residents:
        resident.check()


def test_a_pod_that_was_scaled_away_comes_back_empty(release, api):
    release.upgrade(replicas=2)
    release.await_pods(2)

    node = rack_nodes(api)["space-1"]
    assert (node["state"], node["sandboxes"]) == ("ready", 0)


def test_pods_that_end_together_save_everything(release, api, residents):
    residents.append(Resident(api, node_id=rack_nodes(api)["space-1"]["id"]))

    release.uninstall()
    release.upgrade()
    release.await_pods(2)

    for resident in residents:
        resident.check()


def test_the_standby_takes_over_from_a_first_pod_that_has_lost_its_state(release, api, residents):
    for resident in residents:
        resident.sandbox.act("suspend")
    release.spacectl(1, "node standby")

    with release.crashed(0):
        release.empty_volume(0, "state")
    wait_for(lambda: "database" in release.events(0), "the new pod", timeout=300, interval=2)
    release.spacectl(1, "node promote")
    release.await_pods(2)

    assert api.insist("GET", f"{ADMIN}/rack")["database"]["primary_node"] == rack_nodes(api)["space-1"]["id"]
    for resident in residents:
        resident.sandbox.act("wake")
        resident.check()


def test_a_backup_brings_a_lost_rack_back(release, api, residents, store_server):
    residents[0].sandbox.act("suspend")
    api.wait_for(lambda: not any(node["unstored_snapshots"] for node in rack_nodes(api).values()), "the upload")
    release.spacectl(1, "rack backups 1d")
    release.spacectl(1, "rack backups now")
    backup = store_server.read(api.get(f"{ADMIN}/rack")["backups"]["last_key"])

    release.uninstall()
    for ordinal, volume in itertools.product((0, 1), ("state", "pool")):
        release.empty_volume(ordinal, volume)
    release.upgrade(replicas=1)
    release.spacectl(0, "node restore /tmp/backup", files={"/tmp/backup": backup})
    release.upgrade(replicas=2)
    release.await_pods(2)

    assert api.get(f"{ADMIN}/rack")["database"]["primary_node"] == rack_nodes(api)["space-0"]["id"]
    residents[0].sandbox.act("wake")
    residents[0].check()


def test_an_upgrade_adds_a_pod_and_moves_the_database_to_a_managed_server(release, api, residents, database):
    """The new pod meets the empty server first, and must not found a rack there."""
    release.upgrade(replicas=1)
    release.await_pods(1)
    release.empty_volume(1, "state")

    release.upgrade(replicas=2, database=database)
    release.await_pods(2)

    assert api.insist("GET", f"{ADMIN}/rack")["database"]["hosts"] == database["hosts"]
    assert [node["state"] for node in rack_nodes(api).values()] == ["ready", "ready"]
    residents[0].check()


def test_a_pod_without_kvm_says_so_and_does_not_emulate(release, api):
    if release.run(0, "grep -qwE 'vmx|svm' /proc/cpuinfo && echo yes || true"):
        pytest.skip("this machine has KVM")

    release.upgrade(settings={}, wait=False)

    reason = "cannot boot a guest: the CPU offers no hardware virtualization"
    wait_for(lambda: reason in release.events(1), "the probe's reason", timeout=600, interval=2)
    assert not release.pods()["space-1"]["status"]["containerStatuses"][0]["ready"]
    assert {name: node["state"] for name, node in rack_nodes(api).items()} == {
        "space-0": "ready",
        "space-1": "starting",
    }
