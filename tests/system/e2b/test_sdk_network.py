"""E2B's options for traffic that leaves, judged by what the test's internet received."""

import hashlib
import json
import secrets
import shlex
import uuid

import e2b
import pytest

from tests.harness import guest, inside
from tests.harness.client import Sandbox as NativeSandbox
from tests.harness.client import unique
from tests.harness.egress import CREDENTIALS, allowing
from tests.harness.internet import BAD, CDN, GOOD, LAN, NODE, PROXY
from tests.harness.servers import (
    BANNER_PORT,
    ECHO_PORT,
    ONLY_BEHIND_SOCKS,
    PROXY_PORT,
    SOCKS_PASSWORD,
    SOCKS_PORT,
    SOCKS_TLS_PORT,
    SOCKS_USER,
)
from tests.harness.web import BLOCK
from tests.system.egress import conftest as egress

servers, configure, world = egress.servers, egress.configure, egress.world
current_sdk = pytest.mark.current_sdk

EVERYTHING = ["0.0.0.0/0"]
SOCKS = {"address": f"proxy.test:{SOCKS_PORT}", "username": SOCKS_USER, "password": SOCKS_PASSWORD}
CURL = "curl --silent --show-error --max-time 60"


def sh(sandbox, command):
    return sandbox.commands.run(f"{command} 2>&1; true", timeout=300).stdout


def curl(sandbox, arguments):
    return sh(sandbox, f"{CURL} --include {arguments}")


def talk(sandbox, *conversations):
    return json.loads(sh(sandbox, shlex.join(guest.python("talk.py", json.dumps(conversations)))))


def setting(**headers):
    return [{"transform": {"headers": {name.replace("_", "-"): value for name, value in headers.items()}}}]


def seen(world, header):
    return [each.headers.get(header) for each in world.web.requests]


def natively(tenant, sandbox):
    return NativeSandbox(tenant, f"sbx_{uuid.UUID(sandbox.sandbox_id)}")


def new_secret(**options):
    value = f"sk-{secrets.token_hex(16)}"
    return e2b.Secret.create(unique("Key"), value, **options), value


@pytest.fixture
def under(box, world):
    """Gives the module's sandbox those options, and returns it once the servers have forgotten what came before."""

    def apply(**network):
        box.update_network(network)
        world.reset()
        return box

    return apply


def test_an_allow_beats_a_deny(world):
    with e2b.Sandbox.create(network={"deny_out": ["198.51.100.8/30"], "allow_out": [GOOD]}) as sandbox:
        assert "deny 198.51.100.11/32" in curl(sandbox, f"http://{GOOD} http://{BAD} http://{CDN}")
        with pytest.raises(e2b.CommandExitException):
            sandbox.commands.run(f"curl --insecure https://{BAD}")
    assert [each.address for each in world.web.requests] == [GOOD, CDN]
    assert BAD not in world.network.packets()


def test_an_allow_list_of_domains(world):
    with e2b.Sandbox.create(network={"deny_out": EVERYTHING, "allow_out": ["*.good.test"]}) as sandbox:
        curl(sandbox, f"https://cdn.good.test https://bad.test https://cdn.bad.test --resolve cdn.bad.test:443:{CDN}")
    assert [each.host for each in world.web.requests] == ["cdn.good.test"]
    assert set(world.names_asked) == {"cdn.good.test"}


@current_sdk
def test_no_internet_until_an_update_gives_it(world):
    with e2b.Sandbox.create(allow_internet_access=False) as sandbox:
        curl(sandbox, f"http://{GOOD} http://good.test")
        assert world.network.packets() == {}
        sandbox.update_network({})
        curl(sandbox, f"http://{GOOD} http://good.test")
    assert len(world.web.requests) == 2


@current_sdk
@pytest.mark.parametrize("named", [[], [BAD]], ids=["none", "one"])
def test_dns_servers_are_opened_beside_domains(under, world, named):
    sandbox = under(allow_out=["good.test"], deny_out=EVERYTHING, dns_servers=named)
    curl(sandbox, f"http://good.test http://{BAD}")
    assert [each.address for each in world.web.requests] == [GOOD, *named]


@current_sdk
def test_secrets_are_written_and_never_read(node, admin):
    secret, value = new_secret(metadata={"team": "a"})
    other, _ = new_secret(randomized_placeholder=True)
    assert (secret.name, secret.version, secret.metadata) == (secret.name.lower(), 1, {"team": "a"})
    assert secret.placeholder == e2b.Secret.fill(secret.name) and other.placeholder.startswith("${e2b.secrets.v2.")
    assert e2b.Secret.get_info(secret.secret_id) == e2b.Secret.get_info(secret.name.upper()) == secret
    assert value not in inside.sql(node, "SELECT credentials FROM credentials")
    with pytest.raises(e2b.SecretException, match="already"):
        e2b.Secret.create(secret.name, value)

    pages = e2b.Secret.list(limit=1)
    assert pages.next_items() + pages.next_items() == [other, secret]
    updated = e2b.Secret.update(secret.name, "another value")
    assert (updated.version, updated.metadata, updated.placeholder) == (2, {"team": "a"}, None)
    assert not e2b.Secret.exists(secret.secret_id, api_key=admin.new_tenant().key)
    assert [e2b.Secret.destroy(secret.name) for _ in range(2)] == [True, False]


