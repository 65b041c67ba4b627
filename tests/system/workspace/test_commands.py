"""Commands, their sessions and their processes."""

import signal

import pytest

from tests.harness.client import Command, details, refused, unique, unknown_id
from tests.harness.stream import Stream, Transcript
from tests.harness.wait import parallel

pytestmark = pytest.mark.vm

# One plain child, one in a session of its own, and one whose parent is gone.
TREE = "sleep 901 & setsid sleep 902 & (setsid sleep 903 &); echo ready; wait"
COUNT_TREE = r"cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -cx '90[123]' || true"


def wait_tree_size(sandbox, size):
    sandbox.api.wait_for(lambda: int(sandbox.sh(COUNT_TREE)), f"{size} sleepers", until=lambda n: n == size)


def test_streams_stay_apart_and_binary_clean(shared):
    every_byte = "".join(f"\\{value:03o}" for value in range(256))
    result = shared.run(f"printf '{every_byte}'; printf 'warn\\377' >&2; printf end; exit 42")
    assert (result.stdout, result.stderr) == (bytes(range(256)) + b"end", b"warn\xff")
    assert (result.code, result.exit["status"]) == (42, "exited")
    numbers = [event.data["seq"] for event in result.events if "seq" in event.data]
    assert numbers == list(range(1, len(numbers) + 1))
    assert result.ids == sorted(set(result.ids))
    assert len(result.ids) == len(numbers)


def test_arguments_reach_the_program_untouched(shared):
    arguments = ["", "a b", "$HOME", "*", "'\"\\", "line\nbreak", "€", "x" * 100_000]
    assert shared.run(["printf", r"%s\0", *arguments]).stdout.decode().split("\0")[:-1] == arguments


def test_user_directory_and_environment(api):
    sandbox = api.create(env={"A": "sandbox", "B": "sandbox"})
    show = 'echo "$(id -un) $(pwd) $HOME $A $B $SPACE_SANDBOX_ID"'
    assert sandbox.sh(show) == f"user /home/user /home/user sandbox sandbox {sandbox.id}"
    overridden = sandbox.sh(show, user="root", cwd="/tmp", env={"B": "command"})
    assert overridden == f"root /tmp /root sandbox command {sandbox.id}"


def test_process_starts_clean(shared):
    assert shared.sh(["cat"]) == ""
    # The fourth is the directory that ls is reading.
    assert shared.sh(["ls", "/proc/self/fd"]).split() == ["0", "1", "2", "3"]
    state = shared.sh(["grep", "-E", "^(SigBlk|SigIgn|CapEff)", "/proc/self/status"]).split()
    assert [int(mask, 16) for mask in state[1::2]] == [0, 0, 0]


@pytest.mark.parametrize(
    ("argv", "fields", "reason"),
    [
        (["no-such-program"], {}, "executable_not_found"),
        (["/etc/passwd"], {}, "not_executable"),
        (["true"], {"cwd": "/no/such/directory"}, "bad_cwd"),
        (["true"], {"cwd": "/root"}, "bad_cwd"),
        (["true"], {"user": "nobody-at-all"}, "unknown_user"),
    ],
)
def test_command_that_cannot_start_says_why(shared, argv, fields, reason):
    result = shared.run(argv, **fields)
    assert "process_started" not in result.names
    assert (result.error["code"], result.error["retryable"]) == ("backend_stream_error", False)
    assert details(result.error)["reason"] == reason


def test_first_attach_starts_the_process_exactly_once(shared):
    log = unique("log")
    command = shared.command(f"echo ran >> {log}; echo out")
    assert shared.run(["test", "-e", log]).code == 1
    assert shared.api.get(command.session_path)["state"] == "pending"
    refused(shared.api.request("GET", command.process_path), 404, "not_found")

    for result in parallel(lambda _: command.collect(), range(4)):
        assert (result.stdout, result.code) == (b"out\n", 0)
    assert shared.sh(["cat", log]) == "ran"


def test_create_and_stream_in_one_request(shared):
    body = {"command": ["echo", "inline"]}
    headers = {"Idempotency-Key": unique("key")}
    with shared.api.stream(f"{shared.path}/commands", body=body, headers=headers) as stream:
        assert stream.status == 201
        result = Transcript(list(stream))
    first = result.events[0]
    assert (first.name, first.id, first.data["type"]) == ("command", None, "command")
    assert (result.stdout, result.code) == (b"inline\n", 0)
    handle = first.data["command"]
    assert Command(shared, handle["session_id"], handle["attach"]["token"]).collect().stdout == b"inline\n"


def test_commands_run_side_by_side(shared):
    meeting = unique("meeting")
    # None can end before all have begun.
    script = "mkdir -p $0; : > $0/$1; until [ $(ls $0 | wc -l) = 8 ]; do sleep 0.5; done; echo $1"
    outputs = parallel(lambda i: shared.sh(["sh", "-c", script, meeting, str(i)]), range(8), workers=8)
    assert outputs == [str(i) for i in range(8)]


