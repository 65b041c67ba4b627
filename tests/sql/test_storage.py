"""Who is charged for what in the pool, and what a worker is asked to measure."""

import random

import pytest

from tests.sql.rows import LONG_AGO
from tests.sql.test_upgrades import database_of

MIB = 2**20


@pytest.fixture
def node(make):
    return make.node()


@pytest.fixture
def worker(server):
    return server.connect("space-worker")


def storage(db, organization):
    parts = db.value("SELECT organization_use($1, NULL)", organization)["storage"]
    return {name.removesuffix("_mib"): mib for name, mib in parts.items() if mib}


def capture_of(make, node, sandbox, verb, id=None, **columns):
    """Makes a capture in the order that a worker does."""
    id = id or make.new_id()
    operation = make.operation(sandbox, verb, input={"capture": id})
    make.snapshot(node, id, id=id, ready=False, **columns)
    make.set("snapshots", id, ready=True)
    make.finish(operation)
    return id


def plan(worker, charge):
    return worker.row("SELECT * FROM plan_measurement($1)", charge)


def measure(worker, charge, mib):
    worker.run("SELECT record_measurement($1, $2, earlier) FROM plan_measurement($1)", charge, mib and mib * MIB)


def due(worker):
    return worker.column("SELECT id FROM due_charges ORDER BY id")


def test_each_kind_is_charged_billed_and_given_back(db, make, node, worker):
    sandbox, asleep, image = make.sandbox(node), make.suspended(node), make.new_id()
    build = make.build(manifest={"image": image}, digest="built")
    sizes = {
        make.get("sandboxes", asleep, "snapshot_id"): 1,
        capture_of(make, node, sandbox, "fork"): 2,
        capture_of(make, node, sandbox, "checkpoint"): 4,
        capture_of(make, node, sandbox, "capture", image): 8,
        make.snapshot(node, template_digest="built"): 16,
    }
    make.with_id("blobs", {"organization_id": make.tenant, "size_bytes": 31 * MIB + 1}, {})
    assert due(worker) == sorted(sizes)
    for charge, mib in sizes.items():
        measure(worker, charge, mib)

    assert due(worker) == []
    assert storage(db, make.tenant) == {
        "disks": 2000,
        "saved_memory": 3,
        "checkpoints": 4,
        "templates": 24,
        "uploads": 32,
    }
    db.run("SELECT settle_changes(true)")
    assert db.value("SELECT storage_mib FROM ledgers") == 2063
    assert db.value("SELECT organization_use($1, NULL)", make.tenant)["storage_mib"] == 2063
    assert make.get("storage_charges", image, "template_id") == make.get("builds", build, "template_id")

    worker.run("UPDATE sandboxes SET snapshot_id = NULL; DELETE FROM snapshots; DELETE FROM blobs")
    db.run("SELECT settle_changes(true)")
    assert (storage(db, make.tenant), db.value("SELECT storage_mib FROM ledgers")) == ({"disks": 2000}, 2000)


def test_stock_and_shared_templates_are_charged_to_nobody(db, make, node):
    image = make.new_id()
    make.build(manifest={"image": image}, digest="shared")
    db.run("UPDATE custom_templates SET organization_id = NULL")
    capture_of(make, node, make.sandbox(node, api="build"), "capture", image)
    make.snapshot(node, template_digest="shared")
    make.snapshot(node)
    assert db.rows("SELECT * FROM storage_charges") == []


def test_checkpoint_takes_over_the_blocks_of_a_deleted_one(make, node, worker):
    sandbox, base = make.sandbox(node), make.snapshot(node)
    ancestors = [f"snapshots/{base}", "templates/digest"]
    first, second, third = (capture_of(make, node, sandbox, "checkpoint", ancestors=ancestors) for _ in range(3))
    assert sorted(plan(worker, first)["without"]) == ancestors
    assert sorted(plan(worker, third)["without"]) == sorted([f"snapshots/{second}", *ancestors])
    for each in (first, second, third):
        measure(worker, each, 1)

    worker.run("DELETE FROM snapshots WHERE id = $1", second)
    assert due(worker) == [third]
    stale = plan(worker, third)["earlier"]
    assert sorted(stale) == [base, first]

    # The first goes while the third is being measured without it.
    worker.run("DELETE FROM snapshots WHERE id = $1", first)
    worker.run("SELECT record_measurement($1, 0, $2)", third, stale)
    assert due(worker) == [third]


