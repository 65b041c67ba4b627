"""Webhooks, to receivers in the test's internet."""

import base64
import hmac
import json

import pytest

from tests.harness import inside
from tests.harness.client import refused
from tests.harness.egress import allowing, requests_to
from tests.harness.internet import GOOD, LAN, METADATA, NODE
from tests.harness.servers import UNTRUSTED_PORT

WEBHOOKS = "/v1/webhooks"


@pytest.fixture
def subscribe(api, world):
    yield lambda url, **fields: api.call("POST", WEBHOOKS, {"url": url, **fields}, status=201)
    for webhook in api.items(WEBHOOKS):
        api.call("DELETE", f"{WEBHOOKS}/{webhook['id']}")


def state_of(api, webhook):
    return next(each for each in api.items(WEBHOOKS) if each["id"] == webhook["id"])


def failure_of(api, webhook, failures=1):
    return api.wait_for(lambda: state_of(api, webhook), "a failure", until=lambda state: state["failures"] >= failures)[
        "last_error"
    ]


def verified(request, secret):
    """By the Standard Webhooks scheme."""
    signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert request.headers["webhook-signature"] == "v1," + base64.b64encode(signature).decode()
    return json.loads(request.body)


def test_events_arrive_signed_and_in_order_after_the_receiver_was_down(node, api, world, subscribe):
    # Nothing listens at this address.
    world.zone["api.test"] = "198.51.100.13"
    webhook = subscribe("https://api.test/hook")
    sandbox = api.create()
    sandbox.act("pause")
    assert "connect" in failure_of(api, webhook, 2).lower()
    assert "secret" not in state_of(api, webhook)
    node.run("systemctl kill --signal=KILL space-webhooks")

    world.zone["api.test"] = GOOD
    events = api.items("/v1/events")
    api.wait_for(lambda: len(world.web.requests) >= len(events), "the deliveries")
    assert [verified(request, webhook["secret"]) for request in world.web.requests] == events
    assert [request.headers["webhook-id"] for request in world.web.requests] == [event["id"] for event in events]
    api.wait_for(
        lambda: state_of(api, webhook),
        "its recovery",
        until=lambda state: not state["failures"] and not state["last_error"],
    )


def test_receiver_gets_only_its_types_and_another_that_fails_does_not_hold_it_up(api, world, subscribe):
    failing = subscribe("http://good.test/files/missing")
    untrusted = subscribe(f"https://good.test:{UNTRUSTED_PORT}/untrusted")
    subscribe("http://good.test/chosen", event_types=["sandbox.paused", "build.*"])
    api.create().act("pause")

    (request,) = api.wait_for(lambda: [each for each in world.web.requests if each.path == "/chosen"], "the delivery")
    assert json.loads(request.body)["type"] == "sandbox.paused"
    assert failure_of(api, failing, 2) == "the receiver answered 404"
    assert "certificate" in failure_of(api, untrusted)
    assert len({each.body for each in world.web.requests if each.path != "/chosen"}) == 1


@pytest.mark.parametrize(
    "url",
    [
        *(f"http://{host}/" for host in (LAN, METADATA, NODE, "127.0.0.1:8080", "2130706433", "0x7f.1", "[::1]")),
        "file:///etc/passwd",
    ],
)
def test_address_that_a_sandbox_may_not_reach_is_refused(api, world, url):
    refused(api.request("POST", WEBHOOKS, {"url": url}), 400, field="url")


def test_name_is_judged_by_its_address_at_each_delivery(api, world, configure, subscribe):
    world.zone["metadata.test"] = METADATA
    private, metadata = subscribe("http://lan.good.test/private"), subscribe("http://metadata.test/")
    api.create()
    assert "private" in failure_of(api, private)
    assert "reserved" in failure_of(api, metadata)
    assert not {LAN, METADATA} & set(world.network.packets())

    configure(private_ranges=[{"ip": LAN}])
    api.wait_for(lambda: world.web.requests, "the delivery")
    assert {request.address for request in world.web.requests} == {LAN}


def test_ceiling_holds_for_webhooks(api, world, configure, subscribe):
    configure(ceiling=allowing(requests_to("good.test", "POST", path="/hook")))
    assert "ceiling" in refused(api.request("POST", WEBHOOKS, {"url": "http://bad.test/"}), 400)["message"]
    elsewhere = subscribe("http://good.test/elsewhere")
    subscribe("http://good.test/hook")

    api.create()
    assert "ceiling: default deny" in failure_of(api, elsewhere)
    api.wait_for(lambda: world.web.requests, "the delivery")
    assert {request.path for request in world.web.requests} == {"/hook"}


def test_firewall_holds_the_daemon_too(node, world, subscribe):
    subscribe("http://good.test/")

    def reaches(user, host):
        return node.run(f"runuser -u {user} -- timeout 3 bash -c '</dev/tcp/{host}'", check=False).returncode == 0

    assert reaches("space-webhooks", f"{GOOD}/80")
    assert reaches("nobody", f"{METADATA}/80")
    assert not reaches("space-webhooks", f"{METADATA}/80")
    assert inside.status(node, inside.main_pid(node, "space-webhooks"))["CapPrm"] == "0" * 16


def test_egress_is_counted_in_the_usage(api, world):
    size = 16 * 2**16
    sandbox = api.create(network_policy=allowing("good.test"))
    assert sandbox.sh("curl -s http://good.test/blocks/16 | wc -c") == str(size)
    counted = api.wait_for(
        lambda: sum(each["egress_bytes"] for each in api.items("/v1/usage")),
        "the bytes",
        until=lambda count: count >= size,
    )
    assert counted < size + 4096
