import pytest


@pytest.fixture
def typescript(interpreter):
    return interpreter.default("ts")


def test_types_are_dropped_and_declarations_survive(typescript):
    typescript.run("""
import path from "node:path";
import type { Stats } from "node:fs";
interface Point { x: number }
enum Colour { Red, Green }
class Box<T> { constructor(readonly held: T) {} }
const point: Point = await Promise.resolve({ x: 41 } as Point);
""")
    assert typescript.run("new Box<number>(point.x + Colour.Green).held").text == "42"
    assert typescript.run("const point: string = path.basename('/a/b'); point").text == "b"
    assert typescript.run("import type { Stats } from 'node:fs'; type Name = string").results == []
    assert typescript.run("'alone'").text == "alone"


def test_an_error_has_the_cells_own_line(typescript):
    error = typescript.attempt("type A = {\n  a: 1\n}\nthrow new RangeError('far' as string)").error
    assert (error["name"], error["value"]) == ("RangeError", "far") and ":4:" in error["traceback"]
    error = typescript.attempt("\nconst x: = 1").error
    assert error["name"] == "SyntaxError" and "(2:9)" in error["value"]
