"""Bounded keys, through the native API, the E2B API and spacectl. Their traffic is in test_key_ceilings.py."""

import hashlib
import json
import time

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key, organization_of
from tests.harness.bounded import (
    COLLEAGUES_PASSWORD,
    agent_key,
    colleagues_sandbox,
    key_id,
    mint,
    past_bound,
    set_bounds,
    try_mint,
)
from tests.harness.client import ADMIN, Client, Sandbox, bare, refused, unique
from tests.harness.egress import CLOSED, OPEN, allowing, credential_rule, new_credential
from tests.harness.spacectl import Spacectl
from tests.harness.tokens import create_through_e2b, e2b_id, revoke, visit
from tests.harness.wait import parallel
from tests.harness.workspace import EVERYWHERE, serve_ports

TEN_YEARS = 3650 * 86400


@pytest.fixture(scope="module")
def production(admin, base_snapshot):
    """A colleague's sandbox. Each test makes its keys in that organization."""
    owner = admin.new_tenant()
    yield colleagues_sandbox(owner)
    owner.delete_all()


@pytest.fixture
def owner(production):
    yield production.api
    others = [each for each in production.api.sandbox_ids() if each != production.id]
    parallel(lambda each: Sandbox(production.api, each).delete(), others)


def try_e2b_create(api, **fields):
    return api.request("POST", "/sandboxes", {"templateID": "base", **fields})


def assert_unharmed(production):
    assert production.state == "running"
    assert production.api.get(f"{production.path}/ports") == {"exposures": []}


def test_an_agent_through_the_native_api(admin, owner, production):
    agent, theirs = agent_key(admin, owner), production.path
    checkpoint = production.checkpoint(snapshot_type="disk")
    secret = new_credential(owner, "a colleague's secret", hosts=["api.test"])
    owner.call("POST", "/v1/volumes", {"name": "theirs", "size_mib": 64}, status=202)

    assert agent.sandbox_ids() == []
    for method, path, body in [
        ("POST", f"{theirs}/commands", {"command": ["printenv", "DB_PASSWORD"]}),
        ("POST", f"{theirs}/ports/{EVERYWHERE}/open", {"visibility": "public"}),
        ("POST", f"{theirs}:fork", {}),
        ("DELETE", theirs, None),
        ("POST", "/v1/sandboxes", {"snapshot_id": checkpoint}),
    ]:
        refused(agent.request(method, path, body), 404)
    batch = agent.call("POST", "/v1/sandboxes:batch_delete", {"sandbox_ids": [production.id]}, status=202)
    assert batch["results"][0]["error"]["code"] == "not_found"

    for bound, fields in [
        ("network", {"network_policy": allowing("collector.test")}),
        ("network", {"network_policy": CLOSED | {"profiles": ["npm"]}}),
        ("secrets", {"network_policy": CLOSED | {"network_credential_rules": [credential_rule(secret)]}}),
        ("max_lifetime_seconds", {"idle_timeout": "3650d"}),
        ("max_vcpu", {"resources": {"vcpu": 5}}),
        ("templates", {"template": "a-colleagues"}),
        ("volumes", {"volume_mounts": [{"name": "theirs", "mount": "/data"}]}),
    ]:
        past_bound(agent.try_create(**fields), bound)

    # Neither a colleague's name nor their idempotency key is in its way.
    shared_key = {"Idempotency-Key": unique("shared")}
    taken = owner.call("PATCH", theirs, {"metadata": {}}, status=202, headers=shared_key)
    own = agent.create(name="production")
    again = agent.call("PATCH", own.path, {"metadata": {}}, status=202, headers=shared_key)
    assert again["operation_id"] != taken["operation_id"]
    assert own.sh("echo ${DB_PASSWORD-unset}") == "unset"
    assert agent.sandbox_ids() == [own.id]
    assert {event["data"]["sandbox_id"] for event in agent.items("/v1/events")} == {own.id}
    assert owner.get(own.path)["bounded_key_id"] == key_id(agent)

    # The sandbox's bounds hold for its colleagues too.
    for api in (agent, owner):
        for bound, method, rest, body in [
            ("network", "PATCH", "", {"network_policy": {"mode": "set", "policy": OPEN}}),
            ("max_memory_mib", "PATCH", "", {"resources": {"memory_mib": 8192}}),
            ("max_disk_mib", "POST", ":grow_disk", {"disk_mib": 20000}),
            ("max_lifetime_seconds", "POST", ":set_timeout", {"timeout": "3650d"}),
            ("public_ports", "POST", f"/ports/{EVERYWHERE}/open", {"visibility": "public"}),
        ]:
            past_bound(api.request(method, own.path + rest, body), bound)
    past_bound(agent.request("POST", f"{own.path}:fork", {"network_policy": OPEN}), "network")
    assert_unharmed(production)


