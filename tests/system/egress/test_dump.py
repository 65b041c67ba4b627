"""A dump of the database gives access to nothing, and what is sealed in it still works."""

import contextlib
import hashlib
import json
import secrets
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import builds, dump, inside
from tests.harness.client import Sandbox, refused, unique
from tests.harness.egress import NODE_SETTINGS, curl
from tests.harness.internet import PROXY
from tests.harness.registry import LOGIN, busybox_layer, image_archive
from tests.harness.servers import PROXY_PORT, SOCKS_PORT
from tests.system.egress.test_secret_hosts import e2b, e2b_path
from tests.system.egress.test_webhooks import WEBHOOKS, verified

PROXY_LOGIN = "user:p%40ss"
PROXY_URL = f"http://{PROXY_LOGIN}@{PROXY}:{PROXY_PORT}"
HIDDEN_PROXY_URL = f"http://***@{PROXY}:{PROXY_PORT}"
EGRESS = "/run/space/egress.varlink"


def setting(**headers):
    return [{"transform": {"headers": headers}}]


class Stored:
    """One secret of each kind, stored through the API. `secrets` has them by name."""

    def __init__(self, admin, api, registry, image):
        self.admin, self.api, self.world = admin, api, registry.servers
        self.secrets = {name: f"{name}-{secrets.token_hex(12)}" for name in ("literal", "queued", "hook", "value")}
        self.secrets |= {"login": LOGIN["password"], "proxy": f"{PROXY_LOGIN}@{PROXY}", "key": api.key}
        self.settings = {"trusted_cas": self.world.ca.read_text()}

        # The login is stored for as long as the build runs.
        recipe = {"origin": {"from_image": {"image": image}}, "steps": [{"run": {"command": "sleep 3000"}}]}
        self.build = builds.start(api, "pulled", recipe=recipe, login=LOGIN)
        self.wait_for_pulls(1)

        admin.call("PUT", NODE_SETTINGS, self.settings | {"proxy": {"url": PROXY_URL}})
        self.webhook = api.call("POST", WEBHOOKS, {"url": f"https://good.test/{self.secrets['hook']}"}, status=201)
        self.secrets["signing"] = self.webhook["secret"].removeprefix("whsec_")

        body = {"name": "random", "value": self.secrets["value"], "randomizedPlaceholder": True}
        self.placeholder = e2b(api, "POST", "/secrets", body).json()["placeholder"]
        self.secrets["placeholder"] = self.placeholder.removeprefix("${e2b.secrets.v2.").removesuffix("}")

        body = {"templateID": "base", "timeout": 3600, "network": {"rules": self.rules("literal")}}
        self.sandbox = Sandbox(api, f"sbx_{uuid.UUID(e2b(api, 'POST', '/sandboxes', body).json()['sandboxID'])}")
        self.other = api.create()

    def rules(self, literal):
        return {"api.test": setting(Literal=self.secrets[literal], Authorization=f"Bearer {self.placeholder}")}

    def wait_for_pulls(self, count):
        def pulls():
            state = self.api.get(self.build.path)
            assert state["state"] in ("pending", "running"), state
            return sum(line["message"].endswith("RUN sleep 3000") for line in self.api.items(f"{self.build.path}/log"))

        self.api.wait_for(pulls, "the image to be pulled", until=lambda seen: seen >= count, interval=1)

    @contextlib.contextmanager
    def update_in_the_queue(self):
        node, network = self.api.node, {"rules": self.rules("queued")}
        pending = f"SELECT id FROM operations WHERE sandbox_id = '{self.other.uuid}' AND completed_at IS NULL"
        with ThreadPoolExecutor(1) as pool:
            with inside.stopped_process(node, inside.main_pid(node, "space-worker")):
                update = pool.submit(e2b, self.api, "PUT", f"{e2b_path(self.other)}/network", network)
                self.api.wait_for(lambda: inside.sql(node, pending), "the operation")
                yield
            assert update.result().status_code == 204

    def assert_usable(self):
        api, web = self.api, self.world.web
        for sandbox, literal in ((self.sandbox, "literal"), (self.other, "queued")):
            shown = e2b(api, "GET", e2b_path(sandbox)).json()["network"]
            assert shown["rules"] == {"api.test": setting(Literal=self.secrets[literal])}
            assert "sealed" not in json.dumps(shown)

        web.reset()
        self.world.tunnels.clear()
        curl(self.sandbox, f"-H 'Authorization: Bearer {self.placeholder}' https://api.test")
        (request,) = (each for each in web.requests if each.host == "api.test")
        assert request.headers["literal"] == self.secrets["literal"]
        assert request.headers["authorization"] == f"Bearer {self.secrets['value']}"
        assert e2b(api, "GET", "/secrets/random").json()["placeholder"] == self.placeholder
        assert e2b(api, "PUT", f"{e2b_path(self.other)}/network", {"rules": self.rules("queued")}).status_code == 204

        self.other.act("pause")
        deliveries = api.wait_for(lambda: [each for each in web.requests if each.host == "good.test"], "a delivery")
        assert verified(deliveries[0], self.webhook["secret"]) and self.secrets["hook"] in deliveries[0].path
        assert [each["url"] for each in api.items(WEBHOOKS)] == [self.webhook["url"]]
        assert len(self.world.tunnels) >= 2

    def assert_login_is_usable(self):
        """A new builder takes the build from its start, and with no cache it must log in again."""
        self.admin.call("PUT", NODE_SETTINGS, self.settings)
        inside.sql(self.api.node, f"DELETE FROM build_cache WHERE build_id = '{self.build.path.rpartition('/')[2]}'")
        self.api.node.run("systemctl restart space-builder")
        self.wait_for_pulls(2)


