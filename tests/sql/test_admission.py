"""The figures that admission and quotas decide by."""

import random

import pytest

from tests.sql.libpq import DatabaseError

PASSING = ["creating", "pausing", "resuming", "suspending", "restoring", "stopping", "starting", "deleting"]
RESIDENT = ["running", "paused", *PASSING]
ASLEEP = ["suspended", "stopped"]
GONE = ["failed", "deleted"]
NOBODY = "00000000-0000-0000-0000-000000000000"


def used(db, node, but=NOBODY):
    found = db.value("SELECT used FROM lock_capacity($1, $2)", node, but)
    return tuple(found[name] or 0 for name in ("vcpu", "memory_mib", "disk_mib"))


def test_what_each_state_holds(db, make):
    node = make.node()
    sandbox = make.sandbox(node)
    for states, expected in [(RESIDENT, (1, 512, 1000)), (ASLEEP, (0, 0, 1000)), (GONE, (0, 0, 0))]:
        for state in states:
            make.set("sandboxes", sandbox, state=state)
            assert used(db, node) == expected, state
            assert used(db, node, but=sandbox) == (0, 0, 0), state
            assert db.column("SELECT id FROM sandbox_usage WHERE resident") == [sandbox] * expected[0], state


def test_queued_wake_holds_room_once_until_it_ends(db, make):
    node = make.node()
    sandbox = make.sandbox(node, "stopped")
    for verb, vcpu in {"wake": 1, "restore": 1, "start": 1, "rollback_and_wake": 1, "rollback": 0, "grow": 0}.items():
        operations = [make.operation(sandbox, verb) for _ in range(2)]
        assert used(db, node)[0] == vcpu, verb
        for operation in operations:
            make.finish(operation, "failed")
        assert used(db, node)[0] == 0, verb


def test_volumes_take_disk_until_they_are_deleted(db, make):
    node = make.node()
    volume = make.volume(node)
    make.volume(node, deleted_at="now")
    make.volume(make.node())
    assert (used(db, node), used(db, node, but=volume)) == ((0, 0, 100), (0, 0, 0))


@pytest.mark.parametrize("seed", range(3))
def test_counters_agree_with_the_rows_after_any_changes(db, make, seed):
    choices = random.Random(seed)
    nodes, sandboxes = [make.node(), make.node()], []
    for _ in range(200):
        changes = {
            "state": choices.choice(RESIDENT + 3 * (ASLEEP + GONE)),
            "disk_mib": choices.randint(1, 9999),
            "vcpu": choices.randint(1, 8),
            "node_id": choices.choice(nodes),
        }
        if len(sandboxes) < 5:
            sandboxes.append(make.sandbox(None, **changes))
        elif choices.random() < 0.1:
            db.run("DELETE FROM sandboxes WHERE id = $1", sandboxes.pop(0))
        else:
            make.set("sandboxes", choices.choice(sandboxes), **dict(choices.sample(sorted(changes.items()), 2)))

    rows = [row for row in db.rows("SELECT * FROM sandboxes") if row["state"] not in GONE]
    for node in nodes:
        own = [row for row in rows if row["node_id"] == node]
        resident = [row for row in own if row["state"] in RESIDENT]
        expected = (sum(row["vcpu"] for row in resident), 512 * len(resident), sum(row["disk_mib"] for row in own))
        assert used(db, node) == expected
        assert make.get("node_status", node, "used_vcpu", "used_memory_mib", "used_disk_mib") == expected

    taken = db.value("SELECT organization_use($1, NULL)", make.tenant)
    assert (taken["sandboxes"], taken["vcpu"], taken["storage_mib"]) == (
        db.value("SELECT count(*) FROM sandboxes WHERE state <> 'deleted'"),
        sum(row["vcpu"] for row in rows if row["state"] in RESIDENT),
        sum(row["disk_mib"] for row in rows),
    )

    db.run("SELECT settle_changes(true)")
    assert db.row("SELECT vcpu, storage_mib FROM ledgers") == {
        "vcpu": sum(row["vcpu"] for row in rows if row["state"] == "running"),
        "storage_mib": sum(row["disk_mib"] for row in rows),
    }


def test_transactions_that_change_what_is_in_memory_do_not_wait_for_each_other(server, db, make):
    node = make.node()
    sandboxes = [make.sandbox(node) for _ in range(3)]
    workers = [server.connect() for _ in sandboxes]
    for state, expected in [("suspended", 0), ("running", 3)] * 2:
        for worker, sandbox in zip(workers, sandboxes, strict=True):
            worker.run("SET lock_timeout = 100; BEGIN")
            worker.run("UPDATE sandboxes SET state = $2 WHERE id = $1", sandbox, state)
        for worker in workers:
            worker.run("COMMIT")
        assert used(db, node)[0] == expected
    assert db.value("SELECT count(*) FROM promises") == len(workers)


@pytest.mark.parametrize("state", ["suspended", "running"])
def test_admission_does_not_read_the_other_sandboxes(db, make, state):
    node = make.node()
    for _ in range(100):
        make.sandbox(node, state)
    make.sandbox(node)
    make.operation(make.sandbox(node, "stopped"), "wake")

    fetched = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'sandboxes'"
    db.run("ANALYZE; BEGIN")
    before = db.value(fetched)
    assert used(db, node)[0] == (102 if state == "running" else 2)
    assert db.value("SELECT organization_use($1, NULL)", make.tenant)["vcpu"] == (102 if state == "running" else 2)
    assert db.value(fetched) - before < 20


@pytest.mark.parametrize("function", ["lock_capacity", "lock_quota"])
def test_second_request_waits_for_the_first(server, make, function):
    make.set("organizations", make.tenant, limits={"vcpu": 1})
    subject = make.node() if function == "lock_capacity" else make.tenant
    first, second = server.connect("space-api"), server.connect("space-builder")
    first.run(f"BEGIN; SELECT {function}('{subject}', '{NOBODY}')")
    with pytest.raises(DatabaseError, match="lock timeout"):
        second.run(f"SET lock_timeout = 10; SELECT {function}('{subject}', '{NOBODY}')")


def test_quota_counts_one_organization_and_hidden_sandboxes_only_in_memory(db, make):
    node = make.node()
    running = make.sandbox(node)
    for state in ("suspended", "failed", "deleted"):
        make.sandbox(node, state)
    make.sandbox(node, api="build")
    make.sandbox(node, organization_id=make.organization())
    make.volume(node)

    def quota(but=NOBODY):
        return db.row("SELECT * FROM lock_quota($1, $2)", make.tenant, but)

    def taken(but=NOBODY):
        return [quota(but)["taken"][name] for name in ("sandboxes", "vcpu", "memory_mib", "storage_mib")]

    make.set("organizations", make.tenant, limits={"some_other_limit": 1})
    assert quota() == {"quota": None, "taken": None}
    make.set("organizations", make.tenant, limits={"sandboxes": 5})
    assert quota()["quota"] == {"sandboxes": 5}
    assert taken() == [3, 2, 1024, 2100]
    assert taken(but=running) == [2, 1, 512, 1100]
