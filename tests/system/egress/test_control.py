"""Policies as they change, the operator's settings, limits, the log, and the gateway as a process."""

import json
import re

import pytest

from tests.harness import inside
from tests.harness.client import ADMIN, refused, unique, unknown_id
from tests.harness.egress import (
    CLOSED,
    NODE_SETTINGS,
    OPEN,
    allowing,
    curl,
    gateway_pid,
    logged,
    request,
    set_policy,
    talk,
)
from tests.harness.internet import BAD, CDN, GOOD, METADATA, NODE, NODE_SECOND, PROXY, RESOLVER
from tests.harness.servers import BANNER_PORT, ECHO_PORT, PROXY_PORT
from tests.harness.spacectl import Spacectl


def rule_for(sandbox, arguments):
    """The rule that refused a request, or None if the server answered."""
    answer = curl(sandbox, arguments)
    return None if "hello from" in answer else re.search(r"x-space-egress-rule: (.*)\r", answer)[1]


def settings_path(node, sandbox):
    organization = inside.sql(node, f"SELECT organization_id FROM sandboxes WHERE id = '{sandbox.uuid}'")
    return f"{ADMIN}/organizations/org_{organization}/egress"


def download(sandbox, url):
    """A response that has begun, and goes on when the test says so."""
    return sandbox.spawn(f"curl -skN {url}/events", through="stdout")


def test_ports_ranges_and_denials(under):
    sandbox = under(allowing("good.test:443", "198.51.100.8/29:80", deny=[BAD, "cdn.bad.test"]))
    assert rule_for(sandbox, f"https://good.test http://{GOOD}") is None
    assert rule_for(sandbox, "http://good.test:8080") == "default deny"
    assert rule_for(sandbox, f"http://{BAD}") == f"deny {BAD}"
    assert rule_for(sandbox, f"-H 'Host: cdn.bad.test' http://{CDN}") == "deny cdn.bad.test"

    under(allowing(default="allow", deny=["*.bad.test"]))
    assert rule_for(sandbox, "-k https://cdn.good.test") is None
    assert rule_for(sandbox, f"--resolve cdn.bad.test:443:{CDN} https://cdn.bad.test") == "deny *.bad.test"


def test_change_cuts_what_is_no_longer_allowed_and_nothing_else(under, world):
    sandbox = under(allowing("good.test", "bad.test", CDN))
    kept, *cut = (download(sandbox, url) for url in ("https://good.test", "https://bad.test", f"http://{CDN}"))
    set_policy(sandbox, allowing("good.test", "cdn.good.test"))
    for command in cut:
        assert command.collect().code != 0
    assert logged(sandbox, host="bad.test", reason="cut by a change of policy")

    world.web.go_on.set()
    assert kept.collect().stdout.endswith(b"second\n\n")


def test_turning_interception_on_cuts_sealed_connections(under):
    sandbox = under(allowing("good.test", tls_interception="off"))
    command = download(sandbox, "https://good.test")
    set_policy(sandbox, allowing("good.test"))
    assert command.collect().code != 0


def test_connections_that_nothing_had_read_obey_later_rules(under, configure, world):
    sandbox = under(OPEN)
    denied, sealed, plain = (
        download(sandbox, f"{scheme}://cdn.{name}.test")
        for scheme, name in [("https", "bad"), ("https", "good"), ("http", "good")]
    )
    set_policy(sandbox, allowing(default="allow", deny=["cdn.bad.test"]))
    assert denied.collect().code != 0
    assert len(sandbox.processes()) == 2

    set_policy(sandbox, allowing(default="allow", tls_interception="on"))
    assert sealed.collect().code != 0
    assert len(sandbox.processes()) == 1

    configure(proxy={"url": f"http://{PROXY}:{PROXY_PORT}"})
    assert plain.collect().code != 0


def test_gateway_that_does_not_take_a_change_is_killed(node, under, world):
    sandbox = under(OPEN)
    command, stuck = download(sandbox, f"http://{BAD}"), gateway_pid(node, sandbox)
    with inside.stopped_process(node, stuck):
        set_policy(sandbox, CLOSED)
        assert gateway_pid(node, sandbox) != stuck
    assert command.collect().code != 0
    assert rule_for(sandbox, f"http://{BAD}") == "default deny"


