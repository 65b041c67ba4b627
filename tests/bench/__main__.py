"""Measures a fresh local node against its targets: python3 -m tests.bench"""

import argparse
import statistics
import sys

from tests.bench import (
    boot,
    connections,
    egress,
    flood,
    idle,
    images,
    lifecycle,
    neighbours,
    overhead,
    rack,
    scale,
    sizes,
    transfer,
)
from tests.harness.client import Client
from tests.harness.node import REPO, Node
from tests.harness.release import built_from_history

BOOT_RATIO_MAX = 1.1
MEMORY_MAX_MIB = 30
WAKE_UPS_BELOW = 1
GATEWAY_MEMORY_MAX_MIB = 2
TRANSFER_RATIOS_MIN = {"MiB/s": 0.8, "requests/s": 0.7}
SHARE_RATIO_MAX = 0.35
CONNECTIONS_RATIO_MIN = 0.9
CORES_GAIN_MIN = 1.6
PLACEMENT_RATIO_MAX = 1.5
NEIGHBOUR_RATIO_MAX = 3
IMAGES_SIZE_RATIO_MAX = 1.2
IMAGES_TIME_RATIO_MAX = 0.25


def verdict(text, met):
    print(f"{text}: {'met' if met else 'MISSED'}\n")
    return met


def bench_lifecycle(node, rounds):
    admin = Client(node, node.admin_key)
    print(f"Driver: {admin.node_status()['driver']}, on a {node.kind} node\n")
    met = []
    for ratios in lifecycle.measure(node, admin, rounds):
        for name, value, limit in ratios:
            met.append(value <= limit)
            print(f"{name:<52}{value:7.2f}  at most {limit:<6.3g}{'met' if met[-1] else 'MISSED'}")
        print(flush=True)
    return all(met)


def bench_idle(node):
    daemons = idle.measure(node)
    pss, rss = sum(each.pss_mib for each in daemons), sum(each.rss_mib for each in daemons)

    print(f"{f'Idle for {idle.WINDOW} s, afterwards':<32}{'PSS':>10}{'RSS':>10}{'wake-ups':>12}")
    for each in daemons:
        print(f"  {each.name:<30}{each.pss_mib:6.1f} MiB{each.rss_mib:6.1f} MiB{each.wake_ups:10.2f}/s")
    print(f"  {'together':<30}{pss:6.1f} MiB{rss:6.1f} MiB")
    met = pss <= MEMORY_MAX_MIB and all(each.wake_ups < WAKE_UPS_BELOW for each in daemons)
    return verdict(f"At most {MEMORY_MAX_MIB} MiB PSS, and under {WAKE_UPS_BELOW} wake-up a second each", met)


def bench_boot(count):
    ours, bare = boot.measure(count)
    ratio = statistics.median(ours) / statistics.median(bare)

    print(f"{f'From power-on, {count} boots each':<40}{'median':>10}{'least':>10}{'most':>10}")
    for name, times in [("to an answer of the API over TLS", ours), ("to multi-user, our units masked", bare)]:
        print(f"  {name:<38}{statistics.median(times):8.1f} s{min(times):8.1f} s{max(times):8.1f} s")
    print(f"  {'ratio':<38}{ratio:10.2f}")
    return verdict(f"Ratio at most {BOOT_RATIO_MAX}", ratio <= BOOT_RATIO_MAX)


def bench_container(count):
    with Node("container") as node:
        return all([bench_lifecycle(node, count), bench_idle(node)])


def bench_nested(count):
    if not (REPO / "build/kit/firecracker").exists():
        print("SKIPPED: the benchmark of Firecracker. This build has none: set FIRECRACKER_DIR\n")
        return True
    with Node("vm") as node:
        return bench_lifecycle(node, count)


