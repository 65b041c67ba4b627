"""What the port proxy keeps from a guest, and what it does not take from one."""

import base64
import hashlib
import secrets

import pytest
import requests

from tests.harness import guest, inside
from tests.harness.client import Client

PORT = 8000


@pytest.fixture(scope="module")
def visit(node, shared):
    shared.spawn(guest.python("unruly_server.py"), through="stdout")
    shared.api.call("POST", f"{shared.path}/ports/{PORT}/open", {"visibility": "public"})
    host = f"{PORT}-{shared.uuid.replace('-', '')}.sandboxes.test"
    return lambda path, headers=None: Client(node, None).request("GET", path, headers={"Host": host} | (headers or {}))


def ways_to_send(secret):
    def basic(login):
        return {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}

    return [
        {"Authorization": f"Bearer {secret}"},
        {"X-Access-Token": secret},
        basic(f"me:{secret}"),
        basic(f"{secret}:"),
    ]


def arrives(visit, headers):
    ((name, value),) = headers.items()
    response = visit("/", headers)
    assert response.status_code == 200, response.text
    return f"{name}: {value}\r\n" in response.text


def test_no_key_or_token_of_the_node_reaches_a_guest(api, sandbox, visit):
    """They belong to another organization, and have nothing to do with the visit."""
    ours = [
        api.key,
        api.get(f"/sandboxes/{sandbox.uuid.replace('-', '')}")["envdAccessToken"],
        api.call("POST", f"{sandbox.path}/ports/1/open", {})["exposure"]["token"],
        sandbox.command(["true"]).token,
    ]
    assert [headers for secret in ours for headers in ways_to_send(secret) if arrives(visit, headers)] == []


def test_token_from_the_first_release_does_not_reach_a_guest(node, sandbox, visit):
    token = secrets.token_hex(32)
    inside.sql(
        node,
        "INSERT INTO tokens (hash, kind, organization_id, sandbox_id)"
        f" SELECT '{hashlib.sha256(token.encode()).hexdigest()}', 'access', organization_id, id"
        f" FROM sandboxes WHERE id = '{sandbox.uuid}'",
    )
    assert not any(arrives(visit, headers) for headers in ways_to_send(token))


@pytest.mark.parametrize("secret", ["app-token", secrets.token_hex(32)], ids=["word", "hex"])
def test_credentials_of_the_guests_own_application_arrive(visit, secret):
    assert all(arrives(visit, headers) for headers in ways_to_send(secret))


def test_cookie_cannot_be_set_for_the_names_of_other_sandboxes(visit):
    assert visit("/cookies").raw.headers.getlist("Set-Cookie") == ["a=1; Path=/; Secure", "domain=2"]


@pytest.mark.parametrize("path", ["/status", "/blank-lines"])
def test_head_cannot_go_on_without_end(visit, path):
    assert visit(path).status_code == 502


def test_chunk_extension_cannot_go_on_without_end(visit):
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        visit("/extension")
