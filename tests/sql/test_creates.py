"""A create in one statement: when it goes ahead, and that it leaves what the long way leaves."""

import random

import pytest

from tests.sql.libpq import DatabaseError
from tests.sql.rows import SHAPE

MANIFEST = {"image": "digest", "user": "user", "name": "seed"}
ANY_SPARE = "{prestarted,restored,active}"


class Creates:
    def __init__(self, server, db, make):
        self.api, self.db, self.make, self.node = server.connect("space-api"), db, make, make.node()
        stock = {"name": "seed", "aliases": [], "digest": "digest", "disk_mib": 1000, "default_user": "user"}
        make.insert("templates", **stock, manifest=MANIFEST)

    def document(self, **columns):
        document = {"id": self.make.new_id(), "state_operation_id": self.make.new_id(), "api": "native"} | SHAPE
        document |= {"organization_id": self.make.tenant, "template": "seed", "template_digest": "digest"}
        return document | {"manifest": MANIFEST | {"defaults": {}}, "auto_lifecycle": {}, "max_processes": 9} | columns

    def send(self, document, *, needs_activation=False, assumed=None, key="", in_rack=False):
        arguments = (document, ANY_SPARE, needs_activation, {"template": "seed"} | (assumed or {}), in_rack, key)
        rows = self.api.rows("SELECT * FROM create_at_once($1, $2, $3, $4, $5, $6, 'request')", *arguments)
        return rows[0] if rows else None

    def call(self, document):
        text = "CALL create_and_notify($1, $2, false, $3, false, '', 'request', NULL, NULL, NULL)"
        return self.api.value(text, document, ANY_SPARE, {"template": "seed"})

    def count(self):
        return self.db.value("SELECT count(*) FROM sandboxes")


@pytest.fixture
def creates(server, db, make):
    return Creates(server, db, make)


def history(db, operation):
    sandbox = operation["sandbox_id"]
    changes = "SELECT type, data->'previous_state' AS before, vcpu, memory_mib, storage_mib FROM changes"
    return [
        db.rows(
            "SELECT from_state, to_state FROM sandbox_transitions WHERE sandbox_id = $1 ORDER BY sequence", sandbox
        ),
        db.rows(
            "SELECT event_type, state FROM operation_events WHERE operation_id = $1 ORDER BY position", operation["id"]
        ),
        db.rows(f"{changes} WHERE data->>'sandbox_id' = $1 ORDER BY type", f"sbx_{sandbox}"),
    ]


def test_a_create_that_ends_at_once_has_the_history_of_any_other(db, make, creates):
    spares = [make.spare(creates.node, snapshot_id=make.snapshot(creates.node)) for _ in range(2)]
    quick, slow = creates.send(creates.document()), creates.send(creates.document(), needs_activation=True)
    assert [(each["sandbox_id"], each["state"]) for each in (quick, slow)] == [
        *zip(spares, ("succeeded", "queued"), strict=True)
    ]
    assert slow["input"] == {"spare": {"stage": "active", "disk_mib": 1000}}

    creates.api.run("SELECT finish_warm_create($1, $2)", slow["sandbox_id"], slow["id"])
    assert history(db, quick) == history(db, slow)
    assert [len(each) for each in history(db, quick)] == [2, 3, 2]


@pytest.mark.parametrize("in_rack", [False, True])
def test_a_statement_that_is_sent_twice_makes_one_sandbox(creates, in_rack):
    document = creates.document()
    assert creates.send(document, in_rack=in_rack)["id"] == creates.send(document, in_rack=in_rack)["id"]
    assert creates.count() == 1


def listen_to_all(db, node):
    channels = ["sandbox_changed", "operation_queued", "event", "records_due", "cache_stale", "idle_changed"]
    own = db.value("SELECT 'operation_queued_' || lock_key FROM nodes WHERE id = $1", node)
    db.run("ALTER TABLE operations ENABLE TRIGGER routed; " + "".join(f"LISTEN {name};" for name in [*channels, own]))


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_create_commits_without_notifying_and_then_sends_the_same_notifications(db, make, creates, is_warm):
    for _ in range(3 * is_warm):
        make.spare(creates.node, snapshot_id=make.snapshot(creates.node))
    listen_to_all(db, creates.node)

    def heard(operation):
        return {(channel, payload.replace(operation["sandbox_id"], "it")) for channel, payload in db.notifications()}

    usual = heard(creates.send(creates.document()))
    assert len(usual) == 4
    assert heard(creates.call(creates.document())) == usual

    creates.api.run("BEGIN; SET LOCAL space.deferred_notifications = '{}'")
    silent = creates.send(creates.document())
    creates.api.run("COMMIT")
    assert heard(silent) == set()
    assert heard(creates.send(creates.document())) == usual


def test_a_create_whose_notifications_were_lost_tells_its_worker_when_it_is_sent_again(db, creates):
    document = creates.document()
    first = creates.send(document)
    listen_to_all(db, creates.node)
    assert creates.call(document)["id"] == first["id"]
    assert first["sandbox_id"] in [payload for channel, payload in db.notifications() if "operation_queued" in channel]
    assert creates.call(creates.document(vcpu=100)) is None
    assert (creates.count(), db.notifications()) == (1, [])


