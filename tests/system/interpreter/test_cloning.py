"""What a snapshot of the server holds, and what changes when it wakes up as another sandbox."""

import time

import pytest

from tests.harness.interpreter import Interpreter

SHOW_VARIABLES = {
    "python": "import os; print(*(os.environ.get(name, '-') for name in {names}))",
    "javascript": "console.log(...{names}.map((name) => process.env[name] ?? '-'))",
    "bash": "echo $(for name in {words}; do printenv $name || echo -; done)",
}
SEED = {
    "python": "import random, numpy, tempfile; random.seed(1); numpy.random.seed(1)\n"
    "tempfile._get_candidate_names().rng.seed(1)",
    "javascript": "Math.random = () => 0.5",
    "bash": "RANDOM=1",
}
DRAW = {
    "python": "print(random.random(), numpy.random.rand(), tempfile.mktemp())",
    "javascript": "console.log(Math.random())",
    "bash": "echo $RANDOM$RANDOM$RANDOM",
}


@pytest.fixture(scope="module")
def interpreter(tmp_path_factory):
    """A server that no other module has used."""
    with Interpreter(tmp_path_factory.mktemp("interpreter")) as started:
        yield started


def variables(interpreter, language, *names):
    code = SHOW_VARIABLES[language].format(names=list(names), words=" ".join(names))
    return interpreter.default(language).run(code).stdout.split()


def test_the_first_cell_finds_a_warm_kernel_and_no_trace_of_the_warm_up(python):
    execution = python.run("import sys; print({'numpy', 'pandas', 'matplotlib.pyplot'} <= set(sys.modules), len(In))")
    assert execution.stdout == "True 2\n"
    assert (execution.results, execution.stderr) == ([], "")
    assert execution.of_type("number_of_executions")[0]["execution_count"] == 1
    assert python.run("%who_ls").text == "['sys']"


@pytest.mark.parametrize("language", SHOW_VARIABLES)
def test_a_clone_has_its_own_variables_and_none_of_its_parents(interpreter, language):
    interpreter.become("parent", OLD="1", BOTH="old", LANG="C")
    assert variables(interpreter, language, "OLD", "BOTH", "LANG") == ["1", "old", "C"]

    interpreter.become("child", BOTH="it's\\new", **{"odd-name": "x"})
    names = "OLD", "BOTH", "LANG", "FIRST_SANDBOX", "INHERITED", "HOME"
    assert variables(interpreter, language, *names) == ["-", "it's\\new", "C.UTF-8", "-", "yes", "/home/user"]


@pytest.mark.parametrize("language", SEED)
def test_generators_are_seeded_anew_in_a_clone_but_not_after_a_wake(interpreter, language):
    context = interpreter.default(language)

    def draw_after(hostname):
        interpreter.become("parent")
        context.run(SEED[language])
        interpreter.become(hostname, WOKEN="yes")
        return context.run(DRAW[language]).stdout.split()

    assert draw_after("parent") == draw_after("parent")
    for values in zip(draw_after("parent"), draw_after("one"), draw_after("two"), strict=True):
        assert len(set(values)) == 3


def test_variables_that_python_reads_at_its_start_still_count(interpreter, python):
    interpreter.become("far-east", TZ="EAST-9", PYTHONPATH="/opt/mine")
    code = "import sys, time; print(time.strftime('%z'), '/opt/mine' in sys.path)"
    assert python.run(code).stdout == "+0900 True\n"
    interpreter.become("plain")
    assert python.run(code).stdout == "+0000 False\n"


def test_cells_run_without_the_agents_file(interpreter):
    interpreter.forget_identity()
    assert variables(interpreter, "python", "USER") == ["user"]


def test_an_idle_server_and_its_kernels_never_wake(interpreter):
    for language in SHOW_VARIABLES:
        interpreter.default(language).run("")

    def wakes_in(seconds):
        def count():
            lines = (line for thread in interpreter.threads() for line in (thread / "status").read_text().splitlines())
            return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

        before = count()
        time.sleep(seconds)
        return count() - before

    # V8 collects garbage a few times after its last work.
    assert any(wakes_in(2) == 0 for _ in range(10))
