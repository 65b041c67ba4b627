"""A neighbour's fsync and a PostgreSQL commit, while a guest floods its disk. It needs the appliance's cgroups."""

import re
import statistics
import time

from tests.harness import inside

RATIO_MAX = 3
SAMPLES = 50
COMMIT = "SELECT pg_logical_emit_message(true, 'bench', '');\n"

# A stream of large writes, and beside it small ones that are each flushed.
FLOOD = """
while :; do dd if=/dev/zero of=large bs=1M count=512 conv=notrunc,fsync status=none; done &
while :; do dd if=/dev/zero of=small bs=4k count=4096 conv=notrunc oflag=direct,dsync status=none; done
"""
FSYNCS = f"""
import os, time
file = os.open("synced", os.O_WRONLY | os.O_CREAT)
for _ in range({SAMPLES}):
    began = time.monotonic()
    os.pwrite(file, bytes(4096), 0)
    os.fsync(file)
    print((time.monotonic() - began) * 1000)
    time.sleep(0.05)
"""


def sample(node, neighbour, into):
    commits = inside.sql(node, "\\timing on\n" + (COMMIT + "\\! sleep 0.05\n") * (SAMPLES + 1))
    into["a PostgreSQL commit"] += map(float, re.findall(r"Time: ([\d.]+) ms", commits)[1:])
    into["a neighbour's fsync"] += map(float, neighbour.sh(["python3", "-c", FSYNCS], timeout="10m").split())


def mib_written(node, sandbox):
    pid = inside.vmm_pid(node, sandbox)
    assert pid, f"the flooding guest has lost its VM\n{node.journal()}"
    counters = inside.output(node, f"cat /proc/{pid}/io")
    return int(inside.fields(counters, ":")["wchar"]) / 2**20


def percentile(times, percent):
    return statistics.quantiles(times, n=100, method="inclusive")[percent - 1]


def measure(node, admin, rounds):
    """The milliseconds of each probe when all is quiet and in the flood, and the flood's MiB a second."""
    flooder, neighbour = admin.new_tenant().create(), admin.new_tenant().create()
    quiet, flooded = ({"a neighbour's fsync": [], "a PostgreSQL commit": []} for _ in range(2))
    rates = []
    inside.stocked(node)
    for _ in range(rounds):
        sample(node, neighbour, quiet)

        before = mib_written(node, flooder)
        flood = flooder.spawn(FLOOD, timeout="30m")
        flooder.api.wait_for(lambda before=before: mib_written(node, flooder) > before + 32, "the flood", interval=2)
        before, began = mib_written(node, flooder), time.monotonic()
        sample(node, neighbour, flooded)
        rates.append((mib_written(node, flooder) - before) / (time.monotonic() - began))

        flood.kill()
        flooder.sh("sync", timeout="10m")
    return quiet, flooded, statistics.median(rates)
