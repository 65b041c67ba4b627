"""Small requests on few and on many connections, and how TLS spreads over the cores. h2load runs inside the node."""

import re
import resource
import statistics
import subprocess

from tests.harness import inside
from tests.harness.internet import entered

SECONDS = 3
CONNECTIONS = (16, 512, 1500)
PLAIN, TLS = "http://127.0.0.1:8080", "https://127.0.0.1"


def load(node, key, url, *options):
    """Returns the number of requests that were answered in the time."""
    command = ["h2load", *options, f"--duration={SECONDS}", f"--header=Authorization: Bearer {key}", url]
    with entered(node.root / "proc/1/ns/net"):
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r" 0 failed, 0 errored.*\nstatus codes: [1-9]\d* 2xx, 0 3xx, 0 4xx, 0 5xx", report), report
    return int(re.search(r"(\d+) succeeded", report)[1])


def rates(node, sandbox, rounds):
    """Requests a second for each number of connections, in each round."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    found = {count: [] for count in CONNECTIONS}
    for turn in range(rounds):
        for count in sorted(CONNECTIONS, reverse=turn % 2 == 1):
            answered = load(node, sandbox.api.key, PLAIN + sandbox.path, "--h1", f"-c{count}", "--warm-up-time=1")
            found[count].append(answered / SECONDS)
    return found


def load_and_time(node, pids, key, url, *options):
    """Also returns the nanoseconds that each thread of those processes ran meanwhile."""

    def times():
        return {thread: time for pid in pids for thread, time in inside.thread_times(node, pid).items()}

    before = times()
    answered = load(node, key, url, *options)
    return answered, [time - before.get(thread, 0) for thread, time in times().items()]


def api_threads(node, api, rounds, count):
    """The medians of requests a second, and of those for each second that the API's busiest thread ran."""
    with inside.api_threads(node, count):
        pids = [inside.main_pid(node, "space-api")]
        runs = [load_and_time(node, pids, api.key, f"{PLAIN}/v1/whoami", "--h1", "-c64") for _ in range(rounds)]
    return (
        statistics.median(answered / SECONDS for answered, _ in runs),
        statistics.median(answered / max(spent) * 1e9 for answered, spent in runs),
    )


def gain_from_two_cores(node, api, rounds, *options):
    """The client takes one of this machine's cores, so the gain is worked out from the daemons' CPU time.

    On one core the work takes the sum of those times. On two it takes half of that, or the time of the busiest thread.
    """
    pids = [inside.main_pid(node, "space-api"), *inside.processes_of(node, "space-ingress")]
    gains = []
    for _ in range(rounds):
        _, spent = load_and_time(node, pids, api.key, f"{TLS}/v1/whoami", "-c64", *options)
        gains.append(sum(spent) / max(sum(spent) / 2, *spent))
    return statistics.median(gains)
