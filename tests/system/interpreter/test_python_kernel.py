import base64

import pytest


def test_the_last_expression_is_the_main_result(python):
    execution = python.run("print('before'); display('shown'); print('between')\n6 * 7")
    assert execution.stdout == "before\nbetween\n"
    assert [(result["text"], result["is_main_result"]) for result in execution.results] == [
        ("shown", False),
        ("42", True),
    ]
    assert execution.lines[1]["text"].startswith("before\n") and execution.lines[1]["timestamp"] > 1e18
    assert python.run("_ + 1").text == "43"
    assert python.run("6 * 7;").results == python.run("None").results == []


def test_the_count_comes_before_any_output(python):
    first_lines = [python.run("print('at once')").lines[0] for _ in range(50)]
    assert {line["type"] for line in first_lines} == {"number_of_executions"}
    counts = [line["execution_count"] for line in first_lines]
    assert counts == list(range(counts[0], counts[0] + 50))


def test_output_of_every_source_arrives_while_the_cell_runs(python, bash):
    call = python.start("""
import ctypes, os, subprocess, sys, time
def wait(name):
    while not os.path.exists(f'/tmp/seen-{name}'): time.sleep(0.01)
print('python'); wait('python')
print('stderr', file=sys.stderr); wait('stderr')
ctypes.CDLL(None).puts(b'libc'); wait('libc')
subprocess.run(['echo', 'child']); wait('child')
!echo bang; until [ -e /tmp/seen-bang ]; do sleep 0.01; done
print('no newline', end='')
os.write(2, b'\\xff \\xe2\\x82');
""")
    for name in "python", "stderr", "libc", "child", "bang":
        call.read_until(name)
        bash.run(f"touch /tmp/seen-{name}")
    execution = call.finish()
    assert (execution.stdout, execution.stderr) == ("no newline", "\ufffd \ufffd")


def test_magics_and_shell_commands(python):
    assert python.run("word = 'hello'\nlines = !echo {word}; echo there\nlist(lines)").text == "['hello', 'there']"
    assert python.run("!echo $word; exit 4\n_exit_code").text == "4"
    assert python.run("def local(name):\n    !echo {name}\nlocal('inner')").stdout == "inner\n"
    assert "Wall time" in python.run("%time 1").stdout
    assert python.run("%%bash\necho $((6 * 7))").stdout == "42\n"
    assert python.run("%matplotlib inline").stderr == ""
    assert "Return the number" in python.run("len?").stdout
    assert python.attempt("%no_such_magic").error["name"] == "UsageError"


def test_top_level_await_beside_asyncio_run(python):
    assert python.run("import asyncio\nawait asyncio.sleep(0, 'awaited')").text == "awaited"
    assert python.run("asyncio.run(asyncio.sleep(0, 'ran'))").text == "ran"


def test_tasks_go_on_between_cells(python, bash):
    python.run("""
import asyncio
async def later():
    await asyncio.sleep(0.05)
    open('/tmp/later', 'w').close()
task = asyncio.create_task(later())
await asyncio.sleep(0)
""")
    bash.run("timeout 20 sh -c 'until [ -e /tmp/later ]; do sleep 0.01; done'")


@pytest.mark.parametrize("wait", ["await asyncio.sleep(1)", "!sleep 1"])
def test_an_interrupted_cell_does_not_go_on(python, wait):
    python.start(f"import asyncio; went_on = False; print('begun')\n{wait}\nwent_on = True").read_until("begun").close()
    assert python.run("await asyncio.sleep(1.2); went_on").text == "False"


