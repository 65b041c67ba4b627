"""A sandbox's life, through the Python SDK."""

import asyncio
import datetime
import os
import uuid

import e2b
import httpx
import pytest
from e2b import AsyncSandbox, Sandbox, SandboxQuery, SandboxState
from e2b.exceptions import RateLimitException

from tests.harness import inside
from tests.harness.accounts import set_limits
from tests.harness.client import Sandbox as NativeSandbox
from tests.harness.client import bare
from tests.harness.wait import parallel

PAUSING = {"on_timeout": "pause"}


def api(method, path, body=None, **headers):
    headers = {"X-API-Key": os.environ["E2B_API_KEY"]} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    return httpx.request(method, os.environ["E2B_API_URL"] + path, json=body, headers=headers, timeout=120)


def listed(limit=None, **query):
    pages, found = Sandbox.list(query=SandboxQuery(**query), limit=limit), []
    while pages.has_next:
        found += [each.sandbox_id for each in pages.next_items()]
    return found


@pytest.mark.any_sdk
def test_create_run_connect_kill():
    sandbox = Sandbox.create(envs={"WORD": "hi"}, metadata={"for": "a test"})
    assert sandbox.commands.run("echo $WORD $E2B_SANDBOX_ID").stdout == f"hi {sandbox.sandbox_id}\n"
    again = Sandbox.connect(sandbox.sandbox_id)
    info = again.get_info()
    assert (info.state, info.metadata, info.memory_mb) == (SandboxState.RUNNING, {"for": "a test"}, 512)
    assert abs((info.end_at - info.started_at).total_seconds() - 300) < 60
    (sample, *_) = again.get_metrics()
    assert 0 < sample.mem_used < sample.mem_total and 0 < sample.disk_used < sample.disk_total

    assert again.is_running() and again.kill()
    assert not sandbox.is_running() and not sandbox.kill()
    with pytest.raises(e2b.NotFoundException):
        Sandbox.connect(sandbox.sandbox_id)
    with pytest.raises(e2b.SandboxException, match="was not found"):
        sandbox.commands.run("true")


@pytest.mark.any_sdk
def test_lists_filter_and_page():
    odd = {"a b&c=é": "100% +x"}
    first, second = (Sandbox.create(metadata=odd | {"n": str(n)}) for n in range(2))
    first.pause()
    assert listed(limit=1, metadata=odd) == [second.sandbox_id, first.sandbox_id]
    assert listed(metadata=odd, state=[SandboxState.PAUSED]) == [first.sandbox_id]
    assert listed(metadata=odd | {"n": "1"}) == [second.sandbox_id]
    assert first.kill() and second.kill() and listed(metadata=odd) == []


def test_edits_survive_every_resume():
    sandbox = Sandbox.create()
    for round in range(1, 11):
        sandbox.commands.run(f"echo {round} >>rounds")
        sandbox.pause()
        assert not sandbox.is_running()
        sandbox.connect()
    assert sandbox.files.read("rounds").split() == [str(n) for n in range(1, 11)]
    sandbox.kill()


def test_a_timeout_kills_or_pauses_and_a_pause_keeps_unsynced_writes(e2b_tenant):
    doomed, kept = Sandbox.create(timeout=1), Sandbox.create(lifecycle=PAUSING)
    digest = kept.commands.run("head -c 8M /dev/urandom | tee big | sha256sum").stdout
    kept.set_timeout(1)
    e2b_tenant.wait_for(lambda: kept.get_info().state == SandboxState.PAUSED, "the pause")
    e2b_tenant.wait_for(lambda: doomed.sandbox_id not in listed(), "the kill")
    with pytest.raises(e2b.TimeoutException, match="suspend"):
        kept.commands.run("true")
    assert kept.connect(timeout=600).commands.run("sha256sum <big").stdout == digest

    end = kept.get_info().end_at
    assert end > datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=400)
    assert kept.connect(timeout=5).get_info().end_at == end
    kept.kill()


