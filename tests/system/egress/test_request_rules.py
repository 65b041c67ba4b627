"""Rules by method and path, as root in a guest meets them. The servers say what reached them."""

import json

import pytest

from tests.harness import guest
from tests.harness.egress import NODE_SETTINGS, allowing, curl, logged, request, requests_to, set_policy, talk
from tests.harness.internet import GOOD
from tests.harness.servers import BANNER_PORT

FORBIDDEN = "HTTP/1.1 403 Forbidden"
PLAIN, TLS = {"to": [GOOD, 80]}, {"to": [GOOD, 443], "sni": "good.test"}
READ_PUBLIC = requests_to("good.test", "GET", "HEAD", path_prefix="/public")
WEBSOCKET = ("Connection: Upgrade", "Upgrade: websocket")
H2C_PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def ask(target, *fields, **options):
    return request("good.test", target, "Connection: close", *fields, **options)


def heard(world):
    return [(each.method, each.path) for each in world.web.requests]


def test_only_what_an_allow_rule_names_arrives(under, world):
    policy = allowing(READ_PUBLIC, exempt=["good.test"], tls_interception="off")
    sandbox = under(policy)
    assert sandbox.api.get(f"{sandbox.path}/network-policy")["egress"] == policy["egress"]

    refused = [
        ask("/private?token=hush"),
        ask("/public/%2e%2e/private"),
        ask("/public", "Content-Length: 2", method="PUT", body="hi"),
        ask("/public", "Content-Length: 2", body="hi"),
        ask("/public", "Transfer-Encoding: chunked", method="HEAD", body="2\r\nhi\r\n0\r\n\r\n"),
        request("good.test", "/public", *WEBSOCKET),
    ]
    allowed = request("good.test", "/public/@acme%2fa?q=caf\xc3\xa9", "X-HTTP-Method-Override: DELETE")
    sandbox.sh("getent hosts good.test")
    *refusals, after_allowed, h2c, banner = talk(
        sandbox,
        *(PLAIN | {"say": [text]} for text in refused),
        TLS | {"say": [allowed + ask("/private")]},
        PLAIN | {"say": [H2C_PREFACE]},
        {"to": [GOOD, BANNER_PORT], "say": ["let me in\n"]},
    )
    assert all(answer.startswith(FORBIDDEN) for answer in refusals), refusals
    assert FORBIDDEN in after_allowed.partition("hello from good.test")[2]
    assert (h2c, banner) == ("<reset>", "<reset>")
    assert heard(world) == [("GET", "/public/@acme%2fa?q=caf\xc3\xa9")]
    assert b"DELETE" not in world.web.heard

    assert logged(sandbox, decision="denied", method="PUT", path="/public", rule="default deny")
    assert logged(sandbox, decision="allowed", path="/public/@acme%2fa", rule="allow GET,HEAD good.test /public/**")
    assert "hush" not in json.dumps(logged(sandbox))


def test_each_stream_of_http2_is_judged(under, world):
    requests = [
        {":path": "/public/a", "x-note": "ends with a space "},
        {":path": "/public/b", "body": ""},
        {":path": "/public/c", "body": "hi"},
        {":path": "/public/d", ":method": "POST"},
        {":path": "/private"},
    ]
    script = guest.node("http2.js", "https://good.test", json.dumps(requests))
    answers = json.loads(under(allowing(READ_PUBLIC)).sh(script, user="root"))
    assert [each.get("status") for each in answers] == [200, 200, 403, 403, 403]
    assert sorted(heard(world)) == [("GET", "/public/a"), ("GET", "/public/b")]


def test_deny_rule_holds_under_an_open_default(under, world):
    sandbox = under(allowing(deny=[requests_to("good.test", path_prefix="/admin")], default="allow"))
    sandbox.sh("getent hosts good.test")
    *refusals, h2c, datagram, other = talk(
        sandbox,
        *(PLAIN | {"say": [ask(path)]} for path in ("/admin", "/%41dmin/", "/a/..%2fadmin")),
        PLAIN | {"say": [request(GOOD, "/admin")]},
        TLS | {"sni": "", "say": [ask("/admin")]},
        TLS | {"sni": "other.test", "say": [ask("/admin")]},
        PLAIN | {"say": [H2C_PREFACE]},
        {"to": [GOOD, 443], "udp": True, "say": ["HTTP/3"]},
        TLS | {"say": [ask("/other", method="LIST")]},
    )
    assert all(answer.startswith(FORBIDDEN) for answer in refusals), refusals
    assert (h2c, datagram) == ("<reset>", "")
    assert "hello from good.test" in other
    assert (heard(world), world.datagrams) == ([("LIST", "/other")], [])


def test_ceiling_judges_requests_that_the_policy_allows_outright(admin, under, configure, world):
    sandbox = under(allowing("good.test", tls_interception="off"))
    configure(ceiling=allowing(READ_PUBLIC))
    assert admin.get(NODE_SETTINGS)["ceiling"]["egress"]["allow"] == [READ_PUBLIC]

    answers = curl(sandbox, "https://good.test/public https://good.test/private")
    assert "x-space-egress-rule: node's ceiling: default deny" in answers
    assert heard(world) == [("GET", "/public")]


@pytest.mark.parametrize(("path", "goes_on"), [("/events", True), ("/public", False)])
def test_narrowing_cuts_a_request_that_is_no_longer_allowed(under, world, path, goes_on):
    sandbox = under(allowing("good.test"))
    command = sandbox.command("curl -sSN https://good.test/events")
    with command.attach() as stream:
        stream.through("stdout")

    set_policy(sandbox, allowing(requests_to("good.test", "GET", path=path)))
    world.web.go_on.set()
    assert (b"second" in command.collect().stdout) == goes_on
