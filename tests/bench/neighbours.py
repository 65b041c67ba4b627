"""What a small request of one organization costs while another does each heavy thing that the API allows.

Both clients connect from inside the node's network namespace. The heavy one is a process that runs only when a
processor is idle, since a real one would be on another machine. The neighbour's requests are due at a fixed rate, and
one that is sent late counts from when it was due. So a stall weighs as much as the requests that it would have met.
"""

import asyncio
import multiprocessing
import os
import statistics
import subprocess
import time
from dataclasses import dataclass

from tests.bench import heavy
from tests.harness import inside
from tests.harness.crowd import Crowd, read_status, request_bytes
from tests.harness.internet import entered

INTERVAL = 0.005
QUIET = "nothing"
CONTROL = "(control: busy loops outside the node)"
WARM_UP_SAMPLES = 200
SECONDS_MAX = 300


@dataclass
class Result:
    milliseconds: list[float]
    rounds: int = 0  # Of the heavy client.

    @property
    def p50(self):
        return statistics.median(self.milliseconds)

    @property
    def p99(self):
        return statistics.quantiles(self.milliseconds, n=100)[-1]


def sample(connection, request, count, must_go_on=lambda: False):
    times, due = [], time.perf_counter()
    deadline = due + SECONDS_MAX
    while len(times) < count or must_go_on():
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
            due = time.perf_counter()
        connection.sendall(request)
        assert read_status(connection) == 200
        times.append((time.perf_counter() - due) * 1000)
        due += INTERVAL
        assert time.perf_counter() < deadline, "the heavy client finishes no round, or the neighbour is starved"
    return times


def run_heavy_client(namespace, load, rounds):
    async def repeat():
        connection = heavy.Connection()
        while True:
            await load.round(connection)
            rounds.value += 1

    async def repeat_on_all():
        await asyncio.gather(*(repeat() for _ in range(load.connections)))

    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    with entered(namespace):
        asyncio.run(asyncio.wait_for(repeat_on_all(), 2 * SECONDS_MAX))


def sample_under(node, load, connection, request, count):
    """Goes on until the heavy client has finished a round, so that all parts of one are measured."""
    forks = multiprocessing.get_context("fork")
    rounds = forks.RawValue("q")
    client = forks.Process(target=run_heavy_client, args=(node.root / "proc/1/ns/net", load, rounds))
    client.start()
    try:
        times = sample(connection, request, count, lambda: client.is_alive() and rounds.value < load.least_rounds)
        assert client.is_alive(), "the heavy client has failed"
        return Result(times, rounds.value)
    finally:
        client.kill()
        client.join()


def sample_beside_busy_loops(connection, request, count):
    """What it costs to wait for a CPU, with no part for the node: the floor for a load that uses every CPU."""
    command = ["timeout", str(SECONDS_MAX), "sh", "-c", "while :; do :; done"]
    loops = [subprocess.Popen(command, start_new_session=True) for _ in range(os.process_cpu_count())]
    try:
        return Result(sample(connection, request, count))
    finally:
        for loop in loops:
            loop.terminate()
            loop.wait()


def measure(node, admin, count):
    """Yields the name of each load with its result. The first two are the quiet node and the control."""
    neighbour = admin.new_tenant()
    request = request_bytes("GET", neighbour.create().path, neighbour.key)

    with Crowd(node) as crowd:
        connection = crowd.dial()
        inside.stocked(node)
        sample(connection, request, WARM_UP_SAMPLES)
        yield QUIET, Result(sample(connection, request, 2 * count))
        yield CONTROL, sample_beside_busy_loops(connection, request, count)

        for name, prepare in heavy.LOADS.items():
            tenant = admin.new_tenant()
            load = prepare(admin, tenant)
            inside.stocked(node)

            # A connection that has shown no key yet would be one of the anonymous crowd.
            connection = crowd.dial()
            sample(connection, request, WARM_UP_SAMPLES)
            yield name, sample_under(node, load, connection, request, count)

            load.clean_up()
            tenant.delete_all()
