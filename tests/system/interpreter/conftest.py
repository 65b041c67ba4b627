"""These tests need no node: one server runs on loopback for all of them."""

import pytest

from tests.harness.interpreter import Interpreter


@pytest.fixture(scope="session")
def interpreter(tmp_path_factory):
    with Interpreter(tmp_path_factory.mktemp("interpreter")) as started:
        yield started


@pytest.fixture
def python(interpreter):
    return interpreter.default()


@pytest.fixture
def javascript(interpreter):
    return interpreter.default("javascript")


@pytest.fixture
def bash(interpreter):
    return interpreter.default("bash")
