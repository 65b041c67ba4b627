"""The drain at shutdown leaves no VM behind."""

from concurrent.futures import ThreadPoolExecutor

from tests.harness import inside


def test_the_drain_suspends_a_sandbox_whose_rollback_and_wake_is_queued(node, api, sandbox):
    checkpoint = sandbox.checkpoint()
    sandbox.act("suspend")
    queued = f"FROM operations WHERE sandbox_id = '{sandbox.uuid}' AND completed_at IS NULL"
    sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    draining = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

    with ThreadPoolExecutor(3) as background:
        # A lock on the operation's row keeps it queued until the drain has looked for what to suspend.
        with inside.stopped_process(node, inside.main_pid(node, "space-worker")):
            rollback = background.submit(sandbox.roll_back, checkpoint, auto_restart=True)
            api.wait_for(lambda: inside.sql(node, f"SELECT verb {queued}") == "rollback_and_wake", "the rollback")
            background.submit(inside.sql, node, f"BEGIN; SELECT {queued} FOR UPDATE; SELECT pg_sleep(20); COMMIT")
            api.wait_for(lambda: inside.sql(node, f"SELECT pid {sleeping}"), "the lock")
        try:
            drain = background.submit(inside.call_worker, node, "Drain")
            api.wait_for(
                lambda: inside.sql(node, draining) == "2" or not inside.sql(node, f"SELECT pid {sleeping}"),
                "the drain to wait for the sandbox",
            )
            inside.sql(node, f"SELECT pg_cancel_backend(pid) {sleeping}")
            rollback.result()
            drain.result()
            assert (sandbox.state, inside.vmm_pid(node, sandbox)) == ("suspended", None)
        finally:
            inside.call_worker(node, "Wake")
    sandbox.wait_state("running")


def test_the_estimate_of_a_drain_grows_with_the_sandboxes(node, api):
    before = inside.call_worker(node, "EstimateDrain")
    api.create()
    after = inside.call_worker(node, "EstimateDrain")
    assert (after["sandboxes"], after["most_mib"]) == (before["sandboxes"] + 1, before["most_mib"] + 512)
    assert 512 <= after["needed_mib"] <= after["most_mib"]
    assert after["seconds"] > 0
    assert after["room_mib"] > 0
