"""What the daemons cost when nobody asks anything of them."""

import time
from dataclasses import dataclass

from tests.harness import inside

# space-api looks for the ends of commands for 20 s after the last one.
SETTLE = 25
WINDOW = 20


@dataclass
class Daemon:
    name: str
    pss_mib: float
    rss_mib: float
    wake_ups: float


def context_switches(node, pid):
    counts = inside.output(node, f"grep -h ctxt_switches /proc/{pid}/task/*/status").split()[1::2]
    return sum(map(int, counts))


def measure(node):
    inside.stocked(node)
    time.sleep(SETTLE)
    pids = inside.daemon_processes(node)
    before = {name: (context_switches(node, pid), time.monotonic()) for name, pid in pids.items()}
    time.sleep(WINDOW)

    daemons = []
    for name, pid in pids.items():
        switches, since = before[name]
        rate = (context_switches(node, pid) - switches) / (time.monotonic() - since)
        memory = inside.fields(inside.output(node, f"tail -n +2 /proc/{pid}/smaps_rollup"), ":")
        daemons.append(Daemon(name, inside.kib(memory["Pss"]) / 1024, inside.kib(memory["Rss"]) / 1024, rate))
    return daemons
