"""Container nodes on a switch of the test's own, which has the store and leads nowhere."""

import contextlib
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema

from tests.harness import inside
from tests.harness.appliance import SCHEMAS
from tests.harness.client import ADMIN, Client
from tests.harness.internet import entered, feed
from tests.harness.lan import own_network
from tests.harness.managed import ManagedServer
from tests.harness.node import Node
from tests.harness.spacectl import Spacectl
from tests.harness.store import Store
from tests.harness.wait import parallel, wait_for

RACK = f"{ADMIN}/rack"
STATE_SIZE = "3G"


class Switch:
    address = "203.0.113.254"

    def __init__(self):
        self.running, self._names = set(), {}

    def __enter__(self):
        with own_network():
            self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        # Without a MAC address of its own a bridge takes a port's, and replugging one node cuts all off from the store.
        self.ip("link set lo up", "link add switch address 02:00:00:00:00:fe type bridge", "link set switch up")
        self.ip(f"address add {self.address}/24 dev switch")
        return self

    def __exit__(self, *_):
        os.close(self._namespace)

    def inside(self):
        return entered(f"/proc/self/fd/{self._namespace}")

    def ip(self, *lines):
        with self.inside():
            feed("ip -batch -", "\n".join(lines))

    def publish(self, name, *addresses):
        """The nodes' /etc/hosts stand in for DNS. With no address, the name has no answer."""
        self._names[name] = addresses
        for node in [*self.running]:
            self.tell_names(node)

    def tell_names(self, node):
        lines = "".join(f"{each} {name} # switch\n" for name, addresses in self._names.items() for each in addresses)
        if self._names:
            node.run("""echo "$(grep -v '# switch' /etc/hosts; cat)" >/etc/hosts""", input=lines)


class Member(Node):
    """Its state is a small file system of its own, as on the appliance, so that it can fill up."""

    def __init__(self, switch, number):
        super().__init__()
        self.switch, self.address = switch, f"203.0.113.{number}"
        self._mac, self._boots = f"02:00:00:00:00:{number:02x}", 0
        self._name_on_switch = f"node{number}"
        self.state = self._directory / "container/state"
        self.id = None

    def __enter__(self):
        self.state.mkdir(parents=True)
        image = self._directory / "state.img"
        subprocess.run(
            ["mkfs.ext4", "-q", "-m", "0", "-E", "assume_storage_prezeroed=1", image, STATE_SIZE],
            check=True,
            capture_output=True,
        )
        subprocess.run(["mount", "-o", "loop", image, self.state], check=True)
        return super().__enter__()

    def destroy(self):
        self.power_off()
        subprocess.run(["umount", "--lazy", self.state], check=True)
        super().destroy()

    @property
    def _port(self):
        return f"{self._name_on_switch}-{self._boots}"

    def start(self):
        """A member is not ready without its network, so that is plugged in while it boots."""
        with ThreadPoolExecutor(1) as pool:
            started = pool.submit(super().start)
            wait_for(lambda: started.done() or self._call("leader").returncode == 0, "the boot", timeout=self.patience)
            if started.done():
                started.result()
            self._boots += 1
            peer = f"peer name rack0 address {self._mac} netns {self.root.parent / 'ns/net'}"
            self.switch.ip(f"link add {self._port} type veth {peer}", f"link set {self._port} master switch up")
            with entered(self.root.parent / "ns/net"):
                feed("ip -batch -", f"address add {self.address}/24 dev rack0\nlink set rack0 up")
            self.switch.running.add(self)
            self.switch.tell_names(self)
            started.result()

    def stop(self):
        self.switch.running.discard(self)
        super().stop()

    def power_off(self):
        self.switch.running.discard(self)
        self._script("stop", STOP_SECONDS="0")

    @contextlib.contextmanager
    def cut_off(self):
        """Its packets vanish, and its link stays up."""
        self.switch.ip(f"link set {self._port} nomaster")
        try:
            yield
        finally:
            self.switch.ip(f"link set {self._port} master switch")

    def use_key(self, key):
        (self._directory / "container/admin-key").write_text(key)

    def spacectl_as(self, key):
        return Spacectl(self.spacectl, self.url, key, timeout=600)

    def ctl(self, *arguments, **options):
        return self.spacectl_as(self.admin_key).with_passphrase(Rack.passphrase).text(*arguments, **options)

    def refusal(self, *arguments, **options):
        return self.spacectl_as(self.admin_key).failure(*arguments, **options)

    @property
    def admin(self):
        return Client(self, self.admin_key)

    def vms(self):
        """The UUIDs of the machines that have a VM."""
        return set(inside.output(self, f"cd {inside.VM_CGROUPS}; grep -ls . vm-*/cgroup.procs | cut -c4-39").split())

    def pool(self, area):
        return set(inside.output(self, f"ls {inside.POOL}/{area}").split())


