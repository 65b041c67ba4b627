"""Makes rows that have only the columns that a test cares about spelled out."""

from functools import cached_property

SHAPE = {"vcpu": 1, "memory_mib": 512, "disk_mib": 1000}
LONG_AGO = "2020-01-01 00:00:00+00"


class Rows:
    """Each method returns the new row's ID."""

    def __init__(self, server, db):
        self.server, self.db = server, db
        self.count = 0

    def insert(self, table, **columns):
        places = ", ".join(f"${number + 1}" for number in range(len(columns)))
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({places}) RETURNING *"
        return self.db.row(statement, *columns.values()).get("id")

    def new_id(self):
        """IDs rise with each call, as they do with time."""
        self.count += 1
        return f"01900000-0000-7000-8000-{self.count:012x}"

    def with_id(self, table, defaults, columns):
        return self.insert(table, **{"id": self.new_id()} | defaults | columns)

    def get(self, table, id, *columns):
        """The row, or the value of one column, or a tuple of several."""
        row = self.db.row(f"SELECT * FROM {table} WHERE id = $1", id)
        values = tuple(row[name] for name in columns)
        return row if not columns else values if len(columns) > 1 else values[0]

    def set(self, table, id, **columns):
        changes = ", ".join(f"{name} = ${number + 2}" for number, name in enumerate(columns))
        self.db.row(f"UPDATE {table} SET {changes} WHERE id = $1 RETURNING id", id, *columns.values())

    @cached_property
    def tenant(self):
        """The organization of every row that names no other."""
        return self.organization()

    def organization(self, **columns):
        return self.with_id("organizations", {"name": self.new_id()}, columns)

    def node(self, alive=True, **columns):
        defaults = {"vcpu": 8, "memory_mib": 8192, "disk_mib": 100_000, "ready": True, "driver": "firecracker"}
        node = self.with_id("nodes", defaults | {"cpu": "model", "address": "node.test"}, columns)
        if alive:
            # Spelled as the released workers do, whose lock must go on counting.
            worker = self.server.connect("space-worker")
            worker.run("SELECT pg_advisory_lock(1, lock_key) FROM nodes WHERE id = $1", node)
        return node

    def sandbox(self, node, state="running", **columns):
        defaults = {"organization_id": self.tenant, "node_id": node, "state": state, "template": "seed"}
        defaults |= {"template_digest": "digest", "default_user": "user", "max_processes": 100} | SHAPE
        defaults |= {name: {} for name in ("metadata", "env", "auto_lifecycle", "requested")}
        return self.with_id("sandboxes", defaults, columns)

    def operation(self, sandbox, verb, **columns):
        defaults = {"organization_id": self.tenant, "sandbox_id": sandbox, "verb": verb, "reason": "requested"}
        return self.with_id("operations", defaults, columns)

    def finish(self, operation, state="succeeded"):
        self.set("operations", operation, state=state, completed_at="now")

    def snapshot(self, node, sandbox=None, stored=False, **columns):
        defaults = {"node_id": node, "sandbox_id": sandbox, "ready": True, "template_digest": "digest"} | SHAPE
        defaults |= {"driver": "firecracker", "kit": "kit", "cpu": "model", "stored_at": "now" if stored else None}
        return self.with_id("snapshots", defaults, columns)

    def capture(self, node, **columns):
        id = self.new_id()
        return self.snapshot(node, id, id=id, **columns)

    def suspended(self, node, stored=False, **columns):
        """A sandbox, with the snapshot that it is suspended in."""
        sandbox = self.sandbox(node, "suspended", **columns)
        self.set("sandboxes", sandbox, snapshot_id=self.snapshot(node, sandbox, stored))
        return sandbox

    def spare(self, node, **columns):
        defaults = {"node_id": node, "stage": "active", "snapshot_id": self.new_id(), "template_digest": "digest"}
        return self.with_id("spares", defaults | SHAPE | {"driver": "firecracker", "kit": "kit"}, columns)

    def volume(self, node, **columns):
        return self.with_id("volumes", {"organization_id": self.tenant, "node_id": node, "size_mib": 100}, columns)

    def session(self, sandbox, **columns):
        defaults = {"sandbox_id": sandbox, "kind": "exec", "state": "open"}
        return self.with_id("sessions", defaults | {"token_hash": "hash", "token_expires_at": "now"}, columns)

    def build(self, name="built", **columns):
        template = self.with_id("custom_templates", {"organization_id": self.tenant, "name": name}, {})
        defaults = {"template_id": template, "organization_id": self.tenant, "state": "building"}
        return self.with_id("builds", defaults | {"tags": ["latest"], "resources": {}}, columns)

    def parcel(self, node, name, **columns):
        return self.with_id("parcels", {"node_id": node, "name": name, "state": "ready"}, columns)

    def low_pool(self, node):
        self.insert("pool_status", node_id=node, size_mib=1, free_mib=0, reserve_mib=1, is_low=True, held_vms=0)
