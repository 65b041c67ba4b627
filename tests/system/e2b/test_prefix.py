"""The E2B API below /e2b/api, where SPACE has it. test_every_route.py checks who may call each route there."""

import os
from pathlib import Path

import pytest
from e2b import Sandbox, Template, Volume

from tests.harness import e2b as sdks
from tests.harness.accounts import set_limits
from tests.harness.client import ADMIN, unique
from tests.harness.tokens import create_through_e2b, e2b_id
from tests.harness.workspace import Files

PREFIX = "/e2b/api"


@pytest.fixture
def prefixed(monkeypatch):
    def add_to(*names):
        for name in names:
            monkeypatch.setenv(name, os.environ[name] + PREFIX)

    return add_to


@pytest.mark.any_sdk
def test_the_python_sdk(prefixed, tmp_path):
    prefixed("E2B_API_URL", "E2B_VOLUME_API_URL")
    (tmp_path / "copied").write_text("built")
    Template.build(Template(file_context_path=tmp_path).from_template("base").copy("copied", "/"), "below", cpu_count=1)
    volume = Volume.create("below")

    sandbox = Sandbox.create("below", volume_mounts={"/data": volume})
    assert sandbox.commands.run("tee /data/file </copied").stdout == "built"
    assert [each.sandbox_id for each in Sandbox.list().next_items()] == [sandbox.sandbox_id]
    assert volume.read_file("/file") == "built"
    assert sandbox.kill() and not Sandbox.kill(sandbox.sandbox_id)


def test_the_javascript_sdk_with_the_prefix_on_every_url(prefixed):
    prefixed("E2B_API_URL", "E2B_VOLUME_API_URL", "E2B_SANDBOX_URL")
    assert sdks.run_javascript(Path(__file__).with_name("older.js")) == "hi\n"


def test_the_interpreter_gets_its_paths_without_it(api):
    sandbox = create_through_e2b(api)
    Files(sandbox).write("page", b"served")
    sandbox.spawn(["python3", "-u", "-m", "http.server", "49999"], through="stdout")
    routing = {"E2b-Sandbox-Id": e2b_id(sandbox), "E2b-Sandbox-Port": "49999"}
    assert api.request("GET", f"{PREFIX}/page", headers=routing).text == "served"


def test_an_upload_stays_below_it(api):
    build = api.call("POST", f"{PREFIX}/v3/templates", {"name": "uploaded"}, status=202)
    for prefix in ("", PREFIX):
        offer = api.call("GET", f"{prefix}/templates/{build['templateID']}/files/hash", status=201)
        assert offer["url"].startswith(f"{api.node.url}{prefix}/templates/uploads/")


def test_nothing_but_the_e2b_api_is_below_it(admin):
    for path in ("/v1/sandboxes", f"{ADMIN}/users", "/metrics", "/mcp", f"{PREFIX}/sandboxes", "/../v1/sandboxes"):
        assert admin.request("GET", PREFIX + path.replace("..", "%2e%2e")).status_code == 501
    assert admin.request("GET", f"{PREFIX}x/sandboxes").status_code == 404


def test_the_audit_trail_and_the_rate_limit_hold_there(admin, api):
    response = api.request("POST", f"{PREFIX}/secrets", {"name": unique("secret"), "value": "a secret value"})
    assert response.status_code == 201
    newest = admin.get(f"{ADMIN}/audit-log", limit=1)["data"][0]
    assert (newest["action"], newest["path"]) == ("createSecret", f"{PREFIX}/secrets")

    limited = admin.new_tenant()
    set_limits(admin, limited, requests_per_second=1, request_burst=1)
    assert 429 in {limited.request("GET", f"{PREFIX}/sandboxes").status_code for _ in range(5)}
