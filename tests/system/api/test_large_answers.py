"""No answer, from the database or from a guest, makes a daemon hold memory without a bound."""

import select
import socket

import pytest

from tests.harness import guest, inside
from tests.harness.accounts import organization_of
from tests.harness.client import bare
from tests.harness.crowd import request_bytes
from tests.harness.egress import largest_policy

TEMPLATES = 60
LIMITED = (
    "api",
    "builder",
    "claim",
    "egress",
    "hostd",
    "ingress",
    "link",
    "postgresql",
    "secrets@0",
    "store@0",
    "webhooks",
    "worker",
)


@pytest.fixture
def large_template(node, api):
    api.call("POST", "/v1/templates", {"name": "large", "network_policy": largest_policy()}, status=201)
    condition = f"organization_id = '{bare(organization_of(api))}'"
    yield condition
    inside.sql(node, f"DELETE FROM custom_templates WHERE {condition}")


@pytest.fixture
def hostile(api):
    """A sandbox with a verbose agent, and the headers of a call to its envd."""
    sandbox = api.create()
    e2b_id = sandbox.uuid.replace("-", "")
    token = api.get(f"/sandboxes/{e2b_id}")["envdAccessToken"]
    guest.replace_agent(sandbox, "verbose_agent.py")
    yield sandbox, {"Authorization": None, "E2b-Sandbox-Id": e2b_id, "X-Access-Token": token}
    sandbox.act("kill")


def test_page_of_large_rows_is_short_and_the_next_goes_on(node, api, large_template):
    inside.sql(
        node,
        "INSERT INTO custom_templates (id, organization_id, name, defaults)"
        " SELECT gen_random_uuid(), organization_id, name || n, defaults"
        f" FROM custom_templates, generate_series(2, {TEMPLATES}) AS n WHERE {large_template}",
    )
    # A heap that earlier tests have grown would hide the growth.
    node.run("systemctl restart space-api")
    with inside.memory_growth(node) as growth:
        api.get("/v1/templates", limit=1000)
    assert growth["space-api"] < 100, growth

    names = [template["name"] for template in api.items("/v1/templates", limit=1000) if not template["shared"]]
    assert len(names) == len(set(names)) == TEMPLATES


def test_list_without_pages_is_refused_when_it_is_too_large(node, api, sandbox):
    api.call("POST", f"{sandbox.path}/ports/1/open", {})
    inside.sql(
        node,
        "INSERT INTO port_exposures SELECT (jsonb_populate_record(port_exposures, jsonb_build_object('port', n))).*"
        f" FROM port_exposures, generate_series(2, 40000) AS n WHERE sandbox_id = '{sandbox.uuid}'",
    )
    response = api.request("GET", f"{sandbox.path}/ports")
    assert response.status_code == 400
    assert "too large" in response.json()["message"]
    assert sandbox.state == "running"


def test_unread_answers_are_charged_to_their_organization(admin, api, large_template, crowd):
    def ask():
        connection = crowd.send(request_bytes("GET", "/v1/templates/large", api.key))
        return connection.recv(12)

    assert any(ask() == b"HTTP/1.1 503" for _ in range(120))
    neighbour = admin.new_tenant()
    neighbour.call("POST", "/v1/templates", {"name": "large", "network_policy": largest_policy()}, status=201)
    neighbour.delete_all()

    crowd.close()
    api.wait_for(lambda: api.request("GET", "/v1/templates/large").ok, "the share to be free again")


def test_listing_of_a_guest_is_bounded_in_items(node, api, hostile):
    _, headers = hostile
    with inside.memory_growth(node) as growth:
        response = api.request("POST", "/filesystem.Filesystem/ListDir", {"path": "/"}, headers=headers)
    assert growth["space-api"] < 100, growth
    assert response.status_code == 400
    assert "ask for less" in response.json()["message"]


def test_unfinished_frames_of_a_guest_are_charged_to_its_organization(api, hostile, crowd):
    sandbox, _ = hostile
    listing = request_bytes("POST", f"{sandbox.path}/files:list", api.key, {"path": "/unfinished"})
    answers, connections = select.poll(), []

    def ask_for_more():
        """A sandbox begins only so many calls at once, so they are sent a few at a time."""
        for _ in range(10 if len(connections) < 100 else 0):
            connections.append(crowd.send(listing))
            answers.register(connections[-1], select.POLLIN)
        ready = dict(answers.poll(0))
        return [connection.recv(4096, socket.MSG_PEEK) for connection in connections if connection.fileno() in ready]

    def is_refused(texts):
        return any(b"your share of the node's memory" in text for text in texts)

    api.wait_for(ask_for_more, "a refusal", until=is_refused, interval=1)


@pytest.mark.parametrize("name", LIMITED)
def test_daemon_has_a_memory_limit(node, name):
    """A container's host may not enforce it. The appliance's tests show that a node does."""
    assert inside.unit(node, f"space-{name}.service")["MemoryMax"].isdigit()
