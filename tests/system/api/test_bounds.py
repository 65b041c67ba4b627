"""What a client can pile up on one sandbox has a bound. At the bound it gets 429, and its neighbour nothing."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from tests.harness import inside
from tests.harness.client import refused
from tests.harness.wait import parallel


def test_queued_operations(node, api, sandbox):
    # The first pause cannot end while the VMM is stopped.
    with inside.stopped_process(node, inside.vmm_pid(node, sandbox)):
        parallel(sandbox.begin, ["pause"] * 64, workers=64)
        refused(api.request("POST", f"{sandbox.path}:wake"), 429, "rate_limited")
        deletion = api.call("DELETE", sandbox.path, status=202)
    api.complete(deletion)


def test_calls_into_a_guest(node, api, sandbox):
    neighbour = api.create()
    with ThreadPoolExecutor(65) as pool, inside.stopped_process(node, inside.vmm_pid(node, sandbox)):
        calls = [pool.submit(api.request, "GET", f"{sandbox.path}/processes") for _ in range(65)]
        refused(next(as_completed(calls)).result(), 429, "rate_limited")
        assert neighbour.processes() == []
    assert sorted(call.result().status_code for call in calls) == [200] * 64 + [429]


def test_streams(api, sandbox):
    neighbour = api.create()
    path = f"{sandbox.path}/lifecycle-events"
    with ExitStack() as streams:
        assert {streams.enter_context(api.stream(path)).status for _ in range(512)} == {200}
        assert streams.enter_context(api.stream(path)).refusal["code"] == "rate_limited"
        assert neighbour.sh("echo served") == "served"
    api.wait_for(lambda: api.request("GET", path, stream=True).ok, "the closed streams to be forgotten")


def test_commands_that_nobody_attaches_to(api, sandbox):
    neighbour = api.create()
    waiting = parallel(sandbox.command, ["echo late"] * 1024)
    assert "use or revoke" in refused(sandbox.try_command(), 429, "rate_limited")["message"]
    assert neighbour.sh("echo served") == "served"

    assert waiting[0].collect().stdout == b"late\n"
    api.call("DELETE", waiting[1].session_path)
    assert [sandbox.try_command().status_code for _ in range(3)] == [201, 201, 429]
