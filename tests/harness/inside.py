"""What root sees inside a node: the evidence that the API cannot give about itself."""

import json
import time
from contextlib import contextmanager

from tests.harness.client import Client
from tests.harness.wait import wait_for

DAEMONS = ("space-api", "space-worker", "space-hostd", "space-egress", "space-ingress")
POOL = "/var/lib/space/pool"
VM_CGROUPS = "/sys/fs/cgroup/system.slice/space-vms.service"
SETTINGS = "/var/lib/space/node.conf"
TAP_ADDRESS, TAP_MAC = "10.11.0.1", "02:00:0a:0b:00:01"
GUEST_ADDRESS, GUEST_MAC = "10.11.0.2", "02:00:0a:0b:00:02"


def output(node, script, **options):
    return node.run(script, **options).stdout.strip()


def fields(text, separator):
    pairs = (line.partition(separator) for line in text.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def as_database_owner(command):
    """A script that runs one of PostgreSQL's clients. In a rack the server may be elsewhere."""
    choose_server = "[ ! -e /run/space/rack/no-database ] || export PGHOST=/run/space/database"
    return f"cd /; {choose_server}; runuser -u postgres -- {command}"


def sql(node, statement):
    return output(node, as_database_owner("psql -At -v ON_ERROR_STOP=1 space"), input=statement)


def call_worker(node, method, timeout=120, **parameters):
    call = f"varlinkctl --timeout=infinity call /run/space/worker.varlink io.space.Worker.{method}"
    return json.loads(output(node, f"{call} '{json.dumps(parameters)}'", timeout=timeout) or "{}")


def unit(node, name):
    return fields(output(node, f"systemctl show {name}"), "=")


def main_pid(node, name):
    return int(output(node, f"systemctl show -P MainPID {name}"))


def daemon_pids(node):
    pids = output(node, f"systemctl show -P MainPID {' '.join(DAEMONS)}").split()
    return dict(zip(DAEMONS, map(int, pids), strict=True))


def processes_of(node, name):
    """A unit's processes, the main one first."""
    main = main_pid(node, name)
    listed = output(node, f"cat /sys/fs/cgroup$(systemctl show -P ControlGroup {name})/cgroup.procs").split()
    return [main, *sorted({*map(int, listed)} - {main})]


def launchers(node):
    """A launcher's children have its name until they execute a program, but they are in other cgroups."""
    named = {int(pid) for pid in output(node, "pgrep -x space-launcher").split()}
    return [pid for pid in processes_of(node, "space-hostd") if pid in named]


def daemon_processes(node):
    """As daemon_pids(), with the launchers and the other processes of the ingress under numbered names."""
    others = {"space-ingress": processes_of(node, "space-ingress")[1:], "space-hostd": launchers(node)}
    return daemon_pids(node) | {
        f"{name} {number}": pid for name, pids in others.items() for number, pid in enumerate(pids, 2)
    }


def descriptors(node, name):
    return sum(int(output(node, f"ls /proc/{pid}/fd | wc -l")) for pid in processes_of(node, name))


def status(node, pid):
    return fields(output(node, f"cat /proc/{pid}/status"), ":")


def kib(value):
    return int(value.removesuffix(" kB"))


def cpu_ticks(node, pid):
    after_name = output(node, f"cat /proc/{pid}/stat").rpartition(")")[2].split()
    return int(after_name[11]) + int(after_name[12])


def thread_times(node, pid):
    """The nanoseconds that each of the process's threads has run, by its ID."""
    lines = output(node, f"cd /proc/{pid}/task && grep -H . */schedstat").splitlines()
    return {int(line.partition("/")[0]): int(line.partition(":")[2].split()[0]) for line in lines}


def cpu_ticks_during(node, pid, seconds):
    before = cpu_ticks(node, pid)
    time.sleep(seconds)
    return cpu_ticks(node, pid) - before


def spins(node, name):
    """Whether a daemon that has nothing to do takes a twentieth of a CPU or more."""
    pids = processes_of(node, name) if name == "space-ingress" else [main_pid(node, name)]
    return any(cpu_ticks_during(node, pid, seconds=2) >= 10 for pid in pids)


def clock(node):
    return float(output(node, "date +%s.%N")) if node.kind == "vm" else time.time()


def cgroup(sandbox):
    return f"{VM_CGROUPS}/vm-{sandbox.uuid}"


def vmm_pid(node, sandbox):
    """The sandbox's VMM, or None when it has no VM."""
    pids = output(node, f"cat {cgroup(sandbox)}/cgroup.procs 2>/dev/null || true").split()
    assert len(pids) <= 1, f"the VMM is not alone in its cgroup: {pids}"
    return int(pids[0]) if pids else None


@contextmanager
def stopped_process(node, pid):
    node.run(f"kill -STOP {pid}")
    try:
        yield
    finally:
        node.run(f"kill -CONT {pid}", check=False)


def exists(node, path):
    return node.run(f"test -e {path}", check=False).returncode == 0


@contextmanager
def memory_growth(node):
    """Yields a dict that, on leaving, holds how many MiB each daemon's peak lay above its starting size."""
    pids = daemon_processes(node)
    # 5 resets the peak that the kernel keeps, so no sampling can miss one.
    node.run(" && ".join(f"echo 5 > /proc/{pid}/clear_refs" for pid in pids.values()))
    before = {name: kib(status(node, pid)["VmRSS"]) for name, pid in pids.items()}
    growth = {}
    yield growth
    assert daemon_processes(node) == pids, "a daemon restarted"
    for name, pid in pids.items():
        growth[name] = (kib(status(node, pid)["VmHWM"]) - before[name]) / 1024


@contextmanager
def settings(node, **values):
    """Runs the worker with more lines in node.conf, and puts the file back. One of them must change the capacity."""
    admin = Client(node, node.admin_key)
    original = node.run(f"cat {SETTINGS} 2>/dev/null || true").stdout
    capacity = admin.node_status()["capacity"]

    def apply(text, takes_effect):
        node.run(f"cat > {SETTINGS} && systemctl reset-failed space-worker", input=text)
        node.run("systemctl restart space-worker")
        wait_for(admin.node_status, "the new capacity", until=lambda now: now["ready"] and takes_effect(now))

    try:
        lines = "".join(f"{name}={value}\n" for name, value in values.items())
        apply(f"{original}\n{lines}", lambda now: now["capacity"] != capacity)
        yield
    finally:
        apply(original, lambda now: now["capacity"]["memory_mib"] == capacity["memory_mib"])


@contextmanager
def api_threads(node, count):
    """Runs the API with that many threads. The last line for a setting is the one that counts."""

    def restart_after(edit):
        node.run(f"{edit} && systemctl reset-failed space-api && systemctl restart space-api")
        node.wait_ready()

    line = f"SPACE_API_THREADS={count}"
    restart_after(f"echo {line} >> {SETTINGS}")
    try:
        yield
    finally:
        restart_after(f"sed -i '/^{line}$/d' {SETTINGS}")


def keep_pools_fixed(node):
    line = "SPACE_WARM_DEMAND_PERCENT=0"
    node.run(f"grep -qsx {line} {SETTINGS} || {{ echo {line} >> {SETTINGS} && systemctl restart space-worker; }}")
    node.wait_ready()


def spares(node):
    """The stage of each VM that no tenant has, by its UUID."""
    return json.loads(sql(node, "SELECT coalesce(jsonb_object_agg(id, stage), '{}') FROM spares"))


def stocked(node):
    """Waits until the worker has stopped making and removing spares, and returns them."""
    seen = []

    def probe():
        seen.append(spares(node))
        return seen[-2:]

    def is_at_rest(last):
        return last == [last[0]] * 2 and not {"starting", "retired"} & set(last[0].values())

    return wait_for(probe, "the spares", until=is_at_rest, timeout=node.patience, interval=0.3)[0]


CENSUS = rf"""
set -u
echo "vmms=$(ps -eo comm= | grep -cE '^(qemu|firecracker|jailer)')"
echo "gateways=$(ps -eo comm= | grep -c '^space-gateway')"
echo "zombies=$(ps -eo stat= | grep -c '^Z')"
echo "vm cgroups=$(find {VM_CGROUPS} -name 'vm-*' -o -name 'gateway-*' | wc -l)"
echo "write guards=$(ps -eo comm= | grep -c '^space-write-gua')"
# A write guard stays in the namespace of the space-hostd that started it, which may have been restarted since.
others=$(ps -eo pid=,comm= | awk '$2 !~ /^space-write-gua/ {{ print "/proc/" $1 "/ns/net" }}')
echo "net namespaces=$(readlink $others /proc/[0-9]*/fd/* | grep '^net:' | sort -u | wc -l)"
echo "pid namespaces=$(readlink /proc/[0-9]*/ns/pid | sort -u | wc -l)"
echo "links=$(ip -o link | wc -l)"
echo "pool files=$(find {POOL} -maxdepth 3 | wc -l)"
echo "runtime files=$(find /run/space* | wc -l)"
echo "mounts=$(wc -l < /proc/1/mountinfo)"
for unit in {" ".join(DAEMONS)}; do
    pid=$(systemctl show -P MainPID $unit)
    echo "$unit processes=$(wc -l < /sys/fs/cgroup$(systemctl show -P ControlGroup $unit)/cgroup.procs)"
    echo "$unit mounts=$(wc -l < /proc/$pid/mountinfo)"
    echo "$unit descriptors=$(ls /proc/$pid/fd | wc -l)"
done
"""


def census(node):
    """Counts of everything that a sandbox could leave behind."""
    return {name: int(count) for name, count in fields(output(node, CENSUS), "=").items()}


def settled_census(node):
    stocked(node)
    seen = []

    def probe():
        seen.append(census(node))
        return seen[-3:]

    return wait_for(probe, "the node to settle", until=lambda last: last == [last[0]] * 3, interval=0.5)[0]