def test_each_connection_without_routing_headers_finds_its_own_sandbox():
    both = [Sandbox.connect(Sandbox.create().sandbox_id) for _ in range(2)]
    for each in both:
        each.files.write("id", each.sandbox_id)
    assert [each.files.read("id") for each in both] == [each.sandbox_id for each in both]
    assert all(each.kill() for each in both)


@pytest.mark.any_sdk
def test_a_snapshot_has_the_memory_and_the_disk():
    parent = Sandbox.create(envs={"KEPT": "yes"})
    parent.files.write("note", "before")
    pid = parent.commands.run("exec sleep 9999", background=True, timeout=0).pid
    snapshot = parent.create_snapshot(name="kept")
    parent.files.write("note", "after")
    assert [each.snapshot_id for each in Sandbox.list_snapshots(sandbox_id=parent.sandbox_id).next_items()] == [
        "kept:default"
    ]
    parent.kill()

    children = parallel(lambda _: Sandbox.create(snapshot.snapshot_id), range(2))
    assert Sandbox.delete_snapshot(snapshot.snapshot_id) and not Sandbox.delete_snapshot(snapshot.snapshot_id)
    children[0].pause()
    children[0].connect()
    script = f"kill -0 {pid} && cat note && echo $KEPT && od -An -N16 -tx8 /dev/urandom"
    one, other = (each.commands.run(script).stdout.splitlines() for each in children)
    assert one[0] == other[0] == "beforeyes" and one[1] != other[1]
    assert all(each.kill() for each in children)


@pytest.mark.any_sdk
def test_the_async_client():
    async def use():
        sandbox, lines, events = await AsyncSandbox.create(), [], asyncio.Queue()
        await sandbox.files.make_dir("watched")
        watch = await sandbox.files.watch_dir("watched", events.put_nowait)
        await sandbox.files.write("watched/file", "contents")
        event = await asyncio.wait_for(events.get(), 60)
        assert (event.name, event.type) == ("file", e2b.FilesystemEventType.CREATE)
        await watch.stop()
        await sandbox.pause()
        await sandbox.connect()
        await sandbox.commands.run("cat watched/file", on_stdout=lines.append)
        assert lines == ["contents"] and await sandbox.kill()

    asyncio.run(use())


def test_both_apis_reach_one_sandbox_and_no_other_organization_does(admin, e2b_tenant, box):
    (native,) = (each for each in e2b_tenant.sandbox_ids() if bare(each).replace("-", "") == box.sandbox_id)
    box.files.write("shared", "by either")
    assert NativeSandbox(e2b_tenant, native).sh("cat shared") == "by either"

    with pytest.raises(e2b.NotFoundException):
        Sandbox.connect(box.sandbox_id, api_key=admin.new_tenant().key)
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.connect(box.sandbox_id, api_key="e2b_" + "0" * 40)
    for token in ("", "0" * 64):
        refusal = api("GET", "/files?path=shared", E2b_Sandbox_Id=box.sandbox_id, X_Access_Token=token)
        assert refusal.status_code == refusal.json()["code"] == 401


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/sandboxes", {"templateID": "base", "mcp": {}}, 501, "mcp"),
        ("POST", "/v2/sandboxes", {"templateID": "base", "iam": {"tokens": {}}}, 501, "iam"),
        ("GET", "/teams", None, 501, "/teams"),
        ("POST", "/sandboxes", {"templateID": "missing"}, 404, "missing"),
        ("POST", "/sandboxes", {"templateID": "base", "timeout": "soon"}, 400, "timeout"),
        ("POST", "/v2/sandboxes", {"templateID": "base", "memoryMB": 4194304}, 503, "at most"),
    ],
)
def test_refusals_have_e2bs_shape(method, path, body, status, words):
    response = api(method, path, body)
    assert response.status_code == response.json()["code"] == status
    assert words in response.json()["message"]
    assert response.headers["Should-Retry"] == "false"


