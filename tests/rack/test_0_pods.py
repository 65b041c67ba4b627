"""Racks of their own whose nodes are set up as pods are: with names in DNS, or on a managed server from the start."""

import json
import shutil

import pytest

from tests.harness import inside
from tests.harness.managed import ManagedServer
from tests.harness.rack import Rack, through
from tests.harness.wait import parallel, wait_for

pytestmark = pytest.mark.slow

MEMBER_FILE = "/var/lib/space/rack/member.json"
SHARED_NAME = ".".join(["n" * 61] * 4)


def name_of(rack, node):
    """As long as a name can be."""
    return f"pod-{rack.nodes.index(node)}.{SHARED_NAME}"


def change_membership(node, **changes):
    """It takes effect at the next boot."""
    member = json.loads(inside.output(node, f"cat {MEMBER_FILE}")) | changes
    node.run(f"cat >{MEMBER_FILE}", input=json.dumps(member))


def publish(rack):
    for node in rack.nodes:
        rack.switch.publish(name_of(rack, node), node.address)
    rack.switch.publish(SHARED_NAME, *(node.address for node in reversed(rack.nodes)))


def test_nodes_find_each_other_and_the_database_by_name():
    with Rack(None, count=2) as rack:
        first, second = rack.nodes
        everyone = dict.fromkeys(rack.nodes, "ready")
        rack.found()
        rack.join(second)
        sandboxes = [first.admin.create(node_id=node.id) for node in rack.nodes]

        def check_whole():
            for node in rack.nodes:
                rack.await_states(everyone, through=node)
                assert [through(node, each).sh("echo here") for each in sandboxes] == ["here"] * 2

        # The second starts as a new pod does, with only the shared name, and before there is a database.
        change_membership(first, address=name_of(rack, first), shared_name=SHARED_NAME)
        directory = {"database_hosts": [SHARED_NAME]}
        change_membership(second, address=name_of(rack, second), shared_name=SHARED_NAME, directory=directory)
        second.stop()
        (second.state / "link/directory.json").unlink()
        first.stop()
        publish(rack)
        parallel(lambda node: node.start(), [second, first])
        check_whole()
        assert rack.record(first)["address"] == name_of(rack, first)

        first.stop()
        first.address = "203.0.113.7"
        publish(rack)
        first.start()
        check_whole()

        # DNS is down.
        for name in (SHARED_NAME, *(name_of(rack, node) for node in rack.nodes)):
            rack.switch.publish(name)
        first.run("systemctl restart space-postgresql")
        check_whole()

        publish(rack)
        second.ctl("node", "standby")
        second.ctl("node", "promote")
        wait_for(
            lambda: inside.unit(first, "space-postgresql")["ActiveState"] == "inactive", "the old server to retire"
        )
        check_whole()
        assert rack.database_node() == second


def test_rack_starts_on_a_managed_server_and_a_node_that_was_away_finds_it_again():
    with Rack(None, count=2) as rack, ManagedServer(rack.switch) as managed:
        first, second = rack.nodes
        rack.found()
        rack.join(second)
        database = {"hosts": [managed.name], "ca": managed.bundle().read_text()}

        def prepare(node):
            shutil.copy(managed.build / "tests/sql/prepare-database", node.root / "var/tmp")
            request = database | {"user": managed.user, "password": managed.password}
            node.run("/var/tmp/prepare-database", input=json.dumps(request))
            change_membership(node, database=database, hosts_database=False, directory={})
            node.stop()

        # Of the first rack, only the keys stay.
        parallel(prepare, rack.nodes)
        for node in rack.nodes:
            (node.state / "link/directory.json").unlink()
            node.use_key("")
        parallel(lambda node: node.start(), rack.nodes)
        rack.await_states(dict.fromkeys(rack.nodes, "ready"))
        sandbox = first.admin.create(node_id=second.id)
        sandbox.sh("echo kept >/dev/shm/note")
        assert inside.unit(first, "space-postgresql")["ActiveState"] == "inactive"

        # Neither the host nor the CA that the nodes have stored will do afterwards.
        other_name, new_ca = f"other.{managed.name}", managed.new_ca()
        for node in rack.nodes:
            change_membership(node, database={"hosts": [other_name], "ca": new_ca.read_text()})
            node.stop()
        managed.take_certificate_from(new_ca)
        managed.restart()
        rack.switch.publish(managed.name)
        rack.switch.publish(other_name, managed.address)
        parallel(lambda node: node.start(), rack.nodes)
        assert sandbox.sh("cat /dev/shm/note") == "kept"
