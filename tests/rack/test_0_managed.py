"""A rack of its own that moves to a managed server, and lives through what such a service does to it."""

import json

import pytest

from tests.harness import inside
from tests.harness.client import ADMIN
from tests.harness.managed import ManagedServer
from tests.harness.rack import Rack, through
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def pair():
    with Rack(None, count=2) as rack:
        rack.found()
        rack.join(rack.nodes[1])
        yield rack


@pytest.fixture(scope="module")
def managed(pair):
    with ManagedServer(pair.switch) as server:
        yield server


@pytest.fixture(scope="module")
def sandbox(pair):
    """It runs on the second node, and is reached through the first."""
    sandbox = pair.nodes[0].admin.create(node_id=pair.nodes[1].id)
    sandbox.sh("echo throughout >/dev/shm/note")
    return sandbox


def check_whole(pair, sandbox):
    for node in pair.nodes:
        pair.await_states(dict.fromkeys(pair.nodes, "ready"), through=node)
        assert through(node, sandbox).sh("cat /dev/shm/note") == "throughout"


def link_journal(node):
    return inside.output(node, "journalctl -o cat -u space-link")


def test_move_needs_the_right_password_and_ca_and_keeps_the_password_nowhere(pair, managed, sandbox):
    first, second = pair.nodes
    move = ("rack", "database", managed.name, "--user", managed.user, "--ca")
    assert "password authentication failed" in second.refusal(*move, str(managed.bundle()), input="wrong")
    wrong_ca = str(managed.bundle(managed.new_ca()))
    assert "certificate verify failed" in second.refusal(*move, wrong_ca, input=managed.password)
    assert pair.database_node() == first

    second.ctl(*move, str(managed.bundle()), input=managed.password)
    check_whole(pair, sandbox)
    assert pair.describe()["database"]["hosts"] == [managed.name]
    assert inside.unit(first, "space-postgresql")["ActiveState"] == "inactive"

    secret = managed.password.split('"')[1]
    assert secret not in json.dumps(first.admin.items(f"{ADMIN}/audit-log")) + managed.dump() + managed.log.read_text()
    for node in pair.nodes:
        assert secret not in inside.output(node, "journalctl -o cat")
        places = "/run/space /var/lib/space --exclude-dir=pool --devices=skip"
        assert node.run(f"grep -rlF {secret} {places}", check=False).stdout == ""


def test_each_daemon_has_its_own_role_and_none_is_a_superuser(pair, managed):
    sessions = "pg_stat_activity JOIN pg_stat_ssl USING (pid) JOIN pg_roles ON rolname = usename"
    found = managed.sql(f"SELECT DISTINCT usename, ssl, rolsuper FROM {sessions} WHERE client_addr IS NOT NULL")
    assert {"space-api|t|f", "space-link|t|f", "space-worker|t|f"} <= set(found.split())
    assert pair.rows("SELECT current_user") == [{"current_user": "space-owner"}]

    def as_api(command):
        return pair.nodes[1].run(f"cd /; runuser -u space-api -- {command}", check=False).stderr

    psql = "psql -w -h /run/space/database -c ''"
    assert as_api(f"{psql} space") == ""
    for role in ("postgres", "space-owner", "space-worker"):
        assert "only as itself" in as_api(f"{psql} -U {role} space")
    assert "leads only to" in as_api(f"{psql} postgres")
    assert "permission denied" in as_api("psql -h /run/space/database -c 'SET ROLE \"space-worker\"' space")
    assert "Permission denied" in as_api("cat /run/space/rack/passwords.json")


def test_failover_behind_one_name_and_to_a_new_ca(pair, managed, sandbox):
    first, second = pair.nodes
    managed.change_password()
    new_ca = managed.new_ca()
    first.ctl("rack", "database", managed.name, "--ca", str(managed.bundle(managed.ca, new_ca)))

    managed.take_certificate_from(new_ca)
    managed.fail_over()
    check_whole(pair, sandbox)

    # The same call again changes nothing, so it needs neither every node nor a password that is still good.
    with second.cut_off():
        again = (
            "rack",
            "database",
            managed.name,
            "--user",
            managed.user,
            "--ca",
            str(managed.log.parent / "bundle.pem"),
        )
        first.ctl(*again, input="out of date")
    check_whole(pair, sandbox)


@pytest.mark.slow
def test_server_with_a_certificate_from_another_ca_is_not_used(pair, managed, sandbox):
    trusted = managed.ca
    managed.take_certificate_from(managed.new_ca())
    managed.restart()
    wait_for(lambda: "certificate is not accepted" in link_journal(pair.nodes[0]), "the log to say why", interval=0.5)
    assert pair.nodes[0].admin.request("GET", "/readyz").status_code == 503

    managed.take_certificate_from(trusted)
    managed.restart()
    check_whole(pair, sandbox)


def test_database_of_another_rack_is_not_used(pair, managed, sandbox):
    first = pair.nodes[0]
    own = managed.sql("SELECT rack_id FROM rack")
    managed.sql("UPDATE rack SET rack_id = gen_random_uuid()")
    wait_for(lambda: first.admin.request("GET", "/readyz").status_code == 503, "the node to let go", interval=0.5)
    first.run("systemctl restart space-link; sleep 3")
    assert first.admin.request("GET", "/readyz").status_code == 503
    assert link_journal(pair.nodes[1]).count(f"this node belongs to the rack {own}") == 1

    managed.sql(f"UPDATE rack SET rack_id = '{own}'")
    check_whole(pair, sandbox)
