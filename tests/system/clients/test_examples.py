"""Every example in the README and on the first-sandbox page, as it is printed there."""

import re

import pytest

from tests.harness import sdks
from tests.harness.internet import GOOD
from tests.harness.node import REPO

MAKE = re.compile(r"^make (\S+).*\n", re.MULTILINE)


@pytest.fixture(scope="module")
def variables(node, base_snapshot):
    """The file that `make run` writes, from its script. The node runs already."""
    assert "Linux" in sdks.output([REPO / "scripts/run", node.kind], NODE=node.name, OFFLINE="1")
    path = REPO / f"build/node-{node.name}.env"
    yield path
    if node.name.startswith("test-"):
        path.unlink()
        path.with_name(f"{path.stem}-roots.crt").unlink()


def run(page, variables, api):
    """What each block printed. They act as a tenant, and not with the operator's key."""
    prelude = f". {variables}; export SPACE_API_TOKEN={api.key} E2B_API_KEY={api.key}\n"
    layer = sdks.layer()
    interpreters = {
        "sh": 'eval "$BLOCK"',
        "python": f'{layer}/current/bin/python -c "$BLOCK"',
        "js": f'cd {layer}/js; node --input-type=module -e "$BLOCK"',
    }
    printed = []
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", (REPO / page).read_text(), re.MULTILINE | re.DOTALL):
        # This test is part of `make test`, and its fixture is `make run`: it is enough that the targets exist.
        block = MAKE.sub(r"grep -q '^\1:' Makefile\n", block).replace(". build/node.env", prelude)
        printed.append(sdks.output(["bash", "-euo", "pipefail", "-c", prelude + interpreters[language]], BLOCK=block))
    assert api.sandbox_ids() == []
    return [text.strip() for text in printed]


def test_first_sandbox(variables, api):
    printed = run("docs/first-sandbox.md", variables, api)
    assert [text.rpartition("\n")[2] for text in printed] == ["", "42", "42", "42", "42"]


def test_readme(variables, api, world):
    world.zone["pypi.org"] = GOOD
    world.web.publish_wheel("httpx")
    make, spacectl, python = run("README.md", variables, api)
    assert (make, python) == ("", "42")
    assert spacectl.startswith("42\n")
    assert "Successfully installed httpx" in spacectl
