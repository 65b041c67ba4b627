"""What an input of ten times the usual size costs, in time and in the daemons' memory."""

import base64
import json
import random
import statistics
import time
from typing import NamedTuple

from tests.bench.heavy import MIB, copy_as_stopped, forget_stopped
from tests.harness import inside
from tests.harness.bounded import agent_key
from tests.harness.client import Client, unique, unknown_id
from tests.harness.egress import allowing, new_credential, requests_to

FACTOR = 10
NOISE_MIB = 1  # Added to each growth, since a cost that is exactly in step would pass or miss by a few pages.
INPUTS = {}


class Cost(NamedTuple):
    milliseconds: float
    mib: float


def sized(name, usual):
    """The function is given a tenant, its sandbox and a size. It makes what it needs, and returns what is timed."""
    return lambda prepare: INPUTS.setdefault(name, (usual, prepare))


def sending(api, method, path, body, status):
    """The body is encoded beforehand, and the answer is not decoded."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def send():
        response = api.request(method, path, data=data, headers={"Content-Type": "application/json"})
        assert response.status_code == status, response.text[:500]

    return send


def setting_policy(sandbox, rules):
    change = {"mode": "set", "policy": allowing(*rules)}
    return lambda: sandbox.patch(network_policy=change)


@sized("rules in a policy", 400)
def host_rules(_, sandbox, count):
    return setting_policy(sandbox, [f"host{n}.test" for n in range(count)])


@sized("rules under as many in a ceiling", 400)
def ceiling_rules(api, _, count):
    rules = [f"host{n}.test" for n in range(count)]
    agent = agent_key(Client(api.node, api.node.admin_key), api, network=allowing(*rules))
    return setting_policy(agent.create(), rules)


@sized("rules by path", 25)
def path_rules(_, sandbox, count):
    return setting_policy(sandbox, [requests_to("api.test", "GET", path=f"/{n}/*/**") for n in range(count)])


@sized("variables of a command", 25)
def variables(_, sandbox, count):
    env = {f"V{n}": "x" * 200 for n in range(count)}
    return lambda: sandbox.sh(["true"], env=env)


@sized("arguments of a command", 400)
def arguments(_, sandbox, count):
    return lambda: sandbox.sh(["true", *["x" * 50] * count])


@sized("MiB in files:write", 1)
def file_in_json(api, sandbox, mib):
    body = {"path": "/dev/shm/file", "data_base64": base64.b64encode(random.Random(1).randbytes(mib * MIB)).decode()}
    return sending(api, "POST", f"{sandbox.path}/files:write", body, 200)


@sized("entries in files:list", 900)
def directory(api, sandbox, count):
    sandbox.sh(f"mkdir /tmp/{count} && cd /tmp/{count} && seq {count} | xargs touch")
    return sending(api, "POST", f"{sandbox.path}/files:list", {"path": f"/tmp/{count}"}, 200)


@sized("MiB in an upload for builds", 8)
def upload(api, _, mib):
    return sending(api, "PUT", "/v1/blobs", random.Random(1).randbytes(mib * MIB), 201)


@sized("steps in a Dockerfile", 100)
def dockerfile(api, _, count):
    text = "FROM template://missing\n" + "".join(f"RUN echo {n}\n" for n in range(count))
    return sending(api, "POST", f"/v1/templates/{unique('steps')}/builds", {"dockerfile": text}, 202)


@sized("sandboxes in a list", 100)
def sandboxes(api, sandbox, count):
    copy_as_stopped(sandbox, count - 1)
    return sending(api, "GET", "/v1/sandboxes?limit=1000", b"", 200)


@sized("secrets in a list", 100)
def secrets(api, _, count):
    for n in range(count):
        new_credential(api, f"the secret number {n}")
    return sending(api, "GET", "/v1/credential-references?limit=1000", b"", 200)


@sized("deletes in a batch", 100)
def deletes(api, _, count):
    ids = [unknown_id("sbx") for _ in range(count)]
    return sending(api, "POST", "/v1/sandboxes:batch_delete", {"sandbox_ids": ids}, 202)


def cost_of(admin, prepare, size, rounds):
    node, api = admin.node, admin.new_tenant()
    sandbox = api.create()
    work = prepare(api, sandbox, size)

    # A new process has no freed memory in which the work could hide.
    node.run("systemctl reset-failed space-api; systemctl restart space-api")
    sandbox.sh("true")
    inside.stocked(node)

    times = []
    with inside.memory_growth(node) as growth:
        for _ in range(rounds):
            began = time.perf_counter()
            work()
            times.append((time.perf_counter() - began) * 1000)

    forget_stopped(api)
    api.delete_all()
    return Cost(statistics.median(times), sum(growth.values()) + NOISE_MIB)


def measure(admin, rounds):
    """Yields the name of each input, with its cost at the usual size and at ten times that."""
    for name, (usual, prepare) in INPUTS.items():
        yield f"{usual} {name}", *(cost_of(admin, prepare, size, rounds) for size in (usual, FACTOR * usual))
