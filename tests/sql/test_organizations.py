"""Suspending an organization, and deleting it with all that it holds."""

import pytest

from tests.sql.libpq import DatabaseError
from tests.sql.rows import LONG_AGO, Rows

# A table that is not named here must get a row from furnish(), and lose it when the organization is deleted.
NOT_A_TENANTS = {
    *("migrations", "applied_schema", "sealing", "rack", "backups", "audit_log", "templates", "egress_profiles"),
    *("nodes", "node_templates", "meters", "pool_status", "promises", "spares", "activity_writers"),
}


@pytest.fixture
def api(server):
    return server.connect("space-api")


@pytest.fixture
def worker(server):
    return server.connect("space-worker")


def suspend(api, organization, since="now"):
    api.run("UPDATE organizations SET suspended_at = $2 WHERE id = $1", organization, since)


def wind_down(worker, organization):
    return worker.value("SELECT wind_down_organization($1)", organization)


def queue_of(db, sandbox):
    return db.column(
        "SELECT verb FROM operations WHERE sandbox_id = $1 AND completed_at IS NULL ORDER BY position", sandbox
    )


def new_key(make, key_hash, **columns):
    defaults = {"organization_id": make.tenant, "name": "key", "role": "user", "prefix": "", "key_hash": key_hash}
    return make.with_id("api_keys", defaults, columns)


def test_suspension_closes_keys_and_tokens_to_every_release_until_the_resume(db, make, api):
    sandbox, key = make.sandbox(make.node()), new_key(make, "bounded:early")
    new_key(make, "neighbour", organization_id=make.organization())
    api.run("SELECT issue_tokens($1, $2, 'port', $3)", key, make.tenant, [{"id": sandbox, "port": 1, "hash": "port"}])
    names = [f"key/{key}", "token/port", f"session/{make.session(sandbox)}/0", f"organization/{make.tenant}"]

    def working():
        found = db.column("SELECT key_hash FROM api_keys WHERE key_hash IN ('bounded:early', 'late', 'neighbour')")
        live = [api.value("SELECT credential_is_live($1)", name) for name in names]
        return len(found), live, api.value("SELECT count(*) FROM live_tokens")

    suspend(api, make.tenant)
    new_key(make, "late")
    assert working() == (1, [False] * 4, 0)
    suspend(api, make.tenant, None)
    assert working() == (3, [True] * 4, 3)


def test_all_that_is_in_memory_is_frozen_and_saved(db, make, api, worker):
    node = make.node()
    running, waking, asleep = make.sandbox(node), make.suspended(node), make.suspended(node)
    hidden, build = make.sandbox(node, api="build"), make.build(recipe={})
    neighbour = make.sandbox(node, organization_id=make.organization())
    make.operation(waking, "wake")

    suspend(api, make.tenant)
    assert [wind_down(worker, make.tenant) for _ in range(2)] == [True, True]
    queues = [queue_of(db, each) for each in (running, waking, asleep, hidden, neighbour)]
    assert queues == [["pause", "suspend"], ["wake", "pause", "suspend"], [], ["delete"], []]
    assert (make.get("builds", build, "state"), api.value("SELECT count_unfrozen($1)", make.tenant)) == ("error", 3)

    # The save of one fails. It is frozen all the same, and is tried again later.
    db.run("UPDATE operations SET state = 'failed', completed_at = now()")
    make.set("sandboxes", running, state="paused")
    make.set("sandboxes", hidden, state="deleted")
    assert (wind_down(worker, make.tenant), api.value("SELECT count_unfrozen($1)", make.tenant)) == (True, 0)
    assert queue_of(db, running) == []
    db.run("UPDATE operations SET completed_at = $1", LONG_AGO)
    wind_down(worker, make.tenant)
    assert queue_of(db, running) == ["pause", "suspend"]

    make.set("sandboxes", running, state="suspended")
    assert not wind_down(worker, make.tenant)


def test_nothing_wakes_or_expires_during_a_suspension(db, make, api):
    sandbox = make.suspended(make.node(), accessed_at="2019-12-31 23:00+00", ends_at="2020-01-01 01:00+00")
    suspend(api, make.tenant, LONG_AGO)

    for verb in ("wake", "restore", "start", "resume", "rollback_and_wake"):
        assert make.get("operations", make.operation(sandbox, verb), "state", "error_code") == ("failed", "forbidden")
    with pytest.raises(DatabaseError, match="the organization is suspended"):
        make.operation(sandbox, "create")
    db.run("SELECT enqueue(sandboxes, 'delete', 'idle'), enqueue(sandboxes, 'stop', 'requested') FROM sandboxes")
    assert queue_of(db, sandbox) == ["stop"]

    suspend(api, make.tenant, None)
    clocks = "extract(epoch FROM now() - accessed_at) AS idle, extract(epoch FROM ends_at - now()) AS remaining"
    assert db.row(f"SELECT {clocks} FROM sandboxes") == pytest.approx({"idle": 3600, "remaining": 3600}, abs=60)
    assert make.get("operations", make.operation(sandbox, "wake"), "state") == "queued"


def test_organization_of_the_recovery_key_cannot_be_suspended(make, api):
    with pytest.raises(DatabaseError, match="check constraint"):
        suspend(api, make.organization(name="default"))


