"""The activity record: what is stored, its allowances, the ends of commands, and the timeline."""

import json
import uuid

import pytest

from tests.sql.libpq import DatabaseError
from tests.sql.rows import LONG_AGO

KEY, OTHER_KEY = (str(uuid.UUID(int=number)) for number in (1, 2))
LONG_TEXT = "x" * 500_000


class Record:
    """Writes and reads as space-api does."""

    def __init__(self, server, make):
        self.make, self.api = make, server.connect("space-api")
        self.node = make.node()
        self.sandbox = make.sandbox(self.node)

    def store(self, *items, days=30, mib=2048):
        """Returns who is overdrawn, each as "ID class"."""
        items = json.dumps([self.place() | item for item in items])
        return set(self.api.value("SELECT store_activity('', $1, $2, $3)", items, days, mib)["spent"])

    def place(self):
        return {"organization_id": self.make.tenant, "sandbox_id": self.sandbox}

    def entry(self, **fields):
        id = self.make.new_id()
        defaults = {"id": id, "time": "now", "class": "commands", "kind": "command", "action": "run", "key_id": KEY}
        return defaults | {"outcome": "running", "details": {"process_id": f"proc_{id}"}} | fields

    def read(self, *columns, sandbox=None):
        rows = self.api.rows(
            "SELECT * FROM timeline WHERE sandbox_id = $1 AND NOT is_end AND kind <> 'state' ORDER BY time, id",
            sandbox or self.sandbox,
        )
        return [tuple(row[name] for name in columns) for row in rows]

    def claim(self, most=10):
        self.make.db.run("UPDATE activity SET check_at = check_at - interval '2 seconds'")
        return {
            row["sandbox"]: row["processes"] for row in self.api.rows("SELECT * FROM claim_running_commands($1)", most)
        }


@pytest.fixture
def record(server, make):
    return Record(server, make)


def ending(entry, outcome, exit_code=None):
    return {"id": entry["id"], "outcome": outcome, "exit_code": exit_code, "ended_at": "now"}


def test_a_command_is_stored_once_and_its_known_end_never_changes(record):
    command = record.entry(subject="false")
    record.store(command, command | {"subject": "true"}, ending(command, "unknown"))
    assert record.read("subject", "outcome", "ended_at") == [("false", "unknown", None)]
    record.store(ending(command, "exited", 1), ending(command, "exited", 0), ending(command, "unknown"))
    assert record.read("outcome", "exit_code") == [("exited", 1)]


def test_no_daemon_can_change_or_remove_an_entry(server):
    for role in ("api", "worker", "builder", "egress"):
        for statement in ("DELETE FROM activity", "UPDATE activity SET subject = ''", "SELECT subject FROM activity"):
            with pytest.raises(DatabaseError, match="permission denied"):
                server.connect(f"space-{role}").run(statement)


def test_strangers_hidden_sandboxes_and_late_refusals_leave_nothing(record, make, db):
    hidden, deleted = make.sandbox(record.node, api="build"), make.sandbox(record.node, "deleted", updated_at=LONG_AGO)
    record.store(
        record.entry(organization_id=make.organization()),
        record.entry(sandbox_id=hidden),
        record.entry(sandbox_id=make.new_id()),
        record.entry(sandbox_id=deleted, **{"class": "refusals"}),
    )
    assert db.value("SELECT count(*) FROM activity") == 0


def test_a_fork_is_recorded_for_its_parent_and_each_child(record, make):
    fork, child = make.operation(record.sandbox, "fork"), make.sandbox(record.node)
    make.operation(child, "create", group_id=fork)
    update = make.operation(record.sandbox, "update")
    for operation, kind in [(fork, "call"), (update, "policy")]:
        record.store(record.entry(id=operation, operation_id=operation, sandbox_id=None, kind=kind, outcome="accepted"))
    assert record.read("kind", "action") == [("lifecycle", "fork"), ("policy", "update")]
    assert record.read("kind", "action", sandbox=child) == [("lifecycle", "create")]


def test_a_flood_pushes_nothing_out_is_counted_and_spares_other_classes(record):
    record.store(record.entry(subject="rm -rf ~"))
    record.store(*(record.entry(subject=LONG_TEXT) for _ in range(12)))
    record.store(record.entry(kind="file", subject=LONG_TEXT, **{"class": "files"}))
    record.store({"class": "files", "time": "now", "lost": 5}, {"class": "files", "time": "now", "lost": 2})

    rows = record.read("kind", "action", "subject", "details", "key_id")
    assert rows[0][2] == "rm -rf ~"
    assert sorted(kind for kind, *_ in rows if kind != "loss") == ["command"] * 9 + ["file"]
    assert [row[1:] for row in rows if row[0] == "loss"] == [
        ("sandbox_allowance", "commands", {"count": 4}, f"key_{KEY}"),
        ("backlog", "files", {"count": 7}, None),
    ]


def test_one_key_cannot_use_up_its_organizations_allowance(record, make, db):
    days = 512
    allowance = db.value("SELECT organization_activity_allowance('commands', $1, 2048)", days)
    for key in (KEY, OTHER_KEY):
        sandbox = make.sandbox(record.node)
        record.store(
            *(record.entry(sandbox_id=sandbox, key_id=key, subject="x" * 50_000) for _ in range(50)), days=days
        )
        kept = record.read("kind", "action", sandbox=sandbox)
        assert kept.count(("command", "run")) > 5
        assert ("loss", "key_allowance") in kept
    assert allowance * 0.9 < db.value("SELECT sum(bytes)::bigint FROM activity_charges WHERE is_key") < allowance


