"""Copies of a running sandbox."""

import pytest

from tests.harness import guest, inside
from tests.harness.client import refused, unique
from tests.harness.egress import allowing, gateway_pid, logged
from tests.harness.spacectl import Spacectl
from tests.harness.tokens import e2b_id


def captures(node):
    return set(inside.sql(node, "SELECT id FROM snapshots WHERE sandbox_id = id").split())


@pytest.mark.vm
def test_children_go_their_own_ways_and_outlive_their_parent(node, api, sandbox):
    before = captures(node)
    guest.start_adder(sandbox)
    sandbox.sh("echo parent >file")
    children = sandbox.fork(count=3)
    (capture,) = captures(node) - before

    assert [guest.add(child, i) for i, child in enumerate(children, 1)] == [42, 43, 44]
    assert guest.add(sandbox, 0) == 41
    for i, child in enumerate(children):
        child.sh(f"echo child{i} >>file; sync")
    assert [each.sh("cat file").split() for each in (sandbox, *children)] == [
        ["parent"],
        *(["parent", f"child{i}"] for i in range(3)),
    ]

    sandbox.delete()
    (grandchild,) = children[2].fork()
    children[2].delete()
    assert guest.add(grandchild, 100) == 144
    assert grandchild.sh("cat file").split() == ["parent", "child2"]

    children[0].act("suspend")
    assert guest.add(children[0], 0) == 42
    children[1].act("stop")
    children[1].act("start")
    assert children[1].sh("cat file").split() == ["parent", "child1"]

    api.delete_all()
    api.wait_for(lambda: not inside.exists(node, f"{inside.POOL}/snapshots/{capture}"), "the capture to go")


def test_each_child_has_its_own_identity_entropy_policy_and_gateway(node, api):
    parent = api.create(name="parent", env={"A": "a", "B": "b"}, metadata={"m": 1}, network_policy=allowing("a.test"))
    heir, other = *parent.fork(), *parent.fork(env={"B": "c"}, metadata={"n": 2}, network_policy=allowing("b.test"))
    family = [parent, heir, other]

    script = "head -c 16 /dev/urandom | base64; hostname; echo $SPACE_SANDBOX_ID $A$B; getent hosts c.test; true"
    randoms, *rest = zip(*(each.sh(script).split() for each in family), strict=True)
    assert len(set(randoms)) == 3
    assert rest == [tuple(f"sbx-{each.uuid}" for each in family), tuple(each.id for each in family), ("ab", "ab", "ac")]
    assert [(each.get()["name"], each.get()["metadata"]) for each in family[1:]] == [
        (None, {"m": 1}),
        (None, {"m": 1, "n": 2}),
    ]

    ids = ", ".join(f"'{each.uuid}'" for each in family)
    tokens = inside.sql(node, f"SELECT agent_token FROM sandboxes WHERE id IN ({ids})").split()
    for each in family:
        tokens += map(api.get(f"/sandboxes/{e2b_id(each)}").get, ("envdAccessToken", "trafficAccessToken"))
    assert len(set(tokens)) == 9

    for each, domain in zip(family, ("a.test", "a.test", "b.test"), strict=True):
        assert domain in str(api.get(f"{each.path}/network-policy"))
        logged(each, host="c.test")
    assert len({gateway_pid(node, each) for each in family} - {None}) == 3


def test_a_fork_is_made_once_and_wakes_its_parent(api, sandbox):
    sandbox.act("suspend")
    headers = {"Idempotency-Key": unique("fork")}
    first, again = (api.call("POST", f"{sandbox.path}:fork", {"count": 2}, status=202, headers=headers) for _ in "12")
    children = [each.id for each in api.started(first)]
    assert [each.id for each in api.started(again)] == children
    assert [each["sandbox_id"] for each in api.complete(first)["result"]["results"]] == children
    assert sorted(api.sandbox_ids()) == sorted([sandbox.id, *children])


def test_a_refused_fork_makes_nothing(node, admin, api, sandbox):
    path = f"{sandbox.path}:fork"
    for count in (0, 101):
        refused(api.request("POST", path, {"count": count}), 400, field="count")
    refused(admin.new_tenant().request("POST", path), 404)
    with inside.settings(node, SPACE_MEMORY_MIB=1536):
        refused(api.request("POST", path, {"count": 3}), 503, "capacity_unavailable")
    sandbox.act("stop")
    refused(api.request("POST", path), 409)
    assert api.sandbox_ids() == [sandbox.id]


def test_children_fail_when_their_parent_dies_in_the_fork(node, api, sandbox):
    vmm = inside.vmm_pid(node, sandbox)
    node.run(f"kill -STOP {vmm}")
    handle = api.call("POST", f"{sandbox.path}:fork", {"count": 2}, status=202)
    node.run(f"kill -KILL {vmm}")
    assert api.outcome(handle)["state"] == "failed"
    for child in handle["results"]:
        assert "could not be forked" in api.outcome(child)["terminal_error"]["message"]


def test_spacectl_forks_and_creates_several(node, api, sandbox):
    sandbox.sh("echo shared >/dev/shm/file")
    with Spacectl(node.spacectl, node.url, api.key, timeout=api.patience) as ctl:
        children = ctl.text("fork", sandbox.id, "--count", "2").split()
        assert [ctl.text("exec", child, "cat", "/dev/shm/file") for child in children] == ["shared"] * 2
        others = ctl.text("create", "--count", "2", "--wait-for-room", "5s").split()
        assert "--count" in ctl.failure("create", "--count", "101")
    assert sorted(api.sandbox_ids()) == sorted([sandbox.id, *children, *others])
    assert len(api.sandbox_ids()) == 5
