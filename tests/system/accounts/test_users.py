"""Signing in with a password."""

from tests.harness import inside
from tests.harness.accounts import PASSWORD, new_user, organization_of, sign_in, try_sign_in
from tests.harness.client import ADMIN, Client, refused, unique

USERS = f"{ADMIN}/users"


def test_token_works_as_a_key_until_the_sign_out(node, admin, api):
    user = new_user(admin, api)
    assert Client(node, None).get("/auth/v1/config") == {"mode": "password"}
    assert "Set-Cookie" not in try_sign_in(node, user["email"]).headers

    session = sign_in(node, user["email"].upper())
    identity = session.get("/v1/whoami")
    assert (identity["user_id"], identity["organization_id"]) == (user["id"], organization_of(api))
    assert identity["expires_at"]
    assert session.sandbox_ids() == []
    refused(session.request("GET", USERS), 403)
    assert identity["key_id"] not in [key["id"] for key in admin.items(f"{ADMIN}/api-keys")]

    session.call("DELETE", "/auth/v1/session")
    refused(session.request("GET", "/v1/whoami"), 401)
    refused(api.request("DELETE", "/auth/v1/session"), 412)


def test_password_is_kept_only_as_a_slow_hash(node, admin, api):
    password = unique("password")
    user = new_user(admin, api, password=password)
    sign_in(node, user["email"], password)
    assert inside.sql(node, f"SELECT password_hash FROM users WHERE email = '{user['email']}'").startswith("$y$")
    assert password not in inside.output(
        node, "cd /; runuser -u postgres -- pg_dump space; journalctl -o export -n 2000"
    )


def test_guessing_is_slowed_and_tells_nothing_of_who_exists(node, admin, api):
    said = []
    for email in (new_user(admin, api)["email"], f"{unique('nobody')}@example.com"):
        answers = [try_sign_in(node, email, "wrong password") for _ in range(8)]
        said.append(refused(answers[0], 401)["message"])
        assert [answer.status_code for answer in answers[:5]] == [401] * 5
        assert 429 in [answer.status_code for answer in answers[5:]]
    assert said[0] == said[1]


def test_new_password_ends_the_other_sign_ins(node, admin, api):
    email = new_user(admin, api)["email"]
    here, elsewhere = sign_in(node, email), sign_in(node, email)
    change = {"current_password": PASSWORD, "new_password": "another long password"}
    refused(here.request("POST", "/auth/v1/password", change | {"current_password": "wrong"}), 403)
    refused(here.request("POST", "/auth/v1/password", change | {"new_password": "short"}), 400)

    here.call("POST", "/auth/v1/password", change)
    here.get("/v1/whoami")
    refused(elsewhere.request("GET", "/v1/whoami"), 401)
    refused(try_sign_in(node, email), 401)
    sign_in(node, email, change["new_password"])


def test_demotion_and_deletion_take_effect_at_once(node, admin, api):
    user = new_user(admin, api, role="admin")
    refused(admin.request("POST", USERS, {"email": user["email"].upper(), "password": PASSWORD}), 409)
    session = sign_in(node, user["email"])
    assert user in session.items(USERS)

    admin.call("PATCH", f"{USERS}/{user['id']}", {"role": "user"})
    refused(session.request("GET", USERS), 401)
    session = sign_in(node, user["email"])
    admin.call("DELETE", f"{USERS}/{user['id']}")
    refused(session.request("GET", "/v1/whoami"), 401)
    refused(try_sign_in(node, user["email"]), 401)
