"""Limited keys, users and quotas."""

from tests.harness.client import ADMIN, Client, unique

PASSWORD = "correct horse battery"


def organization_of(api):
    return api.get("/v1/whoami")["organization_id"]


def set_limits(admin, api, **limits):
    return admin.call("PUT", f"{ADMIN}/organizations/{organization_of(api)}/limits", limits)


def let_fill_node(admin, api):
    """With quotas, the organization need not leave any of a node's memory or CPUs to the others."""
    set_limits(admin, api, memory_mib=2**20, vcpu=2**10)


def new_key(admin, api, **fields):
    """A client with another key of the same organization."""
    body = {"name": unique("key"), "organization_id": organization_of(api), **fields}
    return Client(api.node, admin.call("POST", f"{ADMIN}/api-keys", body, status=201)["key"])


def new_user(admin, api, **fields):
    body = {"email": f"{unique('user')}@example.com", "password": PASSWORD, "organization_id": organization_of(api)}
    return admin.call("POST", f"{ADMIN}/users", body | fields, status=201)


def try_sign_in(node, email, password=PASSWORD):
    return Client(node, None).request("POST", "/auth/v1/sessions", {"email": email, "password": password})


def sign_in(node, email, password=PASSWORD):
    response = try_sign_in(node, email, password)
    assert response.status_code == 200, response.text
    return Client(node, response.json()["token"])
