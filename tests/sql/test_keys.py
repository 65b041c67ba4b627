"""Bounded keys: the triggers that hold their sandboxes, their counts under a race, and what a gateway is given."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.node import REPO
from tests.harness.wait import wait_for
from tests.sql.rows import LONG_AGO
from tests.sql.statements import statements_of

NO_EGRESS = {"default_action": "deny", "allow": [], "deny": []}
BOUNDS = {"network": {"egress": NO_EGRESS}, "templates": ["seed"], "secrets": [], "volumes": [], "public_ports": False}
BOUNDS |= {"max_sandboxes": 10, "max_vcpu": 4, "max_memory_mib": 4096, "max_disk_mib": 4096}
BOUNDS |= {"max_lifetime_seconds": 3600}


def allowing(domain, **fields):
    return {"egress": {"default_action": "deny", "allow": [{"domain": domain}]}, **fields}


@pytest.fixture(scope="module")
def statements():
    """The product's own statements that create a key, find one, and load a gateway's configuration."""
    paths = ("src/lib/model/api_key.c", "src/lib/model/egress_config.c")
    create, find, config = (each.text for path in paths for each in statements_of(REPO, path))
    return {"create": create, "find": find, "config": config}


class Keys:
    def __init__(self, server, make, statements):
        self.make, self.statements, self.node = make, statements, make.node(alive=False)
        self.api, self.egress = server.connect("space-api"), server.connect("space-egress")

    def new(self, parent=None, is_bounded=True, **bounds):
        id = self.make.new_id()
        values = (id, self.make.tenant, "key", "user", "e2b_", f"bounded:{id}", None, None, None)
        return self.api.row(self.statements["create"], *values, BOUNDS | bounds if is_bounded else None, parent)["id"]

    def change(self, key, **bounds):
        self.api.run("UPDATE key_bounds SET bounds = bounds || $2 WHERE key_id = $1", key, bounds)

    def sandbox(self, key, **columns):
        return self.make.sandbox(self.node, owner_keys=self.make.get("api_keys", key, "lineage"), **columns)

    def config(self, sandbox):
        return self.egress.row(self.statements["config"], sandbox)

    def full_at(self, key):
        return self.api.value("SELECT full_at FROM lock_bounds($1)", key)


@pytest.fixture
def keys(server, make, statements):
    return Keys(server, make, statements)


def life_of(db, sandbox):
    return db.value("SELECT extract(epoch FROM ends_at - created_at)::bigint FROM sandboxes WHERE id = $1", sandbox)


def test_a_key_owns_what_it_and_its_descendants_made(keys, make, db):
    root = keys.new(is_bounded=False)
    parent = keys.new(root)
    child, sibling = keys.new(parent), keys.new(parent)
    made = {key: keys.sandbox(key) for key in (root, parent, child, sibling)}

    def seen_by(key):
        return set(db.column("SELECT id FROM sandboxes WHERE key_owns($1, owner_keys)", key))

    assert make.get("api_keys", child, "lineage") == f"{{{root},{parent},{child}}}"
    assert seen_by(child) == {made[child]}
    assert seen_by(parent) == {made[parent], made[child], made[sibling]}
    assert seen_by(None) == set(made.values())


def test_a_parents_bounds_hold_for_its_children(keys):
    parent = keys.new(public_ports=True, secrets=["*"])
    child = keys.new(parent, public_ports=True, secrets=["a", "b"])

    def powers():
        usable = "SELECT item FROM unnest('{a,b,c}'::text[]) AS item WHERE key_may_use($1, 'secrets', item)"
        return keys.api.row(keys.statements["find"], child)["allows_public_ports"], keys.api.column(usable, child)

    assert powers() == (True, ["a", "b"])
    keys.change(parent, public_ports=False, secrets=["b", "c"])
    assert powers() == (False, ["b"])


def test_two_creates_cannot_share_the_last_place(server, keys, make, db):
    parent = keys.new(max_sandboxes=2)
    first, second = keys.new(parent), keys.new(parent)
    keys.sandbox(parent, state="suspended")
    keys.sandbox(parent, state="deleted")

    db.run("BEGIN")
    assert db.value("SELECT full_at FROM lock_bounds($1)", first) is None
    with ThreadPoolExecutor(1) as pool:
        rival = pool.submit(keys.full_at, second)
        watcher = server.connect()
        wait_for(lambda: watcher.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the rival to wait")
        keys.sandbox(first)
        db.run("COMMIT")
        assert rival.result() == 2


def test_an_ended_key_creates_nothing(keys, make):
    key = keys.new()
    make.set("api_keys", key, expires_at=LONG_AGO)
    assert keys.api.rows("SELECT * FROM lock_bounds($1)", key) == []


def test_no_write_puts_the_end_off(keys, make, db):
    key = keys.new()
    sandbox = keys.sandbox(key, lifetime={"seconds": 60, "action": "suspend"})
    for end in (None, "2999-01-01"):
        make.set("sandboxes", sandbox, ends_at=end, state="suspended")
        assert life_of(db, sandbox) == 3600

    keys.change(key, max_lifetime_seconds=100)
    assert life_of(db, sandbox) == 100
    assert make.get("sandboxes", sandbox, "idle_check_at")
    keys.change(key, max_lifetime_seconds=7200)
    assert life_of(db, sandbox) == 100


def test_a_wake_does_not_give_a_timeout_to_a_sandbox_that_has_none(keys, make, db):
    sandbox = keys.sandbox(keys.new())
    db.run("UPDATE sandboxes SET ends_at = now() + interval '5 minutes'")
    assert (life_of(db, sandbox), make.get("sandboxes", sandbox, "lifetime")) == (3600, {"action": "delete"})


def test_ports_turn_private_and_stay_so(keys, make, db):
    parent = keys.new(public_ports=True)
    sandbox = keys.sandbox(keys.new(parent, public_ports=True), api="e2b", e2b_network={})
    publish = "INSERT INTO port_exposures (sandbox_id, port, visibility, desired_state, keep_host) "
    publish += "VALUES ($1, $2, 'public', 'open', false) RETURNING visibility"
    assert keys.api.value(publish, sandbox, 80) == "public"
    assert make.get("sandboxes", sandbox, "e2b_network") == {}

    keys.change(parent, public_ports=False)
    keys.api.run(publish, sandbox, 81)
    make.set("sandboxes", sandbox, e2b_network={"allowPublicTraffic": True})
    assert db.column("SELECT visibility FROM port_exposures") == ["private", "private"]
    assert make.get("sandboxes", sandbox, "e2b_network") == {"allowPublicTraffic": False}


@pytest.mark.parametrize("api", ["native", "e2b"])
@pytest.mark.parametrize(
    ("policy", "source", "in_force"),
    [
        (None, "key", allowing("child.test")),
        (allowing("own.test", profiles=["npm"]), "sandbox", allowing("own.test", profiles=["npm"])),
        (
            {"egress": {"default_action": "deny"}, "uses_default_egress": True},
            "key",
            allowing("child.test", uses_default_egress=True),
        ),
    ],
)
def test_only_a_gateway_that_knows_ceilings_gets_the_policy(keys, make, api, policy, source, in_force):
    child = keys.new(keys.new(network=allowing("parent.test", profiles=["pypi"])), network=allowing("child.test"))
    sandbox = keys.sandbox(child, api=api, network_policy=policy)
    make.set("sandboxes", sandbox, ends_at=None)  # A second pass through the trigger changes nothing.

    config = keys.config(sandbox)
    assert (config["policy"], config["policy_source"]) == (in_force, source)
    assert config["ceilings"] == [
        {"label": "key's ceiling", "policy": allowing("child.test")},
        {"label": "parent key's ceiling", "policy": allowing("parent.test", profiles=["pypi"])},
    ]
    assert "pypi" in config["profiles"]

    # An earlier release reads the column as it is.
    stored = make.get("sandboxes", sandbox, "network_policy")
    assert (stored["egress"], set(stored)) == (NO_EGRESS, {"egress", "withheld"})


def test_a_sandbox_without_bounds_is_left_alone(keys, make):
    sandbox = keys.sandbox(keys.new(is_bounded=False), api="e2b")
    config = keys.config(sandbox)
    assert (config["policy"], config["ceilings"]) == ({"egress": {"default_action": "allow"}}, None)
    assert make.get("sandboxes", sandbox, "network_policy", "e2b_network", "lifetime", "ends_at") == (None,) * 4


def test_a_secret_outside_the_bounds_does_not_reach_the_gateway(keys, make):
    secret = make.with_id("credentials", {"organization_id": make.tenant, "request": {}, "sealed_secret": "x"}, {})
    rule = {"credential_header_bindings": [{"credential_reference_id": secret}]}
    key = keys.new(secrets=[secret])
    sandbox = keys.sandbox(key, network_policy=allowing("api.test", network_credential_rules=[rule]))
    assert keys.config(sandbox)["credentials"][0]["sealed_secret"] == "x"

    keys.change(key, secrets=[])
    assert "sealed_secret" not in keys.config(sandbox)["credentials"][0]


def test_what_cannot_be_taken_back_is_found(keys, db):
    key = keys.new()
    keys.sandbox(key)
    too_much = [{"vcpu": 8}, {"template": "other:latest"}, {"volumes": [{"id": "a"}]}]
    expected = [keys.sandbox(key, **columns) for columns in too_much]
    assert db.column("SELECT id FROM sandboxes WHERE exceeds_bounds(sandboxes, $1) ORDER BY id", BOUNDS) == expected


def test_bounds_last_as_long_as_a_key_or_its_sandbox(server, keys, make, db):
    parent = keys.new()
    busy, expired = keys.new(parent), keys.new(parent)
    keys.new(parent)
    sandbox = keys.sandbox(busy)
    worker = server.connect("space-worker")

    make.set("api_keys", expired, expires_at=LONG_AGO)
    worker.run("SELECT prune_keys()")
    assert expired not in db.column("SELECT id FROM api_keys UNION SELECT key_id FROM key_bounds")

    keys.api.run("DELETE FROM api_keys WHERE id = $1", parent)
    worker.run("SELECT prune_keys()")
    assert db.column("SELECT id FROM api_keys WHERE lineage IS NOT NULL") == []
    assert db.column("SELECT key_id FROM key_bounds ORDER BY key_id") == [parent, busy]
    assert len(keys.config(sandbox)["ceilings"]) == 2

    db.run("DELETE FROM sandboxes")
    worker.run("SELECT prune_keys()")
    assert db.column("SELECT key_id FROM key_bounds") == []


def test_the_end_of_a_bounded_key_ends_no_inherited_token(keys, make, db):
    key = keys.new()
    make.sandbox(keys.node)
    keys.api.run("DELETE FROM api_keys WHERE id = $1", key)
    assert db.value("SELECT count(*) FROM live_tokens") == 2
