"""A create in one statement: when it goes ahead, and that it leaves what the long way leaves."""

import random

import pytest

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