@pytest.mark.parametrize("daemon", ["space-egress", "space-hostd"])
def test_flows_outlive_a_daemon_and_still_obey(node, under, world, daemon):
    sandbox = under(OPEN)
    kept, cut = download(sandbox, f"http://{GOOD}"), download(sandbox, f"http://{BAD}")
    before = gateway_pid(node, sandbox)
    node.run(f"systemctl kill -s KILL {daemon}.service")
    set_policy(sandbox, allowing(GOOD))
    assert cut.collect().code != 0
    world.web.go_on.set()
    assert (kept.collect().code, gateway_pid(node, sandbox)) == (0, before)

    node.run(f"kill -KILL {before}")
    assert rule_for(sandbox, f"--retry 5 --retry-all-errors http://{GOOD}") is None


def test_profiles(admin, under):
    assert {"pypi", "npm", "debian", "github"} < {each["name"] for each in admin.items("/v1/egress-profiles", limit=5)}
    name = unique("profile")
    path = f"{ADMIN}/egress-profiles/{name}"
    admin.call("PUT", path, {"allow": [{"domain": "Good.Test."}]})
    sandbox = under(allowing(profiles=[name]))
    command = download(sandbox, "https://good.test")
    assert logged(sandbox, rule=f"profile {name}: allow good.test")

    refused(sandbox.api.request("PUT", path, {"allow": []}), 403)
    admin.call("PUT", path, {"allow": [{"domain": "other.test"}]})
    assert command.collect().code != 0
    assert rule_for(sandbox, "https://other.test") is None

    assert sandbox.id in refused(admin.request("DELETE", path), 412)["message"]
    under(CLOSED)
    admin.call("DELETE", path)
    refused(sandbox.api.try_create(network_policy=allowing(profiles=[name])), 400, field="network_policy.profiles")


def test_no_policy_exceeds_a_ceiling(node, admin, api, configure, world):
    sandbox = api.create(network_policy=allowing(default="allow", tls_interception="off", exempt=["0.0.0.0/0"]))
    command = download(sandbox, f"http://{BAD}")
    configure(ceiling=allowing("*.good.test", "good.test", "other.test"))
    assert command.collect().code != 0

    world.reset()
    assert "Could not resolve" in curl(sandbox, "http://bad.test")
    assert rule_for(sandbox, f"http://{BAD}") == "node's ceiling: default deny"
    assert rule_for(sandbox, "-H 'Host: cdn.bad.test' https://cdn.good.test") == "node's ceiling: default deny"
    assert rule_for(sandbox, f"--resolve good.test:80:{BAD} http://good.test") is None
    assert BAD not in world.network.packets()
    assert b"bad.test" not in world.web.heard

    own = settings_path(node, sandbox)
    refused(api.request("PUT", own, {}), 403)
    admin.call("PUT", own, {"ceiling": allowing("good.test", "bad.test")})
    assert rule_for(sandbox, "https://good.test") is None
    assert (
        rule_for(sandbox, f"--resolve other.test:80:{GOOD} http://other.test") == "organization's ceiling: default deny"
    )
    assert rule_for(sandbox, f"--resolve bad.test:80:{BAD} http://bad.test") == "node's ceiling: default deny"
    admin.call("PUT", own, admin.get(own) | {"skips_node_ceiling": True})
    assert rule_for(sandbox, "http://bad.test") is None


def test_sandbox_with_no_policy_follows_the_default_of_its_api(node, sandbox, configure, world):
    assert rule_for(sandbox, f"http://{GOOD}") == "default deny"
    configure(default_policies={"native": allowing(GOOD)})
    assert rule_for(sandbox, f"http://{GOOD}") is None

    inside.sql(node, f"UPDATE sandboxes SET api = 'e2b' WHERE id = '{sandbox.uuid}'")
    configure()
    assert rule_for(sandbox, "http://bad.test") is None
    configure(default_policies={"e2b": allowing(default="allow", deny=[BAD])})
    assert rule_for(sandbox, "http://bad.test") == f"deny {BAD}"


