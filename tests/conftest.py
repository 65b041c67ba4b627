"""The node that all system tests share."""

from collections.abc import Generator, Iterator

import pytest

from tests.harness.node import KINDS, Node

JOURNAL_LINES = 60
SESSION_NODE = pytest.StashKey[Node]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--node-kind", choices=KINDS, default="container", help="the kind of node to start")
    parser.addoption("--node-name", metavar="NAME", help="use the running node NODE=NAME, and leave it running")


@pytest.fixture(scope="session")
def node(pytestconfig: pytest.Config) -> Iterator[Node]:
    if name := pytestconfig.getoption("--node-name"):
        pytestconfig.stash[SESSION_NODE] = attached = Node.attach(name)
        yield attached
        return

    with Node(pytestconfig.getoption("--node-kind")) as started:
        pytestconfig.stash[SESSION_NODE] = started
        yield started
        del pytestconfig.stash[SESSION_NODE]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (node := item.config.stash.get(SESSION_NODE, None)):
        report.sections.append((f"journal of node {node.name}", node.journal(JOURNAL_LINES)))
    return report