def test_saved_memory_leaves_the_drives_out_and_follows_a_woken_sandbox(db, make, node, worker):
    sandbox = make.suspended(node)
    snapshot, volume = make.get("sandboxes", sandbox, "snapshot_id"), make.volume(node, last_owner_id=sandbox)
    assert plan(worker, snapshot)["without"] == [f"machines/{sandbox}", f"volumes/{volume}"]

    make.set("snapshots", snapshot, created_at=LONG_AGO)
    measure(worker, snapshot, 5)
    assert make.get("storage_charges", snapshot, "due_at") is None
    make.set("sandboxes", sandbox, state="restoring")
    assert make.get("storage_charges", snapshot, "due_at") is not None

    measure(worker, snapshot, None)
    assert storage(db, make.tenant)["saved_memory"] == 5


def test_read_only_copies_are_charged_for_what_the_volume_no_longer_has(db, make, node, worker):
    volume = make.volume(node)
    mounts = [{"id": make.volume(node), "read_only": False}, {"id": volume, "read_only": True}]
    readers = [make.sandbox(node, volumes=mounts) for _ in range(2)]
    (charge,) = due(worker)
    assert sorted(plan(worker, charge)["names"]) == [f"machines/{each}/volume1.img" for each in readers]
    measure(worker, charge, 7)
    assert storage(db, make.tenant)["volumes"] == 207

    worker.run("UPDATE sandboxes SET state = 'deleted'")
    measure(worker, charge, None)
    assert storage(db, make.tenant) == {"volumes": 200}


def test_tallies_of_many_connections_neither_wait_nor_drift(server, db, make):
    choices, writers = random.Random(1), [server.connect("space-api") for _ in range(3)]
    for writer in writers:
        writer.run("SET lock_timeout = 100")
    db.run("SET lock_timeout = 100")

    total = 0
    for _ in range(10):
        for writer in writers:
            total += (mib := choices.randint(1, 99))
            writer.run("BEGIN")
            insert = "INSERT INTO blobs (id, organization_id, size_bytes) VALUES ($1, $2, $3)"
            writer.run(insert, make.new_id(), make.tenant, mib * MIB)
        db.run("SELECT fold_tallies()")
        for writer in writers:
            writer.run("COMMIT")
    assert storage(db, make.tenant) == {"uploads": total}

    db.run("SELECT fold_tallies()")
    assert db.column("SELECT amount FROM tallies WHERE name = 'uploads'") == [total]


def test_quota_does_not_read_the_charges(db, make, node, worker):
    sandbox = make.sandbox(node)
    for _ in range(20):
        measure(worker, capture_of(make, node, sandbox, "checkpoint"), 1)

    fetched = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'storage_charges'"
    db.run("BEGIN")
    before = db.value(fetched)
    assert storage(db, make.tenant)["checkpoints"] == 20
    assert db.value(fetched) == before


def test_only_an_organization_with_neighbours_and_no_quota_can_crowd(make, node, worker):
    sandbox, base = make.sandbox(node), make.snapshot(node)

    def crowders(total_mib):
        return worker.rows("SELECT * FROM possible_crowders($1, $2)", node, total_mib)

    assert crowders(2000) == []
    make.organization()
    assert crowders(4000) == []
    assert crowders(2000) == [
        {"organization": make.tenant, "names": [f"machines/{sandbox}"], "without": [f"snapshots/{base}"]}
    ]
    make.set("organizations", make.tenant, limits={"storage_mib": 5000})
    assert crowders(2000) == []


def test_upgrade_charges_what_is_stored_already(server, make):
    make.db = db = database_of(server, "4e368ae")
    node = make.node()
    sandbox = make.suspended(node, volumes=[{"id": make.volume(node), "read_only": True}])
    checkpoint, image, forked = (make.capture(node) for _ in range(3))
    make.insert("checkpoints", id=checkpoint, sandbox_id=sandbox, type="full", is_periodic=False)
    make.build(manifest={"image": image})
    make.sandbox(node, snapshot_id=forked)
    make.snapshot(node)

    server.migrate()
    kinds = db.column("SELECT kind FROM storage_charges JOIN due_charges USING (id) ORDER BY snapshot_id")
    assert kinds == ["saved_memory", "checkpoints", "templates", "saved_memory", "volumes"]
    taken = db.value("SELECT organization_use($1, NULL)", make.tenant)
    assert [taken[name] for name in ("sandboxes", "vcpu", "memory_mib", "storage_mib")] == [2, 1, 512, 2100]
