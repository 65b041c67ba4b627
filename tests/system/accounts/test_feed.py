"""An organization's events, and its usage."""

import time

import pytest

from tests.harness import builds, inside
from tests.harness.accounts import organization_of
from tests.harness.client import ADMIN, refused
from tests.harness.wait import parallel

MEASURES = ("vcpu_seconds", "memory_mib_seconds", "storage_mib_seconds")


def test_feed_has_every_change_of_state_once_and_in_order(admin, api):
    def live(_):
        sandbox = api.create(name="watched")
        for action in ("pause", "resume"):
            sandbox.act(action)
        states = [step["to_state"] for step in sandbox.transitions()]
        sandbox.delete()
        return sandbox.id, [*states, "deleting", "deleted"]

    with api.stream("/v1/events") as stream:
        stream.through("attached")
        expected = dict(parallel(live, range(3)))
        streamed = [event for _ in expected for event in stream.through("sandbox.deleted")]

    listed = api.items("/v1/events", limit=5)
    assert [event.data for event in streamed] == listed
    assert [event.id for event in streamed] == list(range(1, len(listed) + 1))
    for sandbox, states in expected.items():
        assert [each["type"] for each in listed if each["data"]["sandbox_id"] == sandbox] == [
            f"sandbox.{state}" for state in states
        ]
    assert api.items("/v1/events", limit=5, newest_first="true") == listed[::-1]
    assert admin.new_tenant().items("/v1/events") == []


def test_stream_resumes_after_a_restart_of_the_api(node, api, sandbox):
    with api.stream("/v1/events") as stream:
        (attached,) = stream.through("attached")
    sandbox.act("pause")
    node.run("systemctl restart space-api")

    with api.stream("/v1/events", headers={"Last-Event-ID": str(attached.id)}) as stream:
        _, *missed = stream.through("sandbox.paused")
    assert [event.name for event in missed] == ["sandbox.pausing", "sandbox.paused"]
    assert api.items("/v1/events", after=attached.id) == [event.data for event in missed]
    for query in ("after=1000", "after=x", "newest_first=true&after=1", "newest_first=yes"):
        refused(api.request("GET", f"/v1/events?{query}"), 400)


def test_build_is_one_event_and_its_sandboxes_are_none(api):
    build = builds.start(api, "broken", recipe=builds.recipe("seed", "false")).failed()
    (event,) = api.items("/v1/events")
    assert (event["type"], event["data"]["job_id"]) == ("build.failed", build.result["job_id"])


def totals(records):
    return {name: sum(each[name] for each in records) for name in MEASURES}


def test_usage_matches_a_scripted_workload(admin, api):
    """The test's own clock brackets each step, so no speed is assumed."""
    moments = {}

    def step(name, action):
        began = time.time()
        result = action()
        moments[name] = began, time.time()
        time.sleep(1.5)
        return result

    def between(first, last):
        return moments[last][0] - moments[first][1], moments[last][1] - moments[first][0]

    sandbox = step("create", api.create)
    step("pause", lambda: sandbox.act("pause"))
    volume = step("volume", lambda: api.call("POST", "/v1/volumes", {"size_mib": 1000}, status=202)["target_id"])
    step("resume", lambda: sandbox.act("resume"))
    assert totals(api.items("/v1/usage"))["vcpu_seconds"] >= 3
    step("stop", lambda: sandbox.act("kill"))
    step("delete", sandbox.delete)
    step("no volume", lambda: api.call("DELETE", f"/v1/volumes/{volume}", status=202))

    expected = {
        "vcpu_seconds": [(1, between("create", "pause")), (1, between("resume", "stop"))],
        "memory_mib_seconds": [(512, between("create", "stop"))],
        "storage_mib_seconds": [(4096, between("create", "delete")), (1000, between("volume", "no volume"))],
    }
    used = totals(api.items("/v1/usage", interval="hour"))
    for name, spans in expected.items():
        least, most = (sum(size * span[end] for size, span in spans) for end in (0, 1))
        assert least <= used[name] <= most, name

    everyones = admin.items(f"{ADMIN}/usage", interval="month", limit=7)
    organization = organization_of(api)
    assert totals([each for each in everyones if each["organization_id"] == organization]) == pytest.approx(
        used, abs=0.01
    )
    assert api.items("/v1/usage", to="2001-01-01") == []
    refused(api.request("GET", "/v1/usage?from=2030-01-01T09:30:00Z"), 400, field="from")
    refused(api.request("GET", f"{ADMIN}/usage"), 403)


def test_usage_is_split_at_the_hours(node, api):
    inside.sql(
        node,
        f"""INSERT INTO changes (organization_id, vcpu, created_at) VALUES
        ('{organization_of(api)[4:]}', 2, date_trunc('hour', now()) - interval '150 minutes'),
        ('{organization_of(api)[4:]}', -2, date_trunc('hour', now()) - interval '45 minutes')""",
    )
    assert [each["vcpu_seconds"] for each in api.items("/v1/usage", interval="hour")][:4] == [3600, 7200, 1800, 0]
