"""What space-api answers from memory, and when it stops."""

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key
from tests.harness.cache import deaf_caches
from tests.harness.client import Client, bare, refused
from tests.harness.metrics import counting_round_trips
from tests.harness.tokens import revoke, visit
from tests.harness.wait import wait_for
from tests.harness.workspace import EVERYWHERE, Files, serve_ports

REQUESTS = 30


@pytest.fixture(scope="module")
def box(shared):
    serve_ports(shared)
    return shared


def open_port(box, **fields):
    return box.api.call("POST", f"{box.path}/ports/{EVERYWHERE}/open", fields)["exposure"]["token"]


def reads(box, client):
    return Files(box, client).try_download("/etc/passwd").status_code


def test_files_and_ports_wait_for_no_round_trip(admin, box):
    """A lease that lapses costs a request a trip or two, so the count is not quite zero on a slow machine."""
    token = open_port(box)
    with counting_round_trips(admin) as counted:
        for _ in range(REQUESTS):
            assert reads(box, box.api) == visit(box, EVERYWHERE, token).status_code == 200
    assert counted[0] < REQUESTS / 2


def test_a_write_waits_only_for_the_claim_of_its_key(admin, box):
    with counting_round_trips(admin) as counted:
        for _ in range(REQUESTS):
            Files(box).write("note", b"x")
    assert REQUESTS <= counted[0] < REQUESTS * 1.5


def test_a_use_that_is_written_behind_still_restarts_the_idle_clocks(node, sandbox):
    def ages():
        both = "now() - accessed_at < '1 hour', now() - commanded_at < '1 hour'"
        return inside.sql(node, f"SELECT {both} FROM sandboxes WHERE id = '{sandbox.uuid}'")

    earlier = "now() - interval '2 hours'"
    inside.sql(
        node, f"UPDATE sandboxes SET accessed_at = {earlier}, commanded_at = {earlier} WHERE id = '{sandbox.uuid}'"
    )
    assert reads(sandbox, sandbox.api) == 200
    sandbox.api.wait_for(lambda: ages() == "t|f", "the clock of access")
    sandbox.command(["true"])
    sandbox.api.wait_for(lambda: ages() == "t|t", "the clock of commands")


def test_a_read_shows_the_use_that_came_just_before_it(api, sandbox):
    deadlines = []
    for read in (sandbox.get, lambda: api.items("/v1/sandboxes")[0]) * 3:
        assert reads(sandbox, api) == 200
        deadlines.append(read()["expires_at"])
    assert deadlines == sorted(set(deadlines))


def test_what_is_taken_away_is_gone_when_the_answer_comes(admin, box):
    for _ in range(10):
        leaked, token = new_key(admin, box.api), open_port(box)
        assert reads(box, leaked) == visit(box, EVERYWHERE, token).status_code == 200
        revoke(admin, leaked)
        assert reads(box, leaked) == 401
        box.api.call("POST", f"{box.path}:rotate_tokens")
        assert visit(box, EVERYWHERE, token).status_code == 403

        open_port(box, visibility="public")
        assert visit(box, EVERYWHERE).status_code == 200
        box.api.call("POST", f"{box.path}/ports/{EVERYWHERE}/close")
        assert visit(box, EVERYWHERE).status_code == 403


def test_that_holds_while_no_notification_arrives(node, admin, box):
    leaked = new_key(admin, box.api)
    assert reads(box, leaked) == reads(box, leaked) == 200
    with deaf_caches(node):
        revoke(admin, leaked)
        assert reads(box, leaked) == 401
        assert reads(box, box.api) == 200


def test_a_daemon_that_hears_nothing_stops_trusting_what_it_knows(node, admin, box):
    leaked = new_key(admin, box.api)
    key = bare(leaked.get("/v1/whoami")["key_id"])
    assert reads(box, leaked) == 200
    with deaf_caches(node):
        inside.sql(node, f"DELETE FROM api_keys WHERE id = '{key}'")
        # A cached row is good for a minute, and the lease for ten seconds.
        wait_for(lambda: reads(box, leaked) == 401, "the lease to end", timeout=30)


def test_a_cached_key_ends_at_its_time(node, admin, box):
    brief = new_key(admin, box.api)
    key = bare(brief.get("/v1/whoami")["key_id"])
    inside.sql(node, f"UPDATE api_keys SET expires_at = now() + interval '3 seconds' WHERE id = '{key}'")
    has_ended = f"SELECT expires_at < now() FROM api_keys WHERE id = '{key}'"
    wait_for(lambda: (reads(box, brief), inside.sql(node, has_ended))[1] == "t", "its time")
    refused(brief.request("GET", "/v1/whoami"), 401)


def test_a_port_session_waits_for_no_round_trip_and_ends_at_once(node, admin, box):
    def open_session(client):
        made = client.call("POST", f"{box.path}/port-sessions", {"port": EVERYWHERE, "protocol": "http"}, status=201)
        assert [through(made), through(made)] == [200, 200]
        return made

    def through(session):
        attach = session["attach"]
        return Client(node, attach["token"]).request("GET", attach["url"]).status_code

    first = open_session(box.api)
    with counting_round_trips(admin) as counted:
        assert {through(first) for _ in range(REQUESTS)} == {200}
    assert counted[0] < REQUESTS / 2

    renewed = box.api.call("POST", f"{box.path}/sessions/{first['id']}:attach")
    assert (through(first), through(renewed)) == (401, 200)
    box.api.call("DELETE", f"{box.path}/sessions/{first['id']}")
    assert through(renewed) == 401

    rotated = open_session(box.api)
    box.api.call("POST", f"{box.path}:rotate_tokens")
    assert through(rotated) == 401

    leaked = new_key(admin, box.api)
    theirs = open_session(leaked)
    revoke(admin, leaked)
    assert through(theirs) == 401
