"""Which secrets are fetched from AWS Secrets Manager, and how many."""

import fnmatch
import random

import pytest

LIMIT = 256


@pytest.fixture
def egress(server):
    return server.connect("space-egress")


def name(make, arn, **columns):
    return make.with_id("credentials", {"organization_id": make.tenant, "request": {"secret_arn": arn}}, columns)


def allow(make, *patterns):
    make.set("organizations", make.tenant, secret_arns=[*patterns])


def claim(egress):
    return egress.column("SELECT arn FROM claim_aws_secrets(1000, '1 minute') ORDER BY arn")


def test_patterns_match_as_globs_do(db):
    chance = random.Random(1)
    outcomes = set()
    for _ in range(500):
        pattern, arn = ("".join(chance.choices(letters, k=chance.randint(1, 4))) for letters in ("aA_.*?", "aA_.%"))
        allowed = db.value("SELECT secret_arn_is_allowed($1, $2)", arn, ["other", pattern])
        assert allowed == fnmatch.fnmatchcase(arn, pattern), (pattern, arn)
        outcomes.add(allowed)
    assert outcomes == {True, False}


def test_only_what_is_allowed_and_wanted_is_claimed_and_only_once(db, make, egress):
    for arn in ("team/a", "team/a", "other/a", f"team/{random.Random(1).randbytes(4000).hex()}"):
        name(make, arn)
    name(make, "team/own", sealed_secret="sealed")
    name(make, "team/neighbours", organization_id=make.organization())
    assert claim(egress) == []

    allow(make, "team/*")
    assert (claim(egress), claim(egress)) == (["team/a"], [])
    allow(make, "other/*")
    assert db.column("SELECT arn FROM aws_secrets") == ["other/a"]


def test_claim_judges_the_arn_again(db, make, egress):
    name(make, "other/a")
    make.insert("aws_secrets", organization_id=make.tenant, arn="other/a")
    assert (claim(egress), db.column("SELECT arn FROM aws_secrets")) == ([], [])


def test_deleting_a_credential_makes_room_only_when_its_secret_is_due(db, make, egress):
    allow(make, "*")
    first, *_ = [name(make, f"secret {number}") for number in range(LIMIT)]
    assert len(claim(egress)) == LIMIT

    make.set("credentials", first, deleted_at="now")
    name(make, "one more")
    assert db.value("SELECT aws_secret_obstacle($1, 'one more')", make.tenant) == "too_many"
    assert claim(egress) == []

    db.run("UPDATE aws_secrets SET due_at = now()")
    assert "secret 0" not in claim(egress)
    assert claim(egress) == ["one more"]
