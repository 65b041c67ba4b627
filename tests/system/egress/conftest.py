"""Each module gets an internet, and one sandbox whose policy its tests set as they need it."""

import pytest

from tests.harness.egress import CLOSED, NODE_SETTINGS, set_policy
from tests.harness.internet import Internet
from tests.harness.servers import Servers


@pytest.fixture(scope="module")
def servers(node, admin, tmp_path_factory):
    if node.kind != "container":
        pytest.skip("the test's internet is linked to a container's namespace")
    with Internet(node) as network, Servers(network, tmp_path_factory.mktemp("internet")) as started:
        yield started
    admin.call("PUT", NODE_SETTINGS, {})


@pytest.fixture
def configure(admin, servers):
    """Sets the node's egress settings. Its gateways always trust the test's CA."""
    return lambda **settings: admin.call("PUT", NODE_SETTINGS, {"trusted_cas": servers.ca.read_text(), **settings})


@pytest.fixture
def world(servers, configure):
    """The servers, with nothing heard yet."""
    configure()
    servers.reset()
    return servers


@pytest.fixture
def under(shared, world):
    """Gives the shared sandbox a policy, and returns it once the servers have forgotten what came before."""

    def apply(policy):
        set_policy(shared, policy)
        world.reset()
        return shared

    yield apply
    set_policy(shared, CLOSED)
