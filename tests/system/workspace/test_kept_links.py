"""Connections into a guest that serve one request after another."""

import pytest

from tests.harness import guest
from tests.harness.client import refused
from tests.harness.tokens import visit
from tests.harness.wait import parallel
from tests.harness.workspace import Files

THREADED, ONE_AT_A_TIME = 8100, 8101
HELPERS = "cat /sys/fs/cgroup/sandbox/0/cgroup.procs"


@pytest.fixture(scope="module")
def box(shared):
    shared.spawn(guest.python("keep_alive.py"), through="stdout")
    for port in (THREADED, ONE_AT_A_TIME):
        shared.api.call("POST", f"{shared.path}/ports/{port}/open", {"visibility": "public"})
    return shared


def connection_of(box, port, **options):
    response = visit(box, port, **options)
    assert response.status_code == 200, response.text
    return int(response.text)


def helper_of(files, **query):
    """A helper's view of itself: its PID, its real and effective UID, and its capabilities."""
    lines = files.download("/proc/self/status", **query).decode().splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
    return status["Pid"][0], status["Uid"][:2], int(status["CapEff"][0], 16)


def test_gets_share_a_connection_and_each_post_has_its_own(box):
    assert len({connection_of(box, THREADED) for _ in range(20)}) < 10
    assert len({connection_of(box, THREADED, method="POST", data=b"x") for _ in range(5)}) == 5


def test_a_get_whose_kept_connection_is_closed_is_sent_again(box):
    assert len({connection_of(box, THREADED, path="/only-first") for _ in range(5)}) == 5


def test_what_a_server_sends_after_its_answer_reaches_no_other_request(box):
    assert len({connection_of(box, THREADED, path="/twice") for _ in range(5)}) == 5


def test_a_server_that_takes_one_connection_at_a_time_serves_everyone(box):
    """The first client never rests until the others are done, so no connection of its own is ever idle for long."""
    pending = {"GET", "POST"}

    def ask(method):
        for _ in range(2000 if method is None else 3):
            connection_of(box, ONE_AT_A_TIME, method=method or "GET")
            if not pending:
                return True
        pending.discard(method)
        return method is not None

    assert all(parallel(ask, [None, "GET", "POST"]))


@pytest.mark.vm
def test_one_helper_serves_many_calls_each_as_its_own_user(sandbox):
    files = Files(sandbox)
    files.upload("/root/secret", b"root's", user="root", mode="600")
    helpers = set()
    for _ in range(6):
        as_root, as_user = helper_of(files, user="root"), helper_of(files, user="nobody")
        assert (as_root[1], as_root[2] != 0) == (["0", "0"], True)
        assert as_user[1:] == (["65534", "65534"], 0)
        refused(files.try_download("/root/secret", user="nobody"), 403)
        assert files.download("/root/secret", user="root") == b"root's"
        helpers |= {as_root[0], as_user[0]}
    assert len(helpers) < 6
    sandbox.api.wait_for(lambda: sandbox.sh(HELPERS) == "", "the idle helper to end")


def test_a_kept_helper_sees_changed_accounts_and_hinders_no_change(sandbox):
    files = Files(sandbox)
    sandbox.sh("useradd ada; groupadd team; echo ours >/srv/f; chown ada:team /srv/f; chmod 040 /srv/f", user="root")
    sandbox.sh("useradd bob", user="root")
    refused(files.try_download("/srv/f", user="bob"), 403)
    sandbox.sh("sed -i 's/^team:.*/&bob/' /etc/group", user="root")
    assert files.download("/srv/f", user="bob") == b"ours\n"
    sandbox.sh("usermod --uid 4321 bob", user="root")
    assert helper_of(files, user="bob")[1] == ["4321", "4321"]


def test_a_call_that_ends_early_or_badly_leaves_the_next_alone(sandbox):
    files = Files(sandbox)
    sandbox.sh("head -c 20000000 /dev/zero >large; echo small >small")
    for _ in range(3):
        files.try_download("large", stream=True).close()
        assert files.download("small") == b"small\n"
        assert files.try_upload("/dev/full", bytes(300_000), user="root").status_code >= 400
        assert files.download("small") == b"small\n"
        sandbox.sh(
            f'for pid in $({HELPERS}); do kill -9 $pid; done; while [ -n "$({HELPERS})" ]; do :; done', user="root"
        )
        assert files.download("small") == b"small\n"


@pytest.mark.vm
def test_no_kept_connection_outlives_its_vm(sandbox):
    files = Files(sandbox)
    files.upload("note", b"first")
    checkpoint = sandbox.checkpoint()
    files.upload("note", b"second")
    (child,) = sandbox.fork()
    Files(child).upload("note", b"child's")
    assert files.download("note") == b"second"
    sandbox.roll_back(checkpoint)
    assert (files.download("note"), sandbox.sh("cat note")) == (b"first", "first")
    sandbox.act("suspend")
    assert (files.download("note"), Files(child).download("note")) == (b"first", b"child's")