def bench_egress(rounds):
    with Node("container") as node:
        rates, memory, refusals = egress.measure(node, Client(node, node.admin_key), rounds)

    print(f"{f'Terminated TLS, median of {rounds} rounds':<40}{'gateway':>10}{'nginx':>10}{'ratio':>10}")
    ratios = []
    for load, by_way in rates.items():
        ours, theirs = (statistics.median(by_way[way]) for way in ("gateway", "nginx"))
        ratios.append(ours / theirs)
        print(f"  {load:<38}{ours:10.0f}{theirs:10.0f}{ratios[-1]:10.2f}")
    is_fast = verdict("Every ratio at least 1", min(ratios) >= 1)

    print("To refuse a denied address")
    for greeting, seconds in refusals.items():
        print(f"  {greeting:<38}{seconds * 1000:7.1f} ms")
    is_fast &= verdict("Within a second", max(refusals.values()) < 1)

    print("Private memory of the gateway")
    for moment, mib in memory.items():
        print(f"  {moment:<38}{mib:6.2f} MiB")
    silent, *idle_after = memory.values()
    is_small = silent == 0 and max(idle_after) <= GATEWAY_MEMORY_MAX_MIB
    return verdict(f"None at first, and at most {GATEWAY_MEMORY_MAX_MIB} MiB when idle", is_small) and is_fast


def report_transfers(rates, rounds):
    title = f"From a guest, {rounds} rounds"
    print(f"{title:<32}{'nginx':>10}{'download':>10}{'ratio':>8}{'port':>10}{'ratio':>8}")
    judged = []
    for (unit, scheme), by_way in rates.items():
        print(f"  {f'{unit}, {scheme}':<30}{statistics.median(by_way['nginx']):10.0f}", end="")
        for way in ("download", "port"):
            # Within a round, so that both sides of a ratio had the same other load.
            ratio = statistics.median(ours / theirs for ours, theirs in zip(by_way[way], by_way["nginx"], strict=True))
            print(f"{statistics.median(by_way[way]):10.0f}{ratio:8.2f}", end="")
            judged.append(ratio >= TRANSFER_RATIOS_MIN[unit])
        print()
    return verdict(" and ".join(f"{unit} at least {least}" for unit, least in TRANSFER_RATIOS_MIN.items()), all(judged))


def bench_transfers(rounds):
    with Node("container") as node:
        return report_transfers(transfer.measure(node, Client(node, node.admin_key), rounds), rounds)


def bench_overhead(rounds):
    with Node("container") as node:
        print(f"{'Round trips to the database that a client waits for':<52}{'median':>8}{'at most':>9}")
        met = []
        for name, count, most in overhead.round_trips(node, Client(node, node.admin_key)):
            met.append(count <= most)
            print(f"  {name:<50}{count:8.0f}{most:9}")
        is_direct = verdict("Every count", all(met))

        with Node("container", tree=built_from_history(overhead.BASELINE)) as baseline:
            shares = overhead.shares([node, baseline], rounds)

    print(f"{f'Our share, median of {rounds}':<32}{'now':>11}{overhead.BASELINE:>11}{'ratio':>8}")
    for name, (ours, theirs) in shares.items():
        print(f"  {name:<30}{ours:8.2f} ms{theirs:8.2f} ms{ours / theirs:8.2f}")
    is_quick = all(ours <= SHARE_RATIO_MAX * theirs for ours, theirs in shares.values())
    return verdict(f"Every ratio at most {SHARE_RATIO_MAX}", is_quick) and is_direct