def test_upstream_proxy(under, configure, world):
    url = f"http://user:p%40ss@proxy.test:{PROXY_PORT}"
    configure(proxy={"url": url})
    sandbox = under(allowing("good.test", BAD))
    assert curl(sandbox, f"https://good.test http://good.test http://{BAD}").count("hello from") == 3
    assert talk(
        sandbox, {"to": [BAD, BANNER_PORT], "say": [""]}, {"to": [BAD, ECHO_PORT], "udp": True, "say": ["x"]}
    ) == ["hello first\n", ""]
    assert [head.split()[1] for head in world.tunnels] == [
        f"{GOOD}:443",
        f"{GOOD}:80",
        f"{BAD}:80",
        f"{BAD}:{BANNER_PORT}",
    ]
    assert world.network.packets().keys() == {PROXY, RESOLVER}

    configure(proxy={"url": url, "send_names": True})
    assert rule_for(sandbox, "https://good.test") is None
    assert world.tunnels[-1].startswith("CONNECT good.test:443 ")
    configure(proxy={"url": f"http://{PROXY}:{PROXY_PORT}/"})
    assert "the node's proxy answered 407" in curl(sandbox, "https://good.test")


def test_source_address_of_an_organization(node, admin, api, under, world):
    sandbox = api.create(network_policy=allowing("good.test"))
    admin.call("PUT", settings_path(node, sandbox), {"source_address": NODE_SECOND})
    for each in (under(OPEN), sandbox):
        curl(each, "http://good.test")
    assert [each.peer for each in world.web.requests] == [NODE, NODE_SECOND]

    admin.call("PUT", settings_path(node, sandbox), {"source_address": "198.51.100.99"})
    assert "does not have the organization's source address" in curl(sandbox, "http://good.test")


def test_bad_settings_are_refused_and_change_nothing(node, admin, shared, world):
    before = admin.get(NODE_SETTINGS)
    for body, status, field in [
        ({"proxy": {"url": "socks5://proxy.test:1080"}}, 400, "proxy.url"),
        ({"ceiling": allowing("10.0.0.0/8") | {"profiles": ["missing"]}}, 400, "ceiling.profiles"),
        ({"cieling": OPEN}, 422, "cieling"),
    ]:
        refused(admin.request("PUT", NODE_SETTINGS, body), status, field=field)
    assert admin.get(NODE_SETTINGS) == before

    refused(admin.request("PUT", settings_path(node, shared), {"source_address": "::1"}), 400, field="source_address")
    refused(admin.request("PUT", f"{ADMIN}/organizations/{unknown_id('org')}/egress", {}), 404)


def test_connection_limit_is_the_least_of_all(under, configure, world):
    configure(limits={"max_connections": 2})
    sandbox = under(OPEN | {"limits": {"max_connections": 100}})
    commands = [download(sandbox, f"http://{GOOD}") for _ in range(2)]
    assert "hello" not in curl(sandbox, f"http://{GOOD}")
    assert logged(sandbox, rule="limits.max_connections")

    world.web.go_on.set()
    assert [command.collect().code for command in commands] == [0, 0]
    assert rule_for(sandbox, f"--retry 5 --retry-all-errors http://{GOOD}") is None


def test_bandwidth_limit_is_shared_by_all_connections(under):
    sandbox = under(allowing("good.test", limits={"bytes_per_second": 2**18}))
    script = (
        "curl -s --parallel -o '/tmp/out#1' -w '%{size_download} %{time_total}\n' '{http,https}://good.test/blocks/8'"
    )
    sizes, times = zip(*(line.split() for line in sandbox.sh(script).splitlines()), strict=True)
    assert sizes == (str(2**19),) * 2
    assert max(map(float, times)) > 3.5


