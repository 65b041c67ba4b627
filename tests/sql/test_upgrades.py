"""space-setup migrate: upgrades from each release, rollbacks, restored dumps, and a rack under load."""

import random
import re
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.node import REPO
from tests.harness.release import EARLIER_RELEASES, sources_from_history
from tests.harness.wait import wait_for
from tests.sql.libpq import DatabaseError
from tests.sql.rows import Rows

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"
IS_ROUTED = "SELECT tgenabled <> 'D' FROM pg_trigger WHERE tgname = 'routed'"
CONNECTION_LOST, TERMINATED, DEADLOCK = None, "57P01", "40P01"
PROBE = "CREATE OR REPLACE FUNCTION probe() RETURNS text LANGUAGE sql RETURN '{}';"

# All that the schema's files define. random_token() is some columns' default, so it is only made wrong.
DROP_DEFINITIONS = """
CREATE OR REPLACE FUNCTION random_token() RETURNS text LANGUAGE sql RETURN '';
DO $$ DECLARE statement text; BEGIN
    FOR statement IN
        SELECT format('DROP VIEW IF EXISTS %I CASCADE', viewname) FROM pg_views WHERE schemaname = 'public'
        UNION ALL SELECT format('DROP FUNCTION IF EXISTS %I CASCADE', proname) FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proname <> 'random_token'
        UNION ALL SELECT format('REVOKE ALL ON ALL TABLES IN SCHEMA public FROM PUBLIC, %I', rolname) FROM pg_roles
        WHERE rolname LIKE 'space-%'
    LOOP EXECUTE statement; END LOOP;
END $$;
DELETE FROM applied_schema
"""


def migrations_of(tree):
    return sorted((tree / "upgrade/migrations").glob("*.sql"))


def database_of(server, release):
    """Makes the database as that release's migrations and schema leave it."""
    server.reset()
    db = server.connect()
    db.run("CREATE TABLE migrations (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())")
    tree = sources_from_history(release)
    for path in migrations_of(tree):
        db.run(path.read_text())
        db.run("INSERT INTO migrations (version) VALUES ($1)", int(path.name[:4]))

    # The generated file is this tree's, which only ever has more states and verbs.
    schema = tree / "src/schema"
    if schema.exists():
        db.run((server.share / "schema/00-lifecycle.sql").read_text())
        for name in re.findall(r"^  '(\S+\.sql)',$", (schema / "meson.build").read_text(), re.MULTILINE):
            db.run((schema / name).read_text())
        db.run("INSERT INTO applied_schema (revision, digest) VALUES ($1, '')", int((schema / "revision").read_text()))
    return db


@pytest.fixture
def ship(server):
    """Makes the installed files another release's, which has one more file in its schema."""

    def install(text, revisions_later=0):
        server.install()
        revision = server.share / "schema/revision"
        revision.write_text(f"{int(revision.read_text()) + revisions_later}\n")
        (server.share / "schema/99-more.sql").write_text(text)

    yield install
    server.install()


@pytest.mark.parametrize("release", EARLIER_RELEASES)
def test_upgraded_database_is_the_same_as_a_new_one(server, release):
    new = server.dump("--schema-only")
    database_of(server, release)
    server.migrate()
    assert server.dump("--schema-only") == new


@pytest.mark.parametrize("release", EARLIER_RELEASES)
def test_upgrade_keeps_every_value(server, release):
    db = database_of(server, release)
    make = Rows(server, db)
    node = make.node()
    sandbox = make.suspended(node, env={"A": "b"}, network_policy={"version": "v1", "allow": [{"domain": "old.test"}]})
    make.operation(sandbox, "wake")
    make.session(sandbox)
    make.volume(node)
    make.build()
    make.snapshot(node)
    make.capture(node)
    # The stock profiles are meant to change, and test_profiles.py checks how.
    tables = [table for table in db.column(TABLES) if table not in ("migrations", "applied_schema", "egress_profiles")]
    before = {table: db.rows(f"SELECT * FROM {table}") for table in tables}

    server.migrate()
    for table, rows in before.items():
        after = db.rows(f"SELECT * FROM {table}")
        assert len(after) == len(rows), table
        assert all(any(row.items() <= each.items() for each in after) for row in rows), table
    assert db.column("SELECT kind FROM snapshots ORDER BY id") == ["sandbox", "base", "capture"]
    assert db.column("SELECT kind FROM live_tokens ORDER BY kind") == ["access", "traffic", "volume"]
    assert db.row("SELECT used_vcpu, used_disk_mib FROM node_use") == {"used_vcpu": 1, "used_disk_mib": 1100}
    db.run("SELECT settle_changes(true)")
    assert db.row("SELECT vcpu, storage_mib FROM ledgers") == {"vcpu": 0, "storage_mib": 1100}


def test_upgrade_ends_the_builds_whose_steps_no_longer_run(server):
    db = database_of(server, "0ed65ca")
    make = Rows(server, db)
    first = {"type": "from", "template": "seed"}
    recipes = [[first, {"type": "run"}], [first, {"type": "arg", "exact": {}}], [first, first]]
    builds = [make.build(str(n), recipe={"steps": steps}) for n, steps in enumerate(recipes)]
    server.migrate()
    assert [db.value("SELECT state FROM builds WHERE id = $1", each) for each in builds] == [
        "building",
        "error",
        "error",
    ]


