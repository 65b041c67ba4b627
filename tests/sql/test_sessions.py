"""The sessions of commands whose client has gone."""

import pytest

from tests.sql.rows import LONG_AGO

FAR_AHEAD = "2999-01-01 00:00:00+00"


@pytest.fixture
def api(server):
    return server.connect("space-api")


def claim(api, most=10):
    return {row["sandbox"]: set(row["processes"]) for row in api.rows("SELECT * FROM claim_unread_sessions($1)", most)}


def test_only_commands_that_nobody_reads_are_claimed_and_not_again_at_once(api, make):
    node = make.node()
    sandbox = make.sandbox(node)
    left = make.session(sandbox, kind="process")
    orphaned = make.session(sandbox, kind="terminal", state="attaching", attached_until=LONG_AGO)
    make.session(sandbox, kind="process", attached_until=FAR_AHEAD)
    make.session(sandbox, kind="process", state="pending")
    make.session(sandbox, kind="process", state="closed")
    make.session(sandbox, kind="port", target={"port": 80})
    make.session(make.suspended(node), kind="process")

    assert claim(api) == {sandbox: {f"proc_{left}", f"term_{orphaned}"}}
    assert claim(api) == {}
    make.set("sessions", left, check_at=LONG_AGO)
    assert claim(api) == {sandbox: {f"proc_{left}"}}


def test_organizations_take_turns_at_the_checks(api, make):
    node = make.node()
    for _ in range(3):
        make.session(make.sandbox(node), created_at=LONG_AGO)
    neighbours = make.sandbox(node, organization_id=make.organization())
    make.session(neighbours)
    assert neighbours in claim(api, most=2)


@pytest.mark.parametrize(
    ("columns", "has_exited", "state"),
    [
        ({}, True, "closed"),
        ({}, False, "closed"),
        ({"attached_until": FAR_AHEAD}, True, "open"),
        ({"state": "revoked"}, True, "revoked"),
        ({"state": "attaching", "request": {}, "first_attached_at": "now"}, False, "attaching"),
        ({"state": "attaching", "request": {}, "first_attached_at": "now"}, True, "closed"),
        ({"state": "attaching", "request": {}, "first_attached_at": LONG_AGO}, False, "closed"),
    ],
)
def test_a_session_is_closed_unless_it_is_read_or_may_still_start(api, make, columns, has_exited, state):
    session = make.session(make.sandbox(make.node()), **columns)
    api.run("SELECT close_unread_session($1, $2)", session, has_exited)
    assert make.get("sessions", session, "state") == state
