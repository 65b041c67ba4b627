"""The trail of admin actions, sign-ins, and changes to secrets and webhooks."""

import json
import re

from tests.harness import inside
from tests.harness.accounts import PASSWORD, new_user, sign_in, try_sign_in
from tests.harness.client import ADMIN, refused, unique
from tests.harness.egress import CREDENTIALS, new_credential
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


def test_changes_to_secrets_and_webhooks_are_recorded_in_both_apis(admin, api):
    values = [unique("value") for _ in range(5)]
    credential = f"{CREDENTIALS}/{new_credential(api, values[0])}"
    api.call("PATCH", credential, {"secret": values[1]})
    api.get(credential)
    api.request("DELETE", credential)
    api.call("POST", "/secrets", {"name": "recorded", "value": values[2]}, status=201)
    api.call("POST", "/secrets/recorded", {"value": values[3]})
    api.request("DELETE", "/secrets/recorded")
    webhook = api.call("POST", "/v1/webhooks", {"url": f"https://hooks.test/{values[4]}"}, status=201)
    api.call("DELETE", f"/v1/webhooks/{webhook['id']}")

    records = latest(admin, 8)[::-1]
    assert [each["action"] for each in records] == [
        *(f"{verb}CredentialReference" for verb in ("create", "update", "delete")),
        *(f"{verb}Secret" for verb in ("create", "update", "delete")),
        *("createWebhook", "deleteWebhook"),
    ]
    assert {each["key_id"] for each in records} == {api.get("/v1/whoami")["key_id"]}
    assert records[3]["fields"]["name"] == "recorded"
    assert [value for value in (*values, webhook["secret"]) if value in json.dumps(records)] == []


def test_action_that_cannot_be_recorded_does_not_happen(node, admin, api):
    name, user = unique("unrecorded"), new_user(admin, api)
    inside.sql(node, "ALTER TABLE audit_log ADD CONSTRAINT broken CHECK (false) NOT VALID")
    try:
        responses = [
            admin.request("POST", f"{ADMIN}/organizations", {"name": name}),
            api.request("POST", CREDENTIALS, {"secret": name}),
            api.request("POST", "/secrets", {"name": name, "value": name}),
            api.request("POST", "/v1/webhooks", {"url": "https://hooks.test/"}),
            try_sign_in(node, user["email"]),
        ]
        promotion = admin.request("POST", f"{ADMIN}/node:promote")
    finally:
        inside.sql(node, "ALTER TABLE audit_log DROP CONSTRAINT broken")

    assert [(each.status_code, "audit trail" in each.text) for each in responses] == [(503, True)] * len(responses)
    assert name not in [each["name"] for each in admin.items(f"{ADMIN}/organizations")]
    assert api.items(CREDENTIALS) == api.items("/v1/webhooks") == []
    assert "audit trail" not in promotion.text


def test_api_cannot_rewrite_the_trail(node):
    for statement in ("DELETE FROM audit_log", "UPDATE audit_log SET record = record"):
        result = node.run(f"cd /; runuser -u space-api -- psql space -c '{statement}'", check=False)
        assert "permission denied for table audit_log" in result.stderr
