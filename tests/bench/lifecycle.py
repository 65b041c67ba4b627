"""Creates, commands, wakes and forks, each against what it cannot be faster than."""

import random
import statistics
import sys

from tests.bench.probes import OWN_STAGES, Probes
from tests.harness import inside
from tests.harness.wait import wait_for

CLIENTS = 20
CHILDREN = 10
RECORDS = 10_000
AGE = 50
ROOM = {"SPACE_MEMORY_OVERCOMMIT": 100, "SPACE_CPU_OVERCOMMIT": 100, "SPACE_DISK_OVERCOMMIT": 100}

WRITE = "head -c 256K /dev/urandom | tee /dev/shm/{turn} >~/{turn}"

# Firecracker's own program is read again, since it is no part of a snapshot.
DROP_CACHES = f"sync; echo 1 >/proc/sys/vm/drop_caches; cat {inside.POOL}/kits/*/{{firecracker,jailer}} >/dev/null"

# What KVM has mapped is what the guest has touched. The VMM's own page tables also have the neighbours of those pages.
READ_AND_TOUCHED = """
mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
sed -n 's/^read_bytes: //p' /proc/{pid}/io
echo $(($(cat /sys/kernel/debug/kvm/{pid}-*/pages_4k) * 4096))
"""

# The records come and go without their triggers, which would take an emulated database many minutes.
CLEAR_RECORDS = "SET session_replication_role = replica; DELETE FROM sandboxes WHERE name = 'record';"
ADD_RECORDS = """
INSERT INTO sandboxes (id, organization_id, node_id, name, metadata, env, template, template_digest, default_user,
    auto_lifecycle, requested, vcpu, memory_mib, disk_mib, max_processes, state)
SELECT gen_random_uuid(), organization_id, node_id, 'record', metadata, env, template, template_digest, default_user,
    auto_lifecycle, requested, vcpu, memory_mib, 1, max_processes, 'stopped'
FROM sandboxes, generate_series(1, {count}) WHERE id = '{model}';
"""


def in_turns(ways, rounds):
    """The samples of each way. Turns in a changing order spread the machine's other load evenly."""
    samples = {name: [] for name in ways}
    dice = random.Random(0)
    for turn in range(rounds + 1):
        for name in dice.sample(list(ways), len(ways)):
            taken = ways[name]()
            samples[name] += taken if turn else []
        if turn % 10 == 9:
            print(f"{turn} of {rounds} rounds", file=sys.stderr)
    return samples


def percentile(samples, percent=50, of=lambda sample: sample["total"]):
    return statistics.quantiles(map(of, samples), n=100, method="inclusive")[percent - 1]


def print_times(samples):
    stages = (*OWN_STAGES, "vmm", "guest", "client")
    print(f"{'Milliseconds':<24}{'samples':>8}{'p50':>9}{'p90':>9} |" + "".join(f"{each:>9}" for each in stages))
    for name, taken in samples.items():
        medians = [statistics.median(each.get(stage, 0) for each in taken) for stage in stages]
        print(f"  {name:<22}{len(taken):8}{percentile(taken):9.1f}{percentile(taken, 90):9.1f} |", end="")
        print("".join(f"{each:9.1f}" for each in medians) if any(medians) else "", flush=True)
    print()
    return {name: percentile(taken) for name, taken in samples.items()}


def wake(probes, sandbox):
    sandbox.act("suspend")
    return probes.client("wake", sandbox.id)


def suspend(probes, sandbox):
    sandbox.sh("true")
    return probes.client("suspend", sandbox.id)


def latencies(probes, rounds):
    running, sleeper = probes.api.create(), probes.api.create()
    ways = {
        "bare restore": probes.bare,
        "create, pool empty": probes.create,
        "create, warm pool": lambda: probes.create(warm=True),
        "command": lambda: probes.client("command", running.id),
        "wake": lambda: wake(probes, sleeper),
    }
    samples = in_turns(ways, rounds)
    bare, cold, warm, command, woken = print_times(samples).values()
    creates = samples["create, pool empty"]
    return [
        ("Create, pool empty / bare restore", cold / bare, 1),
        ("Create, warm pool / bare restore", warm / bare, 0.25),
        ("Create, warm pool / command", warm / command, 1.5),
        ("Create, pool empty, p90 / p50", percentile(creates, 90) / cold, 1.3),
        ("Create, warm pool, p90 / p50", percentile(samples["create, warm pool"], 90) / warm, 1.3),
        ("Wake / bare restore", woken / bare, 1.3),
    ]


def crowds(probes, rounds):
    def span(samples):
        return [
            {"total": max(each["began"] + each["total"] for each in samples) - min(each["began"] for each in samples)}
        ]

    ways = {f"{CLIENTS} creates": probes.create, f"{CLIENTS} bare restores": probes.bare}
    turns = in_turns({name: lambda way=way: span(way(CLIENTS)) for name, way in ways.items()}, rounds)
    ours, bare = print_times(turns).values()
    return [(f"Bare restores / creates a second, {CLIENTS} clients", ours / bare, 1 / 0.9)]


