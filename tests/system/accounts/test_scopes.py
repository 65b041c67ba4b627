"""A key does no more than its scopes allow, through any of the APIs, and nothing once it has expired.

Which scope allows which action is checked in tests/unit/api/test-authorize.c, and each route in test_every_route.py.
"""

import re
import time
from datetime import datetime

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key
from tests.harness.client import ADMIN, Client, refused, unique
from tests.harness.tokens import create_through_e2b, e2b_id


@pytest.fixture
def limited(admin, api):
    """Makes keys, and revokes them afterwards."""
    made = []

    def make(**fields):
        client = new_key(admin, api, **fields)
        made.append(client.get("/v1/whoami")["key_id"])
        return client

    yield make
    for key in made:
        admin.call("DELETE", f"{ADMIN}/api-keys/{key}")


def test_every_route_refuses_a_key_without_its_scope(admin, limited):
    scraper = limited(role="admin", scopes=["metrics:read"])
    unscoped = set()
    for path, item in admin.get("/openapi-full.json")["paths"].items():
        for method, operation in item.items():
            scopes = next((each["apiKey"] for each in operation["security"] if "apiKey" in each), None)
            if scopes == []:
                unscoped.add(operation["operationId"])
            elif scopes and scopes != ["metrics:read"]:
                prefix = operation.get("servers", [{"url": "/v1"}])[0]["url"].rstrip("/")
                response = scraper.request(method.upper(), prefix + re.sub(r"{\w+}", "x", path))
                refused(response, 403, reason="missing_scope", scope=scopes[0])
    assert unscoped == {
        *("getOperation", "listOperationEvents", "getStatus", "getLimits", "whoAmI", "listEgressProfiles"),
        *("signOut", "changePassword", "mintKey", "listMintedKeys", "updateMintedKey", "deleteMintedKey"),
    }

    # Any key may mint, so one that has nothing to hand down must hand down nothing.
    minted = Client(admin.node, scraper.call("POST", "/v1/minted-keys", {"name": "empty"}, status=201)["key"])
    refused(minted.request("GET", "/v1/sandboxes"), 403, reason="missing_scope")


def test_reader_gets_no_way_into_a_sandbox(sandbox, limited):
    reader, runner = limited(scopes=["sandboxes:read"]), limited(scopes=["sandboxes:exec"])

    def e2b(client, method, path, body=None):
        return Client(client.node, None).request(method, path, body, headers={"X-API-Key": client.key})

    (listed,) = e2b(reader, "GET", "/v2/sandboxes").json()
    path = f"/sandboxes/{listed['sandboxID']}"
    assert e2b(runner, "GET", path).json()["envdAccessToken"]
    assert not e2b(reader, "GET", path).json().get("envdAccessToken")
    assert e2b(reader, "POST", f"{path}/connect", {"timeout": 60}).status_code == 403
    assert e2b(runner, "DELETE", path).status_code == 403
    assert e2b(runner, "POST", "/sandboxes", {"templateID": "base"}).status_code == 403
    refused(reader.request("GET", f"{sandbox.path}/files:download?path=/etc/passwd"), 403)
    assert b"root" in runner.request("GET", f"{sandbox.path}/files:download?path=/etc/passwd").content


def test_reader_of_volumes_gets_no_token(api, limited):
    path = "/v1/volumes/" + api.call("POST", "/v1/volumes", {"size_mib": 64}, status=202)["target_id"]
    reader, writer = limited(scopes=["volumes:read"]), limited(scopes=["volumes:write"])
    assert reader.get(path)["token"] is None
    assert [volume["token"] for volume in reader.get("/v1/volumes")["volumes"]] == [None]
    assert writer.get(path)["token"] == writer.get("/v1/volumes")["volumes"][0]["token"] is not None


