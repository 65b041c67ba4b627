"""The code interpreter SDKs against code-interpreter-v1. tests/system/interpreter has the kernels' details."""

import asyncio
import base64
import json
from pathlib import Path

import pytest
from e2b import NotFoundException, SandboxException, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from tests.harness import e2b as sdks
from tests.harness.activity import recorded
from tests.harness.client import Sandbox as NativeSandbox
from tests.harness.node import REPO
from tests.harness.tokens import native_id
from tests.harness.wait import parallel

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
DRAW = "import os, random, numpy; print(random.random(), numpy.random.rand(), os.urandom(16).hex())"


@pytest.fixture(scope="module")
def box(e2b_tenant):
    # The node's first such sandbox waits for the template's snapshot.
    return Sandbox.create(timeout=3600, envs={"OWNER": "tests"}, request_timeout=600)


def run(sandbox, code, **options):
    execution = sandbox.run_code(code, **options)
    assert not execution.error, execution.error
    return execution


def printed(sandbox, code, **options):
    return "".join(run(sandbox, code, **options).logs.stdout)


@pytest.mark.any_sdk
def test_the_kernel_is_warm_and_belongs_to_this_sandbox(box):
    code = "import os, sys; print('pandas' in sys.modules, os.environ['OWNER'], os.environ['SPACE_SANDBOX_ID'])"
    assert (
        printed(box, code + "\n!whoami; pwd")
        == "True tests " + box.commands.run("echo $SPACE_SANDBOX_ID; whoami; pwd").stdout
    )
    assert printed(box, "!printenv OWNER", envs={"OWNER": "this call"}) == "this call\n"


def test_cells_are_on_record_without_their_variables(box, e2b_tenant):
    run(box, "len('open-sesame')", envs={"A": "open-sesame"})
    box.run_code("on_record / 0")
    sandbox = NativeSandbox(e2b_tenant, native_id(box.sandbox_id))
    assert recorded(sandbox, kind="cell", subject="len('${A}')", outcome="ok")["key_name"]
    recorded(sandbox, kind="cell", subject="on_record / 0", outcome="failed")


@pytest.mark.any_sdk
def test_output_results_and_errors_reach_their_callbacks(box):
    seen = {name: [] for name in ("on_stdout", "on_stderr", "on_result", "on_error")}
    code = "import sys; print('€' * 100000 + '\\u2028'); print('e', file=sys.stderr); display({'a': 1}); 1 / 0"
    execution = box.run_code(code, **{name: values.append for name, values in seen.items()})

    assert "".join(message.line for message in seen["on_stdout"]) == "€" * 100000 + "\u2028\n"
    assert [message.line for message in seen["on_stderr"]] == ["e\n"]
    assert [result.json for result in seen["on_result"]] == [{"a": 1}]
    assert seen["on_error"] == [execution.error]
    assert execution.error.name == "ZeroDivisionError" and "1 / 0" in execution.error.traceback
    assert run(box, "").execution_count == execution.execution_count + 1


@pytest.mark.any_sdk
def test_the_sdk_parses_tables_and_every_kind_of_chart(box):
    table, figure = run(
        box,
        """
import matplotlib.pyplot as plt, pandas as pd
_, (a, b, c, d, e) = plt.subplots(5)
a.plot([1, 2]); b.scatter([1], [2]); c.bar(["x"], [3]); d.pie([1, 1]); e.boxplot([1, 2, 3])
pd.DataFrame({"n": [1, 2]})
""",
    ).results
    assert table.is_main_result and table.data == {"n": [1, 2]} and "<table" in table.html
    assert base64.b64decode(figure.png).startswith(PNG_SIGNATURE)
    line, scatter, bar, pie, boxes = figure.chart.elements
    assert (line.elements[0].points, scatter.elements[0].points) == ([(0, 1), (1, 2)], [(1, 2)])
    assert (bar.elements[0].value, pie.elements[0].angle, boxes.elements[0].median) == (3, 180, 2)


@pytest.mark.any_sdk
def test_a_timeout_interrupts_the_cell(box):
    # Longer than the interval of keepalives, which would put the baseline's timeout off for ever.
    seconds = 6 if sdks.RELEASE == "baseline" else 2
    with pytest.raises(TimeoutException):
        box.run_code("import time; kept = 41; time.sleep(40); kept = 0", timeout=seconds)
    assert run(box, "kept + 1").text == "42"


@pytest.mark.any_sdk
def test_contexts(box):
    context = box.create_code_context(language="bash", cwd="/tmp")
    assert {"python", "javascript"} <= {each.language for each in box.list_code_contexts()}
    assert (context.language, context.cwd) == ("bash", "/tmp") and context in box.list_code_contexts()
    run(box, "word=kept", context=context)
    assert printed(box, "echo $PWD $word $OWNER", context=context) == "/tmp kept tests\n"
    box.restart_code_context(context)
    assert printed(box, "echo $PWD $word", context=context) == "/tmp\n"
    box.remove_code_context(context)
    with pytest.raises(NotFoundException):
        box.run_code("true", context=context)
    with pytest.raises(SandboxException, match="no kernel for the language r"):
        box.run_code("1", language="r")


def test_a_javascript_context(box):
    run(box, "const owner = await Promise.resolve(process.env.OWNER)", language="js")
    assert run(box, "require('path').join(owner, 'x')", language="javascript").text == "tests/x"


@pytest.mark.any_sdk
def test_the_async_sdk(box):
    async def main():
        sandbox = await AsyncSandbox.connect(box.sandbox_id)
        await sandbox.run_code("total = 0")
        executions = await asyncio.gather(*(sandbox.run_code("total += 1; total") for _ in range(3)))
        assert sorted(execution.text for execution in executions) == ["1", "2", "3"]

        context = await sandbox.create_code_context(language="bash")
        assert context in await sandbox.list_code_contexts()
        assert (await sandbox.run_code("echo hi", context=context)).logs.stdout == ["hi\n"]
        await sandbox.remove_code_context(context)

    asyncio.run(main())


def test_the_javascript_sdk(box):
    run(box, "kept = 41")
    assert json.loads(sdks.run_javascript(Path(__file__).with_name("run_code.js"), box.sandbox_id)) == {
        "streamed": ["é\n"],
        "png": "iVBOR",
        "bars": [{"label": "a", "group": "Group 0", "value": 41}],
        "error": "ZeroDivisionError",
        "timeout": "TimeoutError",
        "kept": "41",
        "where": ["/tmp hi\n"],
    }


def test_a_users_seed_survives_a_pause(box):
    seed = "import random; random.seed(7)"
    expected = run(box, f"{seed}; random.random()").text
    run(box, seed)
    box.pause()
    assert run(Sandbox.connect(box.sandbox_id), "random.random()").text == expected


def test_twenty_clones_draw_different_numbers_and_have_their_own_variables(box):
    def draw(number):
        with Sandbox.create("code-runtime", envs={"NUMBER": str(number)}) as clone:
            *values, own = printed(clone, DRAW + "; print(os.environ['NUMBER'], end='')").split()
        assert own == str(number)
        return values

    for values in zip(*parallel(draw, range(20), workers=2), strict=True):
        assert len(set(values)) == 20


def test_the_csv_example(box, tmp_path):
    chart = tmp_path / "revenue.png"
    assert sdks.run_python("baseline", REPO / "docs/examples/analyse_csv.py", chart).splitlines() == [
        "Revenue: {'North': 400, 'South': 335}",
        f"Saved 'Revenue by region' as {chart}",
        "State: paused",
        "Best month: March",
    ]
    assert chart.read_bytes().startswith(PNG_SIGNATURE)
