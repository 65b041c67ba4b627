from pathlib import Path

from tests.harness import e2b as sdks


def test_the_javascript_sdk():
    assert sdks.run_javascript(Path(__file__).with_name("tour.js")) == "toured\n"


def test_the_release_that_npm_picks_on_node_20():
    assert sdks.run_javascript(Path(__file__).with_name("older.js")) == "hi\n"
