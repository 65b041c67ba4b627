"""A crowd with no key may hold very little, and those who have a key are served, also at the crowd's own address."""

import contextlib
import secrets
import select

import pytest

from tests.harness import inside
from tests.harness.accounts import PASSWORD, new_user, sign_in
from tests.harness.client import ADMIN, unique, unknown_id
from tests.harness.crowd import PLAIN, TLS, read_status, request_bytes

MIB = 2**20
HEALTH = request_bytes("GET", "/healthz")


def whoami(key):
    return request_bytes("GET", "/v1/whoami", key)


def guess(email, password="wrong password"):
    return request_bytes("POST", "/auth/v1/sessions", body={"email": email, "password": password})


def new_address():
    """Limits outlast a test, so each takes addresses of its own."""
    return "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))


def has_input(connection):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


@contextlib.contextmanager
def locked_table(node, api, table):
    name = unique("lock")
    psql = f"psql space -c 'BEGIN; LOCK TABLE {table}; SELECT pg_sleep(120)'"
    node.run(f"systemd-run --quiet --collect --uid=postgres --setenv=PGAPPNAME={name} {psql}")
    holder = f"FROM pg_stat_activity WHERE application_name = '{name}' AND wait_event = 'PgSleep'"
    try:
        api.wait_for(lambda: inside.sql(node, f"SELECT count(*) {holder}") == "1", "the lock")
        yield
    finally:
        inside.sql(node, f"SELECT pg_terminate_backend(pid) {holder}")


def test_long_queue_for_the_database_costs_no_more_for_each_request(node, crowd):
    """CPU time is compared with itself, so the speed of the machine does not matter."""
    pid = inside.main_pid(node, "space-api")

    def cost(at_once, rounds):
        before, statuses = inside.cpu_ticks(node, pid), set()
        for _ in range(rounds):
            with inside.stopped_process(node, pid) if rounds == 1 else contextlib.nullcontext():
                connections = [crowd.send(whoami(f"e2b_{secrets.token_hex(20)}")) for _ in range(at_once)]
            statuses |= {read_status(connection) for connection in connections}
            crowd.close()
        assert statuses == {401}
        return inside.cpu_ticks(node, pid) - before

    assert cost(at_once=1000, rounds=1) < 3 * cost(at_once=4, rounds=250)


def test_callers_with_no_key_cannot_take_all_database_connections(node, api, crowd):
    api.sandbox_ids()
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'space-api' AND wait_event_type = 'Lock'"
    with locked_table(node, api, "users"):
        address = new_address()
        guesses = [crowd.send(guess(f"{unique('nobody')}@example.com"), source=address) for _ in range(8)]
        api.wait_for(lambda: int(inside.sql(node, waiting)) >= 2, "the sign-ins to reach the database")
        assert crowd.status(request_bytes("GET", "/v1/sandboxes", api.key), source=address) == 200
    assert {read_status(connection) for connection in guesses} <= {401, 503}


def test_an_organization_cannot_take_all_database_connections(node, admin, api, crowd):
    neighbour = admin.new_tenant()
    neighbour.sandbox_ids()
    api.sandbox_ids()
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'space-api' AND wait_event_type = 'Lock'"

    with locked_table(node, api, "credentials"):
        stuck = [crowd.send(request_bytes("GET", "/v1/credential-references", api.key)) for _ in range(200)]
        api.wait_for(lambda: int(inside.sql(node, waiting)) >= 3, "the lists to reach the database")
        assert neighbour.request("GET", "/v1/sandboxes").status_code == 200
    assert {read_status(connection) for connection in stuck} <= {200, 503}


def test_idle_connections_with_no_key_give_way(admin, api, crowd):
    keyed = crowd.send(whoami(api.key))
    assert read_status(keyed) == 200
    elsewhere = crowd.send(HEALTH, source=new_address())
    assert read_status(elsewhere) == 200

    for _ in range(8300):
        assert crowd.status(HEALTH) == 200

    assert crowd.status(whoami(admin.new_tenant().key)) == 200
    for connection in (keyed, elsewhere):
        connection.sendall(HEALTH)
        assert read_status(connection) == 200


@pytest.mark.parametrize("port", [PLAIN, TLS])
def test_silent_connections_give_way_at_the_address_that_has_most(admin, api, crowd, port):
    keyed = crowd.send(whoami(api.key), port)
    assert read_status(keyed) == 200
    elsewhere = crowd.send(HEALTH, port, new_address())
    assert read_status(elsewhere) == 200

    silent = [crowd.dial(port) for _ in range(2200)]
    assert crowd.status(whoami(admin.new_tenant().key), port) == 200
    # A connection that ran out of time instead would get a 408.
    assert silent[0].recv(100) == b""
    for connection in (keyed, elsewhere):
        connection.sendall(HEALTH)
        assert read_status(connection) == 200


