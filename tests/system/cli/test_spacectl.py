"""spacectl against a real node."""

import json
import random
import signal
import subprocess

import pytest

from tests.harness import inside
from tests.harness.client import Client, Sandbox, unique


def test_a_sandbox_from_create_to_rm(api, ctl):
    options = ["--name", "web", "--vcpu", "1", "--memory", "512", "--disk", "2048", "--idle-timeout", "1h"]
    sandbox = Sandbox(api, ctl.text("create", *options, "--env", "A=b=c"))
    record = sandbox.get()
    assert (record["state"], record["name"], record["idle_timeout"]) == ("running", "web", "3600s")
    assert record["allocated"]["disk_mib"] == 2048
    assert ctl.text("exec", "web", "printenv", "A") == "b=c"

    header, row = ctl.text("ls").splitlines()
    assert header.split()[:3] == ["ID", "NAME", "STATE"]
    assert row.split()[:3] == [sandbox.id, "web", "running"]
    assert [item["id"] for item in json.loads(ctl.text("ls", "--json"))] == [sandbox.id]

    for verb, state in [("pause", "paused"), ("suspend", "suspended"), ("wake", "running"), ("stop", "stopped")]:
        ctl.text(verb, "web")
        assert sandbox.state == state
    assert "spacectl start" in ctl.failure("exec", "web", "true")
    assert "conflict" in ctl.failure("pause", "web")
    ctl.text("start", sandbox.id)
    assert sandbox.state == "running"

    # One bad name does not spare the others.
    assert "missing" in ctl.failure("rm", "web", "missing", api.create().id)
    assert api.sandbox_ids() == []


def test_exec_passes_piped_input_whole(ctl, sandbox):
    data = random.randbytes(3 * 2**20)
    process = ctl.start("exec", sandbox.id, "sh", "-c", "sleep 1; cat; exit 3", stdin=subprocess.PIPE)
    assert ctl.finish(process, data) == (3, data, b"")


def test_exec_ends_with_a_program_that_leaves_its_input_unread(ctl, sandbox):
    with open("/dev/zero", "rb") as zeros, subprocess.Popen(["cat"], stdin=zeros, stdout=subprocess.PIPE) as endless:
        script = "head -c 2; exec <&-; sleep 1; echo on"
        assert ctl.finish(ctl.start("exec", sandbox.id, "sh", "-c", script, stdin=endless.stdout)) == (
            0,
            b"\0\0on\n",
            b"",
        )


def test_exec_with_input_goes_on_after_a_break_unless_input_was_on_its_way(node, ctl, sandbox, tmp_path):
    def restart():
        node.run("systemctl reset-failed space-api && systemctl restart space-api")

    process = ctl.start("exec", sandbox.id, "cat", stdin=subprocess.PIPE)
    for line in (b"before\n", b"after\n"):
        process.stdin.write(line)
        assert ctl.line(process) == line
        restart()
    assert ctl.finish(process) == (0, b"", b"")

    (tmp_path / "input").write_bytes(bytes(8 * 2**20))
    with open(tmp_path / "input") as file:
        process = ctl.start("exec", sandbox.id, "sh", "-c", "head -c 200000 | wc -c; sleep 600", stdin=file)
    assert ctl.line(process) == b"200000\n"
    restart()
    status, _, message = ctl.finish(process)
    assert status == 125 and b"may not have reached the program" in message
    sandbox.api.wait_for(lambda: not sandbox.processes(), "the program's end")

    # One that has exited by the time that spacectl learns of the break has missed nothing.
    with open(tmp_path / "input") as file:
        script = "head -c 200000 | wc -c; until [ -e go ]; do sleep 0.1; done; echo done"
        process = ctl.start("exec", sandbox.id, "sh", "-c", script, stdin=file)
    assert ctl.line(process) == b"200000\n"
    process.send_signal(signal.SIGSTOP)
    restart()
    sandbox.sh("touch go")
    sandbox.api.wait_for(lambda: not sandbox.processes(), "the program's end")
    process.send_signal(signal.SIGCONT)
    assert ctl.finish(process) == (0, b"done\n", b"")


def test_exec_passes_on_bytes_and_status(ctl, sandbox):
    result = ctl.run("exec", sandbox.id, "--", "sh", "-c", r"printf 'o\0\377'; printf 'e\0' >&2; exit 42")
    assert (result.stdout, result.stderr, result.returncode) == (b"o\0\xff", b"e\0", 42)

    options = ["--user", "root", "--cwd", "/tmp", "--env", "A=b"]
    assert ctl.text("exec", sandbox.id, *options, "sh", "-c", 'echo "$(id -un) $PWD $A"') == "root /tmp b"
    assert ctl.text("exec", sandbox.id, "printf", "%s", "--user") == "--user"
    assert ctl.run("exec", sandbox.id, "--timeout", "1s", "sleep", "600").returncode == 124
    assert ctl.run("exec", sandbox.id, "/etc/passwd").returncode == 126
    assert "no-such-program" in ctl.failure("exec", sandbox.id, "no-such-program", status=127)


