"""Running, paused, suspended, stopped and deleted: what each keeps, and the reasons on record."""

import time
from itertools import pairwise

import pytest

from tests.harness import guest, inside
from tests.harness.client import refused
from tests.harness.wait import parallel

pytestmark = pytest.mark.vm

# The count lives in the shell's memory, so a gap or a restart in the file shows that memory was lost.
COUNTER = "i=0; while [ $i -lt 9999 ]; do i=$((i + 1)); echo $i >> count; sleep 0.3; done"

AWAIT_VMM = "until read -r pid < {procs} || ((SECONDS > 60)); do sleep 0.005; done 2>/dev/null; "
STOP_ONCE_CONNECTED = """
until [[ $(</proc/$pid/net/tcp) == *":C33E 01 "* ]] || ((SECONDS > 60)); do :; done
kill -STOP "$pid"; echo "$pid"
"""  # C33E is the agent's port, and 01 is ESTABLISHED.
STUTTER = 'for ((i = 0; i < 1000; i++)); do kill -STOP "$pid"; sleep 0.002; kill -CONT "$pid"; sleep 0.002; done'


def count(sandbox):
    values = [int(line) for line in sandbox.sh("cat count 2>/dev/null || true").split()]
    assert values == list(range(1, len(values) + 1))
    return len(values)


def assert_counter_advances(sandbox):
    start = count(sandbox)
    sandbox.api.wait_for(lambda: count(sandbox) > start, "the counter to advance")


def assert_clock_is_right(node, sandbox):
    command = sandbox.command(["date", "+%s.%N"])
    earliest = inside.clock(node)
    guest = float(command.collect().stdout)
    assert earliest - 1 <= guest <= inside.clock(node) + 1


def test_paused_sandbox_keeps_its_vm_and_makes_no_progress(node, api, sandbox):
    busy = sandbox.spawn("while :; do :; done", timeout="10m")
    pid = inside.vmm_pid(node, sandbox)

    def assert_burns_cpu():
        start = inside.cpu_ticks(node, pid)
        api.wait_for(lambda: inside.cpu_ticks(node, pid) > start + 30, "the guest to use its CPU")

    assert_burns_cpu()
    sandbox.act("pause")
    assert (sandbox.state, inside.vmm_pid(node, sandbox)) == ("paused", pid)
    assert inside.cpu_ticks_during(node, pid, seconds=3) <= 5

    sandbox.act("resume")
    assert (sandbox.state, inside.vmm_pid(node, sandbox)) == ("running", pid)
    assert_burns_cpu()
    busy.kill()
    assert_clock_is_right(node, sandbox)


def test_memory_and_unsynced_files_survive_rounds_of_suspend(node, sandbox):
    counter = sandbox.spawn(COUNTER)
    total = 20
    for number in range(1, total + 1):
        # Memory that only this round dirtied, and that every later snapshot must still hold.
        sandbox.sh(f"head -c 256K /dev/urandom > /dev/shm/{number}; cksum /dev/shm/{number} >> sums")
        sandbox.sh(f"echo {number} >> rounds")
        pid = inside.vmm_pid(node, sandbox)
        sandbox.act("suspend")
        assert sandbox.state == "suspended"
        assert inside.vmm_pid(node, sandbox) is None
        assert not inside.exists(node, f"/proc/{pid}/exe")
        sandbox.act("wake" if number % 2 else "restore")
        assert_clock_is_right(node, sandbox)

    assert sandbox.sh("cat rounds").split() == [str(number) for number in range(1, total + 1)]
    assert sandbox.sh(f"cksum $(seq -f /dev/shm/%g {total})") == sandbox.sh("cat sums")
    assert_counter_advances(sandbox)
    assert [process["process_id"] for process in sandbox.processes()] == [counter.id]


def test_edits_survive_every_pause_not_just_the_first(sandbox):
    for number in range(1, 11):
        sandbox.sh(f"echo {number} >> rounds")
        sandbox.act("pause")
    assert sandbox.sh("cat rounds").split() == [str(number) for number in range(1, 11)]