@pytest.mark.parametrize("release", EARLIER_RELEASES)
def test_upgrade_takes_no_right_from_a_release_that_may_run_again(server, release):
    db = database_of(server, release)
    rights = """
        SELECT grantee || ' ' || privilege_type || ' ' || table_name || '.' || column_name
        FROM information_schema.column_privileges WHERE grantee LIKE 'space-%'
        UNION SELECT grantee || ' ' || privilege_type || ' ' || table_name
        FROM information_schema.table_privileges WHERE grantee LIKE 'space-%'
        UNION SELECT grantee || ' ' || routine_name FROM information_schema.routine_privileges
        WHERE grantee LIKE 'space-%'"""
    before = set(db.column(rights))
    server.migrate()
    assert before - set(db.column(rights)) == set()


@pytest.mark.parametrize("release", EARLIER_RELEASES)
def test_released_migrations_are_unchanged_and_a_changed_schema_has_a_higher_revision(release):
    tree = sources_from_history(release)
    for path in migrations_of(tree):
        assert (REPO / path.relative_to(tree)).read_text() == path.read_text()

    if (tree / "src/schema").exists():
        sources = ("src/schema", "src/lib/model/lifecycle.c", "src/lib/model/operation.c")
        if any(subprocess.run(["diff", "-rq", tree / path, REPO / path]).returncode for path in sources):
            assert int((REPO / "src/schema/revision").read_text()) > int((tree / "src/schema/revision").read_text())


def test_nothing_is_defined_only_in_a_migration(server, db):
    whole = server.dump("--schema-only")
    db.run(DROP_DEFINITIONS)
    assert db.value("SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal") == 0
    server.migrate()
    assert server.dump("--schema-only") == whole


def test_every_file_of_the_schema_is_installed(server):
    installed = {path.read_text() for path in (server.share / "schema").iterdir()}
    assert [path for path in (REPO / "src/schema").rglob("*.sql") if path.read_text() not in installed] == []


def test_start_with_nothing_to_change_waits_for_no_table(server, db):
    tables = ", ".join(set(db.column(TABLES)) - {"migrations"})
    applied = db.row("SELECT * FROM applied_schema")
    db.run(f"BEGIN; LOCK {tables} IN EXCLUSIVE MODE")
    server.migrate()
    assert db.row("SELECT * FROM applied_schema") == applied


def test_edit_is_applied_and_so_is_its_undoing(server, db, ship):
    for text in ("first", "second", "first"):
        ship(PROBE.format(text))
        server.migrate()
        assert db.value("SELECT probe()") == text


def test_right_ends_with_its_line(server, db, ship):
    may = """SELECT has_column_privilege('space-link', 'api_keys', 'name', 'SELECT') AS read,
        has_function_privilege('space-link', 'start_over(uuid)', 'EXECUTE') AS call"""
    ship('GRANT SELECT (name) ON api_keys TO "space-link"; GRANT EXECUTE ON FUNCTION start_over TO "space-link";')
    server.migrate()
    assert db.row(may) == {"read": True, "call": True}
    ship("SELECT;")
    server.migrate()
    assert db.row(may) == {"read": False, "call": False}


def test_rollback_leaves_the_later_schema_and_its_verbs(server, db, make, ship):
    ship(PROBE.format("later") + "ALTER TABLE operations DROP CONSTRAINT known_verb;", revisions_later=1)
    server.migrate()
    later = server.dump()

    ship(PROBE.format("earlier"))
    server.migrate()
    assert server.dump() == later
    make.operation(make.sandbox(make.node()), "later_verb")


def test_failure_changes_nothing_and_names_the_file(server, ship):
    database_of(server, EARLIER_RELEASES[0])
    before = server.dump()
    ship("SELECT no_such_function();")
    with pytest.raises(DatabaseError, match=r"(?s)no_such_function.*99-more\.sql"):
        server.migrate()
    assert server.dump() == before


@pytest.mark.parametrize("release", [None, *EARLIER_RELEASES])
@pytest.mark.parametrize("is_rack", [False, True])
def test_restored_dump_is_upgraded_and_stays_a_rack_or_not(server, db, ship, release, is_rack):
    db = database_of(server, release) if release else db
    make = Rows(server, db)
    make.operation(make.suspended(make.node()), "wake")
    if is_rack:
        db.run("INSERT INTO rack (epoch) VALUES (1); ALTER TABLE operations ENABLE TRIGGER routed")
    dump = server.dump()
    server.reset()
    server.restore(dump)

    ship(PROBE.format("applied"))
    server.migrate()
    db = server.connect()
    assert (db.value("SELECT probe()"), db.value(IS_ROUTED)) == ("applied", is_rack)
    assert db.value("SELECT count(*) FROM resident_sandboxes") == 1


