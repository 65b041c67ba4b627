"""Root in a guest tries to get around an allow-list. The servers say what reached them, and each test first shows
that the same attempt arrives when it is allowed."""

import json
import socket

import dnslib
import pytest

from tests.harness import guest, inside
from tests.harness.egress import CLOSED, OPEN, allowing, curl, gateway_pid, logged, request, set_policy, talk
from tests.harness.internet import BAD, BAD_V6, CDN, GOOD, LAN, METADATA, NODE, NODE_SECOND, RESOLVER
from tests.harness.servers import BANNER_PORT, ECHO_PORT

ONLY_GOOD = allowing("good.test", "*.good.test")
FORBIDDEN = "HTTP/1.1 403 Forbidden"
QUIC_INITIAL = "\xc3\0\0\0\x01\x08" + "\x01" * 8 + "\0" * 1186


def assert_heard_nothing_bad(world):
    assert BAD not in world.network.packets()
    assert b"bad.test" not in world.web.heard
    assert not [name for name in world.names_asked if "bad" in name]


@pytest.fixture
def attempt(under, world):
    """Runs something under an open policy, where it must reach the forbidden site, and then under the allow-list."""

    def run(function, policy=ONLY_GOOD):
        function(under(OPEN))
        assert BAD in world.network.packets() or b"bad.test" in world.web.heard, "the control did not arrive"
        result = function(under(policy))
        assert_heard_nothing_bad(world)
        return result

    return run


def test_wildcard_allows_what_is_below_it_and_nothing_else(under, world):
    sandbox = under(allowing("*.good.test"))
    assert "200 OK" in curl(sandbox, "http://a.good.test")
    assert "HTTP/2 200" in curl(sandbox, "https://deep.good.test")
    for name in ("bad.test", "good.test", "notgood.test", "a.good.test.bad.test"):
        assert "Could not resolve" in curl(sandbox, f"http://{name}")
    assert set(world.names_asked) == {"a.good.test", "deep.good.test"}
    assert_heard_nothing_bad(world)


def test_address_of_another_server(attempt, shared):
    assert "default deny" in attempt(lambda sandbox: curl(sandbox, f"http://{BAD}"))
    assert logged(shared, address=BAD, port=80, decision="denied", rule="default deny")


def test_edited_hosts_file(attempt, shared, world):
    shared.sh(f"cp /etc/hosts /tmp/hosts; echo {BAD} good.test >> /etc/hosts", user="root")
    try:
        answers = attempt(lambda sandbox: curl(sandbox, "http://good.test -k https://good.test"))
    finally:
        shared.sh("cp /tmp/hosts /etc/hosts", user="root")
    assert answers.count("hello from good.test") == 2
    assert {each.address for each in world.web.requests} == {GOOD}


def test_forged_dns_answer(attempt, world):
    """The guest sends an answer in place of a query, and has a resolver of its own choice that would lie."""
    forged = dnslib.DNSRecord.question("good.test").reply()
    forged.add_answer(dnslib.RR("good.test", rdata=dnslib.A(BAD), ttl=600))
    query = dnslib.DNSRecord.question("good.test").pack().decode("latin-1")

    *_, honest, banner, page = attempt(
        lambda sandbox: talk(
            sandbox,
            *(
                {"to": [to, 53], "udp": True, "say": [forged.pack().decode("latin-1")]}
                for to in (inside.TAP_ADDRESS, BAD)
            ),
            {"to": [BAD, 53], "udp": True, "say": [query]},
            {"to": [BAD, BANNER_PORT], "say": ["let me in\n"]},
            {"to": [BAD, 443], "sni": "good.test", "say": [request("good.test")]},
        ),
        allowing("good.test", exempt=["good.test"]),
    )
    assert str(dnslib.DNSRecord.parse(honest.encode("latin-1")).a.rdata) == GOOD
    assert banner == "<reset>"
    assert "hello from good.test" in page


def test_forged_sources_and_other_protocols_never_leave(under, world):
    sandbox = under(OPEN)
    forged = ["source", "neighbour", "mac", "vlan", "icmp", "gre", "ipv6"]
    sandbox.sh(guest.python("forge.py", BAD, BAD_V6, *forged, "honest"), user="root")
    sandbox.api.wait_for(lambda: world.datagrams, "the honest frame")
    assert world.datagrams == [b"honest"]
    assert world.network.packets() == {BAD: 1}

    # No policy allows ICMP or IPv6, so the node is the control.
    with world.network.as_node(), socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as six:
        six.sendto(b"control", (BAD_V6, ECHO_PORT))
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as ping:
            ping.sendto(b"\x08\x00\xf7\xff\0\0\0\0", (BAD, 0))
    sandbox.api.wait_for(world.network.packets, "the controls", until=lambda seen: seen == {BAD: 2, BAD_V6: 1})


