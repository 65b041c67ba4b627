"""The stock egress profiles, as an upgrade leaves them."""

import pytest

from tests.harness.release import EARLIER_RELEASES
from tests.sql.test_upgrades import database_of

PROFILES = "SELECT name, profile FROM egress_profiles"


def profiles_of(db):
    return {row["name"]: row["profile"] for row in db.rows(PROFILES)}


def hosts_for_earlier_release(profile):
    """Such a release takes a rule's host whatever else the rule says, and skips a rule that has none."""
    return {rule.get("domain") or rule.get("wildcard_domain") for rule in profile["allow"]} - {None}


def test_stock_profiles_read_everywhere_and_post_only_to_named_paths(db):
    rules = [rule.get("requests", rule) for profile in profiles_of(db).values() for rule in profile["allow"]]
    assert {tuple(rule["methods"]) for rule in rules} == {("GET", "HEAD"), ("POST",)}
    assert all("path" in rule for rule in rules if rule["methods"] == ["POST"])


@pytest.mark.parametrize("release", EARLIER_RELEASES)
def test_upgrade_narrows_only_the_profiles_that_the_operator_left_alone(server, release):
    narrowed = profiles_of(server.connect())
    db = database_of(server, release)
    db.run("""
        UPDATE egress_profiles SET profile = jsonb_insert(profile, '{allow, 0}', '{"domain": "mirror.test"}')
        WHERE name = 'npm';
        DELETE FROM egress_profiles WHERE name = 'conda';
        INSERT INTO egress_profiles SELECT 'own', profile FROM egress_profiles WHERE name = 'pypi'""")
    before = profiles_of(db)

    server.migrate()
    after = profiles_of(db)
    assert after == {name: before[name] if name in ("npm", "own") else narrowed[name] for name in before}
    for name, profile in after.items():
        assert hosts_for_earlier_release(profile) == hosts_for_earlier_release(before[name]), name
