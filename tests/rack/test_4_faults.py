"""Random operations from several clients, against a model, while one fault follows another.

RACK_OPERATIONS is the least number of operations, and RACK_SEED repeats a run's choices, though not its timing.
"""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.faults import AFTERMATH, Faults
from tests.harness.model import Tenant

OPERATIONS = int(os.environ.get("RACK_OPERATIONS", 100))
SEED = int(os.environ.get("RACK_SEED", 1))
CLIENTS = 3


@pytest.mark.timeout(1500 + 3 * OPERATIONS)
def test_nothing_is_lost_stale_stuck_or_leaked(rack):
    faults = Faults(rack, SEED)
    tenants = [Tenant(rack, faults, rack.nodes[0].admin.new_tenant().key, f"{SEED} {n}") for n in range(CLIENTS)]
    faults.tenants = tenants
    stop = threading.Event()

    def work(tenant):
        try:
            while not stop.is_set():
                tenant.step()
        finally:
            stop.set()

    def done():
        return sum(tenant.steps for tenant in tenants)

    def calm(operations, seconds=0):
        wanted, end = done() + operations, time.monotonic() + seconds
        while (done() < wanted or time.monotonic() < end) and not stop.wait(0.2):
            pass

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(work, tenant) for tenant in tenants]
        try:
            while not stop.is_set() and (not faults.log or done() < OPERATIONS):
                # Long enough that nothing excuses a failure any more.
                calm(OPERATIONS // 10, seconds=2 * AFTERMATH if faults.log else 0)
                for kind in faults.dice.sample([*faults.kinds], len(faults.kinds)):
                    if not stop.is_set():
                        print(f"After {done()} operations: {kind}", flush=True)
                        faults.inject(kind)
                        calm(max(OPERATIONS // 100, 4))
        finally:
            stop.set()
        for client in clients:
            client.result()

    for tenant in tenants:
        tenant.audit()
    rack.await_nothing_left()
    counts = sum((tenant.counts for tenant in tenants), Counter())
    print(f"\n{done()} operations: {dict(counts)}\nfaults: {dict(Counter(kind for kind, _ in faults.log))}")
