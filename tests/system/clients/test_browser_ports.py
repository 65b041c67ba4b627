"""Pages of a guest, and pages that call the E2B API, in Chromium."""

import pytest

from tests.harness import sdks
from tests.harness.workspace import EVERYWHERE, ON_IPV4_LOOPBACK, serve_ports

sdks.make_importable("browser")
from playwright.sync_api import sync_playwright  # noqa: E402

OFFLINE = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.sandbox.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page(node):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium-headless-shell", args=OFFLINE)
        page = browser.new_page()
        page.set_default_timeout(node.patience * 1000)
        yield page
        browser.close()


def test_a_link_opens_a_private_port_for_its_user_and_for_no_other_page(ctl, api, sandbox, node, page):
    serve_ports(sandbox)
    assert "not open" in ctl.failure("port", "link", sandbox.id, str(EVERYWHERE))
    for port in (EVERYWHERE, ON_IPV4_LOOPBACK):
        ctl.text("port", "open", sandbox.id, str(port))

    assert page.goto(ctl.text("port", "link", sandbox.id, str(EVERYWHERE))).json()["target"] == "/"
    private = page.url
    assert page.evaluate("fetch('/echo', {method: 'PUT', body: 'own'}).then(each => each.text())") == "own"
    assert "space-port" not in page.evaluate("document.cookie")

    page.goto(ctl.text("port", "link", sandbox.id, str(ON_IPV4_LOOPBACK)))
    with page.expect_response(private) as embedded:
        page.evaluate(
            "url => document.body.append(Object.assign(document.createElement('iframe'), {src: url}))", private
        )
    assert embedded.value.status == 403

    listing = "([url, key]) => fetch(url, {headers: {'X-API-Key': key}}).then(each => each.json())"
    assert len(page.evaluate(listing, [f"{node.url}/v2/sandboxes", api.key])) == 1
    assert page.goto(private).status == 200
