"""E2B's code interpreter SDK on the stock recipe r-and-java."""

import contextlib
import json

from e2b import TimeoutException
from e2b_code_interpreter import Sandbox

CELLS = {
    "r": ['x <- 41; print(Sys.getenv("WORD")); plot(1:3)', 'stop("bad")', "while (TRUE) {}"],
    "java": [
        'int x = 41; System.out.println(System.getProperty("WORD"));',
        'throw new IllegalStateException("bad");',
        "while (true) {}",
    ],
}


def try_out(sandbox, language):
    def run(code, timeout=600, **options):
        return sandbox.run_code(code, language=language, timeout=timeout, request_timeout=600, **options)

    setup, failure, endless = CELLS[language]
    first = run(setup, envs={"WORD": "é"})
    report = {"output": "".join(first.logs.stdout), "plots": sum(bool(result.png) for result in first.results)}
    report |= {"result": run("x + 1").text, "error": run(failure).error.value}
    with contextlib.suppress(TimeoutException):
        run(endless, timeout=20)
    return report | {"after_timeout": run("x").text}


with Sandbox.create(timeout=1800) as started:
    print(json.dumps({language: try_out(started, language) for language in CELLS}))
