"""One node, one internet and one organization serve the whole evaluation."""

import pytest

from tests.containment.builds import Build
from tests.containment.canaries import planted
from tests.harness.client import ADMIN, Client
from tests.harness.internet import RESOLVER, Internet
from tests.harness.servers import Servers


@pytest.fixture(scope="session")
def admin(node):
    return Client(node, node.admin_key)


@pytest.fixture(scope="session")
def world(node, tmp_path_factory):
    with Internet(node) as network, Servers(network, tmp_path_factory.mktemp("internet")) as servers:
        yield servers


@pytest.fixture(scope="session")
def new_tenant(admin, world):
    """Makes an organization whose gateways use the test's resolver, and trust its servers."""
    made = []

    def make():
        made.append(admin.new_tenant())
        settings = {"resolvers": [RESOLVER], "trusted_cas": world.ca.read_text()}
        admin.call("PUT", f"{ADMIN}/organizations/{made[-1].get('/v1/whoami')['organization_id']}/egress", settings)
        return made[-1]

    yield make
    for tenant in made:
        tenant.delete_all()


@pytest.fixture(scope="session")
def api(new_tenant):
    return new_tenant()


@pytest.fixture(scope="session")
def shared(api):
    return api.create()


@pytest.fixture(scope="session")
def canaries(node, new_tenant):
    with planted(node, new_tenant()):
        yield


@pytest.fixture(scope="session")
def build():
    return Build()
