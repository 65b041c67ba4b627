"""What a rack's backups keep in the object store, and who checks and mends a parcel."""

import random

import pytest


@pytest.fixture
def node(db, make, rack):
    keep(db, 2)
    return make.node()


def keep(db, count):
    db.run("UPDATE rack SET backups = $1", {"interval_seconds": 600, "keep": count})


def back_up(db):
    key = db.value("SELECT begin_backup()")
    db.run("SELECT note_capture(true)")
    db.run("SELECT finish_backup()")
    return key


def store(make, node, **columns):
    """A snapshot's parcel."""
    return make.parcel(node, f"snapshots/{make.capture(node)}", **columns)


def stop_using(server, make, parcel):
    worker = server.connect("space-worker")
    worker.run("DELETE FROM snapshots WHERE 'snapshots/' || id = $1", make.get("parcels", parcel, "name"))
    worker.run("SELECT doom_unused_parcels()")
    worker.close()


def test_store_keeps_exactly_what_is_in_use_or_in_a_kept_backup(server, db, make, node):
    dice, parents, in_use, backups = random.Random(1), {}, set(), {}

    def with_ancestors(parcels):
        return {each for parcel in parcels for each in (parcel, *with_ancestors(parents[parcel]))}

    for _ in range(120):
        action = dice.choice(["store", "store", "drop", "drop", "back up", "keep"])
        if action == "store":
            parent = dice.sample(sorted(in_use), dice.randint(0, min(len(in_use), 1)))
            parcel = store(make, node, parent=make.get("parcels", *parent, "name") if parent else None)
            parents[parcel] = parent
            in_use.add(parcel)
        elif action == "drop" and in_use:
            in_use.remove(parcel := dice.choice(sorted(in_use)))
            stop_using(server, make, parcel)
        elif action == "back up":
            count, key = db.value("SELECT (backups->>'keep')::integer FROM rack"), back_up(db)
            assert key not in [*backups][::-1][: count - 1]
            backups.pop(key, None)
            backups = dict([*backups.items(), (key, set(in_use))][-count:])
            db.run("DELETE FROM backups WHERE number IN (SELECT number FROM surplus_backups)")
        elif action == "keep":
            keep(db, dice.randint(1, 4))

        assert [each["key"] for each in db.value("SELECT kept_backups()")] == [*backups][::-1]
        left = set(db.column("SELECT id FROM parcels WHERE state <> 'doomed'"))
        assert left == with_ancestors(in_use.union(*backups.values()))
    assert set(db.column("SELECT state FROM parcels")) >= {"kept", "doomed"}


def test_backup_that_is_under_way_or_may_have_arrived_keeps_its_parcels(server, db, make, node):
    keep(db, 1)
    first = store(make, node)
    back_up(db)
    stop_using(server, make, first)

    key = db.value("SELECT begin_backup()")
    second = store(make, node)
    stop_using(server, make, second)
    db.run("SELECT note_capture(true)")
    assert db.value("SELECT begin_backup()") == key
    assert db.column("SELECT state FROM parcels") == ["kept", "kept"]

    db.run("SELECT note_capture(true); SELECT finish_backup()")
    assert [make.get("parcels", each, "state") for each in (first, second)] == ["doomed", "doomed"]
    assert db.row("SELECT backup_key, backup_count FROM rack") == {"backup_key": key, "backup_count": 2}

    db.run("SELECT begin_backup()")
    stop_using(server, make, third := store(make, node))
    db.run("SELECT note_capture(false)")
    assert (make.get("parcels", third, "state"), db.column("SELECT key FROM backups")) == ("doomed", [key])


def test_restored_rack_keeps_the_backup_that_it_came_from(server, db, make, node):
    parcel, key = store(make, node), db.value("SELECT begin_backup()")
    server.connect("space-worker").run("SELECT start_over($1)", node)
    stop_using(server, make, parcel)
    assert back_up(db) != key
    assert make.get("parcels", parcel, "state") == "kept"


def test_damage_is_reported_for_the_backups_that_it_touches(server, db, make, node):
    back_up(db)
    parcel = store(make, node)
    back_up(db)
    make.set("parcels", parcel, state="damaged")
    server.connect("space-worker").run("UPDATE parcels SET state = 'doomed'")

    assert make.get("parcels", parcel, "state") == "lost"
    assert [each["damaged_parcels"] for each in server.connect("space-api").value("SELECT kept_backups()")] == [1, 0]


def test_parcel_is_mended_by_its_uploader_while_that_can(server, db, make, node):
    other, away, worker = make.node(), make.node(alive=False), server.connect("space-worker")
    held, dropped, orphan = (store(make, uploader, state="damaged") for uploader in (node, node, away))
    for uploader, parcel in [(node, held), (away, orphan)]:
        make.insert("holdings", node_id=uploader, area="snapshots", id=make.get("parcels", parcel, "name")[10:])

    assert set(worker.column("SELECT id FROM parcels_to_mend($1)", node)) == {held, dropped, orphan}
    assert set(worker.column("SELECT id FROM parcels_to_mend($1)", other)) == {dropped, orphan}


def test_scrub_takes_each_due_parcel_once_and_the_oldest_first(server, make, node):
    due = [store(make, node, state=state, check_at=f"202{n}-01-01") for n, state in enumerate(["kept", "ready"])]
    store(make, node)
    store(make, node, state="doomed", check_at="2019-01-01")

    worker = server.connect("space-worker")
    assert [worker.column("SELECT id FROM claim_parcel_to_scrub()") for _ in range(3)] == [due[:1], due[1:], []]
