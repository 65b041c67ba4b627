"""Bounded waits, and running a few things at once."""

import time
from concurrent.futures import ThreadPoolExecutor


def wait_for(probe, what, *, until=bool, timeout=60, interval=0.1):
    """Returns the first value of probe() that `until` accepts. Fails with the last one at the deadline."""
    deadline = time.monotonic() + timeout
    while True:
        value = probe()
        if until(value):
            return value
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; last saw {value!r}")
        time.sleep(interval)


def parallel(function, items, *, workers=4):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(function, items))


def rounds(node, full, *, nested):
    """Nested guests are up to ten times slower, so they get fewer rounds."""
    return nested if node.kind == "vm" else full
