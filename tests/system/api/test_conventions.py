"""What holds for every route: request IDs, idempotency keys and pages."""

import json

from tests.harness.client import Command, Sandbox, refused, unique
from tests.harness.wait import parallel

CREATE = {"template": "seed", "name": "once"}


def keyed():
    return {"Idempotency-Key": unique("key")}


def ids(handle):
    return handle["sandbox_id"], handle["operation_id"]


def test_request_id_is_the_callers_when_it_is_harmless(api):
    def answer(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return api.request("GET", "/v1/status", headers=headers).headers["x-request-id"]

    assert answer(x_request_id="a.B:c-1", x_correlation_id="other") == "a.B:c-1"
    assert answer(x_correlation_id="other") == "other"
    made = [answer(), answer(), answer(x_request_id="has space"), answer(x_request_id="x" * 129)]
    assert all(value.startswith("req_") for value in made)
    assert len(set(made)) == len(made)


def test_other_spellings_of_a_path(shared):
    assert shared.api.get(f"/api{shared.path}")["id"] == shared.id
    assert shared.api.get(f"/v1/sandboxes/sbx_{shared.uuid.upper()}")["id"] == shared.id


def test_idempotency_key_is_required_and_checked(shared):
    for method, path, body in [
        ("POST", "/v1/sandboxes", CREATE),
        ("POST", f"{shared.path}:pause", None),
        ("POST", f"{shared.path}/commands", {"command": ["true"]}),
        ("PATCH", shared.path, {"metadata": {}}),
        ("DELETE", shared.path, None),
    ]:
        for key in (None, "k" * 1025, "caf\xe9"):
            refused(shared.api.request(method, path, body, headers={"Idempotency-Key": key}), 400)
    assert shared.api.sandbox_ids() == [shared.id]
    assert shared.state == "running"


def test_repeated_create_makes_one_sandbox(api):
    key = keyed()
    handles = parallel(
        lambda _: api.call("POST", "/v1/sandboxes", CREATE, headers=key, status=202), range(8), workers=8
    )
    assert len({ids(handle) for handle in handles}) == 1

    # The parsed request counts, not its bytes.
    respelled = json.dumps(dict(reversed(CREATE.items())), indent=4)
    headers = key | {"Content-Type": "application/json"}
    again = api.call("POST", "/v1/sandboxes", data=respelled, headers=headers, status=202)
    assert ids(again) == ids(handles[0])

    changed = api.request("POST", "/v1/sandboxes", CREATE | {"name": "twice"}, headers=key)
    refused(changed, 409, "idempotency_conflict")
    api.complete(again)
    assert api.sandbox_ids() == [again["sandbox_id"]]


def test_key_is_scoped_to_organization_and_route(api, shared):
    key = keyed()
    mine = api.call("POST", "/v1/sandboxes", CREATE, headers=key, status=202)
    theirs = shared.api.call("POST", "/v1/sandboxes", CREATE, headers=key, status=202)
    assert mine["sandbox_id"] != theirs["sandbox_id"]
    shared.api.complete(theirs)
    other = Sandbox(shared.api, theirs["sandbox_id"])

    paused = shared.api.call("POST", f"{other.path}:pause", headers=key, status=202)
    assert shared.api.complete(paused)["kind"] == "pause_sandbox"
    refused(shared.api.request("POST", f"{shared.path}:pause", headers=key), 409, "idempotency_conflict")
    other.delete()


def test_refused_request_does_not_use_up_its_key(api):
    key = keyed()
    refused(api.request("POST", "/v1/sandboxes", {"template": "missing"}, headers=key), 404)
    api.complete(api.call("POST", "/v1/sandboxes", CREATE, headers=key, status=202))


def test_delete_replays_after_the_sandbox_is_gone(api, sandbox):
    key = keyed()
    first = api.call("DELETE", sandbox.path, headers=key, status=202)
    api.complete(first)
    assert ids(api.call("DELETE", sandbox.path, headers=key, status=202)) == ids(first)
    refused(api.request("DELETE", sandbox.path), 404, "not_found")


def test_command_replay_replaces_the_token_and_runs_once(api, sandbox):
    key = keyed()
    request = ("POST", f"{sandbox.path}/commands", {"command": ["sh", "-c", "echo ran >> log"]})

    def create():
        handle = api.call(*request, headers=key, status=201)
        return Command(sandbox, handle["session_id"], handle["attach"]["token"])

    first, second = create(), create()
    assert first.id == second.id
    assert first.attach().status == 401
    assert second.collect().code == 0
    assert create().collect().code == 0
    assert sandbox.sh("cat log") == "ran"

    api.call("DELETE", first.session_path)
    refused(api.request(*request, headers=key), 409, "conflict", reason="session_ended")


def test_sandbox_pages_are_newest_first_and_stable(api):
    created = [api.create() for _ in range(3)]
    newest_first = [sandbox.id for sandbox in reversed(created)]
    assert [item["id"] for item in api.items("/v1/sandboxes", limit=1)] == newest_first
    for limit in (0, 1001, 65535):
        page = api.get("/v1/sandboxes", limit=limit)
        assert ([item["id"] for item in page["data"]], page["next_cursor"]) == (newest_first, None)

    # A cursor outlives the item it points at, and later arrivals shift nothing.
    cursor = api.get("/v1/sandboxes", limit=1)["next_cursor"]
    assert cursor.startswith("pc1_")
    created[-1].delete()
    api.create()
    assert [item["id"] for item in api.items("/v1/sandboxes", cursor=cursor)] == newest_first[1:]

    for collection in ("sessions", "processes", "transitions"):
        refused(api.request("GET", f"{created[0].path}/{collection}", params={"cursor": cursor}), 400)


def test_bad_page_queries(api):
    limits = [{"limit": value} for value in ("65536", "-1", "ten", "1.5", "9" * 30)]
    for params in [*limits, {"cursor": "pc1_AAAA.AAAA"}]:
        refused(api.request("GET", "/v1/sandboxes", params=params), 400, "invalid_request")
