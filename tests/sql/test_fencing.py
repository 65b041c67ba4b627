"""Fencing a lost node: what becomes of each kind of sandbox, and of all else that the node had."""

import pytest

from tests.sql.rows import LONG_AGO

PLACE = ("state", "node_id", "generation", "arrives_from")


@pytest.fixture
def lost(make, rack):
    return make.node(alive=False)


@pytest.fixture
def other(make):
    return make.node()


@pytest.fixture
def fence(server, lost):
    """Returns the sandboxes to wake."""
    return lambda erase=False: server.connect("space-api").column("SELECT fence_node($1, $2)", lost, erase)


def queue_of(db, sandbox):
    rows = db.rows("SELECT verb, state FROM operations WHERE sandbox_id = $1 ORDER BY position", sandbox)
    return [tuple(row.values()) for row in rows]


def test_running_sandbox_goes_back_to_its_last_uploaded_snapshot(make, lost, other, fence):
    sandbox = make.sandbox(lost, vcpu=4, memory_mib=1024)
    make.snapshot(lost, sandbox, stored=True, created_at="2019-01-01")
    origin = make.snapshot(lost, sandbox, stored=True, created_at=LONG_AGO)
    make.snapshot(lost, sandbox)
    survivor = make.session(sandbox, first_attached_at="2019-06-01")
    later, port = make.session(sandbox, first_attached_at="now"), make.session(sandbox, target={"port": 80})

    assert fence() == [sandbox]
    assert make.get("sandboxes", sandbox, *PLACE) == ("suspended", other, 1, origin)
    assert make.get("sandboxes", sandbox, "snapshot_id", "vcpu", "memory_mib") == (origin, 1, 512)
    assert make.get("sandboxes", sandbox, "state_message").endswith("its snapshot of 2020-01-01 00:00:00 UTC")
    assert [make.get("sessions", each, "state") for each in (survivor, later, port)] == ["open", "closed", "open"]


def test_disk_checkpoint_leaves_it_stopped_with_no_commands(make, lost, other, fence):
    sandbox = make.sandbox(lost)
    session = make.session(sandbox, first_attached_at=LONG_AGO)
    origin = make.capture(lost, stored=True, kit="")
    make.insert("checkpoints", id=origin, sandbox_id=sandbox, type="disk", is_periodic=False, state="ready")

    assert fence() == [sandbox]
    assert make.get("sandboxes", sandbox, *PLACE, "snapshot_id") == ("stopped", other, 1, origin, None)
    assert make.get("sessions", session, "state") == "closed"


def test_only_a_sandbox_that_goes_back_in_time_gets_new_execution_ids(make, lost, other, fence):
    sleeper, rewound, booted = make.suspended(lost, stored=True), make.sandbox(lost), make.sandbox(lost)
    make.set("sandboxes", rewound, snapshot_id=make.snapshot(lost, rewound, stored=True))

    def ids():
        return [make.get("sandboxes", each, "instance_id", "activation_id") for each in (sleeper, rewound, booted)]

    before = ids()
    fence()
    kept = [(old[0] == new[0], old[1] == new[1]) for old, new in zip(before, ids(), strict=True)]
    assert kept == [(True, True), (True, False), (False, False)]


def test_memory_that_no_node_can_run_still_moves(make, lost, fence):
    other, sandbox = make.node(cpu="other"), make.suspended(lost, stored=True)
    fence()
    assert make.get("sandboxes", sandbox, "node_id") == other


@pytest.mark.parametrize("erase", [False, True])
def test_sleeper_that_is_uploaded_whole_moves_unchanged(db, make, lost, other, fence, erase):
    sandbox = make.suspended(lost, stored=True, volumes=[])
    session, origin = make.session(sandbox), make.get("sandboxes", sandbox, "snapshot_id")

    assert fence(erase) == []
    assert make.get("sandboxes", sandbox, *PLACE, "state_reason") == ("suspended", other, 1, origin, "requested")
    assert make.get("sessions", session, "state") == "open"
    assert queue_of(db, sandbox) == [("arrive", "queued")]


@pytest.mark.parametrize("verb", ["wake", "restore", "start", "resume", "rollback_and_wake", "update"])
def test_queue_fails_but_a_wake_is_made_up_for(db, make, lost, other, fence, verb):
    sandbox = make.suspended(lost, stored=True)
    make.operation(sandbox, verb)
    assert fence() == ([] if verb == "update" else [sandbox])
    assert queue_of(db, sandbox) == [(verb, "failed")]


def test_sleeper_with_newer_data_waits_for_its_disks_until_they_are_gone(make, lost, other, fence):
    sandbox = make.suspended(lost)
    older = make.snapshot(lost, sandbox, stored=True, created_at=LONG_AGO)
    before = make.get("sandboxes", sandbox)

    assert fence() == []
    assert make.get("sandboxes", sandbox) == before
    assert fence(erase=True) == []
    assert make.get("sandboxes", sandbox, *PLACE, "snapshot_id") == ("suspended", other, 1, older, older)


