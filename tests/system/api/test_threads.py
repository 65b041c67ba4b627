"""With several threads space-api is still one server: its limits, its cache and its streams are those of all."""

import time

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key, set_limits
from tests.harness.client import Client
from tests.harness.crowd import read_status, request_bytes
from tests.harness.tokens import revoke
from tests.harness.wait import parallel
from tests.harness.workspace import Files

THREADS = 4


@pytest.fixture(scope="module", autouse=True)
def threads(node, admin):
    with inside.api_threads(node, THREADS):
        yield


def on_every_thread(crowd, request):
    """Returns a function that sends the request on kept connections, enough of them for each thread to have some."""
    connections = [crowd.dial() for _ in range(8 * THREADS)]

    def ask():
        for connection in connections:
            connection.sendall(request)
        return [read_status(connection) for connection in connections]

    return ask


def test_all_threads_share_the_work(node, api, crowd):
    pid, ask = inside.main_pid(node, "space-api"), on_every_thread(crowd, request_bytes("GET", "/v1/whoami", api.key))
    before = inside.thread_times(node, pid)
    for _ in range(100):
        assert set(ask()) == {200}
    spent = [now - before.get(thread, 0) for thread, now in inside.thread_times(node, pid).items()]
    assert sum(each > max(spent) / 20 for each in spent) == THREADS


def test_a_revoked_key_is_refused_by_every_thread_at_once(admin, api, crowd):
    for _ in range(10):
        leaked = new_key(admin, api)
        ask = on_every_thread(crowd, request_bytes("GET", "/v1/whoami", leaked.key))
        assert set(ask()) == {200}
        revoke(admin, leaked)
        assert set(ask()) == {401}


def test_a_rate_limit_counts_the_requests_of_all_threads(admin, crowd):
    api = admin.new_tenant()
    set_limits(admin, api, requests_per_second=1, request_burst=3)
    began = time.monotonic()
    statuses = on_every_thread(crowd, request_bytes("GET", "/v1/status", api.key))()
    assert set(statuses) == {200, 429}
    assert 3 <= statuses.count(200) <= 3 + time.monotonic() - began


def test_clients_on_all_threads_use_one_sandbox(node, api, sandbox):
    def work(number):
        files = Files(sandbox, Client(node, api.key))
        assert sandbox.sh(f"echo {number} | tee /tmp/{number}") == str(number)
        return [files.try_download(f"/tmp/{number}").text for _ in range(5)]

    numbers = range(4 * THREADS)
    assert parallel(work, numbers, workers=2 * THREADS) == [[f"{number}\n"] * 5 for number in numbers]
