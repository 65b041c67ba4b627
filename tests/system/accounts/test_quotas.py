"""An organization's quotas and its rate limit."""

import time

import pytest

from tests.harness.accounts import new_key, organization_of, set_limits
from tests.harness.client import ADMIN, Client, refused
from tests.harness.wait import parallel


def over(response, quota):
    error = refused(response, 429, "quota_exceeded", quota=quota)
    assert error["retryable"] is False
    return error["message"]


@pytest.mark.parametrize(
    ("quota", "of_one"), [("sandboxes", 1), ("vcpu", 1), ("memory_mib", 512), ("storage_mib", 4096)]
)
def test_quota_refuses_every_way_to_one_more(admin, api, sandbox, quota, of_one):
    assert set_limits(admin, api, **{quota: 2 * of_one - 1})["used"][quota] == of_one
    assert f"quota is {2 * of_one - 1} " in over(api.try_create(), quota)
    over(api.request("POST", f"{sandbox.path}:fork", {}), quota)
    over(api.request("POST", "/v1/sandboxes:batch_create", {"sandboxes": [{"template": "seed"}]}), quota)
    e2b = Client(api.node, None).request("POST", "/sandboxes", {"templateID": "base"}, headers={"X-API-Key": api.key})
    assert (e2b.status_code, "quota" in e2b.text) == (429, True)
    assert api.sandbox_ids() == [sandbox.id]

    sandbox.delete()
    api.create()


def test_suspended_sandbox_gives_its_memory_up_and_must_get_it_back(admin, api, sandbox):
    set_limits(admin, api, memory_mib=512)
    sandbox.act("suspend")
    answer = api.get("/v1/limits")
    used = answer["used"]
    assert (answer["limits"], used["sandboxes"], used["vcpu"], used["memory_mib"]) == ({"memory_mib": 512}, 1, 0, 0)
    assert used["storage_mib"] == 4096 + used["storage"]["saved_memory_mib"]
    other = api.create()
    over(api.request("POST", f"{sandbox.path}:wake"), "memory_mib")
    assert sandbox.state == "suspended"
    other.delete()
    assert sandbox.sh("echo awake") == "awake"


def test_storage_counts_volumes_and_growth(admin, api, sandbox):
    set_limits(admin, api, storage_mib=4096 + 100)
    volume = api.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]
    over(api.request("POST", "/v1/volumes", {"size_mib": 64}), "storage_mib")
    over(api.request("PATCH", f"/v1/volumes/{volume}", {"size_mib": 101}), "storage_mib")
    over(api.request("POST", f"{sandbox.path}:grow_disk", {"disk_mib": 4096 + 37}), "storage_mib")
    api.complete(api.call("POST", f"{sandbox.path}:grow_disk", {"disk_mib": 4096 + 36}, status=202))


def test_racing_creates_stay_within_the_quota(admin, api):
    set_limits(admin, api, sandboxes=2)
    statuses = parallel(lambda _: api.try_create().status_code, range(8), workers=8)
    assert sorted(statuses) == [202] * 2 + [429] * 6


def test_rate_limit_is_the_organizations(admin, api):
    second, stranger, organization = new_key(admin, api), admin.new_tenant(), organization_of(api)
    set_limits(admin, api, requests_per_second=1, request_burst=3)

    began = time.monotonic()
    answers = [client.request("GET", "/v1/status") for client in [api, second] * 10]
    passed = sum(answer.ok for answer in answers)
    assert all(answer.ok for answer in answers[:3])
    assert passed <= 3 + time.monotonic() - began
    refusal = next(answer for answer in answers if not answer.ok)
    assert refused(refusal, 429, "rate_limited")["retryable"]
    assert refusal.headers["Retry-After"] == "1"

    for path, method in [("/v2/sandboxes", "GET"), ("/mcp", "POST")]:
        statuses = {
            Client(api.node, None).request(method, path, headers={"X-API-Key": api.key}).status_code for _ in range(10)
        }
        assert 429 in statuses, path
    stranger.get("/v1/status")
    time.sleep(1)
    api.get("/v1/status")

    admin.call("PUT", f"{ADMIN}/organizations/{organization}/limits", {})
    assert all(api.request("GET", "/v1/status").ok for _ in range(10))


def test_bad_limits_change_nothing(admin, api):
    path = f"{ADMIN}/organizations/{organization_of(api)}/limits"
    admin.call("PUT", path, {"vcpu": 3})
    for body in ({"vcpu": -1}, {"request_burst": 5}, {"vcpus": 1}, {"requests_per_second": 0}):
        assert admin.request("PUT", path, body).status_code in (400, 422), body
    refused(api.request("PUT", path, {}), 403)
    assert admin.get(path)["limits"] == {"vcpu": 3}