def bench_connections(rounds):
    with Node("container") as node:
        sandbox = Client(node, node.admin_key).new_tenant().create()
        rates = connections.rates(node, sandbox, rounds)
        protocols = {"HTTP/1.1": "--h1", "HTTP/2": "-m4"}
        gains = {
            name: connections.gain_from_two_cores(node, sandbox.api, rounds, how) for name, how in protocols.items()
        }
        threads = {count: connections.api_threads(node, sandbox.api, rounds, count) for count in (1, 2, 4)}

    print(f"{f'GET of a sandbox, {rounds} rounds':<32}{'requests/s':>12}{'ratio':>8}")
    ratios = []
    for count, rate in rates.items():
        ratios.append(statistics.median(ours / few for ours, few in zip(rate, rates[min(rates)], strict=True)))
        print(f"  {f'{count} connections':<30}{statistics.median(rate):12.0f}{ratios[-1]:8.2f}")
    is_flat = verdict(f"Every ratio at least {CONNECTIONS_RATIO_MIN}", min(ratios) >= CONNECTIONS_RATIO_MIN)

    print("TLS requests with two cores / with one, from the daemons' CPU time")
    for name, gain in gains.items():
        print(f"  {name:<30}{gain:20.2f}")

    print(f"{'Threads of the API':<20}{'requests/s':>12}{'for a second of the busiest':>30}{'ratio':>8}")
    for count, (rate, ceiling) in threads.items():
        print(f"  {count:<18}{rate:12.0f}{ceiling:30.0f}{ceiling / threads[1][1]:8.2f}")
    least = min(*gains.values(), threads[2][1] / threads[1][1])
    return verdict(f"Every gain from a second core at least {CORES_GAIN_MIN}", least >= CORES_GAIN_MIN) and is_flat


def bench_neighbours(count):
    print(f"{'A small request, beside a tenant that does':<44}{'p50':>11}{'p99':>11}{'ratio':>8}{'rounds':>8}")
    p99s = []
    with Node("container") as node:
        for name, result in neighbours.measure(node, Client(node, node.admin_key), count):
            p99s.append(result.p99)
            figures = f"{result.p50:8.2f} ms{result.p99:8.2f} ms{result.p99 / p99s[0]:8.2f}{result.rounds:8}"
            print(f"  {name:<42}{figures}", flush=True)
    quiet, _control, *loaded = p99s
    return verdict(f"Every tenant's ratio at most {NEIGHBOUR_RATIO_MAX}", max(loaded) <= NEIGHBOUR_RATIO_MAX * quiet)


def bench_sizes(rounds):
    print(f"{'The usual size, and ten times that':<36}{'time':>24}{'ratio':>8}{'memory':>22}{'ratio':>8}")
    ratios = []
    with Node("container") as node:
        for name, usual, large in sizes.measure(Client(node, node.admin_key), rounds):
            ratios += [large.milliseconds / usual.milliseconds, large.mib / usual.mib]
            times = f"{usual.milliseconds:9.1f} ms{large.milliseconds:9.1f} ms{ratios[-2]:8.2f}"
            print(f"  {name:<34}{times}{usual.mib:7.1f} MiB{large.mib:7.1f} MiB{ratios[-1]:8.2f}", flush=True)
    return verdict(f"Every ratio at most {sizes.FACTOR}", max(ratios) <= sizes.FACTOR)


def bench_images(count):
    with Node("container") as node:
        seconds, used_mib, own_mib = images.measure(node, Client(node, node.admin_key), count)

    size_ratio, time_ratio = (used_mib - own_mib) / images.BASE_MIB, seconds[1] / seconds[0]
    print(f"{count} images on one base of {images.BASE_MIB} MiB, with {own_mib} MiB of their own")
    print(f"  {'the pool grew by':<38}{used_mib:8.0f} MiB{size_ratio:8.2f}")
    print(f"  {'the first import':<38}{seconds[0]:8.1f} s")
    print(f"  {'the second':<38}{seconds[1]:8.1f} s  {time_ratio:8.2f}")
    print(f"  {'the median of the rest':<38}{statistics.median(seconds[1:]):8.1f} s")
    return verdict(
        f"At most {IMAGES_SIZE_RATIO_MAX} times the base besides their own, and {IMAGES_TIME_RATIO_MAX} of the time",
        size_ratio <= IMAGES_SIZE_RATIO_MAX and time_ratio <= IMAGES_TIME_RATIO_MAX,
    )


def bench_rack(count):
    medians = rack.measure(count)
    alone, *_, large = medians.values()

    print(f"{'Placing a sandbox, with simulated workers':<48}{'p50':>8}{'ratio':>10}")
    for name, milliseconds in medians.items():
        print(f"  {name:<43}{milliseconds:8.2f} ms{milliseconds / alone:10.2f}")
    return verdict(f"Ratio at most {PLACEMENT_RATIO_MAX}", large / alone <= PLACEMENT_RATIO_MAX)


