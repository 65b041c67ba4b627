"""Operations, their order, and their event streams."""

from datetime import datetime

from tests.harness.client import Sandbox


def test_operation_record(api):
    handle = api.begin_create()
    operation = api.complete(handle)
    assert operation == api.get(f"/v1/operations/{handle['operation_id']}")
    assert (operation["id"], operation["kind"]) == (handle["operation_id"], "create_sandbox")
    assert (operation["target_type"], operation["target_id"]) == ("sandbox", handle["sandbox_id"])
    assert (operation["terminal_error_code"], operation["terminal_error"]) == (None, None)
    times = [datetime.fromisoformat(operation[f"{name}_at"]) for name in ("created", "started", "completed")]
    assert times == sorted(times)
    assert times[0].tzinfo is not None
    expected = {"type": "sandbox", "sandbox_id": handle["sandbox_id"], "state": "running", "action": None}
    assert expected.items() <= operation["result"].items()

    paused = Sandbox(api, handle["sandbox_id"]).act("pause")
    assert paused["kind"] == "pause_sandbox"
    assert (paused["result"]["state"], paused["result"]["action"]) == ("paused", "pause")


def test_events_as_pages_and_as_a_stream(api):
    handle = api.begin_create()
    path = f"/v1/operations/{handle['operation_id']}/events"
    with api.stream(path) as stream:
        streamed = [(event.id, event.name) for event in stream]
    assert [name for _, name in streamed] == ["operation.created", "operation.claimed", "operation.completed"]

    paged = api.items(path, limit=1)
    assert [(event["sequence"], event["event_type"]) for event in paged] == streamed
    assert {event["operation_id"] for event in paged} == {handle["operation_id"]}

    for index, (sequence, _) in enumerate(streamed):
        with api.stream(path, headers={"Last-Event-ID": str(sequence)}) as stream:
            assert [(event.id, event.name) for event in stream] == streamed[index + 1 :]


def test_slow_operation_is_followed_live_and_later_ones_wait_their_turn(api, sandbox):
    sandbox.act("kill")
    # A cold boot outlasts the two seconds that a request waits for its operation.
    handles = [sandbox.begin(action) for action in ("start", "pause", "resume")]
    with api.stream(f"/v1/operations/{handles[-1]['operation_id']}/events") as stream:
        assert list(stream)[-1].name == "operation.completed"

    operations = [api.complete(handle) for handle in handles]
    assert [operation["result"]["state"] for operation in operations] == ["running", "paused", "running"]
    times = [datetime.fromisoformat(op[name]) for op in operations for name in ("started_at", "completed_at")]
    assert times == sorted(times)


def test_bad_transition_fails_the_operation_and_changes_nothing(api, sandbox):
    sandbox.act("kill")
    for action in ("pause", "suspend", "resume", "restore"):
        handle = sandbox.begin(action)
        operation = api.outcome(handle)
        assert (operation["state"], operation["terminal_error_code"]) == ("failed", "conflict"), action
        assert operation["terminal_error"]
        events = api.items(f"/v1/operations/{handle['operation_id']}/events")
        assert events[-1]["event_type"] == "operation.failed"
        assert sandbox.state == "stopped"


def test_lifecycle_events_follow_all_operations_of_one_sandbox(api, sandbox):
    other = api.create()
    with api.stream(f"{sandbox.path}/lifecycle-events") as stream:
        unrelated = other.act("pause")["id"]
        mine = [sandbox.act(action)["id"] for action in ("pause", "resume")]
        seen = []
        for event in stream:
            seen.append((event.data["operation_id"], event.name))
            if seen[-1] == (mine[1], "operation.completed"):
                break
    assert [operation for operation, name in seen if name == "operation.completed"][-2:] == mine
    assert unrelated not in dict(seen)
