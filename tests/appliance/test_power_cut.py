"""The power goes while guests write and sandboxes are being suspended. All that was in the machine's memory is lost."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.harness import inside
from tests.harness.stream import BROKEN

pytestmark = [pytest.mark.vm, pytest.mark.timeout(2400)]

WRITER = "i=0; while :; do i=$((i + 1)); echo $i >>log; sync log .; echo $i; done"


def last_acknowledged(stream):
    printed = b"0\n"
    with contextlib.suppress(*BROKEN):
        for event in stream:
            printed += event.payload if event.name == "stdout" else b""
    return int(printed.split(b"\n")[-2])


def test_power_cut_loses_nothing_that_was_acknowledged(new_machine, release):
    node = new_machine("power")
    node.start_unattended(release)
    asleep, interrupted, writer = (node.api.create() for _ in range(3))
    for sandbox in (asleep, interrupted):
        sandbox.sh("echo memory >/dev/shm/note; echo disk >note; sync note .")

    with writer.command(WRITER).attach() as stream, ThreadPoolExecutor() as pool:
        stream.through("stdout")
        written = pool.submit(last_acknowledged, stream)
        asleep.act("suspend")
        handle = node.api.call("POST", f"{interrupted.path}:suspend", status=202, headers={"Prefer": "wait=0"})
        with contextlib.suppress(requests.RequestException):
            interrupted.wait_state("suspending", "suspended")
        node.cut_power()
        count = written.result()

    node.power_on()
    node.wait_ready()
    node.wait_ssh()
    node.run(
        "cd /; runuser -u postgres -- /usr/lib/postgresql/17/bin/pg_amcheck --install-missing --heapallindexed space"
    )
    assert inside.output(node, "systemctl --failed --no-legend") == ""
    assert asleep.sh("cat /dev/shm/note note") == "memory\ndisk"

    was_saved = node.api.outcome(handle)["state"] == "succeeded"
    assert interrupted.state == ("suspended" if was_saved else "stopped")
    interrupted.act("wake")
    assert interrupted.sh("cat note /dev/shm/note || true") == ("disk\nmemory" if was_saved else "disk")

    writer.wait_state("stopped")
    writer.act("start")
    assert count > 0
    assert writer.sh(f"head -n {count} log").split() == [str(n + 1) for n in range(count)]
