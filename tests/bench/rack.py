"""Placing a sandbox in a large rack. The API and the database are real; the workers are simulated.

A simulated worker is a row of nodes and a connection that holds its lock and listens as a node does. A create is timed
until it is accepted, and nothing runs.
"""

import contextlib
import re
import statistics

from tests.bench.lifecycle import in_turns
from tests.harness import inside
from tests.harness.rack import Member, Switch
from tests.harness.wait import parallel, wait_for

WORKERS, RECORDS, RUNNING_EACH = 100, 100_000, 100

FILL = """
SET session_replication_role = replica;
DELETE FROM spares;
UPDATE nodes SET vcpu = 1e6, memory_mib = 1e9, disk_mib = 1e12, is_cordoned = {workers} > 0;
INSERT INTO nodes (id, ready, driver, vcpu, memory_mib, disk_mib, address)
SELECT new_id(), true, 'qemu', 1e6, 1e9, 1e12, '203.0.113.' || 100 + n FROM generate_series(1, {workers}) AS n;
INSERT INTO snapshots (id, node_id, ready, template_digest, vcpu, memory_mib, disk_mib, driver, kit, cpu)
SELECT new_id(), nodes.id, true, digest, 1, 512, 4096, 'qemu', '', '' FROM nodes, templates WHERE NOT is_cordoned;
INSERT INTO sandboxes (id, organization_id, node_id, metadata, env, template, template_digest, default_user,
    auto_lifecycle, requested, vcpu, memory_mib, disk_mib, max_processes, state)
SELECT new_id(), (SELECT id FROM organizations), nodes.id, '{{}}', '{{}}', 'seed', '', 'user', '{{}}', '{{}}',
    1, 512, 4096, 1, CASE WHEN n <= {running} THEN 'running' ELSE 'suspended' END
FROM generate_series(1, {each}) AS n, nodes WHERE NOT is_cordoned;
INSERT INTO promises (node_id, vcpu, memory_mib, disk_mib)
SELECT node_id, {running}, {running} * 512, sum(disk_mib) FROM sandboxes GROUP BY node_id;
VACUUM ANALYZE;
CHECKPOINT;
"""
SIMULATE = r"""
cd /
for key in $(runuser -u postgres -- psql -Atc 'SELECT lock_key FROM nodes WHERE NOT is_cordoned' space); do
    systemd-run --quiet --uid=postgres sh -c "{ echo \"LISTEN operation_queued_$key; LISTEN sandbox_changed;
        LISTEN event; SELECT pg_advisory_lock(1, $key);\"; sleep 3600; } | psql space"
done
"""
FINISH = """
UPDATE operations SET completed_at = now() WHERE completed_at IS NULL;
UPDATE sandboxes SET state = 'suspended' WHERE node_id IN (SELECT id FROM nodes) AND state = 'creating';
"""


def prepare(node, workers):
    """With no workers it stands alone."""
    if workers:
        node.ctl("rack", "init")
        node.wait_ready()
    node.run("systemctl stop space-worker.socket space-worker.service; echo 1 >" + f"{inside.VM_CGROUPS}/cgroup.kill")
    each = RECORDS // WORKERS if workers == WORKERS else RUNNING_EACH
    inside.sql(node, FILL.format(workers=workers, each=each, running=RUNNING_EACH))
    if workers:
        node.run(SIMULATE)
        wait_for(lambda: sum(each["ready"] for each in node.admin.get("/v1/status")["nodes"]) == workers, "the workers")


def place(node):
    samples = []
    for _ in range(5):
        response = node.admin.request("POST", "/v1/sandboxes", {"template": "seed"}, headers={"Prefer": "wait=0"})
        assert response.status_code == 202, response.text
        samples.append(float(re.search(r"total;dur=([\d.]+)", response.headers["Server-Timing"])[1]))
    inside.sql(node, FINISH)
    return samples


def measure(count):
    """The median milliseconds of each."""
    sizes = {"a node that stands alone": 0, "a rack of one": 1, f"{WORKERS} workers, {RECORDS} records": WORKERS}
    with contextlib.ExitStack() as stack:
        switch = stack.enter_context(Switch())
        nodes = parallel(lambda number: stack.enter_context(Member(switch, number)), range(1, len(sizes) + 1))
        for node, workers in zip(nodes, sizes.values(), strict=True):
            prepare(node, workers)
        ways = {name: lambda node=node: place(node) for name, node in zip(sizes, nodes, strict=True)}
        return {name: statistics.median(taken) for name, taken in in_turns(ways, max(count // 5, 1)).items()}