@current_sdk
def test_the_closest_rule_sets_headers_and_other_hosts_are_left_alone(under, world):
    rules = {
        "*.test": setting(x_from="any", x_broad="yes"),
        "*.good.test": setting(x_from="below"),
        "API.test": setting(x_from="first") + setting(x_from="exact"),
    }
    urls = "https://api.test https://cdn.good.test https://good.test http://api.test"
    curl(under(rules=rules), f"-H 'X-From: guest' {urls}")
    assert seen(world, "x-from") == ["exact", "below", "any", "guest"]
    assert seen(world, "x-broad") == [None, None, "yes", None]

    sandbox = under(rules={"api.test": setting(x_from="exact")})
    issuers = sh(sandbox, f"{CURL} -kv https://api.test https://other.test 2>&1 | grep issuer:").splitlines()
    assert ["fixture-ca" in each for each in issuers] == [False, True]
    assert talk(sandbox, {"to": [GOOD, BANNER_PORT], "say": [""]}) == ["hello first\n"]


@current_sdk
def test_rules_allow_nothing(under, world, configure):
    rules = {"api.test": setting(x_from="rule"), "bad.test": setting(x_from="rule")}
    urls = f"https://api.test https://bad.test --resolve bad.test:443:{BAD}"
    curl(under(rules=rules, allow_out=["api.test"], deny_out=EVERYTHING), urls)
    assert (seen(world, "x-from"), BAD in world.network.packets()) == (["rule"], False)

    configure(default_policies={"e2b": allowing("api.test")})
    curl(under(rules=rules), urls)
    assert (seen(world, "x-from"), BAD in world.network.packets()) == (["rule"], False)


@current_sdk
def test_secrets_are_filled_in_masked_rotated_and_limited(under, world, e2b_tenant):
    (one, first), (two, second) = new_secret(), new_secret()
    sandbox = under(
        rules={
            "api.test": setting(Authorization=f"Pair {one.placeholder}:{two.placeholder}"),
            "other.test": setting(Authorization="Bearer a-literal-key"),
        }
    )
    answers = curl(sandbox, "https://api.test/echo/drip https://other.test/echo")
    assert seen(world, "authorization") == [f"Pair {first}:{second}", "Bearer a-literal-key"]
    assert f"<Pair {'*' * len(first)}:{'*' * len(second)}>" in answers
    assert not any(each in answers for each in (first, second, "a-literal-key"))

    e2b.Secret.update(one.name, "the rotated one")
    limit = {"rate_limit": {"requests": 1, "per": "1h"}}
    e2b_tenant.call("PATCH", f"{CREDENTIALS}/{uuid.UUID(two.secret_id.removeprefix('sec_'))}", limit)
    assert "429" in curl(sandbox, "https://api.test https://api.test")
    e2b.Secret.destroy(one.name)
    assert "has no secret" in curl(sandbox, "https://api.test")
    assert seen(world, "authorization")[2:] == [f"Pair the rotated one:{second}"]


@current_sdk
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_randomized_placeholder_must_be_sent(under, world, e2b_tenant, version):
    secret, value = new_secret(randomized_placeholder=True)
    sandbox = under(rules={"api.test": setting(Authorization=f" Bearer {secret.placeholder}\t", x_from="rule")})
    right, wrong = (f"-H 'Authorization: {scheme} {secret.placeholder}'" for scheme in ("Bearer", "Token"))
    curl(
        sandbox,
        " --next ".join(f"{version} {each} https://api.test" for each in (right, wrong, "", f"{right} {right}")),
    )
    assert seen(world, "authorization") == [f"Bearer {value}", None, None, None]
    assert seen(world, "x-from") == ["rule"] * 4

    assert sandbox.get_info().network["rules"] == {"api.test": setting(x_from="rule")}
    assert secret.placeholder not in json.dumps(e2b_tenant.get(f"{natively(e2b_tenant, sandbox).path}/network-policy"))
    with pytest.raises(e2b.SandboxException, match=r"400.*no secret"):
        under(rules={"api.test": setting(Authorization=e2b.Secret.fill(secret.name))})


@current_sdk
def test_identity_tokens_are_refused(under):
    with pytest.raises(e2b.SandboxException, match=r"501.*iam"):
        under(rules={"api.test": setting(Authorization="${e2b.identity.tokens.aws}")})