def bench_flood(rounds):
    with Node("vm") as node:
        quiet, flooded, rate = flood.measure(node, Client(node, node.admin_key), rounds)

    print(f"{f'Beside a guest that writes {rate:.1f} MiB/s':<40}{'quiet':>11}{'flooded':>11}{'ratio':>8}")
    ratios = []
    for name in quiet:
        for percent in (50, 99):
            before, during = (flood.percentile(times[name], percent) for times in (quiet, flooded))
            ratios.append(during / before)
            print(f"  {f'{name}, p{percent}':<38}{before:8.1f} ms{during:8.1f} ms{ratios[-1]:8.2f}")
    return verdict(f"Every ratio at most {flood.RATIO_MAX}", max(ratios) <= flood.RATIO_MAX)


def bench_scale(count):
    with Node("container") as node:
        few, many = scale.measure(node, Client(node, node.admin_key), count)

    print(f"{'Sandboxes, with a SIMULATED driver':<48}{count // 10:>10}{count:>10}{'ratio':>8}")
    ratios = []
    for name in few:
        for clock, before, after in zip(("time", "CPU"), few[name], many[name], strict=True):
            ratios.append(after / before)
            print(f"  {f'{name}, {clock}':<46}{before:8.2f} s{after:8.2f} s{ratios[-1]:8.2f}")
    return verdict(f"Every ratio at most {scale.RATIO_MAX}", max(ratios) <= scale.RATIO_MAX)


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench", description=__doc__)
    parser.add_argument("--samples", type=int, default=100, help="per way of starting a sandbox (default 100)")
    parser.add_argument("--nested", type=int, default=8, help="the same, for Firecracker in the image (default 8)")
    parser.add_argument("--boots", type=int, default=5, help="per way of booting the image (default 5)")
    parser.add_argument("--rounds", type=int, default=5, help="per load on the egress gateway (default 5)")
    parser.add_argument("--transfers", type=int, default=9, help="rounds of downloads from a guest (default 9)")
    parser.add_argument("--shares", type=int, default=40, help="creates and commands beside deef50d's (default 40)")
    parser.add_argument("--connections", type=int, default=5, help="rounds for each number of them (default 5)")
    parser.add_argument("--neighbours", type=int, default=2000, help="small requests per heavy load (default 2000)")
    parser.add_argument("--sizes", type=int, default=9, help="rounds for each size of an input (default 9)")
    parser.add_argument("--images", type=int, default=20, help="that share a base (default 20)")
    parser.add_argument("--placements", type=int, default=200, help="per size of a simulated rack (default 200)")
    parser.add_argument("--floods", type=int, default=4, help="rounds beside a guest that floods its disk (default 4)")
    parser.add_argument("--sandboxes", type=int, default=3000, help="on a simulated driver (default 3000)")
    arguments = parser.parse_args()
    if (
        1 in (arguments.samples, arguments.nested, arguments.neighbours, arguments.images)
        or min(vars(arguments).values()) < 0
    ):
        parser.error("percentiles need at least 2 samples; 0 leaves a benchmark out")

    print("Guests and the image run under emulation (QEMU without KVM): read the ratios, not the times.\n")
    counts = {
        bench_container: arguments.samples,
        bench_nested: arguments.nested,
        bench_egress: arguments.rounds,
        bench_transfers: arguments.transfers,
        bench_overhead: arguments.shares,
        bench_connections: arguments.connections,
        bench_neighbours: arguments.neighbours,
        bench_sizes: arguments.sizes,
        bench_images: arguments.images,
        bench_rack: arguments.placements,
        bench_flood: arguments.floods,
        bench_scale: arguments.sandboxes,
        bench_boot: arguments.boots,
    }
    results = [bench(count) for bench, count in counts.items() if count]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