def test_sandboxes_survive_a_restart_of_the_node(node, api):
    suspended, running = api.create(), api.create()
    for sandbox in (suspended, running):
        sandbox.spawn(COUNTER)
        sandbox.sh(f"echo {sandbox.id} > unsynced")
    suspended.act("suspend")

    node.restart()
    node.wait_ready()

    assert (suspended.state, suspended.reason_for("suspended")) == ("suspended", "requested")
    running.wait_state("running")
    assert (running.reason_for("suspended"), running.reason_for("running")) == ("node_shutdown", "node_started")
    for sandbox in (suspended, running):
        sandbox.act("wake")
        assert_clock_is_right(node, sandbox)
        assert sandbox.sh("cat unsynced") == sandbox.id
        assert_counter_advances(sandbox)


def test_clones_of_one_snapshot_draw_different_random_bytes(node, api):
    def first_draw(_):
        sandbox = api.create()
        drawn = sandbox.sh(["od", "-An", "-N16", "-tx8", "/dev/urandom"])
        # The kernel's start time in its own clock is fixed at boot, so it tells clones from fresh boots.
        origin = sandbox.sh("cut -d' ' -f22 /proc/1/stat; ls /home/user | wc -l; touch marker")
        sandbox.delete()
        return drawn, origin

    total = 20
    drawn, origins = zip(*parallel(first_draw, range(total), workers=2), strict=True)
    assert len(set(drawn)) == total
    assert len(set(origins)) == 1, "they are not clones of one clean snapshot"


def test_stop_keeps_the_disk_and_drops_memory(node, api):
    sandbox = api.create(env={"KEPT": "yes"})
    sandbox.spawn("sleep 600")
    sandbox.sh("echo unsynced > file")
    sandbox.act("stop")
    assert (sandbox.state, inside.vmm_pid(node, sandbox)) == ("stopped", None)
    wake = f"POST {sandbox.path}:start"
    refused(sandbox.try_command(), 409, "conflict", reason="sandbox_not_running", state="stopped", wake=wake)

    sandbox.act("start")
    assert sandbox.sh('cat file; echo "$KEPT"') == "unsynced\nyes"
    assert sandbox.processes() == []
    assert_clock_is_right(node, sandbox)


def boot_disturbed(node, sandbox, disturbance):
    """The disturbance is a script, which has the new VMM in $pid."""
    sandbox.act("stop")
    script = AWAIT_VMM.format(procs=f"{inside.cgroup(sandbox)}/cgroup.procs") + disturbance
    # On an emulated node, the thousands of processes that a disturbance starts take minutes.
    steps = [lambda: node.run(script, timeout=600), lambda: (time.sleep(1), sandbox.act("start"))]
    parallel(lambda step: step(), steps)


def test_boot_whose_vmm_dies_is_tried_again(node, sandbox):
    sandbox.sh("echo kept > file")
    boot_disturbed(node, sandbox, 'sleep 1; kill -KILL "$pid"')
    assert sandbox.sh("cat file") == "kept"
    assert f"{sandbox.uuid} exited as its guest booted" in inside.output(node, "journalctl -o cat -u space-worker")


def test_restore_whose_vmm_dies_during_a_call_to_the_agent_is_tried_again_at_once(node, api, sandbox):
    counter = sandbox.spawn(COUNTER)
    script = AWAIT_VMM.format(procs=f"{inside.cgroup(sandbox)}/cgroup.procs") + STOP_ONCE_CONNECTED

    def wake_with_a_stopped_vmm():
        sandbox.act("suspend")
        steps = [lambda: inside.output(node, script), lambda: (time.sleep(1), sandbox.begin("wake"))[1]]
        pid, handle = parallel(lambda step: step(), steps)
        time.sleep(2)
        if sandbox.state == "restoring":
            return pid, handle
        node.run(f"kill -CONT {pid}")  # The agent had answered already.
        return None

    pid, handle = api.wait_for(wake_with_a_stopped_vmm, "a wake to be caught")
    node.run(f"kill -KILL {pid}")
    api.complete(handle)

    assert [process["process_id"] for process in sandbox.processes()] == [counter.id]
    assert_counter_advances(sandbox)
    retry = f"{sandbox.uuid} exited as its guest was restored; trying again. The failure was: the guest's agent is gone"
    assert retry in inside.output(node, "journalctl -o cat -u space-worker")


