"""CPUs and memory are billed only for the time that their node was up."""

import pytest

HOUR = 3600
FEW_SECONDS = 30


@pytest.fixture
def worker(server):
    return server.connect("space-worker")


def an_hour_passes(db):
    """Moves all that has happened into the past."""
    db.run("SELECT settle_changes(false)")
    db.run(
        "UPDATE ledgers SET since = since - interval '1 hour'; UPDATE meters SET read_at = read_at - interval '1 hour';"
        "UPDATE sandbox_transitions SET created_at = created_at - interval '1 hour'"
    )


def billed(db):
    """The seconds of vCPU, memory and storage, as multiples of one sandbox's."""
    db.run("SELECT settle_changes(true)")
    sums = "sum(vcpu_seconds) AS a, sum(memory_mib_seconds) / 512 AS b, sum(storage_mib_seconds) / 1000 AS c"
    assert db.column("SELECT hour FROM usage_hours WHERE least(vcpu_seconds, memory_mib_seconds) < 0") == []
    return pytest.approx(tuple(db.row(f"SELECT {sums} FROM usage_hours").values()), abs=FEW_SECONDS)


def start_worker(worker, node):
    worker.run("UPDATE nodes SET generation = generation + 1, ready = false WHERE id = $1", node)
    worker.run("SELECT report_uptime($1)", node)
    worker.run("UPDATE nodes SET ready = true WHERE id = $1", node)
    worker.run("SELECT pg_advisory_lock(1, lock_key) FROM nodes WHERE id = $1", node)


def test_node_that_is_up_is_billed(db, make, worker):
    node = make.node()
    worker.run("SELECT report_uptime($1)", node)
    make.sandbox(node)
    an_hour_passes(db)
    assert billed(db) == (HOUR, HOUR, HOUR)


@pytest.mark.parametrize("is_read_meanwhile", [False, True])
def test_power_cut_is_not_billed_but_for_storage(db, make, worker, is_read_meanwhile):
    node = make.node(alive=False)
    running, _paused = make.sandbox(node), make.sandbox(node, "paused")
    an_hour_passes(db)
    worker.run("SELECT report_uptime($1)", node)

    an_hour_passes(db)
    if is_read_meanwhile:
        assert billed(db) == (HOUR, 2 * HOUR, 4 * HOUR)
    start_worker(worker, node)
    make.set("sandboxes", running, state="stopped")
    assert billed(db) == (HOUR, 2 * HOUR, 4 * HOUR)

    an_hour_passes(db)
    assert billed(db) == (HOUR, 3 * HOUR, 6 * HOUR)


def test_sandbox_that_started_after_the_last_reading_is_not_paid_for_it(db, make, worker):
    node = make.node(alive=False)
    worker.run("SELECT report_uptime($1)", node)
    an_hour_passes(db)
    make.sandbox(node)
    an_hour_passes(db)
    assert billed(db) == (0, 0, HOUR)


def test_lost_node_is_not_billed_until_its_fence_and_the_others_are(server, db, make, rack, worker):
    for node in (lost := make.node(alive=False), make.node()):
        make.sandbox(node)
        worker.run("SELECT report_uptime($1)", node)
    an_hour_passes(db)
    server.connect("space-api").run("SELECT fence_node($1, false)", lost)
    assert billed(db) == (HOUR, HOUR, 2 * HOUR)


def test_worker_of_an_earlier_release_is_billed_although_it_does_not_report(db, make, worker):
    node = make.node()
    worker.run("SELECT report_uptime($1)", node)
    make.set("nodes", node, generation=2)
    make.sandbox(node)
    an_hour_passes(db)
    make.set("nodes", node, generation=3)
    assert billed(db) == (HOUR, HOUR, HOUR)