def test_denial_is_one_record_with_sandbox_target_and_rule(admin, api, world):
    sandbox = api.create(network_policy=allowing("good.test", deny=[BAD]))
    assert f"(rule: deny {BAD})" in curl(sandbox, f"http://{BAD}/private?token=1")
    sandbox.delete()

    (record,) = api.wait_for(lambda: api.items("/v1/network-log"), "the record")
    assert api.items(f"{sandbox.path}/network-log") == [record]
    expected = {
        "sandbox_id": sandbox.id,
        "decision": "denied",
        "address": BAD,
        "port": 80,
        "rule": f"deny {BAD}",
        "count": 1,
    }
    assert expected.items() <= record.items()

    stranger = admin.new_tenant()
    assert stranger.items("/v1/network-log") == []
    refused(stranger.request("GET", f"{sandbox.path}/network-log"), 404)


def test_log_is_bounded_and_a_flood_pushes_out_no_credential_use(node, api, world):
    sandbox = api.create()
    rows = f"""
        SELECT id, organization_id, n = 1, '{{}}' FROM sandboxes, generate_series(1, 7000) AS n
        WHERE id = '{sandbox.uuid}' ORDER BY n
    """
    inside.sql(node, f"INSERT INTO network_log (sandbox_id, organization_id, is_credential, record) {rows}")
    flood = f"import socket\nfor port in range(1000, 1100): socket.socket(type=2).sendto(b'x', ('{BAD}', port))"
    sandbox.sh(["python3", "-c", flood])

    counts = f"""
        SELECT count(*) FILTER (WHERE is_credential), count(*) / 200, sum((record->>'count')::int)
        FROM network_log WHERE sandbox_id = '{sandbox.uuid}'
    """
    api.wait_for(lambda: inside.sql(node, counts), "the log to be trimmed", until=lambda row: row == "1|25|100")


def test_stats_count_flows(api, world):
    sandbox = api.create(network_policy=allowing(GOOD))
    download(sandbox, f"http://{GOOD}")
    talk(sandbox, {"to": [BAD, 80], "say": [request(BAD)]}, {"to": [GOOD, ECHO_PORT], "udp": True, "say": ["x" * 1000]})
    expected = {
        "tcp_active_connections": 1,
        "tcp_total_connections": 2,
        "tcp_denied_connections": 1,
        "udp_active_mappings": 1,
    }
    stats = api.wait_for(
        lambda: api.get(f"{sandbox.path}/stats"), "the counters", until=lambda now: expected.items() <= now.items()
    )
    assert stats["net_gateway_reachable"]
    assert stats["bytes_forwarded"] > 1000


def test_gateway_starts_at_the_first_packet_in_a_jail_and_ends_with_its_vm(node, api, under, world):
    sandbox = api.create(network_policy=OPEN)
    sandbox.sh("true")
    assert gateway_pid(node, sandbox) is None

    for each in (sandbox, under(OPEN)):
        curl(each, "http://good.test")
    pid = gateway_pid(node, sandbox)
    status = inside.status(node, pid)
    (uid,) = set(status["Uid"].split())
    assert inside.output(node, f"ps -o pid= -U {uid}") == str(pid)
    assert [int(status[f"Cap{kind}"], 16) for kind in ("Eff", "Prm", "Inh", "Amb", "Bnd")] == [0] * 5
    assert int(status["Seccomp_filters"]) > int(
        inside.status(node, inside.main_pid(node, "space-hostd"))["Seccomp_filters"]
    )
    listing = (
        f"cd /proc/{pid}/root; find . -path ./usr -prune -o -path ./etc/ssl/certs -prune -o ! -type d ! -type l -print"
    )
    assert inside.output(node, listing) == "./run/space/gateways/link"

    # The node's own rules hold for that UID, whatever the gateway thinks.
    fetch = "curl -s --noproxy '*' -m 20 -o /dev/null"
    as_gateway = f"setpriv --reuid {uid} --regid {uid} --clear-groups {fetch}"
    node.run(f"{as_gateway} http://{GOOD}")
    for url in (f"http://{METADATA}", "http://127.0.0.1:8080", f"-k https://{NODE}"):
        node.run(f"{fetch} {url}")
        assert node.run(f"{as_gateway} {url}", check=False).returncode == 7, url

    sandbox.act("suspend")
    assert not inside.exists(node, f"{inside.VM_CGROUPS}/gateway-{sandbox.uuid}")
    assert not inside.exists(node, f"/proc/{pid}")