@current_sdk
def test_a_proxy_carries_what_is_allowed_and_its_password_is_kept(node, world, e2b_tenant):
    network = {"egress_proxy": SOCKS, "allow_out": ["good.test", ONLY_BEHIND_SOCKS, CDN], "deny_out": EVERYTHING}
    with e2b.Sandbox.create(network=network) as sandbox:
        urls = f"https://good.test http://{CDN} http://{BAD} http://{ONLY_BEHIND_SOCKS}"
        curl(sandbox, f"{urls} --resolve {ONLY_BEHIND_SOCKS}:80:{BAD}")
        assert world.socks_targets == [("good.test", 443), (CDN, 80), (ONLY_BEHIND_SOCKS, 80)]
        assert [each.peer for each in world.web.requests] == [PROXY] * 3

        datagram = {"to": [CDN, ECHO_PORT], "say": ["ping"], "udp": True}
        assert talk(sandbox, datagram, {"to": [CDN, BANNER_PORT], "say": [""]}) == ["", "hello first\n"]
        assert not {GOOD, BAD, CDN} & set(world.network.packets())

        assert sandbox.get_info().network["egress_proxy"] == {"address": SOCKS["address"], "username": SOCKS_USER}
        stored = inside.sql(
            node, "SELECT sandboxes::text FROM sandboxes UNION ALL SELECT operations::text FROM operations"
        )
        assert SOCKS["address"] in stored and "of-the-proxy" not in stored

        sandbox.update_network({})
        assert talk(sandbox, datagram) == ["ping"]


@current_sdk
def test_tls_to_the_proxy_holds_opened_tls_and_plain_bytes(under, world):
    tls = {"server_name": "proxy.test", "ca_cert": world.proxy_ca.read_text()}
    proxy = SOCKS | {"address": f"{PROXY}:{SOCKS_TLS_PORT}", "tls": tls}
    sandbox = under(egress_proxy=proxy, rules={"api.test": setting(x_from="rule")})
    both_ways = f"{CURL} https://api.test/blocks/32 | {CURL} -k --data-binary @- https://other.test/digest"
    assert sh(sandbox, both_ways) == hashlib.sha256(BLOCK * 32).hexdigest()
    assert [(each.peer, each.headers.get("x-from")) for each in world.web.requests] == [(PROXY, "rule"), (PROXY, None)]
    assert talk(sandbox, {"to": [GOOD, BANNER_PORT], "say": ["", "echo"]}) == ["hello first\necho"]
    assert sandbox.get_info().network["egress_proxy"]["tls"] == {"server_name": "proxy.test"}


@current_sdk
def test_a_proxy_that_fails_is_not_gone_around(under, world):
    in_tls = f"proxy.test:{SOCKS_TLS_PORT}"
    failures = {
        "refused the login": {"password": "wrong"},
        "Connection refused": {"address": "proxy.test:1"},
        "does not speak SOCKS5": {"address": f"{CDN}:{BANNER_PORT}"},
        "not trusted": {"address": in_tls, "tls": True},
        "hostname mismatch": {
            "address": in_tls,
            "tls": {"server_name": "a.test", "ca_cert": world.proxy_ca.read_text()},
        },
        "private range": {"address": f"lan.good.test:{SOCKS_PORT}"},
        "the node's own address": {"address": f"{NODE}:{SOCKS_PORT}"},
    }
    for reason, change in failures.items():
        sandbox = under(egress_proxy=SOCKS | change, allow_out=["good.test"], deny_out=EVERYTHING)
        assert reason in curl(sandbox, "http://good.test")
        assert not world.web.requests and not {GOOD, LAN} & set(world.network.packets())


@current_sdk
def test_the_operators_settings_hold_for_a_proxy(under, world, configure, e2b_tenant):
    configure(private_ranges=[{"ip": LAN}])
    sandbox = under(egress_proxy=SOCKS | {"address": f"{LAN}:{SOCKS_PORT}"})
    assert "hello from" in curl(sandbox, f"http://{GOOD}")

    configure(proxy={"url": f"http://user:p%40ss@{PROXY}:{PROXY_PORT}"})
    assert "hello from" in curl(under(egress_proxy=SOCKS), f"http://{GOOD}")
    assert [each.split()[1] for each in world.tunnels] == [f"{PROXY}:{SOCKS_PORT}"]

    configure()
    stream = sandbox.commands.run(f"{CURL} --no-buffer http://{GOOD}/events", background=True)
    e2b_tenant.wait_for(lambda: len(world.web.requests) == 2, "the stream")
    configure(ceiling=allowing(GOOD))
    with pytest.raises(e2b.CommandExitException, match="reset"):
        stream.wait()

    world.web.go_on.set()
    curl(under(egress_proxy=SOCKS | {"address": f"{PROXY}:{SOCKS_PORT}"}), f"http://{GOOD}")
    log = f"{natively(e2b_tenant, sandbox).path}/network-log"
    e2b_tenant.wait_for(lambda: "closed by node's ceiling" in str(e2b_tenant.items(log)), "the reason in the log")
    assert not world.socks_targets and not world.web.requests


@current_sdk
def test_rules_alone_keep_the_templates_default_policy(e2b_tenant, box, world):
    box.create_snapshot(name="narrow")
    e2b_tenant.call("PATCH", "/v1/templates/narrow", {"network_policy": allowing("api.test")})
    sandbox = e2b.Sandbox.create("narrow", network={"rules": {"api.test": setting(X_Added="by the rule")}})
    assert "Could not resolve" in curl(sandbox, "https://good.test/")
    curl(sandbox, "https://api.test/")
    assert seen(world, "x-added") == ["by the rule"]
    sandbox.kill()
