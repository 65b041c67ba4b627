"""The console, in Chromium. It leaves a picture of each page in build/console."""

import base64
import re

import pytest

from tests.harness import sdks
from tests.harness.accounts import PASSWORD, new_key, new_user
from tests.harness.client import ADMIN, Client, Sandbox, refused, unique
from tests.harness.egress import allowing, curl, logged
from tests.harness.node import REPO
from tests.harness.workspace import Files

sdks.make_importable("browser")
from playwright.sync_api import expect, sync_playwright  # noqa: E402

MARKUP = "<img src=x onerror=alert(1)>"
PICTURES = REPO / "build/console"
OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium-headless-shell", args=OFFLINE)


@pytest.fixture
def page(browser, node):
    """It fails the test on a script's error, a breach of CSP, an alert, a cookie, or a request to anywhere else."""
    context = browser.new_context(base_url=node.url, viewport={"width": 1280, "height": 760})
    context.set_default_timeout(node.patience * 1000)
    expect.set_options(timeout=node.patience * 1000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.stack or error))
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith((node.url, "blob:")) or faults.append(request.url))
    page.on(
        "console", lambda line: line.type == "error" and "Failed to load" not in line.text and faults.append(line.text)
    )
    yield page
    picture(page, "last")
    assert (faults, context.cookies()) == ([], [])
    context.close()


def picture(page, name):
    expect(page.get_by_text("Loading…")).to_have_count(0)
    page.screenshot(path=PICTURES / f"{name}.png")


def click(scope, name, role="button"):
    scope.get_by_role(role, name=name, exact=True).click()


def answer(page, verb, **fields):
    """Fills the open dialog in, and waits until it has done its work."""
    title = page.get_by_role("dialog").get_attribute("aria-label")
    dialog = page.get_by_role("dialog", name=title, exact=True)
    for name, value in fields.items():
        dialog.locator(f"[name={name}]").fill(value)
    click(dialog, verb)
    expect(dialog).to_have_count(0)


def enter(page, api, address=""):
    page.goto(f"/console/{address}")
    page.get_by_label("API key").fill(api.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def row(page, text):
    return page.get_by_role("row").filter(has_text=text).first


def test_from_signing_in_to_deleting_a_sandbox(page, admin, api, world):
    user = new_user(admin, api)
    page.goto("/")
    page.get_by_label("Email address").fill(user["email"])
    page.get_by_label("Password").fill("not the password")
    click(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("password is wrong")
    picture(page, "sign-in")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("There are no sandboxes yet")).to_be_visible()
    expect(page.get_by_role("link", name="Keys")).to_have_count(0)
    picture(page, "empty")

    click(page, "New sandbox")
    page.get_by_label("Allowed domains").fill("not a domain")
    click(page, "Create")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("is not a domain")
    picture(page, "create")
    answer(page, "Create", name=MARKUP, domains="other.test")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}running")
    sandbox = Sandbox(api, *api.sandbox_ids())
    expect(page.get_by_role("img", name="Memory")).to_be_visible()

    click(page, "Terminal", "link")
    expect(page.get_by_label("Terminal input")).to_be_focused()
    page.keyboard.type("echo é$((6 * 7)) | tee typed; curl -sS http://good.test/\n")
    page.get_by_label("Screen reader mode").check()
    screen = page.locator(".xterm-accessibility-tree")
    expect(screen).to_contain_text("é42")
    expect(screen).to_contain_text("Could not resolve host")
    picture(page, "terminal")

    click(page, "Files", "link")
    api.wait_for(lambda: not sandbox.processes(), "the shell to end")
    expect(row(page, "typed")).to_be_visible()
    content = bytes(range(256)) * 1000
    with page.expect_file_chooser() as chooser:
        click(page, "Upload")
    chooser.value.set_files({"name": f"{MARKUP} #?&.bin", "mimeType": "text/html", "buffer": content})
    with page.expect_download() as download:
        click(row(page, MARKUP), "Download")
    assert download.value.path().read_bytes() == Files(sandbox).download(f"{MARKUP} #?&.bin") == content
    click(row(page, "typed"), "Edit")
    expect(page.get_by_label("Content")).to_have_value("é42\n")
    answer(page, "Save", content="edited\n")
    assert sandbox.sh("cat typed") == "edited"
    picture(page, "files")
    click(page, "home", "link")
    expect(row(page, "user/")).to_be_visible()

    click(page, "Network", "link")
    click(row(page, "good.test"), "Allow this domain")
    answer(page, "Allow")
    assert "hello from good.test" in curl(sandbox, "http://good.test/")
    expect(page.get_by_text("other.test, good.test")).to_be_visible()
    expect(row(page, "allowed")).to_contain_text("good.test")
    picture(page, "network")

    click(page, "Sandboxes", "link")
    expect(row(page, sandbox.id).get_by_role("link")).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0
    click(row(page, sandbox.id), "Delete")
    answer(page, "Delete")
    assert api.sandbox_ids() == []

    session = Client(api.node, page.evaluate("sessionStorage['space-key']"))
    click(page, "Sign out")
    expect(page.get_by_label("Email address")).to_be_focused()
    refused(session.request("GET", "/v1/whoami"), 401)


