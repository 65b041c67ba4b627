"""A new cluster for each module. It has one machine until a test needs a second."""

import os

import pytest

from tests.harness.cluster import MACHINES, OUTSIDE, PODS, SERVICES, Cluster
from tests.harness.managed import ManagedServer
from tests.harness.store import Store
from tests.harness.worker import IMAGE

CLUSTER = pytest.StashKey[Cluster]()


@pytest.fixture(scope="session")
def image():
    return os.environ["TEST_IMAGE"]


@pytest.fixture(scope="module")
def cluster(pytestconfig, tmp_path_factory, image):
    hosts = {"outside.test": OUTSIDE, ManagedServer.name: ManagedServer.addresses[0]}
    with Cluster(tmp_path_factory.mktemp("cluster"), image, hosts) as started:
        started.switch.ip(f"address add {OUTSIDE}/32 dev switch")
        started.add_worker()
        pytestconfig.stash[CLUSTER] = started
        yield started
        del pytestconfig.stash[CLUSTER]


@pytest.fixture(scope="module")
def values():
    """The least that a release needs on this cluster."""
    return {
        "image": IMAGE,
        "settings": {"driver": "qemu"},
        "cluster": {"networks": [PODS, SERVICES, MACHINES]},
        "resources": {"requests": {"cpu": "100m"}},
        "pool": {"size": "12Gi"},
    }


@pytest.fixture(scope="module")
def store_server(cluster, tmp_path_factory):
    with Store(cluster.switch, tmp_path_factory.mktemp("store")) as started:
        yield started


@pytest.fixture(scope="module")
def store(cluster, store_server):
    """The chart's value of that name."""
    cluster.kubectl("create", "secret", "generic", "store", f"--from-literal=secret-key={store_server.secret_key}")
    return {"url": store_server.url, "accessKey": store_server.access_key, "secretKey": {"secret": "store"}}


@pytest.fixture(scope="module")
def database(cluster):
    """The chart's value of that name, for an empty server that is set up as RDS is."""
    with ManagedServer(cluster.switch) as server:
        cluster.kubectl("create", "secret", "generic", "database", f"--from-literal=password={server.password}")
        password = {"secret": "database"}
        yield {"hosts": [server.name], "user": server.user, "password": password, "ca": server.bundle().read_text()}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (cluster := item.config.stash.get(CLUSTER, None)):
        for view in "get pods --output=wide", "events", "logs --prefix --tail=80 -l app.kubernetes.io/name=space":
            report.sections.append((f"kubectl {view}", cluster.kubectl(*view.split(), check=False)))
    return report
