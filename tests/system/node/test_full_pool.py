"""A pool that runs out of room holds writers and refuses new work, and damages nothing."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.harness import builds, guest, inside, pool
from tests.harness.client import ADMIN, Client, refused
from tests.harness.wait import parallel

pytestmark = pytest.mark.vm

MIB = 2**20
VOLUME = {"size_mib": 1024, "mount": "/data"}
SAVE_MIB = 528  # What the save of a sandbox of the default size reserves.


def is_held(sandbox):
    return sandbox.get()["state_reason"] == "storage_full"


def await_hold(sandbox):
    sandbox.api.wait_for(lambda: is_held(sandbox), "the sandbox to be held")


def await_release(sandbox):
    sandbox.api.wait_for(lambda: not is_held(sandbox), "the sandbox to be released")


def await_low(node):
    anonymous = Client(node, None)
    return anonymous.wait_for(lambda: anonymous.request("GET", "/readyz"), "a 503", until=lambda answer: not answer.ok)


def gauge(admin, name):
    lines = admin.request("GET", "/metrics").text.splitlines()
    (value,) = (line.split()[-1] for line in lines if line.startswith(f"space_storage_{name}{{"))
    return int(value)


def assert_lacked_room(operation):
    assert (operation["state"], operation["terminal_error_code"]) == ("failed", "capacity_unavailable"), operation


def start_ledger(sandbox, *directories):
    return sandbox.spawn(guest.python("ledger.py", "write", *directories), through="stdout")


def begin_checkpoint(sandbox):
    return sandbox.api.call("POST", f"{sandbox.path}:checkpoint", {}, status=202)


def fill_memory(sandbox, name, mib):
    """Returns the checksums of all that is in the guest's memory alone."""
    script = f'$mib = substr "{name}" x 2**20, 0, 2**20; syswrite STDOUT, $mib for 1 .. {mib}'
    return sandbox.sh(f"cd /dev/shm; perl -e '{script}' >{name}; cksum *")


def snapshots(node):
    return set(inside.output(node, f"ls {inside.POOL}/snapshots").split())


def saved_files(sandbox):
    return [f"{inside.POOL}/machines/{sandbox.uuid}/saved-{part}" for part in ("vmstate", "memory")]


@pytest.fixture(autouse=True)
def room(node, api):
    with pool.restored(node):
        yield


def test_no_write_fails_when_all_room_vanishes_at_once(node, api):
    sandbox = api.create(volume_mounts=[VOLUME])
    places = ("/home/user", "/data")
    ledger = start_ledger(sandbox, *places)

    def is_frozen():
        return inside.output(node, f"cat {inside.cgroup(sandbox)}/cgroup.freeze") == "1"

    # space-hostd is stopped, so that it is not by looking in time that the node gets this right.
    with ledger.attach() as stream, ThreadPoolExecutor(1) as reader:
        events = reader.submit(list, stream)
        with inside.stopped_process(node, inside.main_pid(node, "space-hostd")):
            api.wait_for(lambda: pool.take_all(node) or is_frozen() or events.done(), "a write to meet the full pool")
        assert not events.done(), events.result()[-2:]
        await_hold(sandbox)

        pool.give_back(node)
        await_release(sandbox)
        sandbox.sh("sleep 1; touch /dev/shm/stop")

    result = ledger.collect()
    assert (result.code, result.stderr) == (0, b"")
    assert "error" not in sandbox.sh("dmesg | grep -iE 'vd[a-z]|ext4' | grep -v errors=; true", user="root").lower()
    sandbox.act("kill")
    sandbox.act("start")
    assert sandbox.sh(guest.python("ledger.py", "check", str(len(result.stdout.split())), *places)) == ""


