"""Saved moments of a sandbox, and the ways back to them."""

import pytest

from tests.harness import guest, inside
from tests.harness.client import bare, refused, unknown_id
from tests.harness.spacectl import Spacectl


def wait_removed(node, api, checkpoint):
    api.wait_for(lambda: not inside.exists(node, f"{inside.POOL}/snapshots/{bare(checkpoint)}"), "its files to go")


@pytest.mark.vm
def test_rollback_brings_back_memory_and_files(api, sandbox):
    adder = guest.start_adder(sandbox)
    sandbox.sh("echo one >file")
    first = sandbox.checkpoint(label="first")
    assert guest.add(sandbox, 1) == 42
    sandbox.sh("echo two >file; touch new; sync")
    second = sandbox.checkpoint()
    later = sandbox.spawn("sleep 600")
    assert [(each["id"], each["label"], each["state"]) for each in sandbox.checkpoints()] == [
        (second, None, "ready"),
        (first, "first", "ready"),
    ]

    sandbox.roll_back("first", auto_restart=True)
    assert sandbox.state == "running"
    assert (guest.add(sandbox, 0), sandbox.sh("ls; cat file")) == (41, "file\none")
    assert [process["process_id"] for process in sandbox.processes()] == [adder.id]
    assert api.get(later.session_path)["state"] == "closed"

    sandbox.act("kill")
    sandbox.roll_back(second)
    assert sandbox.state == "suspended"
    assert (guest.add(sandbox, 0), sandbox.sh("ls; cat file")) == (42, "file\nnew\ntwo")


def test_the_disk_is_rolled_back_also_if_the_memory_never_runs(sandbox):
    sandbox.sh("echo old >file")
    checkpoint = sandbox.checkpoint()
    sandbox.sh("echo new >file; sync")
    sandbox.roll_back(checkpoint)
    sandbox.act("stop")
    sandbox.act("start")
    assert sandbox.sh("cat file") == "old"


def test_a_disk_checkpoint_has_files_alone(sandbox):
    sandbox.sh("echo old | tee file /dev/shm/file")
    checkpoint = sandbox.checkpoint(snapshot_type="disk")
    sandbox.sh("echo new >file")
    sandbox.roll_back(checkpoint)
    assert sandbox.state == "stopped"
    sandbox.roll_back(checkpoint, auto_restart=True)
    assert sandbox.sh("cat file; ls /dev/shm") == "old"


def test_a_sandbox_from_a_checkpoint_outlives_it(node, admin, api, sandbox):
    guest.start_adder(sandbox)
    checkpoint, unused = sandbox.checkpoint(), sandbox.checkpoint()
    origin = {"template": None, "snapshot_id": checkpoint}
    refused(admin.new_tenant().try_create(**origin), 404)
    copy = api.create(**origin)

    api.call("DELETE", f"{sandbox.path}/snapshots/{checkpoint}")
    refused(api.try_create(**origin), 404)
    sandbox.delete()
    wait_removed(node, api, unused)
    assert guest.add(copy, 1) == 42
    copy.act("suspend")
    wait_removed(node, api, checkpoint)
    assert guest.add(copy, 1) == 43


def test_periodic_checkpoints_push_out_only_their_own_kind(node, api, sandbox):
    named = sandbox.checkpoint(label="named", snapshot_type="disk")
    policy = {"interval": "1s", "keep": 2, "snapshot_type": "disk"}
    api.complete(api.call("POST", f"{sandbox.path}:enable_snapshots", policy, status=202))
    assert sandbox.get()["periodic_snapshots"] == policy
    seen = set()

    def periodic():
        ready = [each for each in sandbox.checkpoints() if each["state"] == "ready" and each["id"] != named]
        assert len(ready) <= 2
        seen.update(each["id"] for each in ready)
        return {each["id"] for each in ready}

    api.wait_for(periodic, "four checkpoints", until=lambda _: len(seen) >= 4)
    sandbox.act("disable_snapshots")
    kept = periodic()
    assert kept == set(sorted(seen)[-2:])
    assert sandbox.get()["periodic_snapshots"] is None
    assert api.get(f"{sandbox.path}/snapshots/named")["retention_tier"] is None
    wait_removed(node, api, min(seen))


def test_bad_requests_change_nothing(api, sandbox):
    checkpoint = sandbox.checkpoint(label="taken", snapshot_type="disk")
    other = api.create()
    for target, action, body, status in [
        (sandbox, "checkpoint", {"label": "taken"}, 409),
        (sandbox, "checkpoint", {"label": "a b"}, 400),
        (sandbox, "checkpoint", {"label": checkpoint}, 400),
        (sandbox, "checkpoint", {"snapshot_type": "some"}, 422),
        (sandbox, "rollback", {"snapshot_name": "missing"}, 404),
        (other, "rollback", {"snapshot_name": checkpoint}, 404),
        (sandbox, "enable_snapshots", {"interval": "soon"}, 400),
        (sandbox, "enable_snapshots", {"interval": "0s"}, 400),
        (sandbox, "enable_snapshots", {"keep": 0}, 400),
    ]:
        refused(api.request("POST", f"{target.path}:{action}", body), status)
    refused(api.try_create(snapshot_id=checkpoint), 400, field="snapshot_id")
    refused(api.try_create(template=None, snapshot_id=unknown_id(checkpoint.partition("_")[0])), 404)
    assert [each["id"] for each in sandbox.checkpoints()] == [checkpoint]
    assert (sandbox.state, other.state) == ("running", "running")


def test_spacectl_checkpoints_and_rolls_back(node, api, sandbox):
    with Spacectl(node.spacectl, node.url, api.key, timeout=api.patience) as ctl:
        sandbox.sh("echo old >/dev/shm/file")
        checkpoint = ctl.text("checkpoint", "create", sandbox.id, "--name", "good")
        assert ctl.text("checkpoint", "ls", sandbox.id).splitlines()[1].split()[:4] == [
            checkpoint,
            "good",
            "full",
            "ready",
        ]
        sandbox.sh("rm /dev/shm/file")
        ctl.text("rollback", sandbox.id, "good")
        assert sandbox.sh("cat /dev/shm/file") == ctl.text("run", "--from", checkpoint, "cat", "/dev/shm/file") == "old"

        ctl.text("checkpoint", "every", sandbox.id, "1h", "--last", "3")
        assert sandbox.get()["periodic_snapshots"] == {"interval": "3600s", "keep": 3, "snapshot_type": "full"}
        ctl.text("checkpoint", "every", sandbox.id, "never")
        ctl.text("checkpoint", "rm", sandbox.id, "good")
        assert (sandbox.get()["periodic_snapshots"], sandbox.checkpoints()) == (None, [])
