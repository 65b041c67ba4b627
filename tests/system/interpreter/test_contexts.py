"""What holds for every language, and the routes."""

import contextlib
import json
import socket
import time

import pytest

LANGUAGES = ("python", "javascript", "bash")


def by_language(*variants):
    return dict(zip(LANGUAGES, variants, strict=True))


SET = by_language("kept = 41", "let kept = 41", "kept=41")
GET = by_language(
    "print(globals().get('kept', 'none'))", "console.log(typeof kept === 'number' ? kept : 'none')", "echo ${kept-none}"
)
WHERE = by_language("!pwd; whoami", "console.log(process.cwd() + '\\n' + os.userInfo().username)", "pwd; whoami")
GREETING = by_language(
    "import os; print(os.environ.get('GREETING', 'none'))",
    "console.log(process.env.GREETING ?? 'none')",
    "printenv GREETING || echo none",
)
SLEEP = by_language(
    "import time; print('begun'); time.sleep(600); kept = 0",
    "console.log('begun'); await new Promise((resolve) => setTimeout(resolve, 600000)); kept = 0",
    "echo begun; sleep 600; kept=0",
)
SPIN = by_language(
    "print('begun')\nwhile True: pass",
    "console.log('begun'); for (;;);",
    "spin() { while :; do :; done; }; echo begun; spin; kept=0",
)
DIE = by_language("import os; print('last'); os._exit(3)", "console.log('last'); process.exit(3)", "echo last; exit 3")
EUROS = by_language(
    "print('€' * 100000 + '\\u2028\\x85')",
    "console.log('€'.repeat(100000) + '\\u2028\\x85')",
    "printf '€%.0s' {1..100000}; printf '\\u2028\\u0085\\n'",
)


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def context(interpreter, language):
    context = interpreter.default(language)
    context.run(SET[language])
    return context


def test_contexts_are_apart_and_can_be_listed_restarted_and_removed(interpreter, context, language):
    other = interpreter.create(language=language, cwd="/tmp")
    record = {"id": other.id, "language": language, "cwd": "/tmp"}
    assert record in interpreter.request("GET", "/contexts")[1]
    assert context.run(WHERE[language]).stdout == "/home/user\nuser\n"
    assert other.run(GET[language]).stdout == "none\n"

    other.run(SET[language])
    call = other.start(SLEEP[language]).read_until("begun")
    other.restart()
    assert call.finish().error["name"] == "ContextRestarted"
    assert other.run(GET[language]).stdout == "none\n"
    assert other.run(WHERE[language]).stdout == "/tmp\nuser\n"

    call, queued = other.start(SLEEP[language]).read_until("begun"), other.start("")
    other.remove()
    assert call.finish().error["name"] == queued.finish().error["name"] == "ContextRemoved"
    assert record not in interpreter.request("GET", "/contexts")[1]
    assert context.run(GET[language]).stdout == "41\n"


def test_variables_last_for_one_call(context, language):
    assert context.run(GREETING[language], GREETING="it's\n$x \\ é").stdout == "it's\n$x \\ é\n"
    assert context.run(GREETING[language]).stdout == "none\n"


def test_characters_survive_chunks_and_lines(context, language):
    assert context.run(EUROS[language]).stdout == "€" * 100000 + "\u2028\x85\n"


def test_a_large_cell(context, language):
    comment = "// " if language == "javascript" else "# "
    assert context.run(comment + "x" * 400_000 + "\n" + GET[language]).stdout == "41\n"


@pytest.mark.parametrize("cell", [SLEEP, SPIN], ids=["sleeping", "spinning"])
def test_hanging_up_interrupts_the_cell_and_keeps_the_state(context, language, cell):
    context.start(cell[language], GREETING="left over").read_until("begun").close()
    execution = context.run(GET[language])
    assert (execution.stdout, execution.stderr) == ("41\n", "")
    assert context.run(GREETING[language]).stdout == "none\n"


def test_hanging_up_at_once_never_harms_the_next_cell(context, language):
    for _ in range(10):
        context.start(SLEEP[language]).close()
        assert context.run(GET[language]).stdout == "41\n"


def test_a_kernel_that_dies_is_replaced(interpreter, language):
    context = interpreter.create(language=language)
    context.run(SET[language])
    execution = context.attempt(DIE[language])
    assert execution.stdout == "last\n"
    assert execution.error["name"] == "KernelDied" and "status 3" in execution.error["value"]
    assert context.run(GET[language]).stdout == "none\n"
    context.remove()


def test_a_death_between_cells_is_told_to_the_next(interpreter, bash):
    context = interpreter.create(language="bash")
    pid = context.run("echo $$").stdout.strip()
    bash.run(f"kill -KILL {pid}; while [[ -e /proc/{pid} ]]; do sleep 0.01; done")
    execution = context.run("echo fresh")
    assert execution.stdout == "fresh\n" and "lack of memory" in execution.stderr
    context.remove()