def test_runner_can_connect_but_neither_resize_nor_end_a_sandbox(api, limited):
    runner, sandbox = limited(scopes=["sandboxes:exec"]), create_through_e2b(api)
    path = f"/sandboxes/{e2b_id(sandbox)}"
    sandbox.sh("echo kept >/dev/shm/memory")
    assert api.request("POST", f"{path}/pause").status_code == 204

    for body in ({"memory": False}, {"memory": False, "memoryMB": 1024}, {"cpuCount": 2}):
        response = runner.request("POST", f"{path}/connect", {"timeout": 3600, **body})
        assert (response.status_code, "sandboxes:write" in response.text) == (403, True), response.text
    for status in (201, 200):
        runner.call("POST", f"{path}/connect", {"timeout": 1}, status=status)
        assert datetime.fromisoformat(api.get(path)["endAt"]).timestamp() > time.time() + 3000
    assert sandbox.sh("cat /dev/shm/memory") == "kept"


def test_runner_cannot_make_a_port_public(sandbox, limited):
    runner = limited(scopes=["sandboxes:exec"])
    response = runner.request("POST", f"{sandbox.path}/ports/80/open", {"visibility": "public"})
    refused(response, 403, reason="missing_scope", scope="sandboxes:write")
    arguments = {"sandbox_id": sandbox.id, "port": 80, "public": True}
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "expose_port", "arguments": arguments},
    }
    assert "sandboxes:write" in runner.call("POST", "/mcp", call)["result"]["content"][0]["text"]

    assert runner.get(f"{sandbox.path}/ports")["exposures"] == []
    assert runner.call("POST", f"{sandbox.path}/ports/80/open")["exposure"]["visibility"] == "private"


def test_admin_scopes_need_the_admin_role(admin):
    refused(admin.request("POST", f"{ADMIN}/api-keys", {"name": "a", "scopes": ["admin:write"]}), 400, field="scopes")
    refused(admin.request("POST", f"{ADMIN}/api-keys", {"name": "a", "scopes": ["everything"]}), 422)


def test_key_expires(limited):
    client = limited(expires_in="5s")
    end = datetime.fromisoformat(client.get("/v1/whoami")["expires_at"]).timestamp()
    with client.stream("/v1/events") as stream:
        assert [event.name for event in stream] == ["attached"]
    assert time.time() >= end
    assert "expired" in refused(client.request("GET", "/v1/sandboxes"), 401, "unauthorized")["message"]
    assert (
        Client(client.node, None).request("GET", "/v2/sandboxes", headers={"X-API-Key": client.key}).status_code == 401
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"expires_at": "2001-01-01T00:00:00Z"},
        {"expires_at": "soon"},
        {"expires_at": "2999-01-01T00:00:00Z", "expires_in": "1h"},
    ],
)
def test_bad_expiry_is_refused(admin, fields):
    refused(admin.request("POST", f"{ADMIN}/api-keys", {"name": unique("key"), **fields}), 400)


def test_limited_admin_key_does_not_stand_in_for_the_last_one(node, admin, limited):
    limited(role="admin", expires_in="1h")
    limited(role="admin", scopes=["admin:write"])
    refused(admin.request("DELETE", f"{ADMIN}/api-keys/{admin.get('/v1/whoami')['key_id']}"), 412)


def test_key_that_an_earlier_release_stored_keeps_its_limits(node, limited):
    """Those put "limited:" before the hash of a key that has scopes or an expiry."""
    reader = limited(scopes=["events:read"])
    hashed = f"encode(sha256('{reader.key}'), 'hex')"
    inside.sql(node, f"UPDATE api_keys SET key_hash = 'limited:' || key_hash WHERE key_hash = {hashed}")
    assert inside.sql(node, f"SELECT count(*) FROM api_keys WHERE key_hash = 'limited:' || {hashed}") == "1"

    reader.get("/v1/events")
    refused(reader.request("GET", "/v1/sandboxes"), 403, reason="missing_scope", scope="sandboxes:read")