def test_a_hold_is_reported_outlasts_restarts_and_allows_a_delete(node, admin, api):
    kept, doomed = api.create(), api.create(volume_mounts=[VOLUME])
    kept.sh("echo not synced >note")
    for each in (kept, doomed):
        start_ledger(each, "/home/user")
    api.wait_for(lambda: pool.take_all(node) or (is_held(kept) and is_held(doomed)), "both to be held")

    def assert_reported():
        described = kept.get()
        (ready,) = (each for each in described["conditions"] if each["condition_type"] == "ready")
        assert (described["state"], ready["status"], ready["reason"]) == ("running", "false", "storage_full")
        assert "storage is full" in described["state_message"]
        assert described in api.items("/v1/sandboxes")
        for response in (await_low(node), kept.try_command(), api.request("GET", f"{kept.path}/processes")):
            assert refused(response, 503, "capacity_unavailable", reason="storage_full")["retryable"]
        assert gauge(admin, "low") == 1
        assert gauge(admin, "held_vms") >= 2
        assert gauge(admin, "free_bytes") < gauge(admin, "reserve_bytes")

    assert_reported()
    node.run("systemctl kill -s KILL space-hostd space-worker; sleep 1; systemctl start space-hostd space-worker")
    api.wait_for(lambda: admin.node_status()["ready"], "the worker")
    assert_reported()

    # Each of these would lose what the guest has not synced, or wait for ever.
    pool.take_all(node)
    for action in ("stop", "suspend", "pause"):
        assert_lacked_room(api.outcome(kept.begin(action)))
    assert is_held(kept)
    doomed.delete()
    assert inside.vmm_pid(node, doomed) is None

    pool.give_back(node)
    await_release(kept)
    assert kept.sh("cat note") == "not synced"
    assert (gauge(admin, "low"), gauge(admin, "held_vms")) == (0, 0)
    about = [event["type"] for event in api.items("/v1/events") if event["data"].get("sandbox_id") == kept.id]
    assert sorted(kind for kind in about if kind in ("sandbox.held", "sandbox.released")) == [
        "sandbox.held",
        "sandbox.released",
    ]


def test_a_file_upload_that_a_hold_overtakes_is_refused_at_once(node, api, sandbox):
    start_ledger(sandbox, "/home/user")

    def pieces():
        yield bytes(MIB)
        api.wait_for(lambda: pool.take_all(node) or is_held(sandbox), "the hold")
        yield b"the end"

    response = api.request("PUT", f"{sandbox.path}/files:upload", params={"path": "/home/user/upload"}, data=pieces())
    refused(response, 503, "capacity_unavailable", reason="storage_full")


def test_the_fastest_grower_is_held_first_and_the_reserve_saves_it(node, api):
    hog, neighbour = api.create(), api.create()
    half = pool.reserve_mib(node) // 2
    pool.leave(node, half + 32)
    await_low(node)

    writer = hog.spawn("for i in $(seq 12); do head -c 4M /dev/zero >$i; sync; sleep 0.2; done; cat [0-9]* | wc -c")
    await_hold(hog)
    assert pool.free_mib(node) > half - 16
    assert neighbour.sh("head -c 1M /dev/urandom >small && sync && echo written") == "written"
    assert not is_held(neighbour)
    assert_lacked_room(api.outcome(api.begin_create(use_warm_pool=False)))
    assert_lacked_room(api.outcome(begin_checkpoint(neighbour)))

    hog.act("suspend")
    assert not is_held(hog)
    pool.give_back(node)
    hog.act("wake")
    assert int(writer.collect().stdout) == 12 * 4 * MIB


def test_saves_reserve_their_room_first_and_count_each_other(node, api):
    pair = [api.create(), api.create()]
    parallel(lambda each: fill_memory(each, "filler", 64), pair)
    inside.stocked(node)
    before = snapshots(node)

    pool.leave(node, pool.reserve_mib(node) + SAVE_MIB + 32)
    outcomes = parallel(lambda each: api.outcome(begin_checkpoint(each)), pair)
    assert sorted(outcome["state"] for outcome in outcomes) == ["failed", "succeeded"]
    (loser,) = (each for each, outcome in zip(pair, outcomes, strict=True) if outcome["state"] == "failed")
    assert len(snapshots(node) - before) == 1
    assert pool.free_mib(node) > pool.reserve_mib(node)

    pool.leave(node, SAVE_MIB)
    assert_lacked_room(api.outcome(loser.begin("suspend")))
    assert inside.output(node, f"stat -c %s {' '.join(saved_files(loser))}").split() == ["0", "0"]
    assert loser.sh("echo thawed") == "thawed"