def furnish(make, node):
    """Gives the organization a row in each table that can have one of its."""
    db, tenant = make.db, {"organization_id": make.tenant}
    user = make.with_id("users", tenant, {"email": make.tenant, "role": "user", "password_hash": ""})
    new_key(make, make.new_id(), user_id=user)
    make.insert("key_bounds", key_id=new_key(make, make.new_id()), bounds={}, **tenant)
    make.insert("idempotency_keys", key_hash="", request_hash="", resource_id=user, **tenant)
    make.insert("egress_settings", settings={}, **tenant)
    make.with_id("webhooks", tenant, {"url": "", "secret": "", "position": 0})
    credential = make.with_id("credentials", tenant, {"request": {}})
    make.insert("credential_uses", credential_id=credential, number=1, used_at="now")
    make.insert("aws_secrets", arn="", **tenant)
    make.with_id("blobs", tenant, {})
    make.insert("warm_pools", name=make.tenant, template="built", size=1, **tenant)

    image = {"image": make.capture(node)}
    build = make.build(state="ready", manifest=image)
    make.insert("template_tags", template_id=make.get("builds", build, "template_id"), tag="latest", build_id=build)
    make.insert("build_logs", build_id=build, sequence=1, level="info", step="", message="")
    make.insert("build_cache", key="", build_id=build, manifest=image, **tenant)
    make.parcel(node, f"snapshots/{image['image']}")
    make.insert("holdings", node_id=node, area="snapshots", id=image["image"])

    sandbox = make.suspended(node)
    of_sandbox = {"sandbox_id": sandbox}
    make.sandbox(node, "deleted")
    make.session(sandbox)
    make.finish(make.operation(sandbox, "pause"), "failed")
    make.finish(make.operation(None, "create", volume_id=make.volume(node, last_owner_id=sandbox)))
    make.insert("checkpoints", id=make.capture(node), type="full", is_periodic=False, **of_sandbox)
    make.insert("port_exposures", port=1, visibility="public", desired_state="open", keep_host=False, **of_sandbox)
    make.insert("network_log", is_credential=False, record={}, **of_sandbox, **tenant)
    db.run("INSERT INTO network_counters VALUES ($1, 0, 0, 0, 0, 0, 1)", sandbox)
    entry = {"id": user, "time": "now", "kind": "file", "action": "read", "outcome": "ok", "class": "files"}
    db.run("SELECT store_activity('', $1, 30, 2048)", [entry | of_sandbox | tenant])

    db.run("SELECT settle_changes(false)")
    make.sandbox(node)


def contents(db):
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return {table: db.column(f"SELECT row::text FROM {table} AS row") for table in set(tables) - NOT_A_TENANTS}


def do_the_workers_part(worker):
    """What a worker writes once it has removed the files."""
    worker.run(
        "WITH ended AS (UPDATE operations SET state = 'succeeded', completed_at = now() "
        " WHERE verb = 'delete' AND completed_at IS NULL RETURNING sandbox_id) "
        "UPDATE sandboxes SET state = 'deleted', snapshot_id = NULL FROM ended WHERE id = sandbox_id;"
        "DELETE FROM snapshots WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE state = 'deleted');"
        "DELETE FROM volumes WHERE deleted_at IS NOT NULL;"
        "DELETE FROM blobs WHERE expires_at <= now();"
        "DELETE FROM snapshots WHERE id IN (SELECT id FROM unused_captures);"
        "DELETE FROM holdings WHERE id IN (SELECT id FROM unused_holdings);"
        "SELECT doom_unused_parcels();"
        "DELETE FROM parcels WHERE state = 'doomed'"
    )


def test_deletion_leaves_no_row_in_any_table_and_takes_none_of_a_neighbours(server, db, make, api, worker):
    node, neighbour = make.node(), Rows(server, db)
    empty = contents(db)
    furnish(make, node)
    assert [table for table, rows in contents(db).items() if len(rows) <= len(empty[table])] == []

    neighbour.count = 10_000
    furnish(neighbour, node)
    db.run("SELECT settle_changes(false)")
    make.sandbox(node)
    before = contents(db)

    api.run("UPDATE organizations SET suspended_at = now(), deleting_since = now() WHERE id = $1", make.tenant)
    assert [wind_down(worker, make.tenant) for _ in range(3)] == [True] * 3, "its files are still in the pool"
    for _ in range(5):
        do_the_workers_part(worker)
        wind_down(worker, make.tenant)
    after = contents(db)

    # Rows.new_id() gives the first organization's rows the lowest IDs.
    def is_the_first_ones(row):
        return any(f"01900000-0000-7000-8000-{number:012x}" in row for number in range(2, make.count + 1))

    for table, rows in after.items():
        assert [row for row in rows if is_the_first_ones(row)] == [], table
        assert set(rows) <= set(before[table]), table
        assert set(rows) >= {row for row in before[table] if not is_the_first_ones(row)}, table


def test_shared_template_outlives_the_organization_that_built_it(db, make, api, worker):
    operator, build = make.organization(), make.build(state="ready", manifest={})
    new_key(make, "admin", role="admin", organization_id=operator)
    db.run("UPDATE custom_templates SET organization_id = NULL")

    api.run("UPDATE organizations SET suspended_at = now(), deleting_since = now() WHERE id = $1", make.tenant)
    assert not wind_down(worker, make.tenant)
    assert db.column("SELECT id FROM organizations") == [make.get("builds", build, "organization_id")] == [operator]
