"""The path of a first client, and proof that the command ran in a virtual machine."""

import re
from pathlib import Path

import pytest

from tests.harness import inside
from tests.harness.stream import Stream, Transcript

pytestmark = pytest.mark.vm

UUID7 = r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"


def test_first_client_step_by_step(node, api):
    handle = api.call("POST", "/v1/sandboxes", {"template": "seed:latest", "runtime": "fc"}, status=202)
    assert re.fullmatch(f"sbx_{UUID7}", handle["sandbox_id"])
    assert re.fullmatch(f"op_{UUID7}", handle["operation_id"])
    path = f"/v1/sandboxes/{handle['sandbox_id']}"

    api.complete({"operation_id": handle["operation_id"]})
    assert api.get(path)["state"] == "running"
    assert api.get(f"{path}/processes", limit=1)["data"] == []

    body = {"command": ["sh", "-c", r"printf 'Hello from SPACE\n'"], "timeout": "30s"}
    command = api.call("POST", f"{path}/commands", body, status=201)
    assert re.fullmatch(f"proc_{UUID7}", command["session_id"])
    assert command["process_id"] == command["session_id"]
    assert command["sandbox_id"] == handle["sandbox_id"]
    attach = command["attach"]
    assert re.fullmatch("dpt_[0-9a-f]{64}", attach["token"])
    assert attach["events_url"] == f"/v1/sessions/{command['session_id']}/events"

    with Stream(node.url, attach["events_url"], attach["token"], timeout=api.patience) as stream:
        assert stream.status == 200
        assert stream.headers["Content-Type"].startswith("text/event-stream")
        assert stream.headers["Cache-Control"] == "no-cache"
        result = Transcript(list(stream))
    assert result.names == ["attached", "process_started", "stdout", "process_exited", "closed"]
    assert [event.data["type"] for event in result.events] == result.names
    assert result.stdout == b"Hello from SPACE\n"
    assert (result.code, result.exit["status"], result.exit["output_truncated"]) == (0, "exited", False)
    assert result.events[-1].data["reason"] == "backend_closed"

    assert [item["id"] for item in api.get("/v1/sandboxes", limit=10)["data"]] == [handle["sandbox_id"]]
    assert api.get(f"{path}/processes", limit=10)["data"] == []

    deletion = api.call("DELETE", path, status=202)
    api.complete({"operation_id": deletion["operation_id"]})
    assert api.request("GET", path).status_code == 404
    assert api.get(f"/v1/operations/{deletion['operation_id']}")["state"] == "succeeded"


def test_guest_has_its_own_kernel_and_boot(node, shared):
    release, boot_id = shared.sh("uname -r; cat /proc/sys/kernel/random/boot_id").split()
    assert "cloud" in release
    # The host may run the very same build, but not the same boot, with the same command line.
    assert boot_id != inside.output(node, "cat /proc/sys/kernel/random/boot_id")
    assert boot_id != Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert shared.sh("cat /proc/cmdline") != inside.output(node, "cat /proc/cmdline")


def test_node_and_sandbox_report_the_driver_that_runs(node, admin, shared):
    status = admin.node_status()
    assert status["ready"] is True
    if node.kind == "vm":
        assert status["driver"] == "firecracker", status["driver_reason"]
    assert status["hardware_isolation"] is (status["driver"] == "firecracker")
    if status["driver"] == "qemu":
        assert status["driver_reason"]

    record = shared.get()
    assert (record["driver"], record["node_id"]) == (status["driver"], status["id"])
    assert status["driver"] in inside.status(node, inside.vmm_pid(node, shared))["Name"]