def test_operators_server_needs_no_superuser_and_keeps_the_operators_objects(server):
    server.reset()
    server.control.run("CREATE ROLE rack_owner CREATEROLE; ALTER DATABASE space OWNER TO rack_owner")
    server.connect().run(
        """CREATE TABLE theirs (); GRANT SELECT ON theirs TO "space-api";
        CREATE FUNCTION their_function() RETURNS integer RETURN 1;
        REVOKE EXECUTE ON FUNCTION their_function FROM PUBLIC;
        ALTER ROLE postgres IN DATABASE space SET role = rack_owner"""
    )
    server.migrate()
    assert server.connect().value("SELECT tableowner FROM pg_tables WHERE tablename = 'sandboxes'") == "rack_owner"
    assert server.connect("space-api").rows("SELECT FROM theirs, sandboxes") == []


@pytest.mark.parametrize("release", [None, *EARLIER_RELEASES])
def test_any_table_can_get_a_column(server, db, ship, release):
    """A later migration meets this tree's definitions, or those that the earlier migrations left."""
    tables = db.column(TABLES)
    db = database_of(server, release) if release else db
    make = Rows(server, db)
    lost, _ = make.node(), make.node()
    sandbox = make.suspended(lost, stored=True)
    make.operation(sandbox, "wake")
    columns = "ADD constant integer NOT NULL DEFAULT 1, ADD volatile text NOT NULL DEFAULT random_token()"
    ship("SELECT;")
    (server.share / "migrations/9999-columns.sql").write_text("".join(f"ALTER TABLE {t} {columns};" for t in tables))
    server.migrate()
    assert db.column("SELECT fence_node($1, true)", lost) == [sandbox]
    db.run("SELECT settle_changes(true), doom_unused_parcels(), adopt_bound_hosts()")


def test_backup_delays_the_upgrade_but_not_the_other_nodes(server, db, ship):
    db.run("BEGIN; SELECT FROM webhooks")
    ship(PROBE.format("applied"))
    daemon, watcher = server.connect("space-api"), server.connect()
    insists = "SELECT FROM pg_stat_activity WHERE query LIKE '-- Locks%' AND query_start < now() - interval '5 seconds'"
    with server.start_migration() as migration:
        wait_for(lambda: daemon.run("SELECT FROM sandboxes, nodes") or watcher.rows(insists), "space-setup to insist")
        db.run("SELECT FROM sandboxes, nodes, api_keys; COMMIT")
    assert (migration.returncode, db.value("SELECT probe()")) == (0, "applied")


def test_daemon_that_stays_in_the_way_loses_its_connection_but_a_worker_keeps_its_lock(server, db, make, ship):
    make.node()
    daemon = server.connect("space-api")
    daemon.run("BEGIN; SELECT FROM sandboxes")
    ship(PROBE.format("applied"))
    server.migrate()
    with pytest.raises(DatabaseError, match="terminating connection"):
        daemon.run("COMMIT")
    assert db.value("SELECT alive FROM node_status")


# Each takes its locks in another order, as the daemons' transactions do.
TRANSACTIONS = [
    ["SELECT FROM templates", "SELECT lock_capacity('{node}', '{sandbox}'), lock_quota('{tenant}', '{sandbox}')"],
    ["SELECT choose_node('{{}}')", "SELECT * FROM releases", "SELECT * FROM snapshots"],
    ["SELECT FROM operations", "UPDATE sandboxes SET state = 'paused' WHERE id = '{sandbox}'"],
    ["UPDATE sandboxes SET state = 'running' WHERE id = '{sandbox}'", "SELECT FROM operations, sessions"],
    ["SELECT * FROM unused_captures", "SELECT * FROM node_status"],
    ["SELECT FROM settle_for_wake('{sandbox}')", "SELECT FROM sandbox_usage"],
    ["SELECT settle_changes(false)"],
]


def test_upgrade_of_a_busy_rack_gives_its_daemons_no_error_that_they_would_not_retry(server):
    make = Rows(server, database_of(server, EARLIER_RELEASES[-1]))
    node = make.node()
    sandboxes = [make.sandbox(node) for _ in range(12)]
    commits, stop = Counter(), threading.Event()

    def work(seed):
        choices, db = random.Random(seed), server.connect("space-worker")
        while not stop.is_set():
            try:
                for statement in ["BEGIN", *choices.choice(TRANSACTIONS), "COMMIT"]:
                    db.run(statement.format(node=node, sandbox=sandboxes[seed], tenant=make.tenant))
                commits[seed] += 1
            except DatabaseError as error:
                if error.sqlstate not in (CONNECTION_LOST, TERMINATED, DEADLOCK):
                    raise
                db.close()
                db = server.connect("space-worker")

    with ThreadPoolExecutor(len(sandboxes)) as pool:
        workers = [pool.submit(work, seed) for seed in range(len(sandboxes))]
        try:
            wait_for(lambda: len(commits) == len(workers), "every connection to be at work")
            with server.start_migration() as first, server.start_migration() as second:
                assert (first.stderr.read(), second.stderr.read(), first.wait(), second.wait()) == ("", "", 0, 0)
            so_far = commits.total()
            wait_for(lambda: commits.total() > so_far + 20, "the work to go on")
        finally:
            stop.set()
    for worker in workers:
        worker.result()