def test_an_admitted_entry_is_always_stored_and_its_overdraft_is_reported(record, db):
    assert record.store(*(record.entry(subject=LONG_TEXT, overdraft="granted") for _ in range(8))) == set()
    spent = record.store(*(record.entry(subject=LONG_TEXT, overdraft="granted") for _ in range(4)))
    assert spent == {f"{record.sandbox} commands"}
    assert record.read("kind") == [("command",)] * 12

    # This is what a space-api learns when it starts: as before, with a larger setting, and on the next day.
    assert record.store() == spent
    assert record.store(mib=4096) == set()
    renews_in = "SELECT to_timestamp((spent_activity_allowances(30, 2048)->'renews_at')::bigint) - now()"
    assert db.value(f"{renews_in} BETWEEN '0' AND '1 day'")
    db.run("UPDATE activity_charges SET day = day - 1")
    assert record.store() == set()


def test_new_sandboxes_and_minted_keys_use_up_one_allowance_and_leave_room_for_others(record, make, db):
    def mint():
        id = make.new_id()
        db.run(
            "INSERT INTO api_keys (id, organization_id, name, role, prefix, key_hash, lineage)"
            " VALUES ($1::uuid, $2, 'minted', 'user', 'e2b_', $1, ARRAY[$3::uuid, $1])",
            *(id, make.tenant, KEY),
        )
        assert record.api.value("SELECT root_key($1)", id) == KEY
        return id

    def run(key, **fields):
        return record.store(record.entry(sandbox_id=make.sandbox(record.node), key_id=key, **fields), days=512)

    # The key may have 1.5 MiB, and ends up with more than all of its organization's 2 MiB.
    reports = [run(mint(), subject=LONG_TEXT, overdraft="granted") for _ in range(6)]
    assert reports == [set()] * 3 + [{f"{KEY} commands"}] * 3
    assert run(OTHER_KEY, subject="x" * 300_000) == {f"{KEY} commands"}
    assert db.column("SELECT kind FROM activity") == ["command"] * 7


def test_calls_that_are_never_refused_overdraw_only_so_far(record, make, db):
    for _ in range(3):
        place = {"sandbox_id": make.sandbox(record.node), "subject": LONG_TEXT}
        record.store(*(record.entry(**place, overdraft="limited") for _ in range(8)), days=512)

    # Three fit into the key's 1.5 MiB, and eight more into a sandbox's allowance of 4 MiB.
    assert db.value("SELECT count(*) FROM activity WHERE kind = 'command'") == 11
    record.store(record.entry(subject=LONG_TEXT, overdraft="granted"), days=512)
    assert record.read("kind") == [("command",)]


def test_commands_are_checked_only_while_their_sandbox_runs(record, make):
    command = record.entry()
    record.store(command, record.entry(kind="file"))
    make.set("sandboxes", record.sandbox, state="suspended")
    assert record.claim() == {}
    make.set("sandboxes", record.sandbox, state="running")
    assert record.claim() == {record.sandbox: [command["details"]["process_id"]]}
    assert record.api.rows("SELECT * FROM claim_running_commands(10)") == []

    make.set("sandboxes", record.sandbox, state="deleted")
    assert record.claim() == {}
    ((outcome, details), _) = record.read("outcome", "details")
    assert (outcome, details["reason"]) == ("unknown", "sandbox_deleted")


def test_organizations_take_turns_at_being_checked(record, make):
    record.store(*(record.entry(sandbox_id=make.sandbox(record.node)) for _ in range(5)))
    other = make.organization()
    latecomer = make.sandbox(record.node, organization_id=other)
    record.store(record.entry(organization_id=other, sandbox_id=latecomer))
    assert latecomer in record.claim(most=2)


@pytest.mark.parametrize("stops_cleanly", [True, False])
def test_a_restart_keeps_commands_running_and_owns_up_to_a_crash(record, stops_cleanly):
    record.api.run("SELECT open_activity_writer('')")
    record.store(record.entry(), record.entry(kind="cell"))
    if stops_cleanly:
        record.api.run("SELECT close_activity_writer('')")
    record.api.run("SELECT open_activity_writer('')")
    assert sorted(record.read("kind", "outcome")) == [
        ("cell", "unknown"),
        ("command", "running"),
        *([] if stops_cleanly else [("loss", "unknown")]),
    ]


def test_only_age_removes_an_entry(record):
    record.store(record.entry(time=LONG_AGO), record.entry(subject="new"))
    assert [record.api.value("SELECT prune_activity(0)") for _ in range(2)] == [True, False]
    assert record.read("subject") == [("new",)]


def test_the_timeline_merges_the_network_log_by_time(record, make):
    record.store(*(record.entry(time=f"2030-01-01T00:00:0{second}Z", subject="curl") for second in (1, 3)))
    logged = {"time": "2030-01-01T00:00:02.000000Z", "kind": "https", "decision": "denied", "method": "PUT"}
    logged |= {"host": "a.test", "port": 443, "path": "/b"}
    make.insert("network_log", **record.place(), is_credential=False, record=logged)
    assert record.read("subject", "outcome") == [
        ("curl", "running"),
        ("PUT a.test:443/b", "denied"),
        ("curl", "running"),
    ]