@pytest.mark.parametrize(("method", "path"), [("POST", "/v2/sandboxes"), ("POST", "/process.Process/Start")])
def test_a_page_of_any_origin_may_call_and_read_the_answer(method, path):
    url, origin = os.environ["E2B_API_URL"] + path, {"Origin": "https://app.test"}
    preflight = httpx.options(url, headers=origin | {"Access-Control-Request-Method": method})
    assert (preflight.status_code, preflight.headers["Access-Control-Allow-Headers"]) == (204, "*, Authorization")
    for response in (preflight, httpx.request(method, url, headers=origin)):
        assert response.headers["Access-Control-Allow-Origin"] == "*"
        assert "Access-Control-Allow-Credentials" not in response.headers


def test_no_page_of_another_origin_may_call_the_native_api():
    for method in ("OPTIONS", "GET"):
        response = api(method, "/v1/sandboxes", Origin="https://app.test", Access_Control_Request_Method="GET")
        assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.any_sdk
def test_a_quota_that_a_sandboxs_end_would_free_has_the_words_that_harnesses_wait_on(admin):
    tenant = admin.new_tenant()
    set_limits(admin, tenant, sandboxes=1, memory_mib=1024)
    too_large = api("POST", "/v2/sandboxes", {"templateID": "base", "memoryMB": 2048}, X_API_Key=tenant.key)
    assert too_large.status_code == 429 and "concurrent" not in too_large.json()["message"]

    with Sandbox.create(api_key=tenant.key), pytest.raises(RateLimitException, match="maximum number of concurrent"):
        Sandbox.create(api_key=tenant.key)


@pytest.mark.current_sdk
def test_a_command_learns_that_its_sandbox_was_killed():
    sandbox = Sandbox.create()
    command = sandbox.commands.run("sleep 600", background=True)
    sandbox.kill()
    for attempt in (command.wait, lambda: sandbox.commands.run("true"), lambda: sandbox.files.read("/etc/passwd")):
        with pytest.raises(e2b.SandboxNotRunningException):
            attempt()


@pytest.mark.current_sdk
def test_a_strict_pause_is_refused_while_the_agent_does_not_answer(node, e2b_tenant):
    with Sandbox.create() as sandbox:
        native = NativeSandbox(e2b_tenant, f"sbx_{uuid.UUID(sandbox.sandbox_id)}")
        sandbox.commands.run("true")
        with inside.stopped_process(node, inside.vmm_pid(node, native)), pytest.raises(e2b.ServiceBusyException):
            sandbox.pause(strict=True, retries=0)
        assert native.state == "running"
        assert sandbox.pause(strict=True) and native.state == "suspended"


def test_an_idempotency_key_makes_one_sandbox():
    ids = {
        api("POST", "/v2/sandboxes", {"templateID": "base"}, Idempotency_Key="once").json()["sandboxID"] for _ in "12"
    }
    assert len(ids) == 1 and Sandbox.kill(ids.pop())


@pytest.mark.current_sdk
def test_a_fork_has_the_parents_processes():
    parent = Sandbox.create()
    pid = parent.commands.run("x=41; read i; echo $((x + i))", background=True, stdin=True, timeout=0).pid
    answers = []
    for i, each in enumerate([parent, *parent.fork(count=3)]):
        command = each.commands.connect(pid)
        each.commands.send_stdin(pid, f"{i}\n")
        answers.append(int(command.wait().stdout))
        each.kill()
    assert answers == [41, 42, 43, 44]


@pytest.mark.current_sdk
def test_a_pause_can_keep_only_the_disk_and_for_a_while(e2b_tenant):
    sandbox = Sandbox.create()
    sandbox.commands.run("echo disk >file; echo memory >/dev/shm/file")
    path = f"/sandboxes/{sandbox.sandbox_id}"
    assert api("POST", f"{path}/pause", {"memory": False}).status_code == 204
    assert not sandbox.pause()
    assert api("POST", f"/v2{path}/connect", {"memoryMB": 640}).status_code == 201
    assert sandbox.commands.run("cat file /dev/shm/* || true").stdout == "disk\n"
    assert sandbox.get_info().memory_mb == 640

    assert api("PUT", f"{path}/paused-retention", {"pausedRetentionSeconds": 1}).status_code == 204
    assert sandbox.pause()
    e2b_tenant.wait_for(lambda: sandbox.sandbox_id not in listed(), "the deletion")