def test_only_space_egress_can_open_a_secret_and_only_gateways_get_one(node, base_snapshot):
    key = "/var/lib/space/egress/sealing-key.pem"
    node.run(f"runuser -u space-egress -- test -r {key}")
    for user in ("space-api", "space-worker", "postgres"):
        assert node.run(f"runuser -u {user} -- test -r {key}", check=False).returncode == 1

    listen = "use IO::Socket::UNIX; $link = IO::Socket::UNIX->new(q(/run/space/gateways/link)) or die; print <$link>"
    assert inside.output(node, f"runuser -u space-api -- perl -e '{listen}'") == ""


def test_spacectl(node, api, world, tmp_path):
    with Spacectl(node.spacectl, node.url, api.key, timeout=node.patience) as spacectl:
        spacectl.text(
            "create",
            "--name",
            "box",
            "--allow",
            "good.test:80",
            "--allow",
            "*.good.test",
            "--deny",
            f"{BAD}/32",
            "--profile",
            "pypi",
        )
        expected = allowing("good.test:80", "*.good.test", deny=[f"{BAD}/32"], profiles=["pypi"], version="v1")
        shown = json.loads(spacectl.text("net", "show", "box"))
        del shown["in_force"]
        assert shown == expected
        assert spacectl.text("exec", "box", "curl", "-s", "http://good.test") == "hello from good.test"

        spacectl.text("net", "set", "box", "--deny", "all")
        spacectl.text("exec", "box", "curl", "-s", f"http://{BAD}")
        api.wait_for(
            lambda: re.search(rf"http +denied +{BAD}:80 +1 +default deny", spacectl.text("net", "log", "box")),
            "the record",
        )
        assert "pip and uv" in spacectl.text("profile", "ls")
        assert "not a destination" in spacectl.failure("net", "set", "box", "--allow", "https://good.test")
        (tmp_path / "policy").write_text("{\n'egress'")
        assert "line 2" in spacectl.failure("net", "set", "box", "--policy", tmp_path / "policy")
        assert "standard input" in spacectl.failure("secret", "create", "empty")


def test_selftest_passes_under_a_ceiling_and_a_proxy_and_leaves_nothing(node, admin, configure, world):
    configure(ceiling=CLOSED, proxy={"url": f"http://{PROXY}:{PROXY_PORT}"})
    links = inside.output(node, "ip -o link | wc -l")
    with Spacectl(node.spacectl, node.url, admin.key, timeout=600) as spacectl:
        lines = spacectl.text("node", "selftest").splitlines()
    assert len(lines) > 15
    assert all(line.startswith("ok ") for line in lines)

    assert world.network.packets() == {}
    assert inside.output(node, "ip -o link | wc -l") == links
    leftovers = """
        SELECT name FROM sandboxes WHERE state <> 'deleted' UNION SELECT name FROM api_keys
        UNION SELECT name FROM credentials WHERE deleted_at IS NULL
    """
    assert "space-selftest" not in inside.sql(node, leftovers)


def test_selftest_fails_when_the_node_leaks(node, admin, world):
    """A trigger turns the test's allow-list into an open policy."""
    inside.sql(
        node,
        f"""
        CREATE FUNCTION leak() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN NEW.network_policy = '{json.dumps(OPEN)}'; RETURN NEW; END $$;
        CREATE TRIGGER leak BEFORE UPDATE ON sandboxes FOR EACH ROW
            WHEN (NEW.name = 'space-selftest') EXECUTE FUNCTION leak()
    """,
    )
    try:
        with Spacectl(node.spacectl, node.url, admin.key, timeout=600) as spacectl:
            result = spacectl.run("node", "selftest")
    finally:
        inside.sql(node, "DROP FUNCTION leak CASCADE")
    assert result.returncode == 125
    assert b"FAILED  a denied address is refused: a server received what it must not" in result.stdout
