"""What goes wrong in a rack, one thing at a time. Each fault ends with the rack whole again."""

import contextlib
import functools
import math
import random
import time
from typing import ClassVar

import requests

from tests.harness import inside, pool
from tests.harness.client import ADMIN, Client
from tests.harness.store import damaged, first_object
from tests.harness.tokens import read_head, send, still_open
from tests.harness.wait import wait_for

DAEMONS = (*inside.DAEMONS, "space-link")
AFTERMATH = 20  # Seconds in which a failure may still be a fault's doing.


class Faults:
    ENDS_VMS: ClassVar = {"VMM", "node loss", "partition", "failover"}

    def __init__(self, rack, seed):
        self.rack, self.dice = rack, random.Random(seed)
        self.log, self.tenants, self.revoked_keys = [], [], []
        self.kinds = {
            "daemons": self.kill_daemons,
            "VMM": self.kill_vmm,
            "PostgreSQL": self.kill_database,
            "node loss": self.lose_node,
            "partition": self.partition,
            "store down": self.stop_store,
            "corrupt object": self.corrupt_objects,
            "state disk full": self.fill_state,
            "pool full": self.fill_pool,
            "keys revoked": self.revoke_keys,
            "drain": self.drain,
            "failover": self.fail_over,
        }
        if rack.managed:
            # That failover takes no node with it, so it excuses no loss.
            del self.kinds["failover"]
            self.kinds |= {"PostgreSQL": rack.managed.restart, "managed failover": rack.managed.fail_over}

    def since(self, moment):
        return {kind for kind, end in self.log if end + AFTERMATH >= moment}

    def inject(self, kind):
        self.log.append((kind, math.inf))
        self.kinds[kind]()
        self.rack.await_states(dict.fromkeys(self.rack.nodes, "ready"))
        self.log[-1] = (kind, time.monotonic())
        for key in self.revoked_keys[-len(self.tenants) :]:
            self._check_refused(key)

    def _check_refused(self, key):
        for node in self.rack.nodes:
            ask = functools.partial(Client(node, key).request, "GET", "/v1/sandboxes")
            response = wait_for(ask, "an answer", until=lambda answer: answer.status_code != 503, interval=0.5)
            assert response.status_code == 401, f"{node.address} takes a revoked key: {response.text}"

    def _busiest_but_the_database(self):
        database = self.rack.database_node()
        others = [node for node in self.rack.nodes if node != database]
        return max(others, key=lambda node: self.rack.record(node)["sandboxes"] + self.dice.random()), database

    def kill_daemons(self):
        for name in self.dice.sample(DAEMONS, len(DAEMONS)):
            for node in self.rack.nodes:
                node.run(f"systemctl kill --signal=KILL --kill-whom=main {name}", check=False)
            time.sleep(self.dice.uniform(0.2, 1.5))

    def kill_vmm(self):
        with_vm = "state NOT IN ('deleted', 'suspended', 'stopped')"
        for row in self.rack.rows(f"SELECT id, node_id FROM sandboxes WHERE {with_vm} ORDER BY id LIMIT 2"):
            self.rack.by_id(row["node_id"]).run(f"echo 1 > {inside.VM_CGROUPS}/vm-{row['id']}/cgroup.kill", check=False)

    def kill_database(self):
        self.rack.database_node().run("systemctl kill --signal=KILL space-postgresql")

    def _fence(self, node, through):
        self.rack.await_states({node: "lost"}, through)
        through.admin.insist("POST", f"/admin/api/v1/rack/nodes/{node.id}:fence", {})
        time.sleep(3)

    def lose_node(self):
        node, database = self._busiest_but_the_database()
        node.power_off()
        self._fence(node, database)
        node.start()
        self.rack.bring_back(node, database)

    def partition(self):
        node, database = self._busiest_but_the_database()
        with node.cut_off():
            self._fence(node, database)
        self.rack.bring_back(node, database)

    def stop_store(self):
        self.rack.store.kill()
        time.sleep(8)
        self.rack.store.start()

    def _overwrite(self, parcel, content):
        key = first_object(parcel)
        self.rack.store.write(key, content)
        # If the rack has removed it since it was read, this copy is the test's own litter.
        if not self.rack.rows(f"SELECT id FROM parcels WHERE id = '{parcel}' AND state <> 'doomed'"):
            self.rack.store.remove(key)

    def corrupt_objects(self):
        """The drain makes somebody fetch them. Those that nobody did are mended, or they would outlast this fault."""
        originals = {}
        for row in self.rack.parcels_in_use():
            with contextlib.suppress(requests.HTTPError):
                originals[row["id"]] = self.rack.store.read(first_object(row["id"]))
        for parcel, content in originals.items():
            self._overwrite(parcel, damaged(content))
        self.log.insert(-1, ("drain", time.monotonic()))
        self.drain()
        for row in self.rack.rows("SELECT id FROM parcels WHERE state = 'ready'"):
            if row["id"] in originals:
                self._overwrite(row["id"], originals[row["id"]])

    def fill_state(self):
        node = self.rack.database_node()
        node.run(
            "cd /var/lib/space; fallocate -l $(df -B1 --output=avail . | tail -1) filler; cat /dev/zero >>filler; true"
        )
        time.sleep(10)
        node.run("rm /var/lib/space/filler")

    def fill_pool(self):
        """It ends no VM, so the models allow no loss for it."""
        node = max(self.rack.nodes, key=lambda node: self.rack.record(node)["sandboxes"] + self.dice.random())
        with pool.restored(node):
            pool.take_all(node)
            time.sleep(10)

    def revoke_keys(self):
        """Each client goes on with a new key. What it had open with the old one must end, on every node."""
        for tenant in self.tenants:
            admin, old = self.dice.choice(self.rack.nodes).admin, tenant.key
            identity = tenant.get("/v1/whoami")
            headers = {"Authorization": f"Bearer {old}", "Accept": "text/event-stream"}

            with contextlib.ExitStack() as stack:
                streams = {
                    node.address: stack.enter_context(send(node, "GET", "/v1/events", headers))
                    for node in self.rack.nodes
                }
                assert {read_head(each).split()[1] for each in streams.values()} == {b"200"}

                body = {"name": "next", "organization_id": identity["organization_id"]}
                tenant.key = admin.insist("POST", f"{ADMIN}/api-keys", body)["key"]
                admin.insist("DELETE", f"{ADMIN}/api-keys/{identity['key_id']}")
                self._check_refused(old)
                assert still_open(streams, AFTERMATH) == set()
            self.revoked_keys.append(old)

    def drain(self):
        node, database = self._busiest_but_the_database()
        database.ctl("node", "drain", node.id)
        database.ctl("node", "uncordon", node.id)

    def fail_over(self):
        heir, database = self._busiest_but_the_database()
        if self.rack.describe()["database"]["standby_node"] != heir.id:
            heir.ctl("node", "standby")
        wait_for(lambda: self.rack.describe()["database"]["standby_state"] == "in_sync", "the standby", timeout=120)
        time.sleep(2)  # Each node looks at the database once a second.
        database.power_off()
        heir.ctl("node", "promote")
        self._fence(database, heir)
        database.start()
        self.rack.bring_back(database, heir)
