"""One rack of three nodes for all these tests, which leave it whole.

With RACK_DATABASE=managed, it moves to a server that is set up as RDS is as soon as its nodes have joined.
"""

import os

import pytest

from tests.harness.client import Client
from tests.harness.rack import Rack

RACK = pytest.StashKey[Rack]()
DATABASE = os.environ.get("RACK_DATABASE", "bundled")
assert DATABASE in ("bundled", "managed"), "RACK_DATABASE must be bundled or managed"


@pytest.fixture(scope="session")
def machines(pytestconfig, tmp_path_factory):
    """Three nodes that stand alone, on one switch."""
    with Rack(tmp_path_factory.mktemp("store")) as started:
        pytestconfig.stash[RACK] = started
        yield started
        del pytestconfig.stash[RACK]


@pytest.fixture(scope="session")
def whole(machines):
    """test_1_joining.py does this step by step, if it runs."""
    first, *others = machines.nodes
    if not first.id:
        machines.found()
    for node in others:
        if not node.id:
            machines.join(node)
    if DATABASE == "managed":
        machines.move_to_managed_server()
    machines.use_store()
    return machines


@pytest.fixture(scope="session")
def bundled():
    if DATABASE != "bundled":
        pytest.skip("this is about the bundled database server")


@pytest.fixture
def rack(whole):
    yield whole
    whole.await_states(dict.fromkeys(whole.nodes, "ready"))


@pytest.fixture
def api(rack):
    """An admin's key, which may choose a node, in an organization of its own."""
    first = rack.nodes[0]
    organization = first.ctl("org", "create", os.urandom(6).hex())
    tenant = Client(first, first.ctl("key", "create", "test", "--role", "admin", "--org", organization))
    yield tenant
    tenant.delete_all()
    rack.await_nothing_left()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (rack := item.funcargs.get("pair") or item.config.stash.get(RACK, None)):
        for node in rack.nodes:
            journal = node.run("journalctl --no-pager -o short-precise -n 50 -p notice", check=False).stdout
            report.sections.append((f"journal of {node.address}", journal))
    return report
