import pytest


@pytest.fixture
def shell(interpreter):
    context = interpreter.create(language="bash")
    yield context
    context.remove()


def test_directory_variables_and_functions_persist(shell):
    shell.run('cd /tmp\ndeclare -A map=([a]=1)\ngreet() {\n  echo "hi $1!"\n}\nexec 3>&2; PS1="(venv) "')
    execution = shell.run("greet ${map[a]}; pwd; echo three >&3; cat <<'END'\n\t\\n $x\nEND")
    assert (execution.stdout, execution.stderr) == ("hi 1!\n/tmp\n\t\\n $x\n", "three\n")


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("echo no >&2; (exit 7)", "7", "no"),
        ("no-such-command", "127", "not found"),
        ("if true; then", "2", "syntax error"),
        ("echo 'open", "2", "matching"),
        ("echo ${missing:?}", "1", "not set"),
        ("read line || { echo nothing >&2; false; }", "1", "nothing"),
    ],
)
def test_a_failure_is_an_error_that_keeps_the_state(shell, code, status, words):
    shell.run("kept=41")
    execution = shell.attempt(code)
    assert (execution.error["name"], execution.error["value"]) == ("ExitStatus", status) and words in execution.stderr
    assert shell.run("echo $kept").stdout == "41\n"


def test_a_background_job_outlives_its_cell_but_not_its_context(shell, bash):
    execution = shell.run("(while sleep 0.01; do head -c 100000 /dev/zero >&2; done) & echo $!")
    pid = int(execution.stdout)
    bash.run(f"sleep 0.2; kill -0 {pid}")
    shell.restart()
    bash.run(f"timeout 20 tail --sleep-interval=0.01 --pid={pid} -f /dev/null")


@pytest.mark.parametrize("code", ["echo a \\", "true & wait; echo a", "echo a; return; echo b"])
def test_a_cell_runs_as_a_script_would(shell, code):
    execution = shell.run(code)
    assert (execution.stdout, execution.stderr) == ("a\n", "")


def test_tracing_shows_nothing_of_the_kernel(shell):
    shell.run("set -x")
    trace = shell.run("true").stderr
    assert "+ true" in trace and "__space" not in trace and "PS1" not in trace
