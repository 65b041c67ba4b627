"""The newest Python SDK cannot share a process with the baseline, so its tests have a pytest of their own."""

import re

from tests.harness import e2b as sdks


def test_the_current_python_sdk(node):
    output = sdks.run_python("current", "-m", "pytest", "-q", f"--node-name={node.name}", "tests/system/e2b")
    assert re.search(r"\d+ passed", output) and "skipped" not in output, output