def test_sandbox_with_nothing_uploaded_waits_and_fails_once_the_disks_are_gone(make, lost, other, fence):
    running, restoring = make.sandbox(lost), make.suspended(lost)
    make.set("sandboxes", restoring, state="restoring")
    snapshot = make.get("sandboxes", restoring, "snapshot_id")

    assert fence() == []
    assert make.get("sandboxes", running, *PLACE, "state_reason") == ("stopped", lost, 1, None, "node_lost")
    assert make.get("sandboxes", restoring, *PLACE, "snapshot_id") == ("suspended", lost, 1, None, snapshot)
    assert fence(erase=True) == []
    for sandbox in (running, restoring):
        assert make.get("sandboxes", sandbox, *PLACE, "snapshot_id") == ("failed", other, 2, None, None)


def test_sandbox_with_nowhere_to_go_waits_for_its_node(make, lost, fence):
    sandbox = make.sandbox(lost)
    make.snapshot(lost, sandbox, stored=True)
    assert fence() == []
    assert make.get("sandboxes", sandbox, *PLACE) == ("stopped", lost, 1, None)


@pytest.mark.parametrize(("state", "after"), [("creating", "failed"), ("failed", "failed"), ("deleting", "deleting")])
def test_sandbox_that_has_no_files_to_keep_moves_without_them(make, lost, other, fence, state, after):
    sandbox = make.sandbox(lost, state)
    make.snapshot(lost, sandbox, stored=True)
    assert fence() == []
    assert make.get("sandboxes", sandbox, *PLACE) == (after, other, 1, None)


def test_delete_goes_on_elsewhere(db, make, lost, other, fence):
    sandbox, hidden = make.sandbox(lost), make.sandbox(lost, api="build")
    make.operation(sandbox, "pause")
    make.operation(sandbox, "delete", state="running")

    assert fence() == []
    assert queue_of(db, sandbox) == [("pause", "failed"), ("delete", "queued")]
    assert queue_of(db, hidden) == [("delete", "queued")]
    assert db.column("SELECT node_id FROM sandboxes") == [other, other]


def test_new_operation_on_a_fenced_node_fails_but_for_a_delete(db, make, lost, other, fence):
    sandbox = make.suspended(lost)
    fence()
    make.operation(sandbox, "wake")
    make.operation(sandbox, "arrive")
    assert make.get("sandboxes", sandbox, "node_id") == lost
    make.operation(sandbox, "delete")
    assert queue_of(db, sandbox) == [("wake", "failed"), ("arrive", "queued"), ("delete", "queued")]
    assert make.get("sandboxes", sandbox, "node_id") == other


def test_second_fence_changes_nothing(server, make, lost, other, fence):
    make.snapshot(lost, make.sandbox(lost), stored=True)
    make.sandbox(lost)
    make.suspended(lost)
    fence()
    before = server.dump("--data-only", "--table=sandboxes", "--table=operations", "--table=nodes")
    assert fence() == []
    after = server.dump("--data-only", "--table=sandboxes", "--table=operations", "--table=nodes")
    assert sorted(after.splitlines()) == sorted(before.splitlines())


def test_all_else_that_the_node_had(db, make, lost, other, fence):
    make.spare(lost)
    build, upload = make.build(node_id=lost), make.parcel(lost, "kits/kit", state="uploading")
    base, uploaded, local = make.snapshot(lost), make.capture(lost, stored=True), make.capture(lost)
    volume, undelivered = make.volume(lost), make.volume(lost, arrives_from=uploaded)

    fence()
    assert make.get("nodes", lost, "is_cordoned", "ready") == (True, False)
    assert db.rows("SELECT FROM spares") == []
    assert (make.get("builds", build, "state"), make.get("parcels", upload, "state")) == ("error", "doomed")
    assert [make.get("snapshots", each, "node_id") for each in (base, uploaded, local)] == [lost, other, lost]
    assert make.get("volumes", volume, "node_id", "deleted_at") == (lost, None)
    assert make.get("volumes", undelivered, "node_id") == other

    fence(erase=True)
    assert db.column("SELECT id FROM volume_status") == [undelivered]
    assert db.column("SELECT id FROM snapshots WHERE cpu = ''") == [base]

    db.run("SELECT remove_node($1)", lost)
    assert db.column("SELECT id FROM snapshots") == [uploaded]
    assert list(db.value("SELECT nodes FROM rack_directory")) == [other]


def test_node_from_a_backup_keeps_its_sandboxes_and_raises_the_epoch(server, db, make, lost):
    sandbox = make.sandbox(lost)
    origin = make.snapshot(lost, sandbox, stored=True)
    server.connect("space-worker").run("SELECT start_over($1)", lost)
    assert make.get("sandboxes", sandbox, *PLACE) == ("suspended", lost, 1, origin)
    assert make.get("nodes", lost, "is_cordoned") is False
    assert db.value("SELECT epoch FROM rack") > 1_000_000_000
