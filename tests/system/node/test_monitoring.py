"""Metrics, health checks, and requests in the journal."""

import json
import subprocess

from tests.harness import inside, metrics
from tests.harness.accounts import organization_of
from tests.harness.client import Client, refused, unique
from tests.harness.egress import logged


def scrape(admin):
    response = admin.request("GET", "/metrics")
    assert response.status_code == 200
    check = subprocess.run(["promtool", "check", "metrics"], input=response.text, text=True, capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")
    return metrics.parse(response.text)


def total(samples, name, *labels):
    return sum(
        value
        for series, value in samples.items()
        if series.partition("{")[0] == name and all(each in series for each in labels)
    )


def test_metrics_pass_promtool_and_count_what_happened(node, admin, api):
    inside.stocked(node)
    before = scrape(admin)
    sandbox = api.create()
    api.create(use_warm_pool=False).act("pause")
    sandbox.run("getent hosts denied.test")
    logged(sandbox, host="denied.test")
    refused(api.try_create(template="missing"), 404)
    after = scrape(admin)

    def growth(*which):
        return total(after, *which) - total(before, *which)

    assert growth("space_creates_total") == 2
    assert growth("space_creates_total", '"warm"') == 1
    assert growth("space_operation_duration_seconds_count", '"create"') == 2
    assert growth("space_operation_duration_seconds_bucket", '"pause"', '"+Inf"') == 1
    assert growth("space_operation_duration_seconds_sum", '"create"') > 0
    assert growth("space_sandboxes", '"paused"') == 1
    assert growth("space_allocated_memory_bytes") == 2 * 512 * 2**20
    assert growth("space_egress_decisions_total", '"denied"') >= 1
    assert growth("space_api_errors_total", '"not_found"') == 1
    assert growth("space_http_requests_total", 'route="/sandboxes"', '"202"') == 2
    assert total(after, "space_capacity_cpus") == admin.node_status()["capacity"]["vcpu"]
    refused(api.request("GET", "/metrics"), 403)


def test_node_without_its_worker_is_alive_but_not_ready(node, admin, base_snapshot):
    anonymous = Client(node, None)
    assert anonymous.get("/readyz") == {"ok": True}
    node.run("systemctl stop space-worker.socket space-worker")
    try:
        refused(
            admin.wait_for(lambda: anonymous.request("GET", "/readyz"), "a 503", until=lambda answer: not answer.ok),
            503,
        )
        assert anonymous.get("/healthz") == {"ok": True}
        samples = scrape(admin)
        assert (total(samples, "space_up", "worker"), total(samples, "space_node_ready")) == (0, 0)
    finally:
        node.run("systemctl start space-worker.socket space-worker")
    admin.wait_for(lambda: anonymous.request("GET", "/readyz").ok, "readiness")


def test_request_id_leads_to_the_operation_in_the_journal(node, api):
    def entries(match):
        return [*map(json.loads, inside.output(node, f"journalctl --output=json {match}").splitlines())]

    request = unique("request")
    handle = api.call("POST", "/v1/sandboxes", {"template": "seed"}, headers={"x-request-id": request}, status=202)
    api.complete(handle)

    (entry,) = api.wait_for(lambda: entries(f"REQUEST_ID={request}"), "the request's entry")
    assert {
        "HTTP_METHOD": "POST",
        "HTTP_ROUTE": "/sandboxes",
        "HTTP_STATUS": "202",
        "ORGANIZATION_ID": organization_of(api),
        "SANDBOX_ID": handle["sandbox_id"],
        "OPERATION_ID": handle["operation_id"],
    }.items() <= entry.items()
    (done,) = api.wait_for(
        lambda: entries(f"_COMM=space-worker OPERATION_ID={handle['operation_id']}"), "the worker's entry"
    )
    assert done["SANDBOX_ID"] == handle["sandbox_id"]
