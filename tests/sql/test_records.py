"""The quota on what an organization keeps in the database."""

import random

import pytest

from tests.sql.libpq import DatabaseError
from tests.sql.rows import LONG_AGO, Rows

KIB, MIB = 2**10, 2**20


def noise(size, seed=0):
    """Text that PostgreSQL cannot compress."""
    return random.Random(seed).randbytes(size // 2).hex()


@pytest.fixture
def node(make):
    make.set("organizations", make.tenant, limits={"records_mib": 1})
    return make.node()


@pytest.fixture
def api(server, make):
    """Makes the tenant's rows with space-api's role."""
    rows = Rows(server, server.connect("space-api"))
    rows.tenant, rows.count = make.tenant, 1 << 20
    return rows


@pytest.fixture
def review(server, make):
    worker = server.connect("space-worker")
    return lambda: worker.run("SELECT review_records(id) FROM due_records")


def size_of(db, organization, kind):
    return db.value("SELECT coalesce(sum(bytes), 0)::bigint FROM records_of($1) WHERE class = $2", organization, kind)


def new_template(rows, size=0):
    columns = {"organization_id": rows.tenant, "name": rows.new_id(), "defaults": {"policy": noise(size)}}
    return rows.with_id("custom_templates", columns, {})


def refused():
    return pytest.raises(DatabaseError, match="all of their quota")


def test_growth_stops_at_the_quota_without_a_worker_and_resumes_after_a_delete(db, make, node, api, review):
    with refused():
        for _ in range(20):
            new_template(api, 100 * KIB)
    assert MIB <= size_of(db, make.tenant, "live") < MIB + 101 * KIB
    review()
    with refused():
        new_template(api)

    db.run("DELETE FROM custom_templates; UPDATE record_sizes SET due_at = now()")
    review()
    new_template(api)


def test_what_works_at_the_quota_and_what_does_not(db, make, node, api, review):
    sandbox, large = make.sandbox(node), {"text": noise(8 * KIB)}
    template = new_template(make, MIB)
    build = make.build()
    review()
    for attempt in (
        lambda: api.sandbox(node),
        lambda: api.volume(node),
        lambda: api.build("other"),
        lambda: api.set("builds", build, recipe=large),
        lambda: api.operation(sandbox, "update", input=large),
        lambda: api.session(sandbox, request=large),
        lambda: api.insert("template_tags", template_id=template, tag="new", build_id=build),
        lambda: api.with_id("blobs", {"organization_id": make.tenant}, {}),
        lambda: api.with_id("credentials", {"organization_id": make.tenant, "request": {}}, {}),
        lambda: api.with_id("checkpoints", {"sandbox_id": sandbox, "type": "full", "is_periodic": False}, {}),
    ):
        with refused():
            attempt()

    for verb in ("update", "suspend", "wake", "delete"):
        api.operation(sandbox, verb)
    api.session(sandbox)
    api.sandbox(node, api="volume")
    api.set("custom_templates", template, defaults=large)

    neighbour = make.organization()
    api.sandbox(node, organization_id=neighbour)

    new_template(make, 2 * MIB)
    with refused():
        api.session(sandbox)
    api.operation(sandbox, "delete")


def test_quota_lapses_where_no_worker_measures(db, make, node, api):
    new_template(make, 2 * MIB)
    db.run("UPDATE record_sizes SET measured_at = $1", LONG_AGO)
    new_template(api)


def test_history_is_trimmed_from_its_old_end_and_nothing_that_exists_goes(db, make, node, review):
    large = {"text": noise(100 * KIB)}
    running, neighbour = make.sandbox(node, updated_at=LONG_AGO), make.organization()
    kept = {
        "sandboxes": [running, make.sandbox(node, "deleted", organization_id=neighbour, updated_at=LONG_AGO)],
        "operations": [make.operation(running, "stop", created_at=LONG_AGO)],
        "sessions": [make.session(running, updated_at=LONG_AGO)],
        "builds": [make.build(state="ready", updated_at=LONG_AGO)],
    }
    make.build("failed", state="error", updated_at=LONG_AGO)
    make.session(running, state="closed", updated_at=LONG_AGO)
    make.operation(running, "stop", state="succeeded", completed_at=LONG_AGO)
    make.with_id("credentials", {"organization_id": make.tenant, "request": {}, "deleted_at": LONG_AGO}, {})
    deleted = [
        make.sandbox(node, "deleted", env=large, manifest={}, updated_at=f"2021-01-{day:02}") for day in range(1, 21)
    ]
    entry = {"time": "now", "kind": "command", "action": "run", "outcome": "ok", "details": {}}
    make.with_id("activity", entry, {"sandbox_id": deleted[0]})

    review()
    assert MIB // 2 < size_of(db, make.tenant, "history") <= MIB * 3 // 4
    kept["sandboxes"] += [deleted[0], *deleted[-7:]]
    for table, ids in (kept | {"credentials": []}).items():
        assert db.column(f"SELECT id FROM {table} ORDER BY id") == sorted(ids), table
    assert make.get("sandboxes", deleted[0], "env") == {}


def test_only_an_organizations_own_audit_entries_push_each_other_out(db, make, node, review):
    def entry(path, day):
        record = {"organization_id": f"org_{make.tenant}", "path": path, "fields": noise(100 * KIB)}
        return make.with_id("audit_log", {"record": record, "created_at": f"2021-01-{day:02}"}, {})

    operators, own = entry("/admin/api/v1/users", 1), [entry("/v1/webhooks", day) for day in range(2, 12)]
    make.sandbox(node, "deleted", env={"text": noise(2 * MIB)}, manifest={})
    review()
    assert db.value("SELECT count(*) FROM audit_log") == 11

    own += [entry("/v1/webhooks", day) for day in range(12, 15)]
    review()
    assert db.column("SELECT id FROM audit_log ORDER BY id") == [operators, *own[-7:]]


def test_ten_times_the_records_cost_a_review_ten_times_and_a_write_nothing(db, make, node):
    def rows_read(action):
        total = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0))::bigint FROM pg_stat_xact_user_tables"
        db.run("BEGIN")
        before = db.value(total)
        action()
        count = db.value(total) - before
        db.run("COMMIT")
        return count

    def costs_with(more):
        for _ in range(more):
            make.finish(make.operation(make.sandbox(node, "suspended"), "suspend"))
        db.run("ANALYZE")
        review = rows_read(lambda: db.run("SELECT review_records($1)", make.tenant))
        return review, rows_read(lambda: new_template(make))

    (few_review, few_write), (many_review, many_write) = costs_with(20), costs_with(180)
    assert few_review < many_review <= 10 * few_review
    assert many_write <= few_write


def test_every_table_that_an_organization_fills_has_a_bound(db):
    """A new table must be counted by records_of(), or be listed here with what bounds it."""
    bounded_otherwise = {
        "the operator": {"users", "egress_settings", "warm_pools"},
        "a count of its own": {"webhooks", "network_log", "activity", "activity_charges", "aws_secrets"},
        "a few rows for each row that is counted": {"tokens", "network_counters", "snapshots", "storage_charges"},
        "a few rows for each organization or hour": {"ledgers", "tallies", "record_sizes", "usage_hours"},
        "its being moved into events": {"changes"},
    }
    tables = db.column(
        "SELECT DISTINCT relname::text FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid "
        "WHERE relkind = 'r' AND attname IN ('organization_id', 'sandbox_id', 'template_id', 'build_id')"
    )
    counted = db.value("SELECT prosrc FROM pg_proc WHERE proname = 'records_of'").split()
    assert set(tables) - set(counted) - set().union(*bounded_otherwise.values()) == set()
