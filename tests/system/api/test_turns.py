"""Organizations take turns, and what a client leaves behind is closed. `make bench` measures the latencies."""

import pytest

from tests.harness import builds, inside
from tests.harness.crowd import request_bytes
from tests.harness.egress import largest_policy

ENDLESS = builds.recipe("seed", "sleep 9999")
QUEUED = "The build is queued until the node has a slot for it"


def test_builds_say_that_they_are_queued_and_a_neighbour_does_not_wait_for_them(node, admin, api):
    slots = max(int(inside.output(node, "getconf _NPROCESSORS_ONLN")) // 2, 2)
    if slots > 4:
        pytest.skip(f"filling this machine's {slots} build slots takes too long")

    running = []
    for _ in range(slots):
        running.append(builds.start(api, "endless", recipe=ENDLESS))
        assert api.get(running[-1].path)["state"] == "running"
    queued = builds.start(api, "endless", dockerfile="FROM template://missing")
    (line,) = api.items(f"{queued.path}/log")
    assert (line["step"], line["message"]) == ("queue", QUEUED)

    neighbour = admin.new_tenant()
    assert QUEUED not in builds.start(neighbour, "quick", dockerfile="FROM template://missing").failed().log
    neighbour.delete_all()

    states = [(build["state"], build["queued"]) for build in api.items("/v1/templates/endless/builds")]
    assert states == [("pending", True)] + [("running", False)] * slots
    assert api.get(queued.path.removeprefix("/v1") + "/status")["status"] == "waiting"

    for build in running:
        api.call("DELETE", build.path)
    assert queued.failed().log[0] == QUEUED
    assert (queued.result["queued"], queued.result["failed_step"]) == (False, "base")


def test_the_session_of_a_command_is_closed_when_it_ends_with_no_client(shared):
    api = shared.api
    command = shared.spawn("echo one; until [ -e /tmp/go ]; do sleep 0.2; done; echo two")
    endless = shared.spawn("sleep 9999")

    shared.sh("touch /tmp/go")
    api.wait_for(lambda: api.get(command.session_path)["state"], "the close", until=lambda state: state == "closed")
    assert command.collect().stdout == b"one\ntwo\n"
    assert api.get(endless.session_path)["state"] == "open"
    endless.kill()


def test_a_sandbox_with_the_largest_policy_keeps_it_whole_in_a_fork(api):
    """Large documents are parsed and written on threads, and most calls leave the policy in the database."""
    policy = largest_policy()
    parent = api.create(network_policy=policy)
    assert parent.sh("echo hello") == "hello"
    (child,) = parent.fork()
    assert api.get(f"{child.path}/network-policy")["egress"] == policy["egress"]


def test_a_target_that_is_far_too_long_gets_a_status(crowd):
    assert crowd.status(request_bytes("GET", "/" + "x" * 1_000_000)) == 414
