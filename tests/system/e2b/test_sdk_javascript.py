from pathlib import Path

from tests.harness import e2b as sdks


def test_the_javascript_sdk():
    assert sdks.run_javascript(Path(__file__).with_name("tour.js")) == "toured\n"
