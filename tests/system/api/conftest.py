import pytest

from tests.harness.crowd import Crowd


@pytest.fixture
def crowd(node):
    if node.kind != "container":
        pytest.skip("the crowd gathers in a container's network namespace")
    with Crowd(node) as gathered:
        yield gathered
