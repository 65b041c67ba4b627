"""The trail of admin actions."""

import json
import re

from tests.harness.accounts import PASSWORD, new_user, sign_in, try_sign_in
from tests.harness.client import ADMIN, refused, unique
from tests.harness.wait import wait_for

TRAIL = f"{ADMIN}/audit-log"


def latest(admin, count=1):
    """A record gets its status just after its reply has gone out."""
    read = lambda: admin.get(TRAIL, limit=count)["data"]  # noqa: E731
    return wait_for(read, "the status", until=lambda records: records[0]["status"])


def test_every_admin_action_is_recorded(admin):
    """A body that is no JSON is refused, so that none happens. Those that succeed are checked with the OpenAPI."""
    actions = []
    for path, item in admin.get("/openapi-full.json")["paths"].items():
        for method, operation in item.items():
            if method != "get" and {"url": ADMIN} in operation.get("servers", []):
                actions.append((method.upper(), ADMIN + re.sub(r"{\w+}", "x", path), operation["operationId"]))
    assert len(actions) > 30

    for method, path, name in actions:
        too_large = {"Content-Type": "application/json"}
        takes_a_file = name in ("uploadBundle", "restoreNode")
        response = admin.request(
            method, path + "?reboot=x", data=b"x" if takes_a_file else b" " * (2**21 + 1), headers=too_large
        )
        assert not response.ok, name
        record = admin.wait_for(lambda: latest(admin)[0], "its status", until=lambda record: record["status"])
        assert (record["action"], record["path"], record["status"]) == (name, path, response.status_code)
        assert record["request_id"] == response.headers["x-request-id"]


def test_record_says_who_did_what_and_holds_no_secret(node, admin, api):
    user = new_user(admin, api, role="admin")
    try_sign_in(node, user["email"], "a wrong password")
    session = sign_in(node, user["email"])
    name = unique("key")
    key = session.call("POST", f"{ADMIN}/api-keys", {"name": name, "scopes": ["events:read"]}, status=201)
    session.get(f"{ADMIN}/api-keys")
    admin.call("DELETE", f"{ADMIN}/users/{user['id']}")

    records = admin.wait_for(
        lambda: latest(admin, 5), "their statuses", until=lambda found: all(each["status"] for each in found)
    )
    assert [(each["action"], each["actor"] == user["email"], each["status"]) for each in reversed(records)] == [
        ("createUser", False, 201),
        ("signIn", True, 401),
        ("signIn", True, 200),
        ("createApiKey", True, 201),
        ("deleteUser", False, 200),
    ]
    assert (records[1]["resource_id"], records[1]["fields"]) == (key["id"], {"name": name, "scopes": ["events:read"]})
    for secret in (PASSWORD, "a wrong password", key["key"], session.key):
        assert secret not in json.dumps(records)
    refused(api.request("GET", TRAIL), 403)


def test_api_cannot_rewrite_the_trail(node):
    for statement in ("DELETE FROM audit_log", "UPDATE audit_log SET record = record"):
        result = node.run(f"cd /; runuser -u space-api -- psql space -c '{statement}'", check=False)
        assert "permission denied for table audit_log" in result.stderr
