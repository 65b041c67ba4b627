"""space-hostd has its launchers start VMMs, side by side."""

from contextlib import ExitStack

from tests.harness import inside


def test_a_launch_that_is_held_up_delays_no_other(node, api):
    sandboxes = [api.create(), api.create()]
    for sandbox in sandboxes:
        sandbox.act("suspend")
    inside.stocked(node)

    # With all of them stopped, each wake takes a launcher of its own. Then all but one go on.
    with ExitStack() as everything:
        holds = [everything.enter_context(ExitStack()) for _ in inside.launchers(node)]
        for hold, pid in zip(holds, inside.launchers(node), strict=True):
            hold.enter_context(inside.stopped_process(node, pid))
        for sandbox in sandboxes:
            sandbox.begin("wake")
        for sandbox in sandboxes:
            api.wait_for(lambda sandbox=sandbox: sandbox.state != "suspended", "the wake to begin")
        assert [inside.vmm_pid(node, sandbox) for sandbox in sandboxes] == [None, None]

        for hold in holds[1:]:
            hold.close()
        api.wait_for(lambda: "running" in [sandbox.state for sandbox in sandboxes], "one of the wakes")
    assert [sandbox.sh("echo awake") for sandbox in sandboxes] == ["awake"] * 2


def test_a_wake_outlasts_the_death_of_the_launchers(node, sandbox):
    sandbox.sh("echo kept > /dev/shm/memory")
    sandbox.act("suspend")
    before = inside.launchers(node)
    node.run(f"kill -KILL {' '.join(map(str, before))}")

    assert sandbox.sh("cat /dev/shm/memory") == "kept"
    assert len(set(inside.launchers(node)) - set(before)) == len(before)