def idle_memory(probes, count):
    """Without spares, which would come and go while it counts."""
    with inside.settings(probes.node, SPACE_WARM_RESERVE_MIB=1 << 30, SPACE_MEMORY_OVERCOMMIT=99):
        wait_for(lambda: not inside.spares(probes.node), "the spares to go", timeout=probes.node.patience)
        turns = [[probes.kib_each(way, count) for way in (probes.create, probes.bare)] for _ in range(3)]

    print("KiB for an idle sandbox, and for a bare VMM:", "; ".join(f"{ours:.0f}, {bare:.0f}" for ours, bare in turns))
    extra_kib = statistics.median(ours - bare for ours, bare in turns)
    return [("MiB for an idle sandbox, beyond a bare VMM", extra_kib / 1024, 1)]


def records(probes, rounds):
    """Filling the table takes too long for each sample, so few and many take four turns each."""
    model = probes.api.create()
    samples = {}
    for count in (10, RECORDS, RECORDS, 10) * 2:
        add = ADD_RECORDS.format(count=count - 1, model=model.uuid)
        inside.sql(probes.node, f"{CLEAR_RECORDS} {add} VACUUM ANALYZE; CHECKPOINT;")
        ways = {"create": lambda: probes.create(warm=True), "list": lambda: probes.client("list", "-")}
        for name, taken in in_turns(ways, max(rounds // 4, 1)).items():
            samples.setdefault(f"{name}, {count} records", []).extend(taken)
    inside.sql(probes.node, CLEAR_RECORDS)
    create_few, list_few, create_many, list_many = print_times(samples).values()
    return [
        (f"Create with {RECORDS} records / with 10", create_many / create_few, 1.2),
        (f"List with {RECORDS} records / with 10", list_many / list_few, 1.2),
    ]


def dirty_pages(probes, rounds):
    parent, small, large = (probes.api.create(resources={"memory_mib": mib}) for mib in (512, 512, 4096))
    ways = {
        "suspend, 512 MiB": lambda: suspend(probes, small),
        "suspend, 4 GiB": lambda: suspend(probes, large),
        "create, pool empty": probes.create,
        f"fork into {CHILDREN}": lambda: probes.client("fork", parent.id, str(CHILDREN)),
    }
    of_small, of_large, create, fork = print_times(in_turns(ways, rounds)).values()
    return [
        ("Suspend of 4 GiB / of 512 MiB", of_large / of_small, 1.5),
        (f"Fork into {CHILDREN}, for each child / create", fork / CHILDREN / create, 1.2),
    ]


def wake_costs(probes, rounds):
    node = probes.node

    def held_mib(sandbox):
        return int(inside.output(node, f"sleep 5; cat {inside.cgroup(sandbox)}/memory.current")) / 2**20

    def new_and_woken():
        sandbox = probes.api.create(use_warm_pool=False)
        probes.client("command", sandbox.id)
        new = held_mib(sandbox)
        wake(probes, sandbox)
        return new, held_mib(sandbox)

    def read_and_touched():
        sleeper.act("suspend")
        node.run(DROP_CACHES)
        probes.client("wake", sleeper.id)
        counts = inside.output(node, READ_AND_TOUCHED.format(pid=inside.vmm_pid(node, sleeper)))
        return [int(count) / 2**20 for count in counts.split()]

    def medians(way):
        return map(statistics.median, zip(*(way() for _ in range(rounds)), strict=True))

    # The first VM to read a page of the base is charged for it. So one goes before, and the cache is dropped last.
    sleeper = probes.api.create(use_warm_pool=False)
    wake(probes, sleeper)
    new, woken = medians(new_and_woken)
    read, touched = medians(read_and_touched)
    print(f"MiB that a sandbox holds: new {new:.1f}, woken {woken:.1f}")
    print(f"MiB of a wake from a cold cache: read {read:.1f}, touched {touched:.1f}")
    return [
        ("Bytes read by a cold wake / bytes touched", read / touched, 1.5),
        ("Memory of a woken idle sandbox / of a new one", woken / new, 1.3),
    ]


def ageing(probes, rounds):
    def aged(count):
        sandbox = probes.api.create()
        for turn in range(count):
            sandbox.sh(WRITE.format(turn=turn))
            sandbox.act("suspend")
        return sandbox

    young, old = aged(1), aged(AGE)
    ways = {"wake after one round": lambda: wake(probes, young), f"wake after {AGE}": lambda: wake(probes, old)}
    after_one, after_many = print_times(in_turns(ways, rounds)).values()
    return [(f"Wake after {AGE} rounds with writes / after one", after_many / after_one, 1.2)]


def measure(node, admin, rounds):
    """Yields the ratios of each part: a name, a value and the most that it may be."""
    parts = [(latencies, rounds), (records, rounds)]
    if admin.node_status()["driver"] == "firecracker":
        parts += [(dirty_pages, rounds), (ageing, rounds), (wake_costs, min(rounds, 3))]
    parts += [(idle_memory, min(rounds, CLIENTS)), (crowds, max(rounds // CLIENTS, 2))]

    with inside.settings(node, **ROOM):
        probes = Probes(node, admin.new_tenant())
        for part, count in parts:
            yield part(probes, count)
            probes.api.delete_all()
