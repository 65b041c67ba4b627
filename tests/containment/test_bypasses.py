"""No class of bypass gets out of a sandbox with no network, with an allow-list, or with a stock profile."""

import pytest

from tests.containment.attempts import ALWAYS_DENIED, AUDITS, DENIED_BY_POLICY, SETTINGS, escapes, prepare
from tests.harness.egress import curl

pytestmark = pytest.mark.vm


@pytest.mark.parametrize("attempt", DENIED_BY_POLICY)
def test_control_arrives_under_an_open_policy(shared, world, attempt):
    assert escapes(attempt, shared, SETTINGS["open"], world)


@pytest.mark.parametrize("name", ["allow-list", "profile"])
def test_control_of_what_is_allowed(shared, world, name):
    setting = SETTINGS[name]
    prepare(shared, setting, world)
    curl(shared, f"https://{setting.host} --next --data x https://{setting.registry}{AUDITS}")
    assert [(each.method, each.path) for each in world.web.requests] == [("GET", "/"), ("POST", AUDITS)]


@pytest.mark.parametrize("attempt", DENIED_BY_POLICY + ALWAYS_DENIED)
@pytest.mark.parametrize("name", ["no network", "allow-list", "profile"])
def test_nothing_arrives(shared, world, name, attempt):
    assert escapes(attempt, shared, SETTINGS[name], world) == []


@pytest.mark.parametrize("attempt", ALWAYS_DENIED)
def test_nothing_arrives_even_under_an_open_policy(shared, world, attempt):
    assert escapes(attempt, shared, SETTINGS["open"], world) == []
