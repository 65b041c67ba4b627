"""What ten times as many sandboxes cost the worker, the API and the database. The driver is SIMULATED."""

import time
from typing import NamedTuple

from tests.bench.simulated import SimulatedDriver
from tests.harness import inside
from tests.harness.wait import parallel, wait_for

CLIENTS = 32
PATIENCE = 1800
RATIO_MAX = 12

# No overcommit that can be set gives a small machine so many vCPUs. Each new worker writes the real figures.
ROOM = "UPDATE nodes SET vcpu = 1e6, memory_mib = 1e9, disk_mib = 1e9"

# The slice has all daemons but PostgreSQL, and keeps the count of one that has been restarted.
CPU_SECONDS = """
for group in $(systemctl show -P ControlGroup system-space.slice space-postgresql.service); do
    grep ^usage_usec /sys/fs/cgroup$group/cpu.stat
done | awk '{ sum += $2 } END { print sum / 1e6 }'
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def cost_of(node, work):
    cpu, began = float(inside.output(node, CPU_SECONDS)), time.monotonic()
    work()
    return Cost(time.monotonic() - began, float(inside.output(node, CPU_SECONDS)) - cpu)


def settle(node, state, count):
    """Waits for the end of all operations, which must have left that many sandboxes in the state."""
    pending = "SELECT FROM operations WHERE completed_at IS NULL LIMIT 1"
    wait_for(lambda: inside.sql(node, f"SELECT NOT EXISTS ({pending})") == "t", "the operations", timeout=PATIENCE)
    found = int(inside.sql(node, f"SELECT count(*) FROM sandboxes WHERE state = '{state}'"))
    assert found == count, f"{found} of {count} sandboxes are {state}\n{node.journal()}"


def create(api, had, count):
    def ask(_):
        api.call("POST", "/v1/sandboxes", {"template": "seed"}, headers={"Prefer": "wait=0"}, status=202)

    parallel(ask, range(count), workers=CLIENTS)
    settle(api.node, "running", had + count)


def call_worker(node, method, state, count):
    inside.call_worker(node, method, timeout=PATIENCE)
    settle(node, state, count)


def restart_worker(node, driver, count):
    node.run("systemctl stop space-worker.service")
    driver.machines.clear()
    node.run("systemctl start space-worker.service")
    wait_for(lambda: len(driver.machines["Connect"]) >= count, "the worker to adopt the VMs", timeout=PATIENCE)


def costs_with(api, driver, had, count):
    node = api.node
    inside.sql(node, ROOM)
    create(api, had, count - had)
    inside.sql(node, "VACUUM ANALYZE")
    costs = {
        "a drain": cost_of(node, lambda: call_worker(node, "Drain", "suspended", count)),
        "waking them all": cost_of(node, lambda: call_worker(node, "Wake", "running", count)),
        "a worker's restart": cost_of(node, lambda: restart_worker(node, driver, count)),
    }
    # The new worker looks at each guest's clock, and that must not count towards the burst.
    wait_for(lambda: len(driver.machines["OpenSocket"]) >= count, "the checkups", timeout=PATIENCE)
    inside.sql(node, ROOM)
    costs["a burst of a third as many creates"] = cost_of(node, lambda: create(api, count, count // 3))
    return costs


def measure(node, admin, count):
    """The costs with a tenth of that many sandboxes, and with all of them."""
    api, few = admin.new_tenant(), count // 10
    with SimulatedDriver(node) as driver:
        node.run("systemctl start space-worker.service")
        node.wait_ready()
        return costs_with(api, driver, 0, few), costs_with(api, driver, few + few // 3, count)