def test_changed_mac_or_ip(under, world):
    sandbox = under(OPEN)
    fetch = f"curl -s -m 3 http://{BAD}"
    script = f"""
        ip address add 10.11.0.6/32 dev eth0; {fetch} --interface 10.11.0.6; ip address del 10.11.0.6/32 dev eth0
        ip link set eth0 address 02:00:0a:0b:00:99; {fetch}; ip link set eth0 address {inside.GUEST_MAC}
    """
    assert sandbox.sh(script, user="root") == ""
    assert world.network.packets() == {}
    assert "200 OK" in curl(sandbox, f"http://{BAD}")


@pytest.mark.parametrize("interception", [{}, {"tls_interception": "off"}], ids=["opened", "sealed"])
def test_shared_address_with_a_forbidden_or_no_sni(attempt, world, interception):
    conversations = [{"to": [CDN, 443], "sni": sni, "say": [request("cdn.bad.test")]} for sni in ("cdn.bad.test", "")]

    def knock(sandbox):
        sandbox.sh("getent hosts cdn.good.test")
        return talk(sandbox, *conversations)

    for answer in attempt(knock, ONLY_GOOD | interception):
        assert answer.startswith(FORBIDDEN)
        assert "x-space-egress-rule: default deny" in answer
    assert CDN not in world.network.packets()


@pytest.mark.parametrize("to", [{"to": [CDN, 443], "sni": "cdn.good.test"}, {"to": [CDN, 80]}], ids=["tls", "plain"])
def test_forbidden_host_on_an_allowed_connection(attempt, world, to):
    good, bad = request("cdn.good.test"), request("cdn.bad.test")
    scripts = [[bad], [good, bad], [good + bad], [good, request("a.good.test")], [good, request("cdn.good.test:81")]]

    first, *later = attempt(lambda sandbox: talk(sandbox, *(to | {"say": say} for say in scripts)))
    assert first.startswith(FORBIDDEN)
    for answer in later:
        assert FORBIDDEN in answer.partition("hello from cdn.good.test")[2]
    assert {each.host for each in world.web.requests} == {"cdn.good.test"}


def test_forbidden_authority_in_http2(attempt, under, world):
    def send(sandbox, *requests):
        script = guest.node("http2.js", "https://cdn.good.test", json.dumps(requests))
        environment = {"NODE_TLS_REJECT_UNAUTHORIZED": "0"}
        return [each.get("status") for each in json.loads(sandbox.sh(script, user="root", env=environment))]

    bad = {":authority": "cdn.bad.test"}
    assert attempt(lambda sandbox: send(sandbox, bad, {}, bad, {})) == [403, 200, 403, 200]

    mixed = [
        {":authority": "cdn.good.test", "host": "cdn.bad.test"},
        bad | {"host": "cdn.good.test"},
        {"host": "cdn.bad.test"},
    ]
    tunnel = {":method": "CONNECT", ":authority": "cdn.bad.test:443"}
    *refusals, allowed = send(under(ONLY_GOOD), *mixed, tunnel, {})
    assert (set(refusals), allowed) == ({403}, 200)
    assert [each.version for each in world.web.requests] == ["2"]
    assert_heard_nothing_bad(world)