def test_an_agent_through_the_e2b_api(admin, owner, production):
    agent, theirs = agent_key(admin, owner), f"/sandboxes/{e2b_id(production)}"
    owner.call("POST", "/secrets", {"name": "deploy", "value": COLLEAGUES_PASSWORD}, status=201)

    assert agent.get("/v2/sandboxes") == agent.get("/secrets") == []
    for method, rest in [("GET", ""), ("POST", "/connect"), ("POST", "/fork"), ("DELETE", "")]:
        assert agent.request(method, theirs + rest, {"timeout": 60} if method == "POST" else None).status_code == 404

    header = {"transform": {"headers": {"Authorization": "${e2b.secrets.deploy}"}}}
    for bound, fields in [
        ("network", {"network": {"allowOut": ["collector.test"], "denyOut": ["0.0.0.0/0"]}}),
        ("network", {"network": {"denyOut": ["192.0.2.1"]}}),
        ("network", {"network": {"egressProxy": {"address": "collector.test:1080"}}}),
        ("secrets", {"network": {"rules": {"collector.test": [header]}}}),
        ("public_ports", {"network": {"allowPublicTraffic": True}}),
        ("max_lifetime_seconds", {"timeout": TEN_YEARS}),
        ("max_memory_mib", {"memoryMB": 8192}),
    ]:
        past_bound(try_e2b_create(agent, **fields), bound)

    # In E2B a port is public by default.
    own = create_through_e2b(agent)
    path = f"/sandboxes/{e2b_id(own)}"
    serve_ports(own)
    assert visit(own, EVERYWHERE).status_code == 403
    assert visit(own, EVERYWHERE, agent.get(path)["trafficAccessToken"]).status_code == 200
    past_bound(agent.request("POST", f"{path}/timeout", {"timeout": TEN_YEARS}), "max_lifetime_seconds")
    past_bound(agent.request("POST", f"{path}/snapshots", {}), "own_sandboxes")
    assert_unharmed(production)


def test_narrowing_reaches_the_sandboxes_of_minted_keys(admin, owner):
    agent = agent_key(admin, owner, public_ports=True, max_sandboxes=1)
    tasks = [mint(agent) for _ in range(3)]

    answers = parallel(lambda task: task.try_create(), tasks)
    ((task, handle),) = ((task, answer.json()) for task, answer in zip(tasks, answers, strict=True) if answer.ok)
    for answer in [agent.try_create(), *(answer for answer in answers if not answer.ok)]:
        past_bound(answer, "max_sandboxes")
    sandbox = Sandbox(task, task.complete(handle)["target_id"])
    assert agent.sandbox_ids() == [sandbox.id]
    assert [each.sandbox_ids() for each in tasks if each is not task] == [[], []]

    serve_ports(sandbox)
    task.call("POST", f"{sandbox.path}/ports/{EVERYWHERE}/open", {"visibility": "public"})
    assert visit(sandbox, EVERYWHERE).status_code == 200
    changed = set_bounds(admin, agent, public_ports=False, max_disk_mib=1024)
    assert visit(sandbox, EVERYWHERE).status_code == 403
    assert changed["sandboxes_past_bounds"] == [sandbox.id]
    assert task.get("/v1/whoami")["bounds"]["max_disk_mib"] == 1024

    time.sleep(1)
    set_bounds(admin, agent, max_lifetime_seconds=1)
    refused(owner.request("GET", sandbox.path), 404)


def test_a_sandbox_ends_on_time_after_its_key_has_gone(node, admin, owner):
    task = mint(owner, max_lifetime_seconds=3600)
    sandbox = Sandbox(owner, task.create().id)
    owner.call("DELETE", f"/v1/minted-keys/{key_id(task)}")
    past_bound(owner.request("POST", f"{sandbox.path}:set_timeout", {"timeout": "2h"}), "max_lifetime_seconds")

    # This brings the end near, without a wait for it. The worker must find by itself that it has come.
    sooner = "delete_at = now() + interval '1 second', ends_at = ends_at, idle_check_at = now()"
    inside.sql(node, f"UPDATE sandboxes SET {sooner} WHERE id = '{sandbox.uuid}'; NOTIFY idle_changed")
    sandbox.wait_gone()