def test_list_is_live_and_works_by_keyboard(page, api):
    enter(page, api)
    first = api.create(name="review-agent", metadata={"team": "docs"}, network_policy=allowing("api.example.com"))
    second = api.create(name="test-runner")
    api.create(name="data-analysis").act("suspend")
    expect(row(page, "test-runner")).to_contain_text("running")
    second.act("pause")
    expect(row(page, "test-runner")).to_contain_text("paused")
    picture(page, "sandboxes")

    page.get_by_label("State").select_option("paused")
    expect(page.locator("tbody tr")).to_have_count(1)
    click(row(page, "test-runner"), "Wake")
    expect(page.get_by_text("No sandbox matches")).to_be_visible()
    page.get_by_label("State").select_option("")

    page.locator("main").focus()
    page.keyboard.type("/team=docs")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("review-agent")
    first.sh("getent hosts denied.test; timeout 2 cat /dev/zero >/dev/null; sleep 2")
    expect(page.get_by_role("img", name="CPU")).to_be_visible()
    picture(page, "overview")

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    click(page, "Theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    picture(page, "overview-dark")
    click(page, "Theme")

    click(page, "Terminal", "link")
    page.get_by_label("Screen reader mode").check()
    screen = page.locator(".xterm-accessibility-tree")
    for line, printed in [("uname -sr; nproc; free -h", "Swap:"), ("ls /", "var"), ("curl -sS denied.test", "resolve")]:
        expect(screen).to_contain_text(re.compile(r"\$\s*$"))
        page.get_by_label("Terminal input").press_sequentially(f"{line}\n")
        expect(screen).to_contain_text(printed)
    picture(page, "readme")

    click(page, "Checkpoints", "link")
    click(page, "New checkpoint")
    answer(page, "Save", label="before")
    expect(row(page, "before")).to_contain_text("ready")
    picture(page, "checkpoints")

    logged(first, host="denied.test")
    for title, text in [("Egress log", "denied.test"), ("Events", "sandbox.paused"), ("Usage", "vCPU hours")]:
        click(page, title, "link")
        expect(row(page, text)).to_be_visible()
        picture(page, title.lower().replace(" ", "-"))
    page.set_viewport_size({"width": 420, "height": 800})
    click(page, "Sandboxes", "link")
    picture(page, "narrow")


def test_templates_secrets_volumes_and_webhooks(page, api):
    enter(page, api, "#/templates")
    click(page, "Build a template")
    steps = f"FROM template://seed\nRUN echo {base64.b64encode(MARKUP.encode()).decode()} | base64 -d; echo; sleep 600"
    answer(page, "Build", name="slow", dockerfile=steps)
    expect(page.get_by_role("log")).to_contain_text(MARKUP, timeout=300_000)
    expect(page.get_by_role("heading", level=1)).to_contain_text("running")
    picture(page, "build")
    click(page, "Stop")
    answer(page, "Stop")
    expect(page.get_by_text("It has no builds yet")).to_be_visible()
    picture(page, "builds")
    click(page, "Templates", "link")
    expect(row(page, "seed")).to_be_visible()
    picture(page, "templates")

    click(page, "Secrets", "link")
    click(page, "New secret")
    answer(page, "Store", name="github", secret="never-shown")
    expect(row(page, "github")).to_be_visible()
    assert "never-shown" not in page.content()
    picture(page, "secrets")
    click(row(page, "github"), "Delete")
    answer(page, "Delete")
    assert api.items("/v1/credential-references") == []

    click(page, "Volumes", "link")
    click(page, "New volume")
    answer(page, "Create", name="datasets")
    expect(row(page, "datasets")).to_contain_text("1 GiB")
    picture(page, "volumes")

    click(page, "Events", "link")
    click(page, "New webhook")
    answer(page, "Create", url="https://hooks.test/space", types="operation.failed")
    expect(page.get_by_label("Secret", exact=True)).to_have_value(re.compile("^whsec_"))
    page.keyboard.press("Escape")
    click(row(page, "hooks.test"), "Delete")
    answer(page, "Delete")
    assert api.items("/v1/webhooks") == []


def test_operators_pages(page, node, admin):
    name = unique("org")
    enter(page, admin, "#/organizations")
    click(page, "New organization")
    answer(page, "Create", name=name)
    click(row(page, name), "Limits")
    answer(page, "Save", sandboxes="0", vcpu="8")
    expect(row(page, name)).to_contain_text("Sandboxes: 0 · vCPUs: 8")
    picture(page, "organizations")

    click(page, "Keys", "link")
    click(page, "New key")
    page.get_by_label("Organization", exact=True).select_option(label=name)
    answer(page, "Create", name=name, scopes="sandboxes:read", expires_in="1h")
    made = Client(node, page.get_by_label("Secret", exact=True).input_value())
    answer(page, "Done")
    assert {"organization_name": name, "scopes": ["sandboxes:read"]}.items() <= made.get("/v1/whoami").items()
    picture(page, "keys")
    click(row(page, name), "Revoke")
    answer(page, "Revoke")
    refused(made.request("GET", "/v1/whoami"), 401)

    click(page, "Users", "link")
    click(page, "New user")
    answer(page, "Create", email=f"{name}@example.com", password=PASSWORD)
    expect(row(page, f"{name}@example.com")).to_be_visible()
    picture(page, "users")
    click(page, "Audit trail", "link")
    expect(row(page, "createUser")).to_contain_text(name)
    picture(page, "audit")

    click(page, "Node", "link")
    expect(page.get_by_role("heading", level=1)).to_have_text(admin.get(f"{ADMIN}/node")["hostname"] + "ready")
    picture(page, "node")


def test_reference_needs_no_key(page, node):
    page.goto("/console/#/reference")
    document = Client(node, None).get("/openapi.json")
    expect(page.locator(".method")).to_have_count(sum(map(len, document["paths"].values())))
    page.get_by_label("Filter").fill("fork")
    page.get_by_text("/v1/sandboxes/{sandbox_id}:fork").click()
    expect(row(page, "count")).to_contain_text("maximum 100")
    picture(page, "reference")
    page.get_by_label("Filter").fill("")
    page.evaluate("for (const route of document.querySelectorAll('details')) route.open = true")
    expect(page.locator(".routes section > details:not(:has(dl))")).to_have_count(0)


def test_refusals_and_a_revoked_key_are_explained(page, admin, api):
    reader = new_key(admin, api, scopes=["sandboxes:read"])
    enter(page, reader, "#/secrets")
    expect(page.get_by_role("alert")).to_contain_text("needs a key with the scope secrets:read")
    picture(page, "refused")
    admin.call("DELETE", f"{ADMIN}/api-keys/{reader.get('/v1/whoami')['key_id']}")
    click(page, "Try again")
    expect(page.get_by_role("alert")).to_contain_text("expired or was revoked")


def test_guests_page_at_the_same_origin_cannot_read_the_key(page, api, sandbox):
    script = (
        "let got; try { got = sessionStorage['space-key'] } catch (e) { got = e.name } document.write('got ' + got)"
    )
    Files(sandbox).write("index.html", f"<script>{script}</script>".encode())
    sandbox.spawn("python3 -u -m http.server 8000", through="stdout")
    address = api.call("POST", f"{sandbox.path}/ports/8000/open", {"visibility": "public"})["exposure"]["path_url"]
    enter(page, api)
    page.goto(address)
    expect(page.locator("body")).to_have_text("got SecurityError")


def test_files_come_with_a_strict_policy_and_only_from_their_directory(node):
    anonymous = Client(node, None)
    policy = anonymous.request("GET", "/console/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    for path, status in [("missing.js", 404), ("..%2fmcp-tools.json", 400), ("xterm", 404)]:
        assert anonymous.request("GET", f"/console/{path}").status_code == status, path