def test_no_timer_tick_can_reach_a_booting_guest_as_an_exception(sandbox):
    """With all of its lines masked, the PIC that nobody has programmed never raises vector 0."""
    if sandbox.get()["driver"] != "qemu":
        pytest.skip("this node's guests are not emulated")
    sandbox.act("stop")
    sandbox.act("start")
    assert sandbox.sh(guest.python("pic_mask.py"), user="root") == "0xff"


def test_guest_boots_and_keeps_time_on_a_host_that_keeps_preempting_it(node, sandbox):
    boot_disturbed(node, sandbox, STUTTER)

    assert sandbox.sh("dmesg | grep -c 'TSC unstable' || true", user="root") == "0"
    time.sleep(5)
    assert_clock_is_right(node, sandbox)


def test_action_whose_goal_holds_succeeds_and_records_nothing(sandbox):
    for first, repeats in [
        (None, ("wake", "resume", "restore", "start")),
        ("pause", ("pause",)),
        ("suspend", ("suspend",)),
        ("stop", ("stop", "kill")),
    ]:
        if first:
            sandbox.act(first)
        before = sandbox.transitions()
        for action in repeats:
            sandbox.act(action)
        assert sandbox.transitions() == before


def test_transitions_form_a_chain_with_reasons(api, sandbox):
    operations = [sandbox.act(action)["id"] for action in ("pause", "resume", "suspend")]
    sandbox.sh("true")
    steps = api.items(f"{sandbox.path}/transitions", limit=2)

    assert steps[0]["from_state"] is None
    for earlier, later in pairwise(steps):
        assert earlier["sequence"] < later["sequence"]
        assert earlier["to_state"] == later["from_state"]
    assert all(step["reason"] for step in steps)
    rests = [step for step in steps if step["to_state"] in ("running", "paused", "suspended")]
    assert [(step["to_state"], step["reason"]) for step in rests] == [
        ("running", "requested"),
        ("paused", "requested"),
        ("running", "requested"),
        ("suspended", "requested"),
        ("running", "access"),
    ]
    assert [step["operation_id"] for step in rests[1:4]] == operations
    assert sandbox.get()["state_reason"] == "access"


@pytest.mark.parametrize("action", [None, "pause", "suspend", "kill"])
def test_delete_from_any_state_leaves_nothing(node, api, action):
    def stored():
        names = inside.output(node, f"cd {inside.POOL} && ls machines snapshots").split()
        return set(names) - set(inside.spares(node))

    before = stored()
    sandbox = api.create()
    if action:
        sandbox.act(action)
    assert sandbox.uuid in stored() - before
    sandbox.delete()
    refused(api.request("GET", sandbox.path), 404, "not_found")
    refused(sandbox.try_command(), 404, "not_found")
    assert api.sandbox_ids() == []
    assert not inside.exists(node, inside.cgroup(sandbox))
    api.wait_for(stored, "the files to go", until=lambda now: now <= before)


def test_dead_vmm_stops_the_sandbox_and_keeps_its_disk(node, sandbox):
    sandbox.sh("echo kept > file; sync")
    node.run(f"kill -KILL {inside.vmm_pid(node, sandbox)}")
    sandbox.wait_state("stopped")
    record = sandbox.get()
    assert record["state_reason"] == "vm_exited"
    assert record["state_message"]
    sandbox.act("wake")
    assert sandbox.sh("cat file") == "kept"


def test_guest_reboot_stops_the_sandbox(sandbox):
    sandbox.spawn("sleep 1; echo b > /proc/sysrq-trigger", user="root")
    sandbox.wait_state("stopped")
    assert sandbox.reason_for("stopped") == "vm_exited"


def test_unusable_snapshot_boots_from_the_disk_and_says_so(node, sandbox):
    sandbox.spawn("sleep 600")
    sandbox.sh("echo unsynced > file")
    sandbox.act("suspend")
    snapshot = inside.sql(node, f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.uuid}'")
    path = f"{inside.POOL}/snapshots/{snapshot}"
    node.run(f"test -s {path}/vmstate && echo junk > {path}/vmstate")

    sandbox.act("wake")
    assert sandbox.get()["state_reason"] == "memory_not_restored"
    assert sandbox.sh("cat file") == "unsynced"
    assert sandbox.processes() == []