def test_a_cell_that_ignores_interrupts_costs_its_kernel_and_keepalives_go_only_to_other_clients(interpreter):
    context = interpreter.create(language="bash")
    stubborn = context.start("kept=1; trap '' INT; echo begun; sleep 600").read_until("begun")
    from_python, from_node = context.start("echo ${kept-none}"), context.start("", user_agent="node")
    stubborn.close()

    execution = from_python.finish()
    assert execution.stdout == "none\n" and "ignored interrupts" in execution.stderr
    assert not execution.of_type("keepalive")
    assert from_node.finish().of_type("keepalive")
    context.remove()


def test_calls_queue_and_one_that_leaves_the_queue_never_runs(interpreter, python, bash):
    first = python.start("import os, time; order = [0]; print('begun')\nwhile not os.path.exists('/tmp/go'): pass")
    first.read_until("begun")
    calls = [python.start(f"order.append({number})") for number in (1, 2, 3)]
    calls.pop(1).close()
    bash.run("sleep 0.1; touch /tmp/go")
    assert not any(call.finish().error for call in (first, *calls))
    assert python.run("order").text == "[0, 1, 3]"


def test_a_client_that_does_not_read_holds_the_cell_back(interpreter, bash):
    call = bash.start("yes | head -c 1G; touch /tmp/written")
    time.sleep(1)
    written = interpreter.default().run("!grep wchar /proc/$(pgrep -x head)/io").stdout
    assert int(written.split()[1]) < 32 << 20
    call.close()
    assert bash.run("echo next; test ! -e /tmp/written").stdout == "next\n"


def test_a_removed_default_context_comes_back(interpreter, bash):
    bash.run("kept=1")
    for record in interpreter.request("GET", "/contexts")[1]:
        if record["language"] == "bash":
            interpreter.request("DELETE", f"/contexts/{record['id']}")
    assert bash.run(GET["bash"]).stdout == "none\n"


def test_a_kernel_that_cannot_start_says_why(interpreter):
    status, reply = interpreter.request("POST", "/contexts", {"language": "bash", "cwd": "/root"})
    assert status == 500 and "Permission denied" in reply["message"]


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("POST /execute", b"{", 400, "JSON object"),
        ("POST /execute", [], 400, "JSON object"),
        ("POST /execute", {}, 400, "code"),
        ("POST /execute", {"code": "", "language": 1}, 400, "language"),
        ("POST /execute", {"code": "", "language": "r"}, 400, "python, javascript, typescript, bash"),
        ("POST /execute", {"code": "", "language": "python", "context_id": "x"}, 400, "not both"),
        ("POST /execute", {"code": "", "context_id": "x"}, 404, "not found"),
        ("POST /execute", {"code": "", "env_vars": {"A": 1}}, 400, "env_vars"),
        ("POST /execute", {"code": "", "env_vars": {"A=": ""}}, 400, "env_vars"),
        ("POST /execute", {"code": "", "env_vars": {"A": "\ud800"}}, 400, "env_vars"),
        ("POST /execute", {"code": "", "language": "bash", "env_vars": {"a;b": ""}}, 400, "a;b"),
        ("POST /execute", {"code": "\0", "language": "bash"}, 400, "NUL"),
        ("POST /contexts", {"language": "java"}, 400, "java"),
        ("POST /contexts", {"cwd": "missing"}, 400, "/home/user/missing"),
        ("POST /contexts", {"cwd": "\0"}, 400, "not a directory"),
        ("POST /contexts/x/restart", None, 404, "not found"),
        ("DELETE /contexts/x", None, 404, "not found"),
        ("GET /execute", None, 404, "no route"),
    ],
)
def test_bad_requests(interpreter, route, body, status, words):
    actual, reply = interpreter.request(*route.split(), body)
    assert actual == reply["code"] == status and words in reply["message"]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"hello\r\n\r\n", 400),
        (b"POST /execute HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST /execute HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"POST /execute HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413),
    ],
)
def test_bad_http(interpreter, request_bytes, status):
    with socket.create_connection(("127.0.0.1", interpreter.port), timeout=10) as connection:
        connection.sendall(request_bytes)
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 %d " % status)


def test_chunked_requests_on_one_connection(interpreter):
    with contextlib.closing(interpreter.connect()) as connection:
        for number in range(3):
            body = json.dumps({"code": f"{number} * 7", "language": "js"}).encode()
            connection.request("POST", "/execute", iter([body[:5], body[5:]]))
            assert f'"text": "{number * 7}"'.encode() in connection.getresponse().read()
            assert connection.sock
