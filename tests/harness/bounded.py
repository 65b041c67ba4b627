"""Bounded keys, and a colleague whose work they must not reach."""

from tests.harness.accounts import new_key
from tests.harness.client import ADMIN, Client, refused, unique

COLLEAGUES_PASSWORD = "dummy-hunter2"


def agent_key(admin, api, **bounds):
    """A client with a bounded key of the same organization. With no bounds given, it is what --agent makes."""
    return new_key(admin, api, bounds=bounds)


def colleagues_sandbox(api):
    return api.create(name="production", env={"DB_PASSWORD": COLLEAGUES_PASSWORD})


def key_id(client):
    return client.get("/v1/whoami")["key_id"]


def try_mint(parent, **fields):
    return parent.request("POST", "/v1/minted-keys", {"name": unique("task"), **fields})


def mint(parent, **bounds):
    response = try_mint(parent, bounds=bounds)
    assert response.status_code == 201, response.text
    return Client(parent.node, response.json()["key"])


def set_bounds(admin, client, **bounds):
    return admin.call("PATCH", f"{ADMIN}/api-keys/{key_id(client)}", {"bounds": bounds})


def past_bound(response, bound):
    """Checks that the native API, or E2B's with its plainer errors, has refused a request by that bound's name."""
    if response.request.path_url.startswith(("/v1/", ADMIN)):
        refused(response, 403, "forbidden", reason="past_bound", bound=bound)
    assert response.status_code == 403, response.text
    assert f"bound {bound}:" in response.json()["message"]
