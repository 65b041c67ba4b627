"""Many sandboxes in one request, and requests that wait for room."""

import shlex
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from tests.harness import inside
from tests.harness.accounts import let_fill_node
from tests.harness.client import refused, unknown_id
from tests.harness.wait import parallel

CREATE, DELETE = "/v1/sandboxes:batch_create", "/v1/sandboxes:batch_delete"
SEED = {"template": "seed"}
MISCOUNT = """
SELECT (SELECT sum(disk_mib) FROM promises) - coalesce(sum(disk_mib), 0) FROM sandboxes
WHERE state NOT IN ('deleted', 'failed')
"""

# Latches the status of the interval timer's first counter and reads it: mov al, 0xe2; out 0x43, al; in al, 0x40; ret
TIMER_MODE = """
import ctypes, mmap, sys
assert sys.argv[1:] or ctypes.CDLL(None).ioperm(0x40, 4, 1) == 0
code = mmap.mmap(-1, 4096, prot=7)
code.write(bytes.fromhex("b0e2e643e440c3"))
print(ctypes.CFUNCTYPE(ctypes.c_uint8)(ctypes.addressof(ctypes.c_char.from_buffer(code)))() >> 1 & 7)
"""


def create_all(api, specs):
    return api.started(api.call("POST", CREATE, {"sandboxes": specs}, status=202))


def test_a_batch_is_created_and_deleted_in_order(node, admin, api):
    sandboxes = create_all(api, [SEED | {"env": {"N": str(n)}} for n in range(5)])
    assert [each.sh("echo $N") for each in sandboxes] == list("01234")
    assert inside.sql(node, MISCOUNT) == "0"

    stranger = admin.new_tenant().call("POST", DELETE, {"sandbox_ids": [sandboxes[0].id]}, status=202)
    assert stranger["results"][0]["error"]["code"] == "not_found"

    ids = [unknown_id("sbx"), *(each.id for each in sandboxes[1:])]
    results = api.call("POST", DELETE, {"sandbox_ids": ids}, status=202)["results"]
    assert [each["sandbox_id"] for each in results] == ids
    assert results[0]["error"]["code"] == "not_found"
    for handle in results[1:]:
        api.complete(handle)
    assert api.sandbox_ids() == [sandboxes[0].id]
    assert inside.sql(node, MISCOUNT) == "0"


def test_a_batch_with_one_bad_entry_makes_nothing(node, api):
    spares = inside.stocked(node)
    refused(api.request("POST", CREATE, {"sandboxes": [SEED, {"template": "missing"}]}), 404)
    refused(api.request("POST", CREATE, {"sandboxes": [SEED, SEED | {"idle_timeout": "soon"}]}), 400, index="1")
    for count in (0, 101):
        refused(api.request("POST", CREATE, {"sandboxes": [SEED] * count}), 400)
    assert api.sandbox_ids() == []
    assert inside.spares(node) == spares


def test_a_create_waits_for_room_in_its_turn(node, admin, api):
    let_fill_node(admin, api)
    refused(api.try_create(wait_for_capacity="11m"), 400, field="wait_for_capacity")
    with inside.settings(node, SPACE_MEMORY_MIB=1024), ThreadPoolExecutor(2) as pool:
        holders = create_all(api, [SEED] * 2)
        refused(api.try_create(wait_for_capacity="1s"), 503, "capacity_unavailable")

        waiters = []
        for name in ("first", "second"):
            waiters.append(pool.submit(api.create, name=name, wait_for_capacity="80s"))
            assert not wait(waiters, timeout=1).done

        holders[0].act("suspend")
        assert waiters[0].result().sh("echo in") == "in"
        assert not waiters[1].done()
        holders[1].delete()
        assert waiters[1].result().state == "running"


def test_an_idle_guest_has_no_ticking_timer(sandbox):
    """Mode 0 counts once. A periodic mode would wake the VMM of each idle sandbox 36 times a second."""
    script = shlex.quote(TIMER_MODE)
    assert sandbox.sh(f"python3 -c {script}", user="root") == "0"
    assert sandbox.sh(f"python3 -c {script} without-asking; echo $?") == str(128 + signal.SIGSEGV)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_200_idle_sandboxes_each_answer(node, api):
    overcommitted = {"SPACE_MEMORY_OVERCOMMIT": 100, "SPACE_CPU_OVERCOMMIT": 200, "SPACE_DISK_OVERCOMMIT": 200}
    with inside.settings(node, **overcommitted):
        sandboxes = [each for _ in range(4) for each in create_all(api, [SEED] * 50)]
        assert parallel(lambda each: each.sh("echo $SPACE_SANDBOX_ID"), sandboxes) == [each.id for each in sandboxes]
        assert [each["state"] for each in api.items("/v1/sandboxes")] == ["running"] * 200
        api.delete_all()