def test_exec_forwards_signals(ctl, sandbox):
    script = "trap 'echo caught; exit 9' TERM; echo ready; for i in $(seq 300); do sleep 1; done"
    process = ctl.start("exec", sandbox.id, "sh", "-c", script)
    assert ctl.line(process) == b"ready\n"
    process.send_signal(signal.SIGTERM)
    assert ctl.finish(process)[:2] == (9, b"caught\n")


def test_exec_resumes_across_a_crash_of_the_api(node, ctl, sandbox):
    script = "for i in $(seq 30); do echo $i; sleep 0.1; done; until [ -e done ]; do sleep 0.2; done; echo 31"
    process = ctl.start("exec", sandbox.id, "--timeout", "5m", "sh", "-c", script)
    first = ctl.line(process)
    old_pid = inside.main_pid(node, "space-api")
    node.run("systemctl kill -s KILL space-api.service")
    sandbox.api.wait_for(lambda: inside.main_pid(node, "space-api") not in (0, old_pid), "a new API")
    node.wait_ready()
    sandbox.sh("touch done")
    status, rest, _ = ctl.finish(process)
    assert (status, (first + rest).split()) == (0, [b"%d" % i for i in range(1, 32)])


@pytest.mark.vm
def test_run_cleans_up(api, ctl):
    result = ctl.run("run", "--env", "A=b", "--", "sh", "-c", 'echo "$A"; exit 3')
    assert (result.stdout, result.stderr, result.returncode) == (b"b\n", b"", 3)
    assert api.sandbox_ids() == []


def test_run_cleans_up_after_failure_interruption_and_a_closed_pipe(api, ctl):
    ctl.failure("run", "no-such-program", status=127)
    assert api.sandbox_ids() == []

    process = ctl.start("run", "sh", "-c", "echo ready; exec sleep 600")
    ctl.line(process)
    process.send_signal(signal.SIGINT)
    assert ctl.finish(process)[0] == 130
    assert api.sandbox_ids() == []

    process = ctl.start("run", "yes")
    ctl.line(process)
    process.stdout.close()
    assert process.wait(api.patience) == 128 + signal.SIGPIPE
    assert api.sandbox_ids() == []


def test_run_can_keep_its_sandbox(api, ctl):
    result = ctl.run("run", "--keep", "touch", "left")
    (sandbox_id,) = api.sandbox_ids()
    assert (result.returncode, result.stdout) == (0, b"")
    assert sandbox_id.encode() in result.stderr
    Sandbox(api, sandbox_id).sh("test -e left")


def test_errors_name_the_cause(api, ctl):
    assert "template" in ctl.failure("create", "--template", "missing")
    assert "--vcpu" in ctl.failure("create", "--vcpu", "99")
    assert "capacity" in ctl.failure("create", "--memory", "4194304")
    assert "admin" in ctl.failure("key", "create", "mine")
    twins = [api.create(name="twin").id for _ in range(2)]
    assert "twin" in ctl.failure("rm", "twin")
    assert sorted(api.sandbox_ids()) == sorted(twins)


def test_organizations_and_keys(node, admin_ctl):
    name = unique("org")
    organization = admin_ctl.text("org", "create", name)
    assert [organization, name] in [row.split()[:2] for row in admin_ctl.text("org", "ls").splitlines()]

    secret = admin_ctl.text("key", "create", name, "--org", name)
    assert Client(node, secret).sandbox_ids() == []
    assert secret not in admin_ctl.text("key", "ls")
    (key,) = (key for key in json.loads(admin_ctl.text("key", "ls", "--json")) if key["name"] == name)
    assert (key["organization_id"], key["role"]) == (organization, "user")

    admin_ctl.text("key", "rm", key["id"])
    assert Client(node, secret).request("GET", "/v1/status").status_code == 401


def test_status(admin, admin_ctl):
    status = admin.node_status()
    text = admin_ctl.text("status")
    assert status["driver"] in text
    assert str(status["capacity"]["memory_mib"]) in text
    assert ("not a security boundary" in text) is (not status["hardware_isolation"])
    assert json.loads(admin_ctl.text("status", "--json"))["ready"] is True