def test_process_records(api, sandbox):
    commands = [sandbox.spawn(["sleep", "600"], cwd="/tmp", env={"SECRET": "hidden"}) for _ in range(3)]
    listed = api.items(f"{sandbox.path}/processes", limit=2)
    assert [process["process_id"] for process in listed] == sorted(command.id for command in commands)
    assert "hidden" not in repr(listed)

    process = api.get(commands[0].process_path)
    assert (process["command"], process["cwd"]) == (["sleep", "600"], "/tmp")
    assert "exit_code" not in process
    assert sandbox.sh(["cat", f"/proc/{process['pid']}/comm"]) == "sleep"

    commands[0].signal(signal.SIGTERM)
    ended = commands[0].wait_exited()
    assert (ended["exit_code"], ended["exit_status"], ended["signal"]) == (143, "signaled", 15)
    assert ended["ended_at"]
    assert commands[0].id not in [process["process_id"] for process in sandbox.processes()]
    refused(api.request("POST", f"{sandbox.path}/processes/{unknown_id('proc')}:kill"), 404, "not_found")


def test_signal_reaches_a_handler(shared):
    command = shared.command("trap 'echo caught; exit 7' INT; echo ready; for i in $(seq 300); do sleep 1; done")
    with command.attach() as stream:
        stream.through("stdout")
        command.signal(signal.SIGINT)
        result = Transcript(list(stream))
    assert (result.stdout, result.code, result.exit["status"]) == (b"caught\n", 7, "exited")


def test_kill_ends_the_whole_tree_and_nothing_else(sandbox):
    bystander = sandbox.spawn(["sleep", "600"])
    command = sandbox.spawn(TREE, through="stdout")
    wait_tree_size(sandbox, 3)
    command.kill()
    result = command.collect()
    assert (result.code, result.exit["status"]) == (137, "signaled")
    wait_tree_size(sandbox, 0)
    assert [process["process_id"] for process in sandbox.processes()] == [bystander.id]


def is_whole_before_its_end(sandbox, command):
    def look():
        return int(sandbox.sh(COUNT_TREE)) == 3, sandbox.api.get(command.process_path).get("state") == "exited"

    is_whole, _ = sandbox.api.wait_for(look, "3 sleepers, or the command's end", until=any)
    return is_whole


def tree_seen_whole(sandbox, timeouts):
    """Starts the tree with each timeout in turn, since a slow guest may end it before it can be counted."""
    for timeout in timeouts:
        command = sandbox.spawn(f"trap '' TERM; {TREE}", through="stdout", timeout=timeout)
        if is_whole_before_its_end(sandbox, command):
            return command
    raise AssertionError("the tree never had its 3 sleepers")


def test_timeout_ends_the_whole_tree_with_no_reader(sandbox):
    command = tree_seen_whole(sandbox, ["4.5s", "20s", "80s"])
    command.wait_exited()
    result = command.collect()
    assert (result.stdout, result.code, result.exit["status"]) == (b"ready\n", 124, "timed_out")
    wait_tree_size(sandbox, 0)


def test_background_children_outlive_a_normal_exit(sandbox):
    assert sandbox.sh("sleep 901 & echo done") == "done"
    wait_tree_size(sandbox, 1)


def test_sessions_are_listed_without_their_tokens(api, sandbox):
    first = sandbox.command(["true"])
    second = api.call("POST", f"{sandbox.path}/process-sessions", {"command": ["echo", "hi"]}, status=201)
    assert (second["kind"], second["state"], second["scopes"]) == ("process", "pending", ["process:connect"])
    assert Command(sandbox, second["id"], second["attach"]["token"]).collect().stdout == b"hi\n"

    listed = api.items(f"{sandbox.path}/sessions", limit=1, kind="process")
    assert sorted(session["id"] for session in listed) == sorted([first.id, second["id"]])
    assert [session["attach"] for session in listed] == [None, None]
    assert api.get(first.session_path)["attach"] is None
    assert api.items(f"{sandbox.path}/sessions", kind="terminal") == []


def test_revoking_a_session_closes_its_stream(shared):
    command = shared.command("sleep 600")
    with command.attach() as stream:
        stream.through("process_started")
        assert shared.api.call("DELETE", command.session_path)["state"] == "revoked"
        assert stream.through("closed")[-1].data["reason"] == "revoked"
    assert command.attach().status in (401, 403)


def test_tokens_open_one_session_and_nothing_else(node, shared):
    marker = unique("marker")
    command, other = shared.command(["touch", marker]), shared.command(["true"])
    path, token = command.events_path, command.token
    for where, credential, headers, statuses in [
        (path, None, {}, {401}),
        (path, "dpt_" + "0" * 64, {}, {401}),
        (path, other.token, {}, {401, 403}),
        (path, shared.api.key, {}, {400, 401}),
        (f"{path}?token={token}", None, {}, {400}),
        (f"{path}?access_token={token}", token, {}, {400}),
        (path, token, {"Last-Event-ID": "-1"}, {400}),
        (path, token, {"Last-Event-ID": str(2**63)}, {400}),
        ("/v1/sessions/nonsense/events", token, {}, {400}),
        (f"/v1/sessions/{unknown_id('proc')}/events", token, {}, {404}),
    ]:
        with Stream(node.url, where, credential, timeout=shared.api.patience, headers=headers) as stream:
            assert stream.status in statuses, (where, credential, headers)
            assert {"code", "message", "retryable"} <= set(stream.refusal["error"])
    refused(shared.api.request("GET", shared.path, headers={"Authorization": f"Bearer {token}"}), 401)
    assert shared.run(["test", "-e", marker]).code == 1
