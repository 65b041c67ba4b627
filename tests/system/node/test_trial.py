"""What the worker does for saved memory while a release is on trial. The appliance's tests do the real upgrade."""

from tests.harness import inside

FLAG = "/run/space/on-trial"


def check_saved_memory(node, saved_before):
    return inside.call_worker(node, "CheckSavedMemory", saved_before=saved_before)


def test_a_trial_wakes_a_copy_and_leaves_the_sandbox_alone(node, api, sandbox):
    sandbox.sh("echo in memory > /dev/shm/file")
    sandbox.act("suspend")
    snapshot = inside.sql(node, f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.uuid}'")
    copy = inside.output(node, "cat /var/lib/space/worker/node-id")

    assert check_saved_memory(node, "2000-01-01T00:00:00Z") == {"snapshot": None, "problem": None}
    assert check_saved_memory(node, "infinity")["snapshot"] == snapshot
    assert not inside.exists(node, f"{inside.POOL}/machines/{copy}")
    assert sandbox.state == "suspended"

    # The VM of a sandbox is recorded before it starts, so a wake that did not wait would raise the generation.
    generation = f"SELECT generation FROM sandboxes WHERE id = '{sandbox.uuid}'"
    before = inside.sql(node, generation)
    node.run(f"touch {FLAG}")
    try:
        wake = api.call("POST", f"{sandbox.path}:wake", status=202, headers={"Prefer": "wait=2"})
        assert inside.sql(node, generation) == before
    finally:
        node.run(f"rm {FLAG}")
    assert api.outcome(wake)["state"] == "succeeded"
    assert sandbox.sh("cat /dev/shm/file") == "in memory"