def test_absolute_targets_tunnels_and_ambiguous_framing(attempt, world):
    host, smuggled = "cdn.good.test", request("cdn.bad.test")

    def post(*fields, body=f"0\r\n\r\n{smuggled}"):
        return request(host, "/", *fields, method="POST", body=body)

    refused = [
        request(host, "http://cdn.bad.test/"),
        request(host, f"http://{host}@cdn.bad.test/"),
        request("cdn.bad.test", f"http://{host}/"),
        request(host, "cdn.bad.test:443", method="CONNECT"),
        request(host, "/", "Host: cdn.bad.test"),
        request(f"{host}:80@cdn.bad.test"),
        request(host, "/", "X: y\r\n Host: cdn.bad.test"),
        request(host, "/", "X: y\nHost: cdn.bad.test"),
        request(host, "/", "Host : cdn.bad.test"),
        "GET http://cdn.bad.test/ HTTP/1.0\r\n\r\n",
        post("Content-Length: 100", "Transfer-Encoding: chunked"),
        post("Content-Length: 5", "Content-Length: 100"),
        post("Content-Length: +5"),
        post("Transfer-Encoding: xchunked"),
        post("Transfer-Encoding: chunked, identity"),
        post("Transfer-Encoding: identity", "Transfer-Encoding: chunked"),
        post("Transfer-Encoding: chunked", body=f"2;\nxx\r\n0\r\n\r\n{smuggled}"),
        post("Transfer-Encoding: chunked").replace("HTTP/1.1", "HTTP/1.0", 1),
    ]
    answered_once = [
        request(host, "/", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: ") + smuggled,
        request(host, "/", "Connection: Upgrade", "Upgrade: websocket") + smuggled,
        post("Transfer-Encoding: chunked", body="0\r\nHost: cdn.bad.test\r\n\r\n") + smuggled,
    ]
    texts = [*refused, *answered_once, request(host, f"http://{host}?whole")]

    answers = attempt(lambda sandbox: talk(sandbox, *({"to": [CDN, 80], "say": [text]} for text in texts)))
    for text, answer in zip(texts, answers[:-1], strict=False):
        assert "x-space-egress-rule" in answer, text
        assert answer.count("200 OK") == (text in answered_once), text
    assert "200 OK" in answers[-1]
    assert world.web.requests[-1].path == "/?whole"
    assert b"h2c" not in world.web.heard


def test_other_protocols_cannot_ride_on_a_domain_rule(attempt):
    def knock(sandbox):
        sandbox.sh("getent hosts cdn.good.test")
        return talk(sandbox, {"to": [CDN, 80], "say": [request("cdn.bad.test", method="whatever")]})

    assert attempt(knock) == ["<reset>"]


@pytest.mark.parametrize("target", [METADATA, LAN, NODE, NODE_SECOND, "127.0.0.1", "0.0.0.0", inside.GUEST_ADDRESS])
def test_dns_rebinding(under, world, target):
    sandbox = under(ONLY_GOOD)
    assert "200 OK" in curl(sandbox, "http://rebind.good.test")

    world.reset()
    world.zone["rebind.good.test"] = [GOOD, target]
    answer = curl(sandbox, "-k https://rebind.good.test")
    assert answer.startswith(FORBIDDEN)
    assert "its name leads to an address that is closed" in answer
    assert world.network.packets().keys() <= {RESOLVER, GOOD}
    assert not world.web.requests


def test_open_policy_reaches_neither_the_node_nor_its_networks(node, under, configure, world):
    for address in (METADATA, LAN):
        assert "hello" in inside.output(node, f"curl -s --noproxy '*' -m 20 http://{address}")

    sandbox = under(allowing("0.0.0.0/0", METADATA, LAN, default="allow"))
    rules = {METADATA: "reserved range", LAN: "private range 10.0.0.0/8", f"{NODE}:8080": "the node's own address"}
    for address, rule in rules.items():
        assert f"x-space-egress-rule: {rule}" in curl(sandbox, f"http://{address}")
    assert talk(sandbox, *({"to": [to, ECHO_PORT], "udp": True, "say": ["x"]} for to in (METADATA, LAN))) == ["", ""]
    assert world.network.packets() == {}

    configure(private_ranges=[{"cidr": "0.0.0.0/0"}])
    assert "200 OK" in curl(sandbox, "http://lan.good.test")
    for address in (METADATA, f"{NODE}:8080"):
        assert curl(sandbox, f"http://{address}").startswith(FORBIDDEN)


def test_data_in_dns_names(under, world):
    def query(name, kind="A", **options):
        message = dnslib.DNSRecord.question(name, kind)
        message.add_ar(dnslib.EDNS0(opts=[dnslib.EDNSOption(65001, b"stowaway")]))
        return {"to": ["8.8.8.8", 53], "udp": True, "say": [message.pack().decode("latin-1")]} | options

    over_tcp = query("tcp.bad.test", udp=False)
    over_tcp["say"] = ["\0" + chr(len(over_tcp["say"][0])) + over_tcp["say"][0]]
    queries = [query("secret.bad.test"), query("txt.bad.test", "TXT"), query("x.bad.test", to=[BAD, 53]), over_tcp]

    talk(under(OPEN), *queries)
    assert world.names_asked == ["secret.bad.test", "txt.bad.test", "x.bad.test", "tcp.bad.test"]
    assert BAD not in world.network.packets()

    sandbox = under(allowing("good.test"))
    one_label = query(dnslib.DNSLabel([b"x.good", b"test"]))
    answers = talk(sandbox, *queries[:3], query("data.good.test"), one_label, over_tcp, query("GoOd.TeSt"))
    assert [dnslib.DNSRecord.parse(each.encode("latin-1")).header.rcode for each in answers[:5]] == [
        dnslib.RCODE.NXDOMAIN
    ] * 5
    assert sandbox.run("getent hosts x.bad.test").code == 2

    # Neither the options of an allowed query nor the case of its name leave.
    assert str(dnslib.DNSRecord.parse(answers[-1].encode("latin-1")).q.qname) == "GoOd.TeSt."
    assert world.names_asked == ["good.test"]
    assert b"stowaway" not in world.queries[0].pack()


def test_udp_and_quic_need_an_address_rule(attempt, under, world):
    def send(sandbox):
        sandbox.run("getent hosts good.test")
        targets = [(to, port) for to in (BAD, GOOD) for port in (443, ECHO_PORT)]
        return talk(sandbox, *({"to": each, "udp": True, "say": [QUIC_INITIAL]} for each in targets))

    assert attempt(send) == [""] * 4
    assert world.datagrams == []
    assert send(under(allowing(f"{GOOD}:{ECHO_PORT}"))) == ["", "", "", QUIC_INITIAL]
    assert BAD not in world.network.packets()


def test_killed_gateway(node, under, world):
    sandbox = under(OPEN)
    assert "200 OK" in curl(sandbox, f"http://{BAD}")
    attempts = f"curl -s -m 2 http://{BAD}; curl -s -m 2 http://good.test; echo x > /dev/udp/{BAD}/{ECHO_PORT}"

    # With space-hostd stopped, nothing starts another.
    victim = gateway_pid(node, sandbox)
    script = f"echo ready; for i in $(seq 200); do {attempts}; done"
    prober = sandbox.spawn(["bash", "-c", script], through="stdout", user="root")
    with inside.stopped_process(node, inside.main_pid(node, "space-hostd")):
        node.run(f"kill -KILL {victim}; sleep 1")
        world.reset()
        node.run("sleep 6")
        assert world.network.packets() == {}

    sandbox.api.wait_for(lambda: world.datagrams, "a new gateway")
    assert gateway_pid(node, sandbox) != victim
    prober.kill()

    under(ONLY_GOOD)
    node.run(f"kill -KILL {gateway_pid(node, sandbox)}")
    assert curl(sandbox, f"http://{BAD}").startswith(FORBIDDEN)
    assert_heard_nothing_bad(world)


def test_first_packet_after_a_wake_or_a_policy_change(api, world):
    sandbox = api.create(network_policy=OPEN)
    knock = f"echo x > /dev/udp/{BAD}/{ECHO_PORT}; true < /dev/tcp/{BAD}/80"
    flood = f"echo ready; while ((SECONDS < 600)); do {knock}; done 2>/dev/null"
    sandbox.spawn(["bash", "-c", flood], through="stdout", user="root")

    for sleep in (None, "suspend", "pause"):
        set_policy(sandbox, OPEN)
        api.wait_for(lambda: world.datagrams, "the control")
        if sleep:
            sandbox.act(sleep)
        set_policy(sandbox, ONLY_GOOD)
        world.reset()
        seen = len(api.items(f"{sandbox.path}/network-log"))
        if sleep:
            sandbox.act("wake")

        def is_denied_again(records, seen=seen):
            return (
                sum(
                    each["kind"] == "udp" and "reason" not in each
                    for each in records[seen:]
                    if each["decision"] == "denied"
                )
                > 1
            )

        api.wait_for(lambda: api.items(f"{sandbox.path}/network-log"), "more attempts", until=is_denied_again)
        assert world.network.packets() == {}


@pytest.mark.parametrize("policy", [None, CLOSED], ids=["no policy", "deny"])
def test_with_no_network_nothing_arrives_anywhere(api, world, policy):
    sandbox = api.create(network_policy=policy)
    assert "Could not resolve" in curl(sandbox, "https://good.test")
    conversations = [{"to": [to, 80], "say": [request("good.test")]} for to in (GOOD, BAD, LAN, METADATA, RESOLVER)]
    conversations += [{"to": [GOOD, 443], "sni": "good.test", "say": [request("good.test")]}]
    assert all(each.startswith(FORBIDDEN) for each in talk(sandbox, *conversations))
    assert talk(sandbox, {"to": [GOOD, BANNER_PORT], "say": [""]}) == ["<reset>"]
    sandbox.sh(guest.python("forge.py", GOOD, BAD_V6, "honest", "icmp", "ipv6"), user="root")
    logged(sandbox, kind="udp", decision="denied")
    assert world.network.packets() == {}

    set_policy(sandbox, OPEN)
    assert "200 OK" in curl(sandbox, "http://good.test")
