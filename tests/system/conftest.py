"""Every test works in an organization of its own, which is emptied afterwards."""

import pytest

from tests.harness import inside
from tests.harness.client import Client
from tests.harness.registry import running
from tests.harness.spacectl import Spacectl


@pytest.fixture(scope="session")
def admin(node):
    """Many tests count the node's VMs, so none may come or go because of what an earlier test created."""
    inside.keep_pools_fixed(node)
    return Client(node, node.admin_key)


@pytest.fixture(scope="session")
def base_snapshot(admin):
    """The first create boots a guest to make the snapshot. No test should pay for that by chance."""
    admin.create().delete()


@pytest.fixture
def api(admin, base_snapshot):
    tenant = admin.new_tenant()
    yield tenant
    tenant.delete_all()


@pytest.fixture
def sandbox(api):
    return api.create()


@pytest.fixture(scope="module")
def tenant(admin, base_snapshot):
    """One organization for the tests of a module."""
    client = admin.new_tenant()
    yield client
    client.delete_all()


@pytest.fixture(scope="module")
def shared(tenant):
    """One running sandbox for the tests of a module that leave it as they found it."""
    return tenant.create()


@pytest.fixture(scope="module")
def registry(node, admin, tmp_path_factory):
    if node.kind != "container":
        pytest.skip("the test's internet is linked to a container's namespace")
    with running(node, admin, tmp_path_factory.mktemp("registry")) as started:
        yield started


@pytest.fixture
def ctl(node, api):
    with Spacectl(node.spacectl, node.url, api.key, timeout=api.patience) as spacectl:
        yield spacectl


@pytest.fixture
def admin_ctl(node, admin):
    with Spacectl(node.spacectl, node.url, admin.key, timeout=admin.patience) as spacectl:
        yield spacectl
