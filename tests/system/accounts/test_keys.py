"""Organizations, API keys, and the wall between organizations."""

import hashlib
import re

import pytest

from tests.harness import inside
from tests.harness.client import ADMIN, Client, refused, unique, unknown_id

KEYS = f"{ADMIN}/api-keys"
ORGANIZATIONS = f"{ADMIN}/organizations"


def test_organization_names_are_unique(admin):
    name = unique("org")
    created = admin.call("POST", ORGANIZATIONS, {"name": name}, status=201)
    assert created["id"].startswith("org_")
    assert created["name"] == name
    refused(admin.request("POST", ORGANIZATIONS, {"name": name}), 409, "conflict")
    assert [item for item in admin.items(ORGANIZATIONS) if item["name"] == name] == [created]


def test_key_is_shown_once_and_stored_as_a_hash(node, admin):
    created = admin.call("POST", KEYS, {"name": unique("key")}, status=201)
    secret = created.pop("key")
    assert re.fullmatch("e2b_[0-9a-f]{40}", secret)
    assert created["role"] == "user"
    assert secret.startswith(created["prefix"])
    assert len(created["prefix"]) <= len(secret) // 2
    assert created in admin.items(KEYS, limit=2)

    Client(node, secret).get("/v1/sandboxes")
    stored = inside.sql(node, "SELECT k::text FROM api_keys k")
    assert hashlib.sha256(secret.encode()).hexdigest() in stored
    assert secret[4:] not in stored
    assert secret[4:] not in inside.output(node, "journalctl -o cat -n 2000")


def test_deleted_key_stops_working_at_once(node, admin):
    created = admin.call("POST", KEYS, {"name": unique("key")}, status=201)
    client = Client(node, created["key"])
    client.get("/v1/sandboxes")
    assert admin.call("DELETE", f"{KEYS}/{created['id']}") == {"ok": True}
    refused(client.request("GET", "/v1/sandboxes"), 401, "unauthorized")
    refused(admin.request("DELETE", f"{KEYS}/{created['id']}"), 404, "not_found")


def test_last_admin_key_cannot_be_deleted(node, admin):
    second = admin.call("POST", KEYS, {"name": unique("key"), "role": "admin"}, status=201)
    Client(node, second["key"]).call("DELETE", f"{KEYS}/{second['id']}")
    (last,) = (key for key in admin.items(KEYS) if key["role"] == "admin")
    refused(admin.request("DELETE", f"{KEYS}/{last['id']}"), 412, "failed_precondition")


def test_user_key_is_kept_out_of_admin_routes(admin, api):
    key_id = admin.items(KEYS)[0]["id"]
    for method, path, body in [
        ("GET", ORGANIZATIONS, None),
        ("POST", ORGANIZATIONS, {"name": unique("org")}),
        ("GET", KEYS, None),
        ("POST", KEYS, {"name": unique("key"), "role": "admin"}),
        ("DELETE", f"{KEYS}/{key_id}", None),
    ]:
        refused(api.request(method, path, body), 403, "forbidden")
    assert not {"capacity", "allocated"} & set(api.node_status())
    assert {"capacity", "allocated"} <= set(admin.node_status())


def test_bad_key_requests_are_refused(admin):
    refused(admin.request("POST", KEYS, {}), 422, field="name")
    refused(admin.request("POST", KEYS, {"name": "x", "role": "owner"}), 422, field="role")
    refused(admin.request("POST", KEYS, {"name": "x", "organization_id": unknown_id("org")}), 404)


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer e2b_" + "0" * 40, "Bearer nonsense", "Basic eDp5"])
def test_bad_credentials_get_401(admin, header):
    for path in ("/v1/sandboxes", "/v1/status", KEYS):
        refused(admin.request("GET", path, headers={"Authorization": header}), 401, "unauthorized")


def test_another_organization_sees_404_for_everything(admin, api, sandbox):
    command = sandbox.spawn("sleep 600")
    operation = f"/v1/operations/{sandbox.patch(metadata={'owner': 'me'})['id']}"
    before = (sandbox.get(), sandbox.transitions(), api.items(f"{sandbox.path}/sessions"))

    readable = ("stats", "transitions", "network-policy", "sessions", "processes")
    streams = ("metrics-stream", "lifecycle-events")
    actions = ("pause", "suspend", "wake", "resume", "restore", "start", "stop", "kill")
    attempts = [
        *(("GET", f"{sandbox.path}/{name}", None) for name in readable + streams),
        *(("POST", f"{sandbox.path}:{action}", None) for action in actions),
        ("GET", sandbox.path, None),
        ("PATCH", sandbox.path, {"metadata": {}}),
        ("POST", f"{sandbox.path}:set_timeout", {"timeout": "1s"}),
        ("POST", f"{sandbox.path}/commands", {"command": ["true"]}),
        ("POST", f"{sandbox.path}/process-sessions", {"command": ["true"]}),
        ("GET", command.session_path, None),
        ("POST", f"{command.session_path}:attach", None),
        ("DELETE", command.session_path, None),
        ("GET", command.process_path, None),
        ("POST", f"{command.process_path}:signal", {"signal": 9}),
        ("POST", f"{command.process_path}:kill", None),
        ("GET", operation, None),
        ("GET", f"{operation}/events", None),
        ("DELETE", sandbox.path, None),
    ]
    stranger = admin.new_tenant()
    for method, path, body in attempts:
        refused(stranger.request(method, path, body), 404, "not_found")
    with stranger.stream(f"{operation}/events") as stream:
        assert stream.status == 404
    assert stranger.sandbox_ids() == []

    # Nor may the wording tell a sandbox that exists from one that does not.
    missing = unknown_id("sbx")
    real = refused(stranger.request("GET", sandbox.path), 404)["message"]
    absent = refused(stranger.request("GET", f"/v1/sandboxes/{missing}"), 404)["message"]
    assert real.replace(sandbox.id, missing) == absent

    assert (sandbox.get(), sandbox.transitions()) == before[:2]
    assert [session["id"] for session in api.items(f"{sandbox.path}/sessions")] == [before[2][0]["id"]]
    assert [process["process_id"] for process in sandbox.processes()] == [command.id]


def test_own_sandbox_gives_no_way_to_a_foreign_session(shared, api, sandbox):
    foreign = shared.spawn("sleep 600")
    for method, tail in [
        ("GET", f"sessions/{foreign.id}"),
        ("POST", f"sessions/{foreign.id}:attach"),
        ("DELETE", f"sessions/{foreign.id}"),
        ("GET", f"processes/{foreign.id}"),
        ("POST", f"processes/{foreign.id}:kill"),
    ]:
        refused(api.request(method, f"{sandbox.path}/{tail}"), 404, "not_found")
    assert [process["process_id"] for process in shared.processes()] == [foreign.id]