@pytest.fixture(scope="module")
def image(registry):
    return registry.push("small:1", image_archive([busybox_layer()]))


@pytest.fixture
def store(admin, api, registry, image):
    yield lambda: Stored(admin, api, registry, image)
    admin.call("PUT", NODE_SETTINGS, {"trusted_cas": registry.servers.ca.read_text()})
    for webhook in api.items(WEBHOOKS):
        api.call("DELETE", f"{WEBHOOKS}/{webhook['id']}")


@pytest.fixture
def upgrading(node):
    """The database as the migrations leave an older release's."""
    node.run("systemctl stop space-seal")
    inside.sql(node, "DELETE FROM sealing")
    yield
    node.run("rm -rf /efi/EFI; systemctl restart space-seal")
    dump.wait_until_sealed(node, {})


def test_a_dump_holds_no_secret(node, store):
    stored = store()
    with stored.update_in_the_queue():
        assert dump.found_in(dump.take(node), stored.secrets) == []
    stored.assert_usable()


def test_clear_values_stay_through_a_trial_and_are_sealed_once_the_release_is_kept(node, upgrading, store):
    stored = store()
    version = inside.output(node, "spacectl --version").split()[-1]
    boot_file = "/efi/EFI/Linux/space-node_"
    node.run(f"mkdir -p /efi/EFI/Linux; touch {boot_file}0.0.1.efi {boot_file}{version}+2-1.efi")

    with stored.update_in_the_queue():
        node.run("systemctl restart space-seal")
        assert inside.unit(node, "space-seal")["Result"] == "exec-condition"
        assert dump.found_in(dump.take(node), stored.secrets) == sorted(stored.secrets.keys() - {"key", "value"})

        node.run(f"mv {boot_file}{version}+2-1.efi {boot_file}{version}.efi; systemctl restart space-seal")
        dump.wait_until_sealed(node, stored.secrets)
    assert dump.found_in(dump.take(node), stored.secrets) == []
    stored.assert_usable()
    stored.assert_login_is_usable()


def test_no_stored_hash_lets_a_proxys_password_be_guessed(node, api):
    proxy = {"address": f"proxy.test:{SOCKS_PORT}", "username": "someone", "password": "weak"}
    body = {"templateID": "base", "network": {"egressProxy": proxy}}
    headers = {"X-API-Key": api.key, "Authorization": None, "Idempotency-Key": unique("once")}
    first, again = (api.call("POST", "/sandboxes", body, headers=headers, status=201) for _ in range(2))
    assert first["sandboxID"] == again["sandboxID"]
    guess = hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    assert dump.found_in(dump.take(node), {"guess": guess}) == []


def test_the_proxys_login_is_hidden_and_kept_only_for_the_same_proxy(admin, api, registry):
    def put(url):
        body = {"trusted_cas": registry.servers.ca.read_text()} | ({"proxy": {"url": url}} if url else {})
        return admin.request("PUT", NODE_SETTINGS, body)

    try:
        assert put(PROXY_URL).json()["proxy"] == {"url": HIDDEN_PROXY_URL}
        refused(put(f"http://***@bad.test:{PROXY_PORT}"), 400, field="proxy.url")
        admin.call("PUT", NODE_SETTINGS, admin.get(NODE_SETTINGS))
        assert admin.get(NODE_SETTINGS)["proxy"] == {"url": HIDDEN_PROXY_URL}
        registry.servers.tunnels.clear()
        sandbox = api.create(network_policy={"egress": {"default_action": "allow"}})
        assert "hello from" in curl(sandbox, "http://good.test") and registry.servers.tunnels
    finally:
        put(None)
    refused(put(HIDDEN_PROXY_URL), 400, field="proxy.url")


def test_each_daemon_opens_only_its_own_kind(node, api, registry):
    webhook = api.call("POST", WEBHOOKS, {"url": "https://good.test/"}, status=201)
    row = json.loads(inside.sql(node, f"SELECT to_jsonb(webhooks) FROM webhooks WHERE id = '{webhook['id'][3:]}'"))
    api.call("DELETE", f"{WEBHOOKS}/{webhook['id']}")
    arguments = json.dumps({"owner": row["organization_id"], "sealed": row["sealed_secret"]})

    users = ("space-api", "space-worker", "space-builder", "space-webhooks", "space-link", "postgres", "nobody")
    script = f"""for user in {" ".join(users)}; do for kind in Shown Webhook Proxy Login Store; do
        echo $user $kind $(runuser -u $user -- varlinkctl call {EGRESS} io.space.Egress.Open$kind '{arguments}' 2>&1)
    done; done"""
    answers = {tuple(line.split()[:2]): line for line in inside.output(node, script).splitlines()}
    assert [caller for caller, line in answers.items() if webhook["secret"] in line] == [("space-webhooks", "Webhook")]
    assert {caller for caller, line in answers.items() if "Permission" not in line} == {
        ("space-api", "Shown"),
        ("space-worker", "Store"),
        ("space-builder", "Login"),
        *(("space-webhooks", kind) for kind in ("Shown", "Webhook", "Proxy")),
    }