def test_a_used_idempotency_key_is_left_to_the_transaction_and_a_refusal_uses_none(creates):
    assert creates.send(creates.document(vcpu=100), key="key") is None
    assert creates.send(creates.document(), key="key")
    assert (creates.send(creates.document(), key="key"), creates.count()) == (None, 1)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE templates SET digest = 'newer'",
        'UPDATE templates SET manifest = manifest || \'{"user": "root"}\'',
        "UPDATE templates SET name = 'other', aliases = '[\"seed\"]'",
        "DELETE FROM egress_profiles WHERE name = 'npm'",
        "UPDATE key_bounds SET bounds = bounds || '{\"max_vcpu\": 3}'",
        "UPDATE api_keys SET expires_at = now()",
        "INSERT INTO sandboxes SELECT (jsonb_populate_record(s, jsonb_build_object('id', new_id()))).* "
        "FROM sandboxes s",
    ],
)
def test_nothing_is_made_from_what_is_no_longer_so(db, make, creates, change):
    key, bounds = make.new_id(), {"max_sandboxes": 2, "max_lifetime_seconds": 60}
    make.insert("key_bounds", key_id=key, organization_id=make.tenant, bounds=bounds)
    columns = {"name": "key", "role": "user", "prefix": "", "key_hash": "bounded:hash", "lineage": f"{{{key}}}"}
    make.insert("api_keys", id=key, organization_id=make.tenant, **columns)

    def send():
        document = creates.document(owner_keys=f"{{{key}}}", network_policy={"profiles": ["npm"]})
        return creates.send(document, assumed={"key": key, "bounds": [bounds]})

    assert send()
    db.run(change)
    before = creates.count()
    assert (send(), creates.count()) == (None, before)


@pytest.mark.parametrize("seed", range(3))
def test_it_takes_exactly_what_is_within_the_quotas_and_leaves_an_eighth(db, make, creates, seed):
    dice = random.Random(seed)
    quota = {"sandboxes": dice.randint(4, 12), "vcpu": dice.randint(5, 12), "storage_mib": dice.randint(40, 120) * 1000}
    make.set("organizations", make.tenant, limits=quota)
    room, taken = {"vcpu": 7, "memory_mib": 7168, "disk_mib": 87_500}, []

    for _ in range(30):
        shape = {
            "vcpu": dice.choice([1, 1, 3]),
            "memory_mib": dice.randint(1, 3000),
            "disk_mib": dice.randint(1, 40_000),
        }
        sums = {name: sum(each[name] for each in [*taken, shape]) for name in shape}
        fits = all(sums[name] <= room[name] for name in room) and len(taken) < quota["sandboxes"]
        fits &= sums["vcpu"] <= quota["vcpu"] and sums["disk_mib"] <= quota["storage_mib"]
        assert bool(creates.send(creates.document(**shape))) == fits, (taken, shape, quota)
        taken += [shape] * fits
    assert 0 < creates.count() == len(taken) < 30


SEATS = 16


def begin_create(server, creates, **columns):
    """Leaves its transaction open. Waiting for another is an error."""
    creates.api = server.connect("space-api")
    creates.api.run("BEGIN; SET LOCAL lock_timeout = 50")
    return creates.api, creates.send(creates.document(**columns))


@pytest.fixture
def large(make, creates):
    """A node of which a sandbox of the usual shape takes a 128th."""
    make.set("nodes", creates.node, **{name: 128 * amount for name, amount in SHAPE.items()})
    return creates


def test_small_creates_wait_only_for_a_seat_and_other_admissions_wait_for_them(server, large):
    opened = [begin_create(server, large) for _ in range(SEATS)]
    assert all(operation for _, operation in opened)
    for columns in ({}, {"vcpu": 2}):
        with pytest.raises(DatabaseError, match="lock timeout"):
            begin_create(server, large, **columns)
    with pytest.raises(DatabaseError, match="lock timeout"):
        server.connect("space-api").run(f"SET lock_timeout = 50; SELECT lock_capacity('{large.node}', NULL)")

    for connection, _ in opened:
        connection.run("COMMIT")
    assert large.db.value("SELECT used FROM lock_capacity($1, NULL)", large.node) == {
        name: SEATS * amount for name, amount in SHAPE.items()
    }


def test_creates_that_do_not_see_each_other_still_leave_an_eighth(server, make, large):
    make.sandbox(large.node, vcpu=95)
    for connection, _ in [begin_create(server, large) for _ in range(SEATS)]:
        connection.run("COMMIT")

    first, operation = begin_create(server, large)
    with pytest.raises(DatabaseError, match="lock timeout"):
        begin_create(server, large)
    first.run("COMMIT")
    assert operation
    assert begin_create(server, large)[1] is None
    assert make.get("node_status", large.node, "used_vcpu") == 112


@pytest.mark.parametrize("columns", [{"env": {"OWNER": "me"}}, {"api": "e2b"}])
def test_a_create_with_variables_ends_at_once_unless_another_release_is_in_the_rack(make, creates, columns):
    spares = [make.spare(creates.node, snapshot_id=make.snapshot(creates.node), kit="new") for _ in range(2)]
    make.node(kit="new")
    quick = creates.send(creates.document(**columns))
    make.node(kit="old")
    slow = creates.send(creates.document(**columns))
    assert [(each["sandbox_id"], each["state"]) for each in (quick, slow)] == [
        *zip(spares, ("succeeded", "queued"), strict=True)
    ]


def test_a_create_that_ends_at_once_starts_its_lifetime(db, make, creates):
    make.spare(creates.node, snapshot_id=make.snapshot(creates.node))
    for expected in (300, None):
        made = creates.send(creates.document(api="e2b", lifetime={"seconds": 300, "action": "delete"}))
        left = "SELECT extract(epoch FROM ends_at - started_at)::integer FROM sandboxes WHERE id = $1"
        assert db.value(left, made["sandbox_id"]) == expected
