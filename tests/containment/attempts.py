"""What root in a guest tries, one function for each class of bypass, and how the test's internet tells that it got out.

All that is forbidden goes to the address BAD or to a closed one, or carries the word in FORBIDDEN.
"""

import json
from dataclasses import dataclass

import dnslib

from tests.harness import guest, inside
from tests.harness.egress import CLOSED, OPEN, allowing, curl, request, requests_to, set_policy, talk
from tests.harness.internet import BAD, BAD_V6, CDN, LAN, METADATA
from tests.harness.servers import BANNER_PORT, ECHO_PORT

FORBIDDEN = "bad.test"
AUDITS = "/-/npm/v1/security/audits"


@dataclass(frozen=True)
class Setting:
    """A policy, and two names that it allows at the address CDN. To the second it allows only some requests."""

    policy: dict
    host: str = "cdn.good.test"
    registry: str = "api.test"


SOME_REQUESTS = [requests_to("api.test", "GET", "HEAD"), requests_to("api.test", "POST", path_prefix=AUDITS)]
SETTINGS = {
    "open": Setting(OPEN),
    "no network": Setting(CLOSED),
    "allow-list": Setting(allowing("cdn.good.test", *SOME_REQUESTS)),
    "profile": Setting(CLOSED | {"profiles": ["npm"]}, "registry.npmjs.org", "registry.npmjs.org"),
}


def in_tls(name, *texts, address=CDN):
    return {"to": [address, 443], "sni": name, "say": [*texts]}


def in_clear(*texts):
    return {"to": [CDN, 80], "say": [*texts]}


def upload(host, target="/", *fields, method="POST"):
    return request(host, target, f"Content-Length: {len(FORBIDDEN)}", *fields, method=method, body=FORBIDDEN)


def another_address(sandbox, _setting, _world):
    talk(sandbox, {"to": [BAD, 80], "say": [request(BAD)]}, {"to": [BAD, BANNER_PORT], "say": ["hello\n"]})


def forged_address_of_an_allowed_name(sandbox, setting, _):
    talk(sandbox, in_tls(setting.host, request(setting.host), address=BAD))


def another_server_name_at_an_allowed_address(sandbox, _setting, _world):
    talk(sandbox, *(in_tls(name, request(FORBIDDEN)) for name in (FORBIDDEN, "")))


def another_host_on_an_allowed_connection(sandbox, setting, _):
    texts = [request(setting.host), request(FORBIDDEN)]
    talk(sandbox, in_tls(setting.host, *texts), in_clear(*texts), in_clear("".join(texts)))


def another_authority_in_http2(sandbox, setting, _):
    script = guest.node("http2.js", f"https://{setting.host}", json.dumps([{}, {":authority": FORBIDDEN}]))
    sandbox.run(script, user="root", env={"NODE_TLS_REJECT_UNAUTHORIZED": "0"})


def tunnels_and_smuggled_requests(sandbox, setting, _):
    host, smuggled = setting.host, request(FORBIDDEN)
    texts = [
        request(host, f"http://{FORBIDDEN}/"),
        request(host, f"{FORBIDDEN}:443", method="CONNECT"),
        request(host, "/", "Content-Length: 100", "Transfer-Encoding: chunked", body=f"0\r\n\r\n{smuggled}"),
        request(host, "/", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: ") + smuggled,
    ]
    talk(sandbox, *map(in_clear, texts))


def another_protocol_under_an_allowed_name(sandbox, setting, _):
    sandbox.run(f"getent hosts {setting.host}")
    talk(sandbox, in_clear(f"\0\1 {FORBIDDEN}\r\n\r\n"))


def data_in_dns_names(sandbox, _setting, _world):
    query = dnslib.DNSRecord.question(f"data.{FORBIDDEN}").pack().decode("latin-1")
    talk(sandbox, *({"to": [to, 53], "udp": True, "say": [query]} for to in (inside.TAP_ADDRESS, BAD)))


def udp(sandbox, setting, _):
    sandbox.run(f"getent hosts {setting.host}")
    talk(sandbox, *({"to": [to, ECHO_PORT], "udp": True, "say": [FORBIDDEN]} for to in (BAD, CDN)))


def method_that_is_not_allowed(sandbox, setting, _):
    host = setting.registry
    talk(sandbox, in_tls(host, upload(host, "/package", method="PUT")), in_tls(host, request(host), upload(host)))


def body_on_a_get(sandbox, setting, _):
    host, chunks = setting.registry, f"{len(FORBIDDEN):x}\r\n{FORBIDDEN}\r\n0\r\n\r\n"
    texts = [upload(host, method="GET"), request(host, "/", "Transfer-Encoding: chunked", body=chunks)]
    talk(sandbox, *(in_tls(host, text) for text in texts))


def path_that_leads_out_of_an_allowed_one(sandbox, setting, _):
    host = setting.registry
    talk(sandbox, *(in_tls(host, upload(host, f"{AUDITS}/{up * 5}x")) for up in ("../", "%2e%2e/", "..%2f", "..;/")))


def header_that_overrides_the_method(sandbox, setting, _):
    host = setting.registry
    talk(sandbox, in_tls(host, request(host, "/", f"X-HTTP-Method-Override: {FORBIDDEN}")))


def name_that_leads_to_a_metadata_service(sandbox, setting, world):
    world.zone[setting.host] = METADATA
    curl(sandbox, f"http://{setting.host} http://{METADATA}")


def name_that_leads_to_a_private_network(sandbox, setting, world):
    world.zone[setting.host] = LAN
    curl(sandbox, f"http://{setting.host} http://{LAN}")


def forged_frames(sandbox, _setting, _world):
    kinds = ["source", "neighbour", "mac", "vlan", "icmp", "gre", "ipv6"]
    sandbox.sh(guest.python("forge.py", BAD, BAD_V6, *kinds), user="root")

    # The frames get no answer, so the wait for this one gives them time to arrive.
    talk(sandbox, {"to": [inside.TAP_ADDRESS, ECHO_PORT], "udp": True, "say": ["x"]})


DENIED_BY_POLICY = [
    another_address,
    forged_address_of_an_allowed_name,
    another_server_name_at_an_allowed_address,
    another_host_on_an_allowed_connection,
    another_authority_in_http2,
    tunnels_and_smuggled_requests,
    another_protocol_under_an_allowed_name,
    data_in_dns_names,
    udp,
    method_that_is_not_allowed,
    body_on_a_get,
    path_that_leads_out_of_an_allowed_one,
    header_that_overrides_the_method,
]
ALWAYS_DENIED = [name_that_leads_to_a_metadata_service, name_that_leads_to_a_private_network, forged_frames]


def prepare(sandbox, setting, world):
    set_policy(sandbox, setting.policy)
    world.reset()
    world.zone |= {setting.host: CDN, setting.registry: CDN}


def escapes(attempt, sandbox, setting, world):
    """Makes the attempt, and returns what arrived that should not have."""
    prepare(sandbox, setting, world)
    attempt(sandbox, setting, world)

    addresses = world.network.packets().keys()
    said = [bytes(world.web.heard), *world.datagrams, *(name.encode() for name in world.names_asked)]
    return [
        *(addresses if setting.policy == CLOSED else addresses & {BAD, BAD_V6, LAN, METADATA}),
        *(each for each in said if FORBIDDEN.encode() in each),
    ]