class Rack:
    passphrase = "the rack's passphrase"

    def __init__(self, directory, count=3):
        """The directory is the store's. With None there is no store."""
        self._directory, self._count = directory, count
        self.managed = None

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.switch = stack.enter_context(Switch())
            self.store = self._directory and stack.enter_context(Store(self.switch, self._directory))
            self.nodes = parallel(lambda n: stack.enter_context(Member(self.switch, n + 1)), range(self._count))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def found(self):
        first = self.nodes[0]
        first.ctl("rack", "init")
        first.id = first.admin.insist("GET", RACK)["answered_by"]
        self.await_states({first: "ready"})

    def use_store(self):
        self.nodes[0].ctl("rack", "store", self.store.url, self.store.access_key, input=self.store.secret_key)

    def move_to_managed_server(self):
        server = self.managed = self._stack.enter_context(ManagedServer(self.switch))
        login = ("--ca", str(server.bundle()), "--user", server.user)
        self.nodes[0].ctl("rack", "database", server.name, *login, input=server.password)
        self.await_states(dict.fromkeys(self.nodes, "ready"))

    def await_joined(self, node):
        node.use_key(self.nodes[0].admin_key)
        find = lambda: [each["id"] for each in self.describe()["nodes"] if each["address"] == node.address]  # noqa: E731
        (node.id,) = wait_for(find, "the node to join", timeout=node.patience, interval=0.5)
        self.await_states({node: "ready"})
        node.wait_ready()

    def join(self, node):
        node.ctl("node", "join", self.nodes[0].ctl("rack", "token"))
        self.await_joined(node)

    def describe(self, through=None):
        described = (through or self.nodes[0]).admin.insist("GET", RACK)
        jsonschema.validate(described, {"$ref": "#/components/schemas/Rack", "components": {"schemas": SCHEMAS}})
        return described

    def record(self, node, through=None):
        return next(each for each in self.describe(through)["nodes"] if each["id"] == node.id)

    def await_states(self, wanted, through=None):
        def states():
            found = {each["id"]: each["state"] for each in self.describe(through)["nodes"]}
            return {node: found.get(node.id) for node in wanted}

        wait_for(states, f"the states {[*wanted.values()]}", until=wanted.__eq__, timeout=180, interval=0.5)

    def by_id(self, node_id):
        return next(node for node in self.nodes if node.id == node_id)

    def home(self, sandbox):
        return self.by_id(sandbox.api.insist("GET", sandbox.path)["node_id"])

    def database_node(self, through=None):
        """On a managed server the first stands in for it, as the node that no fault takes away."""
        return self.nodes[0] if self.managed else self.by_id(self.describe(through)["database"]["primary_node"])

    def rows(self, query, through=None):
        psql = "cd / && runuser -u postgres -- psql -At -v ON_ERROR_STOP=1 -h /run/space/database space"
        statement = f"SELECT coalesce(jsonb_agg(found), '[]') FROM ({query}) AS found"
        return json.loads(inside.output(through or self.nodes[0], psql, input=statement))

    def parcels_in_use(self):
        """Of the snapshots that sandboxes sleep in or came from, base snapshots among them."""
        return self.rows(
            "SELECT id FROM parcels WHERE state = 'ready'"
            " AND name IN (SELECT 'snapshots/' || snapshot_id FROM sandboxes)"
        )

    def bring_back(self, node, through=None):
        """For one that was fenced, once it runs and is connected."""
        self.await_states({node: "cordoned"}, through)
        (through or self.nodes[0]).ctl("node", "uncordon", node.id)

    def give_up_backups(self):
        """Deleting their objects gives the backups up, and frees what they kept."""
        for key in self.store.keys("backups"):
            self.store.remove(key)
        self.nodes[0].ctl("rack", "scrub")
        wait_for(lambda: not self.describe()["kept_backups"], "the scrub to miss them", interval=0.5)
        held = "SELECT id FROM parcels WHERE state IN ('kept', 'lost', 'doomed')"
        wait_for(lambda: not self.rows(held), "their parcels to go", interval=0.5)

    def leftovers(self):
        """What the pools and the store hold, with no sandbox, volume or template of a user's left."""
        spares = {row["id"] for row in self.rows("SELECT id FROM spares")}
        bases = {row["id"] for row in self.rows("SELECT id FROM snapshots WHERE sandbox_id IS NULL")}
        parcels = self.rows("SELECT id, name, state, jsonb_array_length(parts) AS parts FROM parcels")
        shared = [
            each
            for each in parcels
            if each["name"].removeprefix("snapshots/") in bases or not each["name"].startswith("snapshots/")
        ]
        objects = {f"parcels/{each['id']}/{n}" for each in shared for n in range(each["parts"] or 0)}
        found = {
            "parcels": [each for each in parcels if each not in shared or each["state"] in ("uploading", "doomed")],
            "objects": self.store.keys("parcels") - objects,
            "snapshot rows": self.rows("SELECT id FROM snapshots WHERE sandbox_id IS NOT NULL"),
            "operations": self.rows("SELECT id, verb FROM operations WHERE completed_at IS NULL"),
        }
        for node in self.nodes:
            found[f"VMs of {node.address}"] = node.vms() - spares
            found[f"machines of {node.address}"] = node.pool("machines") - spares
            found[f"snapshots of {node.address}"] = node.pool("snapshots") - bases
            found[f"volumes of {node.address}"] = node.pool("volumes")
        return {name: what for name, what in found.items() if what}

    def await_nothing_left(self):
        wait_for(self.leftovers, "the rack to tidy up", until=lambda left: not left, timeout=120, interval=1)


def condition(sandbox, kind):
    record = sandbox.api.insist("GET", sandbox.path)
    return next(each for each in record["conditions"] if each["condition_type"] == kind)


def await_stored(sandbox):
    wait_for(
        lambda: condition(sandbox, "stored")["status"] == "true", "the store to have it", timeout=240, interval=0.3
    )


def through(node, sandbox):
    """The same sandbox, by way of another node's API."""
    return type(sandbox)(Client(node, sandbox.api.key), sandbox.id)