def send_unfinished_bodies(crowd, count, method, path, key=None, **headers):
    head = request_bytes(method, path, key, Content_Length=2 * MIB, **headers)
    connections = [crowd.send(head) for _ in range(count)]
    for connection in connections:
        with contextlib.suppress(ConnectionError):
            connection.sendall(b" " * (2 * MIB - 1))
    return connections


def send_large_body(api):
    """An empty object after white space. It is refused with 422, once it has been read."""
    path, headers = f"/v1/sandboxes/{unknown_id('sbx')}/files:write", {"Content-Type": "application/json"}
    return api.request("POST", path, data=b" " * 20 * MIB + b"{}", headers=headers).status_code


def test_bodies_with_no_key_are_not_kept(api, sandbox, crowd):
    send_unfinished_bodies(crowd, 64, "PATCH", "/volumecontent/any/path?path=/")
    assert send_large_body(api) == 422
    send_unfinished_bodies(crowd, 64, "GET", "/health", E2b_Sandbox_Id=sandbox.uuid.replace("-", ""))
    assert send_large_body(api) == 422


def test_organization_gets_only_a_share_of_the_memory_for_bodies(admin, api, crowd):
    neighbour = admin.new_tenant()
    slow = send_unfinished_bodies(crowd, 80, "POST", "/v1/templates", api.key)
    api.wait_for(lambda: any(map(has_input, slow)), "a refusal")
    assert 503 in {read_status(connection) for connection in slow if has_input(connection)}
    assert send_large_body(neighbour) == 422

    crowd.close()
    api.wait_for(lambda: send_large_body(api) == 422, "the share to be free again")


@pytest.mark.parametrize("port", [PLAIN, TLS])
def test_wrong_passwords_lock_out_only_their_own_address(admin, api, crowd, port):
    email, guesser = new_user(admin, api)["email"], new_address()
    assert 429 in [crowd.status(guess(email), port, guesser) for _ in range(8)]
    assert crowd.status(guess(email, PASSWORD), port, new_address()) == 200


def test_guesses_from_many_addresses_are_limited_but_spare_a_known_one(node, admin, api, crowd):
    email, home = new_user(admin, api)["email"], new_address()
    assert crowd.status(guess(email, PASSWORD), source=home) == 200
    session = sign_in(node, email)

    guesses = [crowd.send(guess(email), source=new_address()) for _ in range(40)]
    assert {read_status(connection) for connection in guesses} == {401, 429}
    assert crowd.status(guess(email, PASSWORD), source=home) == 200
    session.call("POST", "/auth/v1/password", {"current_password": PASSWORD, "new_password": "another long password"})


def test_one_address_that_tries_many_accounts_is_limited_and_blocks_no_other(admin, api, crowd):
    email, guesser = new_user(admin, api)["email"], new_address()
    guesses = [crowd.send(guess(f"{unique('nobody')}@example.com"), source=guesser) for _ in range(100)]
    assert crowd.status(guess(email, PASSWORD), source=new_address()) == 200
    assert {read_status(connection) for connection in guesses} == {401, 429}


def test_unchecked_promotions_start_few_processes(node, admin, crowd):
    """While the database is away, only space-admin can check the key. Here each of its processes is slow to start."""
    drop_in = "/run/systemd/system/space-admin@.service.d"
    slow_start = "[Service]\nExecStartPre=/bin/sh -c 'while test -e /run/held; do sleep 0.2; done'\n"
    instances = "systemctl list-units --plain --no-legend --state=activating,active 'space-admin@*' | wc -l"
    try:
        node.run(f"mkdir -p {drop_in}; touch /run/held; cat >{drop_in}/held.conf", input=slow_start)
        node.run("systemctl daemon-reload; systemctl stop space-postgresql")
        promote = request_bytes("POST", f"{ADMIN}/node:promote", "e2b_unknown")
        calls = [crowd.send(promote) for _ in range(12)]
        admin.wait_for(lambda: int(inside.output(node, instances)) > 0, "the first check")
        # It too waits until the API gives up on the database, so by now all the others have stopped waiting.
        assert crowd.status(whoami("e2b_unknown")) == 503
        assert int(inside.output(node, instances)) == 2
    finally:
        node.run(f"rm -rf /run/held {drop_in}; systemctl daemon-reload; systemctl start space-postgresql")
        node.wait_ready()
    assert all(400 <= read_status(connection) < 500 for connection in calls)