def test_a_save_that_loses_its_room_leaves_nothing_and_the_next_is_whole(node, api, sandbox):
    # Firecracker's next save would hold only what changed after this one.
    fill_memory(sandbox, "early", 16)
    api.complete(begin_checkpoint(sandbox))
    checksums = fill_memory(sandbox, "late", 96)
    sandbox.sh("sync")
    before = snapshots(node)

    # Both VMMs begin with this file. The VMM is stopped as soon as it does, until the room is gone.
    vmstate, pid = saved_files(sandbox)[0], inside.vmm_pid(node, sandbox)
    ambush = f"""{pool.FILL}
        renice -n -20 $$; : >{vmstate}
        until [ -s {vmstate} ] || ((SECONDS > {node.patience})); do :; done
        kill -STOP {pid}; take_all; kill -CONT {pid}"""
    with ThreadPoolExecutor(1) as background:
        taking = background.submit(node.run, ambush, timeout=2 * node.patience)
        api.wait_for(lambda: inside.output(node, f"stat -c %s {vmstate}") == "0", "the ambush")
        assert_lacked_room(api.outcome(sandbox.begin("suspend")))
        taking.result()

    assert inside.output(node, f"stat -c %s {' '.join(saved_files(sandbox))}").split() == ["0", "0"]
    assert snapshots(node) <= before
    pool.give_back(node)
    await_release(sandbox)
    for _ in range(2):
        sandbox.act("suspend")
        sandbox.act("wake")
        assert sandbox.sh("cd /dev/shm; cksum *") == checksums


def test_an_upload_stops_at_the_reserve_and_leaves_nothing(node, api):
    def blobs():
        return set(inside.output(node, f"ls {inside.POOL}/blobs").split())

    pool.leave(node, pool.reserve_mib(node) + 48)
    builds.upload(api, bytes(8 * MIB))
    before = blobs()

    # This body declares no size, so the node may answer and hang up while the client still sends.
    with contextlib.suppress(requests.ConnectionError):
        refused(api.request("PUT", "/v1/blobs", data=iter([bytes(MIB)] * 64)), 503, "capacity_unavailable")
    assert blobs() <= before
    api.wait_for(lambda: pool.free_mib(node) > pool.reserve_mib(node) + 16, "the room to come back")


def test_a_backup_stops_at_the_reserve_and_leaves_nothing(node, admin):
    pool.leave(node, pool.reserve_mib(node) + 8)
    body = {"passphrase": "a long enough passphrase"}
    with admin.request("POST", f"{ADMIN}/node:backup", body, stream=True) as response:
        assert not response.ok, "the backup was made"
        refused(response, 503, "capacity_unavailable")
    assert inside.output(node, f"ls -A {inside.POOL} | grep '^[.]' || true") == ""
    admin.wait_for(lambda: admin.node_status()["ready"], "the worker")


def test_a_build_waits_for_room(node, api):
    script = "echo begun; for i in $(seq 20); do head -c 256K /dev/zero >/$i && sync /$i || exit 1; sleep 0.5; done"
    build = builds.start(api, "patient", recipe=builds.recipe("seed", script))
    api.wait_for(lambda: any(line["message"] == "begun" for line in api.items(f"{build.path}/log")), "the step")

    held = "SELECT count(*) FROM sandboxes WHERE api = 'build' AND held_since IS NOT NULL"
    api.wait_for(lambda: pool.take_all(node) or inside.sql(node, held) == "1", "the build to be held")
    pool.give_back(node)
    build.succeeded()


def test_no_vm_runs_without_its_unprivileged_write_guard(node, sandbox):
    sandbox.sh("echo kept >note; sync")
    guard = inside.status(node, inside.vmm_pid(node, sandbox))["TracerPid"]
    assert guard != "0"
    status = inside.status(node, guard)
    assert "0" not in (*status["Uid"].split(), *status["Gid"].split())
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")

    node.run(f"kill -KILL {guard}")
    sandbox.wait_state("stopped")
    sandbox.act("start")
    assert sandbox.sh("cat note") == "kept"
