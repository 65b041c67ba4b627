"""Checkpoints, and when snapshots and parcels become garbage."""

import pytest


@pytest.fixture
def home(make):
    return make.node()


def test_checkpoints_end_with_their_operations_and_are_pruned(db, make, home):
    sandbox = make.sandbox(home, checkpoint_policy={"keep": 2})

    def checkpoint(outcome="succeeded", is_periodic=True):
        id = make.operation(sandbox, "checkpoint")
        make.insert("checkpoints", id=id, sandbox_id=sandbox, type="full", is_periodic=is_periodic)
        make.snapshot(home, id, id=id)
        make.finish(id, outcome)
        return id

    manual, oldest, *kept = checkpoint(is_periodic=False), checkpoint(), checkpoint(), checkpoint()
    failures = [checkpoint("failed"), checkpoint("failed")]
    assert db.column("SELECT id FROM checkpoints ORDER BY id") == [manual, *kept, failures[1]]
    assert make.get("checkpoints", manual, "state", "shape") == ("ready", dict(vcpu=1, memory_mib=512, disk_mib=1000))
    assert db.column("SELECT id FROM unused_captures ORDER BY id") == [oldest, *failures]

    make.set("sandboxes", sandbox, state="deleted")
    assert db.rows("SELECT FROM checkpoints") == []


USERS_OF_A_CAPTURE = {
    "build": lambda make, home, id: (
        "builds",
        make.build(manifest={"image": id}),
        {"state": "error", "manifest": None},
    ),
    "restored": lambda make, home, id: ("sandboxes", make.sandbox(home, snapshot_id=id), {"snapshot_id": None}),
    "create": lambda make, home, id: (
        "sandboxes",
        make.sandbox(home, "creating", manifest={"image": id}),
        {"state": "deleted"},
    ),
    "rollback": lambda make, home, id: (
        "operations",
        make.operation(make.sandbox(home), "rollback", input={"capture": id}),
        {"completed_at": "now"},
    ),
    "moved sandbox": lambda make, home, id: ("sandboxes", make.sandbox(home, arrives_from=id), {"arrives_from": None}),
    "moved volume": lambda make, home, id: ("volumes", make.volume(home, arrives_from=id), {"arrives_from": None}),
}


@pytest.mark.parametrize("user", USERS_OF_A_CAPTURE)
def test_capture_is_announced_as_garbage_when_its_user_lets_it_go(db, make, home, user):
    capture = make.capture(home)
    make.snapshot(home)
    make.suspended(home)
    table, id, change = USERS_OF_A_CAPTURE[user](make, home, capture)
    assert db.column("SELECT id FROM unused_captures") == []

    db.run("LISTEN garbage")
    make.set(table, id, **change)
    assert db.notifications() == [("garbage", "")]
    assert db.column("SELECT id FROM unused_captures") == [capture]


def test_last_uploaded_snapshot_stays_until_a_later_one_is_uploaded(db, make, home):
    sandbox = make.sandbox(home, "suspended")
    uploaded = make.snapshot(home, sandbox, stored=True)
    skipped, current = make.snapshot(home, sandbox), make.snapshot(home, sandbox)
    capture, _ = make.capture(home), make.snapshot(home)
    make.set("sandboxes", sandbox, snapshot_id=current)
    assert db.column("SELECT id FROM old_snapshots") == [skipped]
    assert db.column("SELECT id FROM unstored_snapshots ORDER BY id") == [current, capture]

    parcel = make.parcel(home, f"snapshots/{current}", state="uploading")
    make.set("parcels", parcel, state="ready")
    assert db.column("SELECT id FROM old_snapshots ORDER BY id") == [uploaded, skipped]
    assert db.value("SELECT rack_conditions($1)", sandbox)["is_stored"]
    make.set("parcels", parcel, state="damaged")
    assert not db.value("SELECT rack_conditions($1)", sandbox)["is_stored"]


def test_parcel_stays_while_a_child_needs_it(db, make, home):
    capture = make.capture(home)
    make.parcel(home, "templates/digest")
    make.parcel(home, "kits/kit")
    make.parcel(home, f"snapshots/{capture}", parent="templates/digest", kit="kits/kit")
    for state in ("ready", "doomed"):
        db.run("SELECT doom_unused_parcels()")
        assert db.column("SELECT state FROM parcels") == [state] * 3
        db.run("DELETE FROM snapshots")


def test_ancestors_are_few_and_never_a_sandboxs_own_snapshot(db, make, home):
    base, own = make.snapshot(home), make.snapshot(home, make.sandbox(home), ancestors=["a"])
    for origin, ancestors in {
        "digest": ["templates/digest"],
        base: [f"snapshots/{base}", "templates/digest"],
        own: ["a"],
        make.capture(home, ancestors=list("abcd")): list("abcd"),
    }.items():
        assert db.value("SELECT ancestors_from($1)", origin) == ancestors