def test_a_traceback_shows_the_cells_and_not_the_kernel(python):
    python.run("def divide(n):\n    return 1 / n")
    error = python.attempt("print('first')\ndivide(0)").error
    assert (error["name"], error["value"]) == ("ZeroDivisionError", "division by zero")
    assert "line 2, in divide\n    return 1 / n" in error["traceback"] and "divide(0)" in error["traceback"]
    assert ".py" not in error["traceback"] and "\x1b" not in error["traceback"]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("1 +", "SyntaxError"),
        ("if 1:\npass", "IndentationError"),
        ("'\0'", "SyntaxError"),
        ("input()", "EOFError"),
        ("import sys; sys.exit(2)", "SystemExit"),
        ("exit()", "SystemExit"),
        ("raise ExceptionGroup('both', [KeyError(), OSError()])", "ExceptionGroup"),
        ("def deep(): deep()\ndeep()", "RecursionError"),
        ("class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd", "Odd"),
        ("class Odd:\n    def __repr__(self): raise KeyError\nOdd()", "KeyError"),
        ("import asyncio; await asyncio.sleep(0); {}[0]", "KeyError"),
    ],
)
def test_errors_leave_the_context_as_it_was(python, code, name):
    python.run("kept = 41")
    execution = python.attempt(code)
    assert execution.error["name"] == name and name in execution.error["traceback"]
    assert execution.stderr == ""
    assert python.run("kept").text == "41"


def test_forks_and_process_pools(python):
    pool = "import multiprocessing\ndef square(n): return n * n\nwith multiprocessing.Pool(2) as pool:\n"
    assert python.run(pool + "    print(pool.map(square, [2, 3]))").stdout == "[4, 9]\n"
    python.run("import os\nif child := os.fork(): os.waitpid(child, 0)")
    assert python.run("child > 0").text == "True"


def test_new_modules_are_found_and_cannot_break_the_kernel(interpreter, python, bash):
    bash.run("echo 'value = 7' >$(python -m site --user-site)/installed.py")
    assert python.run("import installed; installed.value").text == "7"

    bash.run("mkdir /tmp/project; echo 'raise SystemExit' >/tmp/project/json.py; echo 'a = 8' >/tmp/project/mine.py")
    context = interpreter.create(cwd="/tmp/project")
    assert context.run("import mine; mine.a").text == "8"
    plots = context.run("import matplotlib.pyplot as plt\nfor n in 1, 2: plt.plot([n]); plt.show()")
    assert len(plots.results) == 2
    context.remove()


@pytest.mark.parametrize(
    ("code", "field", "expected"),
    [
        ("'it\\'s\\n'", "text", "it's\n"),
        ("HTML('<b>x</b>')", "html", "<b>x</b>"),
        ("Markdown('# x')", "markdown", "# x"),
        ("Latex('$x$')", "latex", "$x$"),
        ("Javascript('x()')", "javascript", "x()"),
        ("JSON({'a': [1]})", "json", {"a": [1]}),
        ("{'a': [1, float('nan')]}", "json", {"a": [1, None]}),
        ("SVG('<svg></svg>')", "svg", "<svg/>"),
        ("display({'application/pdf': b'%PDF'}, raw=True)", "pdf", "JVBERg=="),
        ("display({'text/csv': 'a,b'}, raw=True)", "extra", {"text/csv": "a,b"}),
    ],
)
def test_rich_results(python, code, field, expected):
    (result,) = python.run(f"from IPython.display import HTML, JSON, SVG, Javascript, Latex, Markdown\n{code}").results
    assert result[field] == expected


def test_images(python):
    (result,) = python.run("import PIL.Image; PIL.Image.new('RGB', (2, 2))").results
    assert base64.b64decode(result["png"]).startswith(b"\x89PNG")
    assert base64.b64decode(result["jpeg"]).startswith(b"\xff\xd8")


def test_a_data_frame_is_html_and_data(python):
    (result,) = python.run("""
import pandas as pd
pd.DataFrame({'n': [1, 2], 'x': [0.5, None], 'day': pd.to_datetime(['2024-01-02', None]), 7: ['é', pd.NA]})
""").results
    assert "<table" in result["html"] and "2024-01-02" in result["text"]
    assert result["data"] == {"n": [1, 2], "x": [0.5, None], "day": ["2024-01-02T00:00:00", None], "7": ["é", None]}
    assert "data" not in python.run("pd.DataFrame({'n': range(10**6)})").results[0]
