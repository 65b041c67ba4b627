"""A rack that starts on a managed server: database_prepare(), and the schema under an owner that is no superuser."""

import json
import shutil
import subprocess

import pytest

from tests.harness.internet import issue
from tests.harness.managed import ManagedServer
from tests.harness.rack import Switch
from tests.harness.wait import parallel
from tests.sql.libpq import Connection, DatabaseError

ROLES = "SELECT jsonb_agg(pg_authid ORDER BY rolname) FROM pg_authid WHERE rolname LIKE 'space-%'"


@pytest.fixture(scope="module")
def started():
    with Switch() as switch, ManagedServer(switch) as server:
        shutil.copy(server.build / "tests/sql/prepare-database", server.root / "usr/bin")
        yield server


@pytest.fixture
def managed(started, tmp_path):
    """It has nothing of a rack's yet, and the node has new keys."""
    started.sql("SET client_min_messages = error; DROP DATABASE IF EXISTS space WITH (FORCE)", "postgres")
    started.sql("SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE rolname LIKE 'space-%' \\gexec", "postgres")
    give_new_keys(started, tmp_path)
    return started


def give_new_keys(managed, directory):
    certificate, key = issue(directory, "rack")
    (managed.root / "var/lib/space/rack").mkdir(exist_ok=True)
    (managed.root / "var/lib/space/rack/ca.pem").write_text(key.read_text() + certificate.read_text())


def prepare(managed, **changes):
    """Returns the refusal, or None."""
    login = {"user": managed.user, "password": managed.password}
    request = {"hosts": [managed.name], "ca": managed.ca.read_text()} | login | changes
    with managed.switch.inside():
        command = ["chroot", managed.root, "prepare-database"]
        result = subprocess.run(command, input=json.dumps(request), text=True, capture_output=True)
    return result.stderr if result.returncode else None


def rack_row(managed):
    return json.loads(managed.sql("SELECT to_jsonb(rack) FROM rack"))


def test_nodes_that_start_at_once_found_one_rack_with_the_usual_schema(managed, server):
    ca = managed.bundle().read_text()
    assert parallel(lambda _: prepare(managed, ca=ca), range(4)) == [None] * 4

    row = rack_row(managed)
    assert (row["primary_node"], row["database_hosts"], row["database_ca"]) == (None, [managed.name], ca)
    server.connect().run("ALTER TABLE operations ENABLE TRIGGER routed")
    assert managed.dump("--schema-only", "--no-owner") == server.dump("--schema-only", "--no-owner")
    assert managed.sql("SELECT datcollate, getdatabaseencoding() FROM pg_database WHERE datname = 'space'") == "C|UTF8"
    assert managed.sql("SELECT DISTINCT tableowner FROM pg_tables WHERE schemaname = 'public'") == "space-owner"
    assert managed.sql("SELECT has_database_privilege('public', 'space', 'CONNECT')") == "f"

    roles = json.loads(managed.sql(ROLES))
    assert len(roles) == 7
    assert not any(role["rolsuper"] or role["rolcreatedb"] for role in roles)
    statements = [line for line in managed.log.read_text().split(";") if "PASSWORD" in line]
    assert statements and all("PASSWORD 'SCRAM-SHA-256$" in line for line in statements)


def test_later_starts_need_no_master_and_bring_new_hosts(managed):
    assert prepare(managed) is None
    first, roles = rack_row(managed), managed.sql(ROLES)
    assert prepare(managed, password="rotated since") is None
    assert (rack_row(managed), managed.sql(ROLES)) == (first, roles)

    both = [f"{managed.name}:1", managed.name]
    ca = managed.bundle().read_text()
    assert prepare(managed, hosts=both, ca=ca) is None
    row = rack_row(managed)
    assert (row["database_hosts"], row["database_ca"], row["epoch"]) == (both, ca, first["epoch"])

    # Under another name it could be a copy, which must win over the server that it was made from.
    (managed.root / "etc/hosts").write_text(f"{managed.address} {managed.name} other.{managed.name}\n")
    assert prepare(managed, hosts=[f"other.{managed.name}"]) is None
    assert rack_row(managed)["epoch"] > first["epoch"]
    assert rack_row(managed)["rack_id"] == first["rack_id"]


def test_another_racks_database_is_refused_and_left_as_it_was(managed, tmp_path):
    assert prepare(managed) is None
    before = managed.dump(), managed.sql(ROLES)
    give_new_keys(managed, tmp_path)
    assert "belongs to a rack with other keys" in prepare(managed)
    assert (managed.dump(), managed.sql(ROLES)) == before


def test_start_that_was_cut_short_or_roles_that_lost_their_passwords_are_mended(managed):
    assert prepare(managed) is None
    managed.sql("DELETE FROM rack")
    assert prepare(managed) is None
    first = rack_row(managed)

    managed.sql('SET log_statement = none; ALTER ROLE "space-owner" PASSWORD NULL')
    assert prepare(managed) is None
    assert rack_row(managed) == first
    assert prepare(managed, password="not needed again") is None


def test_what_will_not_do_is_named_before_anything_is_made(managed):
    assert "password authentication failed" in prepare(managed, password="wrong")
    assert "certificate verify failed" in prepare(managed, ca=managed.new_ca().read_text())
    assert "does not match host name" in prepare(managed, hosts=[managed.address])
    assert "certificates in PEM" in prepare(managed, ca="none")
    assert "a user and a password" in prepare(managed, password="")

    managed.sql("SET log_statement = none; CREATE ROLE plain LOGIN PASSWORD 'plain'", "postgres")
    assert "needs CREATEROLE and CREATEDB" in prepare(managed, user="plain", password="plain")

    managed.sql(f'CREATE DATABASE space OWNER "{managed.user}"', "postgres")
    assert "the locale C" in prepare(managed)
    assert managed.sql(ROLES) == ""


def test_empty_database_that_the_master_has_made_is_taken(managed):
    managed.sql(f"CREATE DATABASE space OWNER \"{managed.user}\" TEMPLATE template0 LOCALE 'C'", "postgres")
    assert prepare(managed) is None
    assert rack_row(managed)["database_hosts"] == [managed.name]


def test_owner_ends_the_session_of_a_daemon_that_is_in_a_migrations_way(managed):
    assert prepare(managed) is None
    managed.sql("DELETE FROM applied_schema")
    worker = Connection(managed.root / "run/postgresql", "space", "space-worker")
    worker.run("BEGIN; SELECT FROM nodes")

    subprocess.run(managed.inside("space-setup", "install", "user=space-owner"), check=True)
    assert managed.sql("SELECT count(*) FROM applied_schema") == "1"
    with pytest.raises(DatabaseError):
        worker.run("COMMIT")
    worker.close()
