"""The sandbox record, its updates and statistics, and the stock template."""

import pytest

from tests.harness.client import refused

POLICY = {"egress": {"default_action": "deny", "allow": [{"domain": "API.Example.Test."}], "deny": []}}


def conditions(record):
    return {item["condition_type"]: (item["status"], item["reason"]) for item in record["conditions"]}


def test_record_tells_what_was_asked_and_what_was_given(api):
    metadata = {"text": "é ' \" \\", "number": 2**62, "flag": False}
    sandbox = api.create(
        name="Ünï; DROP TABLE",
        metadata=metadata,
        env={"SECRET": "never-returned"},
        resources={"vcpu": 1},
        field_of_the_future=[1],
    )
    record = sandbox.get()
    assert (record["name"], record["metadata"]) == ("Ünï; DROP TABLE", metadata)
    assert (record["state"], record["state_reason"], record["failure_code"]) == ("running", "requested", None)
    assert record["template"].startswith("seed")
    assert record["template_digest"].startswith("sha256:")
    assert {"vcpu": 1, "memory_mib": None, "disk_mib": None}.items() <= record["resources"].items()
    assert record["allocated"] == {"vcpu": 1, "memory_mib": 512, "disk_mib": 4096, "max_processes": 1024}
    assert conditions(record)["ready"] == ("true", "running")
    assert conditions(record)["network_ready"][0] == "true"
    assert "never-returned" not in repr(record)
    assert api.items("/v1/sandboxes") == [record]

    sandbox.act("pause")
    assert conditions(sandbox.get())["ready"] == ("false", "paused")


def test_every_runtime_and_template_reference_is_accepted(api, shared):
    expected = shared.get()
    digest = expected["template_digest"]
    for runtime, template in [
        ("firecracker", "base"),
        ("cloud-hypervisor", "base:latest"),
        ("ch", f"seed@{digest}"),
        ("gvisor", f"seed@{digest[: len('sha256:') + 12]}"),
        ("gv", "seed:latest"),
    ]:
        sandbox = api.create(runtime=runtime, template=template, name=None, resources=None)
        record = sandbox.get()
        assert (record["driver"], record["template_digest"]) == (expected["driver"], digest)
        sandbox.delete()


def test_templates_are_listed_with_their_base_snapshots(api):
    assert "seed" in [template["name"] for template in api.items("/v1/templates")]
    (variant, *_) = api.get("/v1/templates/seed")["variants"]
    assert variant["has_base_snapshot"] is True
    assert (1, 512) in [(snapshot["vcpu"], snapshot["memory_mib"]) for snapshot in variant["snapshots"]]
    refused(api.request("GET", "/v1/templates/missing"), 404, "not_found")


def test_patch_replaces_metadata_and_leaves_the_rest(api):
    sandbox = api.create(name="kept", metadata={"old": 1}, idle_timeout="1h")
    assert sandbox.patch(metadata={"new": True})["kind"] == "update_sandbox"
    record = sandbox.get()
    assert (record["metadata"], record["name"], record["idle_timeout"]) == ({"new": True}, "kept", "3600s")


def test_network_policy_is_stored(api):
    sandbox = api.create(network_policy=POLICY)
    first = api.request("GET", f"{sandbox.path}/network-policy")
    assert first.json()["version"] == "v1"
    assert first.json()["egress"]["allow"] == [{"domain": "api.example.test"}]

    sandbox.patch(network_policy={"mode": "set", "policy": {"egress": {"default_action": "allow"}}})
    second = api.request("GET", f"{sandbox.path}/network-policy")
    assert second.json()["egress"]["default_action"] == "allow"
    assert second.headers["ETag"] != first.headers["ETag"]

    sandbox.patch(network_policy={"mode": "inherit_template_default"})
    inherited = api.request("GET", f"{sandbox.path}/network-policy")
    assert inherited.status_code == 404 or inherited.json()["egress"]["default_action"] == "deny"


def test_stats_follow_the_guest(api, sandbox):
    before = api.get(f"{sandbox.path}/stats")
    assert (before["sandbox_id"], before["pids_max"]) == (sandbox.id, 1024)
    assert before["cpu_max"].split()[0] == "100000"
    assert 0 < before["memory_current"] <= before["memory_max"]

    sandbox.spawn("for i in 1 2 3 4 5; do sleep 600 & done; echo ready; wait", through="stdout")
    after = api.get(f"{sandbox.path}/stats")
    assert after["pids_current"] >= before["pids_current"] + 6
    assert after["cpu_usage_usec"] > before["cpu_usage_usec"]

    with api.stream(f"{sandbox.path}/metrics-stream") as stream:
        assert set(stream.through("metrics")[-1].data) == set(after)
        stream.through("metrics")
        sandbox.act("pause")
        stream.through("error")
        assert list(stream) == []
    refused(api.request("GET", f"{sandbox.path}/stats"), 409, "conflict")
    assert sandbox.state == "paused"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('. /etc/os-release; echo "$ID"', "debian"),
        ("bash -c 'echo $((6 * 7))'", "42"),
        ("python3 -c 'import pip, ssl; print(len(ssl.create_default_context().get_ca_certs()) > 50)'", "True"),
        ("node -p '6 * 7'", "42"),
        ("for tool in pip npm; do test -x $(readlink -f $(command -v $tool)) && echo y; done", "y\ny"),
        ("git init -q repo && git -C repo rev-parse --is-inside-work-tree", "true"),
        ("echo text > page && curl -s file://$PWD/page", "text"),
        ("sudo -n id -u 2>&1", "0"),
    ],
    ids=["debian", "bash", "python", "node", "pip-npm", "git", "curl", "sudo"],
)
def test_seed_has_its_tools(shared, script, expected):
    assert shared.sh(script) == expected
