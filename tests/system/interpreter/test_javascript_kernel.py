import pytest


def test_declarations_survive_and_can_be_made_again(javascript):
    javascript.run("const a = await Promise.resolve(1); let b = 2; class C {}; function f() { return a + b }")
    assert javascript.run("b++; [f(), new C()]").text == "[ 4, C {} ]"
    assert javascript.run("const a = 10; let b = 20; a + b").text == "30"


@pytest.mark.parametrize(
    ("code", "text", "as_json"),
    [
        ("'word'", "word", None),
        ("2n ** 64n", "18446744073709551616n", None),
        ("null", "null", None),
        ("NaN", "NaN", None),
        ("Symbol('s')", "Symbol(s)", None),
        ("({ a: [1] })", "{ a: [ 1 ] }", {"a": [1]}),
        ("(async () => 7)()", "7", None),
        ("await await 1 + await (2)", "3", None),
    ],
)
def test_results(javascript, code, text, as_json):
    (result,) = javascript.run(code).results
    assert (result["text"], result.get("json"), result["is_main_result"]) == (text, as_json, True)


def test_output(javascript):
    execution = javascript.run("console.error('e'); void child_process.execSync('cat; echo o', { stdio: 'inherit' })")
    assert (execution.stdout, execution.stderr, execution.results) == ("o\n", "e\n", [])


def test_modules_load_from_the_working_directory(javascript, bash):
    bash.run("mkdir -p ~/node_modules; echo 'exports.n = 1' >~/node_modules/old.js")
    bash.run("echo 'export default 2; export const n = 3' >~/new.mjs")
    assert javascript.run("require('old').n + (await import('./new.mjs')).n").text == "4"
    javascript.run("import two, {\n n as three } from './new.mjs'\nimport * as all from './new.mjs'; import 'fs'")
    assert javascript.run("[two, three, all.n, `\nimport x from 'y'`.length]").text == "[ 2, 3, 3, 18 ]"


@pytest.mark.parametrize(
    ("code", "name", "value", "trace"),
    [
        ("\nnull.x", "TypeError", "Cannot read properties of null (reading 'x')", ":2:6"),
        ("await 1\nthrow new RangeError('late')", "RangeError", "late", ":2:7"),
        ("Promise.reject(new Error('refused'))", "Error", "refused", "cell-"),
        ("throw 'text'", "Error", "text", "text"),
        ("let let", "SyntaxError", "let is disallowed as a lexically bound name", "SyntaxError"),
    ],
)
def test_errors(javascript, code, name, value, trace):
    error = javascript.attempt(code).error
    assert (error["name"], error["value"]) == (name, value)
    assert trace in error["traceback"] and "kernel.js" not in error["traceback"]


def test_a_forked_module_runs_and_not_the_kernel_again(javascript, bash):
    bash.run("echo 'process.send(7, () => process.exit())' >~/child.js")
    assert javascript.run("(await events.once(child_process.fork('child.js'), 'message'))[0]").text == "7"


def test_a_stray_error_does_not_end_the_context(javascript):
    execution = javascript.run("""
setTimeout(() => { throw new Error('thrown') }); Promise.reject(new Error('rejected'))
await timers.promises.setTimeout(20, 'alive')
""")
    assert execution.text == "alive" and "thrown" in execution.stderr and "rejected" in execution.stderr


@pytest.mark.parametrize(
    "code",
    [
        "await timers.promises.setTimeout(1); console.log('begun'); for (;;);",
        "await new Promise(() => setTimeout(() => { console.log('begun'); for (;;); }))",
        "console.log('begun'); for (;;) await null",
        "console.log('begun'); child_process.execSync('sleep 600')",
    ],
)
def test_a_blocked_event_loop_is_interrupted(javascript, code):
    javascript.run("let kept = 41")
    javascript.start(code).read_until("begun").close()
    assert javascript.run("await timers.promises.setTimeout(1, kept)").text == "41"


def test_an_interrupted_loop_of_awaits_stops(javascript):
    javascript.start("for (;;) { console.log('tick'); await timers.promises.setTimeout(5) }").read_until("tick").close()
    execution = javascript.run("await timers.promises.setTimeout(100)")
    assert execution.stdout == execution.stderr == ""
