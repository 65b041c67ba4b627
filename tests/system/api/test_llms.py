"""/llms.txt says what the node really serves."""

import re

import pytest

from tests.harness import sdks
from tests.harness.client import Client
from tests.system.api.test_openapi import DOCUMENTS, operations


@pytest.fixture
def page(node):
    response = Client(node, None).request("GET", "/llms.txt")
    assert (response.status_code, response.headers["Content-Type"]) == (200, "text/plain; charset=utf-8")
    return response.text


def test_it_lists_the_routes_of_the_public_document(admin, page):
    documented = {(method, path) for method, path, _ in operations(admin.get("/openapi.json"))}
    assert set(re.findall(r"^- `(\w+) (\S+)`: ", page, re.MULTILINE)) == documented


def test_its_example_runs(api, page):
    (script,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    output = sdks.output(["sh", "-e", "-c", script], SPACE_API_TOKEN=api.key)
    assert '"data_base64":"TGludXgK"' in output and '"exit_code":0' in output
    api.wait_for(lambda: api.sandbox_ids() == [], "the example's delete")


def test_its_links_lead_somewhere(node, admin, page):
    paths = re.findall(rf"\]\({re.escape(node.url)}(\S+)\)", page)
    assert paths == [*DOCUMENTS, "/mcp", "/e2b/api"]
    assert admin.call("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "ping"})["id"] == 1
    assert isinstance(admin.get("/e2b/api/sandboxes"), list)


@pytest.mark.parametrize("prefix", ["/v1", "/api/v1"])
def test_the_descriptions_are_below_the_prefixes_too(admin, prefix):
    for path in (*DOCUMENTS, "/llms.txt"):
        assert admin.request("GET", prefix + path).text == admin.request("GET", path).text
