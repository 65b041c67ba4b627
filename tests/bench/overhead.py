"""What the node itself adds to a create and a command: its trips to the database, and its time beside a release's."""

import random
import statistics

from tests.bench.probes import own_share
from tests.harness import inside
from tests.harness.client import Client, Sandbox
from tests.harness.metrics import counting_round_trips
from tests.harness.tokens import visit
from tests.harness.workspace import EVERYWHERE, Files, serve_ports

BASELINE = "deef50d"
WARM_UP = 12  # Each connection to the database prepares and plans its statements anew.
COUNTED = 9


def stages(response):
    entries = (entry.partition(";dur=") for entry in response.headers["Server-Timing"].split(", "))
    return {name: float(value) for name, _, value in entries}


def warm_create(api, **fields):
    """The sandbox, and the stages."""
    response = api.request("POST", "/v1/sandboxes", {"template": "seed", **fields}, headers={"Prefer": "wait=600"})
    assert response.json()["operation"]["state"] == "succeeded", response.text
    assert "vmm" not in stages(response), "the pool was empty"
    return Sandbox(api, response.json()["sandbox_id"]), stages(response)


def command(sandbox):
    body, headers = {"command": ["echo", "hello"]}, {"Accept": "text/event-stream"}
    response = sandbox.api.request("POST", f"{sandbox.path}/commands", body, headers=headers)
    assert "process_exited" in response.text, response.text
    return stages(response)


def round_trips(node, admin):
    """For each request, the median count and the most that it may be. Each follows another of its kind."""
    api = admin.new_tenant()
    box = api.create()
    serve_ports(box)
    token = api.call("POST", f"{box.path}/ports/{EVERYWHERE}/open")["exposure"]["token"]
    ways = {
        "Warm create": (lambda: warm_create(api), 1),
        "Warm create with variables": (lambda: warm_create(api, env={"OWNER": "me"}), 1),
        "Warm create through E2B": (lambda: api.call("POST", "/sandboxes", {"templateID": "seed"}, status=201), 1),
        "Command": (lambda: command(box), 1),
        "Small download": (lambda: Files(box).download("/etc/passwd"), 0),
        "Small upload": (lambda: Files(box).upload("small", bytes(1024)), 0),
        "Small write with an Idempotency-Key": (lambda: Files(box).write("small", bytes(1024)), 0),
        "Request to a port": (lambda: visit(box, EVERYWHERE, token).raise_for_status(), 0),
    }
    for name, (way, most) in ways.items():
        counts = []
        for _ in range(COUNTED):
            inside.stocked(node)
            way()
            with counting_round_trips(admin) as counted:
                way()
            counts += counted
            for each in set(api.sandbox_ids()) - {box.id}:
                Sandbox(api, each).delete()
        yield name, statistics.median(counts), most
    api.delete_all()


def shares(nodes, rounds):
    """For a warm create and for a command, the median of each node's own milliseconds. The nodes take turns."""
    boxes = [Client(node, node.admin_key).new_tenant().create() for node in nodes]
    samples = {"Warm create": [[] for _ in nodes], "Command": [[] for _ in nodes]}
    dice = random.Random(0)

    for _ in range(WARM_UP + rounds):
        for index in dice.sample(range(len(nodes)), len(nodes)):
            inside.stocked(nodes[index])
            made, taken = warm_create(boxes[index].api)
            made.delete()
            inside.stocked(nodes[index])
            samples["Warm create"][index].append(own_share(taken))
            samples["Command"][index].append(own_share(command(boxes[index])))
    return {name: [statistics.median(each[WARM_UP:]) for each in by_node] for name, by_node in samples.items()}
