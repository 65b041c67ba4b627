"""Nodes and databases that go, and come back."""

import pytest

from tests.harness import inside
from tests.harness.client import Client, refused
from tests.harness.rack import await_stored, condition, through
from tests.harness.wait import wait_for


def vcpu_seconds(api):
    return sum(each["vcpu_seconds"] for each in api.items("/v1/usage"))


def test_partitioned_node_is_reported_fenced_and_taken_back(rack, api):
    a, b, _ = rack.nodes
    saved, unsaved, unwanted = (api.create(node_id=b.id) for _ in range(3))
    saved.sh("echo stored >/dev/shm/note")
    saved.act("suspend")
    await_stored(saved)
    saved.sh("echo stale >/dev/shm/note")
    unsaved.sh("echo only-here >note; sync")
    assert "is alive" in a.refusal("node", "fence", b.id)

    with b.cut_off():
        rack.await_states({b: "lost"})
        billed = vcpu_seconds(api)
        assert (saved.state, condition(saved, "ready")["reason"]) == ("running", "node_lost")
        assert "node that does not answer" in refused(api.request("GET", f"{saved.path}/stats"), 503)["message"]
        assert "database" in refused(Client(b, api.key).try_create(), 503)["message"]
        assert "fence it first" in a.refusal("node", "remove", b.id)
        assert vcpu_seconds(api) == pytest.approx(billed, abs=0.01)

        a.ctl("node", "fence", b.id)
        assert saved.sh("cat /dev/shm/note") == "stored"
        assert saved.reason_for("suspended") == unsaved.reason_for("stopped") == "node_lost"
        assert "fenced" in refused(api.request("POST", f"{unsaved.path}:start"), 503)["message"]
        assert "nowhere else" in a.refusal("node", "remove", b.id)
        unwanted.delete()
        assert {saved.uuid, unsaved.uuid, unwanted.uuid} <= b.vms()

    rack.await_states({b: "cordoned"})
    assert not {saved.uuid, unsaved.uuid, unwanted.uuid} & b.vms()
    assert not {saved.uuid, unwanted.uuid} & b.pool("machines")
    assert through(b, saved).sh("cat /dev/shm/note") == "stored"
    unsaved.act("start")
    assert unsaved.sh("cat note") == "only-here"
    rack.bring_back(b)


@pytest.mark.usefixtures("bundled")
def test_rack_carries_on_once_the_standby_is_promoted(rack, api):
    a, b, c = rack.nodes
    assert "belongs on another" in a.refusal("node", "standby")
    assert "keeps no standby" in c.refusal("node", "promote")
    a.ctl("node", "standby", "--node", b.address)

    bystander, resident = through(c, api.create(node_id=c.id)), through(c, api.create(node_id=a.id))
    for sandbox in (bystander, resident):
        sandbox.sh("echo alive >/dev/shm/note")
    resident.checkpoint()
    api.wait_for(lambda: resident.get()["last_stored_at"], "the checkpoint to be stored")
    vmm = inside.vmm_pid(c, bystander)
    bystander.patch(metadata={"last": "commit"})

    a.power_off()
    assert "database is not answering" in refused(bystander.api.try_create(), 503)["message"]
    assert "no such admin key" in b.spacectl_as("e2b_" + "0" * 40).failure("node", "promote")
    b.ctl("node", "promote")
    assert bystander.api.insist("GET", bystander.path)["metadata"] == {"last": "commit"}
    assert (bystander.sh("cat /dev/shm/note"), inside.vmm_pid(c, bystander)) == ("alive", vmm)

    rack.await_states({a: "lost", b: "ready", c: "ready"}, through=c)
    c.ctl("node", "fence", a.id)
    assert resident.sh("cat /dev/shm/note") == "alive"
    later = bystander.api.create()

    a.start()
    rack.bring_back(a)
    assert later.id in api.sandbox_ids()
    wait_for(lambda: inside.unit(a, "space-postgresql")["ActiveState"] == "inactive", "its old server to retire")
    assert "promoteStandby" in a.ctl("audit")


@pytest.mark.usefixtures("bundled")
def test_database_is_handed_back_while_both_run(rack, api):
    heir, old = next(node for node in rack.nodes if node != rack.database_node()), rack.database_node()
    heir.ctl("node", "standby")
    sandbox = api.create()
    heir.ctl("node", "promote")
    wait_for(lambda: inside.unit(old, "space-postgresql")["ActiveState"] == "inactive", "the old server to retire")
    rack.await_states(dict.fromkeys(rack.nodes, "ready"))
    assert (rack.database_node(), sandbox.sh("echo on")) == (heir, "on")


@pytest.mark.slow
@pytest.mark.usefixtures("bundled")
def test_standby_that_has_missed_commits_is_promoted_only_by_force(rack):
    heir, old = next(node for node in rack.nodes if node != rack.database_node()), rack.database_node()
    heir.ctl("node", "standby")
    heir.run("systemctl stop space-postgresql")
    old.ctl("org", "create", "acknowledged")
    old.run("systemctl stop space-postgresql")
    heir.run("systemctl start space-postgresql")
    assert "was away or catching up" in heir.refusal("node", "promote")

    # The nodes remember that across a restart.
    for node in rack.nodes:
        node.run("systemctl restart space-link")
    assert "was away or catching up" in heir.refusal("node", "promote")

    heir.ctl("node", "promote", "--force")
    old.run("systemctl start --no-block space-postgresql")
    rack.await_states(dict.fromkeys(rack.nodes, "ready"), through=heir)
    assert "acknowledged" not in heir.ctl("org", "ls")
    wait_for(lambda: inside.unit(old, "space-postgresql")["ActiveState"] == "inactive", "the old server to retire")
