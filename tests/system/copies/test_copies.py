"""A copy of a sandbox carries no more of it than the manual says."""

from tests.harness import builds
from tests.harness.client import Sandbox
from tests.harness.tokens import create_through_e2b, e2b_id, native_id, visit
from tests.harness.workspace import EVERYWHERE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK, serve_ports

VARIABLES = 'echo "$OF_TEMPLATE,$OF_SOURCE,$OF_COPY"'


def test_only_a_fork_has_the_variables_of_its_source(api):
    builds.start(api, "with-variable", recipe=builds.recipe("seed", OF_TEMPLATE="t")).succeeded()
    source = api.create(template="with-variable", env={"OF_SOURCE": "secret"})

    assert api.create(template=None, snapshot_id=source.checkpoint(), env={"OF_COPY": "c"}).sh(VARIABLES) == "t,,c"
    (child,) = source.fork()
    assert child.sh(VARIABLES) == "t,secret,"
    assert api.create(template=None, snapshot_id=child.checkpoint()).sh(VARIABLES) == "t,,"


def test_an_e2b_snapshot_gives_its_variables_only_to_an_e2b_create_that_has_none(api):
    source = create_through_e2b(api, envVars={"OF_SOURCE": "secret"})
    snapshot = api.call("POST", f"/sandboxes/{e2b_id(source)}/snapshots", {}, status=201)["snapshotID"]

    heir = create_through_e2b(api, snapshot)
    assert heir.sh(VARIABLES) == ",secret,"
    assert api.create(template=None, snapshot_id=heir.checkpoint()).sh(VARIABLES) == ",,"
    assert create_through_e2b(api, snapshot, envVars={"OF_COPY": "c"}).sh(VARIABLES) == ",,c"
    assert api.create(template=snapshot).sh(VARIABLES) == ",,"
    builds.start(api, "from-snapshot", recipe=builds.recipe(snapshot)).succeeded()
    assert create_through_e2b(api, "from-snapshot").sh(VARIABLES) == ",,"


def test_an_e2b_fork_opens_no_port_that_its_parent_has_restricted(api):
    parent = create_through_e2b(api)
    serve_ports(parent)
    api.call("POST", f"{parent.path}/ports/{EVERYWHERE}/close")
    token = api.call("POST", f"{parent.path}/ports/{ON_IPV4_LOOPBACK}/open")["exposure"]["token"]

    (forked,) = api.call("POST", f"/sandboxes/{e2b_id(parent)}/fork", {}, status=201)
    for child in (Sandbox(api, native_id(forked["sandbox"]["sandboxID"])), *parent.fork()):
        ports = (EVERYWHERE, ON_IPV4_LOOPBACK, ON_IPV6_LOOPBACK)
        assert [visit(child, port, token).status_code for port in ports] == [403, 403, 200]
        assert [visit(child, port, headers={"Authorization": f"Bearer {api.key}"}).ok for port in ports] == [
            False,
            True,
            True,
        ]