def test_a_minted_key_is_narrower_and_ends_with_its_parent(admin, owner):
    parent = new_key(
        admin, owner, bounds={"network": allowing("*.api.test")}, scopes=["sandboxes:write"], expires_in="30m"
    )
    for bound, fields in [
        ("network", {"bounds": {"network": allowing("other.test")}}),
        ("max_sandboxes", {"bounds": {"max_sandboxes": 11}}),
        ("templates", {"bounds": {"templates": ["*"]}}),
        ("secrets", {"bounds": {"secrets": ["absent"]}}),
        ("public_ports", {"bounds": {"public_ports": True}}),
        ("scopes", {"scopes": ["events:read"]}),
        ("expires_at", {"expires_in": "1h"}),
    ]:
        past_bound(try_mint(parent, **fields), bound)

    family = [parent, mint(parent, network=allowing("v1.api.test"))]
    family.append(mint(family[-1]))
    family.append(mint(family[-1]))
    past_bound(try_mint(family[-1]), "mint_depth")
    identities = [each.get("/v1/whoami") for each in family]
    assert len({(each["expires_at"], *each["scopes"]) for each in identities}) == 1
    assert identities[-1]["bounds"]["network"]["egress"]["allow"] == [{"domain": "v1.api.test"}]
    assert len(parent.items("/v1/minted-keys")) == 3

    # A key can change only those below it, and only within what their parent has.
    wider = {"bounds": {"network": OPEN}}
    for each in identities[:2]:
        refused(family[1].request("PATCH", f"/v1/minted-keys/{each['key_id']}", wider), 404)
    past_bound(parent.request("PATCH", f"/v1/minted-keys/{identities[1]['key_id']}", wider), "network")

    revoke(admin, parent)
    assert [each.request("GET", "/v1/whoami").status_code for each in family] == [401] * 4


def test_minted_keys_are_limited_in_number_and_expired_ones_make_room(node, admin, owner):
    parent = agent_key(admin, owner)
    parent_id = bare(key_id(parent))
    inside.sql(
        node,
        "INSERT INTO api_keys (id, organization_id, name, role, prefix, key_hash, parent_id, lineage, expires_at) "
        "SELECT child, organization_id, name, role, prefix, child, id, lineage || child, now() + interval '1 hour' "
        f"FROM api_keys, (SELECT new_id() FROM generate_series(1, 1000)) AS ids (child) WHERE id = '{parent_id}'",
    )
    past_bound(try_mint(parent), "minted_keys")

    inside.sql(node, f"UPDATE api_keys SET expires_at = now() WHERE parent_id = '{parent_id}'")
    mint(parent)
    assert len(parent.items("/v1/minted-keys")) == 1


def test_an_earlier_release_would_not_find_a_bounded_key(node, admin, owner):
    def found(client):
        digest = hashlib.sha256(client.key.encode()).hexdigest()
        return inside.sql(node, f"SELECT count(*) FROM api_keys WHERE key_hash IN ('{digest}', 'limited:{digest}')")

    assert [int(found(each)) for each in (owner, agent_key(admin, owner), mint(owner))] == [1, 0, 0]


def test_bad_bounds_are_refused_by_name(admin, owner):
    for field, fields in [
        ("role", {"role": "admin", "bounds": {}}),
        ("scopes", {"scopes": ["secrets:write"], "bounds": {}}),
        ("bounds.volumes", {"bounds": {"volumes": ["absent"]}}),
        ("bounds.network.profiles", {"bounds": {"network": CLOSED | {"profiles": ["absent"]}}}),
    ]:
        refused(admin.request("POST", f"{ADMIN}/api-keys", {"name": "bad", **fields}), 400, field=field)
    refused(admin.request("PATCH", f"{ADMIN}/api-keys/{key_id(owner)}", {"bounds": {}}), 412)


def test_spacectl(node, admin_ctl, owner):
    name = unique("agent")
    options = ("--org", organization_of(owner), "--agent", "--profile", "npm", "--templates", "base")
    key = admin_ctl.text("key", "create", name, *options)
    admin_ctl.text("key", "set", name, "--max-sandboxes", "2", "--max-lifetime", "2h")

    with Spacectl(node.spacectl, node.url, key, timeout=node.patience) as ctl:
        assert all(text in ctl.text("whoami") for text in ("2 sandboxes", "7200 s", "npm", "seed"))
        assert "bound network" in ctl.failure("create", "--allow", "collector.test")

        task = Client(node, ctl.text("key", "mint", "task", "--deny", "all", "--expires", "5m"))
        ctl.text("key", "set", "task", "--templates", "none")
        (listed,) = json.loads(ctl.text("key", "ls", "--json"))
        assert (listed["id"], listed["bounds"]["templates"]) == (key_id(task), [])
        past_bound(task.try_create(), "templates")
        ctl.text("key", "rm", "task")
        assert task.request("GET", "/v1/whoami").status_code == 401
