"""What the database does when a sandbox or an operation changes: constraints, histories, events and notifications."""

import pytest

from tests.sql.libpq import DatabaseError


@pytest.fixture
def sandbox(make):
    return make.sandbox(make.node(), "creating")


def events(db):
    db.run("SELECT settle_changes(false)")
    return db.column("SELECT type FROM events ORDER BY sequence")


def test_unknown_states_and_verbs_are_refused(make, sandbox):
    operation = make.operation(sandbox, "create")
    for table, id, column in [
        ("sandboxes", sandbox, "state"),
        ("operations", operation, "state"),
        ("operations", operation, "result_state"),
        ("operations", operation, "verb"),
    ]:
        with pytest.raises(DatabaseError, match=f'"{table}" violates check constraint "known_{column}"'):
            make.set(table, id, **{column: "misspelled"})


def test_histories_and_events(db, make, sandbox):
    operation = make.operation(sandbox, "create")
    for state in ("running", "queued", "running", "running", "failed"):
        make.set("operations", operation, state=state)
    for state in ("running", "running", "deleted"):
        make.set("sandboxes", sandbox, state=state)
    make.sandbox(make.node(), api="build")

    history = db.column("SELECT event_type FROM operation_events ORDER BY sequence")
    assert history == [f"operation.{each}" for each in ("created", "claimed", "requeued", "claimed", "failed")]
    transitions = "SELECT to_state FROM sandbox_transitions WHERE sandbox_id = $1 ORDER BY sequence"
    assert db.column(transitions, sandbox) == ["creating", "running", "deleted"]
    assert events(db) == ["sandbox.creating", "operation.failed", "sandbox.running", "sandbox.deleted"]


def test_event_that_commits_late_gets_the_later_number(server, db, make, sandbox):
    slow = server.connect()
    slow.run(f"BEGIN; UPDATE sandboxes SET state = 'running' WHERE id = '{sandbox}'")
    make.sandbox(make.node(), "stopped")
    assert events(db) == ["sandbox.creating", "sandbox.stopped"]
    slow.run("COMMIT")
    assert events(db)[2:] == ["sandbox.running"]
    assert db.column("SELECT sequence FROM events ORDER BY sequence") == [1, 2, 3]


def test_usage_falls_into_its_hours(db, make):
    start = "date_trunc('hour', now()) - interval '150 minutes'"
    db.run(f"INSERT INTO changes (organization_id, vcpu, created_at) VALUES ($1, 2, {start})", make.tenant)
    db.run("SELECT settle_changes(false)")
    assert db.column("SELECT vcpu_seconds FROM usage_hours ORDER BY hour")[:3] == [3600, 7200, 7200]


def test_warm_create_ends_without_a_worker(server, db, make, sandbox):
    operation = make.operation(sandbox, "create")
    server.connect("space-api").run("SELECT finish_warm_create($1, $2)", sandbox, operation)
    assert make.get("sandboxes", sandbox, "state") == "running"
    assert db.column("SELECT state FROM operation_events ORDER BY sequence") == ["queued", "running", "succeeded"]


@pytest.mark.parametrize("end", [{"state": "stopped"}, {"generation": 1}])
def test_hold_ends_with_its_vm(make, sandbox, end):
    make.set("sandboxes", sandbox, state="running", held_since="now")
    make.set("sandboxes", sandbox, state="paused")
    assert make.get("sandboxes", sandbox, "held_since")
    make.set("sandboxes", sandbox, **end)
    assert make.get("sandboxes", sandbox, "held_since") is None


def test_capacity_is_announced_when_it_is_freed(db, make, sandbox):
    db.run("LISTEN capacity_freed")
    for state, count in [("running", 0), ("suspending", 0), ("suspended", 1), ("suspended", 0), ("deleted", 1)]:
        make.set("sandboxes", sandbox, state=state)
        assert len(db.notifications()) == count, state


@pytest.mark.parametrize("in_rack", [False, True])
def test_worker_hears_of_an_operation_and_again_when_its_fork_ends(request, db, make, in_rack):
    if in_rack:
        request.getfixturevalue("rack")
    node = make.node(address="node.test" if in_rack else None)
    parent, child = make.sandbox(node), make.sandbox(node, "creating")
    fork = make.operation(parent, "fork")
    channel = f"operation_queued_{make.get('nodes', node, 'lock_key')}" if in_rack else "operation_queued"
    db.run(f"LISTEN {channel}")

    make.operation(child, "create", group_id=fork)
    assert db.notifications() == [(channel, child)]
    make.finish(fork)
    assert db.notifications() == [(channel, child)]


def test_locks_have_the_numbers_that_earlier_releases_use(db):
    db.run("BEGIN; SELECT try_lock_janitor(), lock_changes(), lock_parcels(), hold_worker_lock(7), worker_is_alive(8)")
    held = "SELECT concat_ws(' ', classid, objid, objsubid, mode) FROM pg_locks WHERE locktype = 'advisory' ORDER BY 1"
    exclusive = [f"{key} 2 ExclusiveLock" for key in ("0 1", "0 2", "0 4", "1 7")]
    assert db.column(held) == [*exclusive, "1 8 2 ShareLock"]
