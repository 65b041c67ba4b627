"""The heavy things that the API allows, for the benchmark of neighbours.

Each function is given the admin and a new tenant. It makes what its load needs, and returns the load.
"""

import asyncio
import base64
import json
import random
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.harness import builds, inside
from tests.harness.accounts import organization_of
from tests.harness.client import ADMIN, bare, unique
from tests.harness.crowd import PLAIN
from tests.harness.egress import largest_policy

MIB = 2**20
CROWD = 1000
OK, CREATED, ACCEPTED, OVER_LIMIT, BUSY = 200, 201, 202, 429, 503
LOADS = {}

STOPPED_COPIES = """
INSERT INTO sandboxes (id, organization_id, node_id, metadata, env, template, template_digest, default_user,
    auto_lifecycle, requested, vcpu, memory_mib, disk_mib, max_processes, state)
SELECT new_id(), organization_id, node_id, metadata, env, template, template_digest, default_user,
    auto_lifecycle, requested, vcpu, memory_mib, 1, max_processes, 'stopped'
FROM sandboxes, generate_series(1, {count}) WHERE id = '{model}'
"""


def copy_as_stopped(model, count):
    inside.sql(model.api.node, STOPPED_COPIES.format(model=model.uuid, count=count))


def forget_stopped(tenant):
    organization = bare(organization_of(tenant))
    inside.sql(tenant.node, f"DELETE FROM sandboxes WHERE organization_id = '{organization}' AND state = 'stopped'")


class Connection:
    """A client that costs little, since it shares the processors with the node."""

    def __init__(self):
        self.reader = self.writer = None

    async def send(self, method, path, key, data=b"", *, accept="application/json"):
        """Returns the status and the head of the answer."""
        if not self.writer:
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", PLAIN, limit=MIB)
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: node\r\nAuthorization: Bearer {key}\r\nAccept: {accept}\r\n"
            f"Idempotency-Key: {unique('bench')}\r\nPrefer: wait=60\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        )
        self.writer.writelines([head.encode(), data] if data else [head.encode()])
        answer = (await self.reader.readuntil(b"\r\n\r\n")).lower()
        return int(answer.split()[1]), answer

    async def call(self, method, path, key, data=b"", *, expect=(OK,)):
        status, head = await self.send(method, path, key, data)
        length = re.search(rb"content-length: (\d+)", head)
        body = await self.reader.readexactly(int(length[1]))
        assert status in expect, f"{method} {path}: {status} {body[:300]!r}"
        if b"connection: close" in head:
            self.writer.close()
            self.writer = None
        return body


@dataclass
class Load:
    round: Callable[[Connection], Awaitable]  # Each connection repeats it.
    connections: int = 1
    least_rounds: int = 1
    clean_up: Callable[[], object] = lambda: None


def load(name):
    return lambda prepare: LOADS.setdefault(name, prepare)


def encode(**body):
    return json.dumps(body).encode()


def repeating(method, path, key, data=b"", *, expect=(OK,), **fields):
    return Load(lambda connection: connection.call(method, path, key, data, expect=expect), **fields)


@load(f"{CROWD} connections")
def many_connections(_, tenant):
    return repeating("GET", tenant.create().path, tenant.key, connections=CROWD, least_rounds=CROWD)


@load("the same, over its rate")
def over_its_rate(admin, tenant):
    path, limits = tenant.create().path, f"{ADMIN}/organizations/{organization_of(tenant)}/limits"
    admin.call("PUT", limits, {"requests_per_second": 100})
    return repeating(
        "GET",
        path,
        tenant.key,
        expect=(OK, OVER_LIMIT),
        connections=CROWD,
        clean_up=lambda: admin.call("PUT", limits, {}),
    )


@load("the same, with an unknown key")
def unknown_key(*_):
    return repeating("GET", "/v1/whoami", "e2b_" + "0" * 40, expect=(401, BUSY), connections=CROWD)


@load("8300 idle connections")
def idle_connections(_, tenant):
    held = []

    async def open_another(_):
        if len(held) == 8300:
            await asyncio.sleep(1)
            return
        held.append(Connection())
        await held[-1].call("GET", "/v1/whoami", tenant.key)

    return Load(open_another, least_rounds=8300)


@load("lists of templates with full policies")
def list_templates(_, tenant):
    for _ in range(20):
        tenant.call("POST", "/v1/templates", {"name": unique("t"), "network_policy": largest_policy()}, status=CREATED)
    return repeating("GET", "/v1/templates?limit=1000", tenant.key)


@load("new templates with full policies")
def create_templates(_, tenant):
    data = encode(name="large", network_policy=largest_policy())

    async def create_and_delete(connection):
        await connection.call("POST", "/v1/templates", tenant.key, data, expect=(CREATED,))
        await connection.call("DELETE", "/v1/templates/large", tenant.key)

    # The client is killed with a request in flight, so the template may or may not be there.
    return Load(create_and_delete, clean_up=lambda: tenant.request("DELETE", "/v1/templates/large"))


@load("changes of a full policy")
def change_policy(_, tenant):
    data = encode(network_policy={"mode": "set", "policy": largest_policy()})
    return repeating("PATCH", tenant.create().path, tenant.key, data, expect=(ACCEPTED, OVER_LIMIT))


@load("reads of a full policy")
def read_policy(_, tenant):
    path = tenant.create(network_policy=largest_policy()).path

    async def read_both(connection):
        await connection.call("GET", path, tenant.key)
        await connection.call("GET", f"{path}/network-policy", tenant.key)

    return Load(read_both)


@load("new sandboxes with full policies")
def create_sandboxes(_, tenant):
    data = encode(template="seed", network_policy=largest_policy())

    async def create_and_delete(connection):
        handle = json.loads(await connection.call("POST", "/v1/sandboxes", tenant.key, data, expect=(ACCEPTED,)))
        await connection.call("DELETE", f"/v1/sandboxes/{handle['sandbox_id']}", tenant.key, expect=(ACCEPTED,))

    return Load(create_and_delete)


@load("lists of 1000 sandboxes with metadata")
def list_sandboxes(_, tenant):
    model = tenant.create(metadata={f"key{n}": "x" * 1000 for n in range(15)})
    copy_as_stopped(model, 999)
    return repeating("GET", "/v1/sandboxes?limit=1000", tenant.key, clean_up=lambda: forget_stopped(tenant))


@load("files:write of 16 MiB")
def write_files(_, tenant):
    data = encode(path="large", data_base64=base64.b64encode(random.Random(1).randbytes(16 * MIB)).decode())
    return repeating("POST", f"{tenant.create().path}/files:write", tenant.key, data)


@load("files:list of 9000 entries")
def list_files(_, tenant):
    sandbox = tenant.create()
    sandbox.sh("mkdir /tmp/many && cd /tmp/many && seq 9000 | xargs touch")
    return repeating("POST", f"{sandbox.path}/files:list", tenant.key, encode(path="/tmp/many"))


@load("uploads and downloads")
def transfer_files(_, tenant):
    path, data = tenant.create().path, bytes(16 * MIB)

    async def there_and_back(connection):
        await connection.call("PUT", f"{path}/files:upload?path=large", tenant.key, data)
        await connection.call("GET", f"{path}/files:download?path=large", tenant.key)

    return Load(there_and_back)


@load("the output of yes")
def endless_output(_, tenant):
    path = f"{tenant.create().path}/commands"

    async def read_some(connection):
        if not connection.reader:
            status, _ = await connection.send(
                "POST", path, tenant.key, encode(command=["yes"]), accept="text/event-stream"
            )
            assert status == CREATED
        await connection.reader.readexactly(MIB)

    return Load(read_some)


@load("commands with 100 KB of arguments")
def large_commands(_, tenant):
    data = encode(command=["echo", *["x" * 1000] * 100])
    return repeating("POST", f"{tenant.create().path}/commands", tenant.key, data, expect=(CREATED, OVER_LIMIT))


@load("128 connections to a guest's port")
def port_requests(_, tenant):
    sandbox = tenant.create()
    sandbox.spawn("cd /tmp && exec python3 -u -m http.server 8000", through="stdout")
    opened = tenant.call("POST", f"{sandbox.path}/ports/8000/open", {})["exposure"]
    path = urlsplit(opened["path_url"]).path
    return repeating("GET", path, opened["token"], expect=(OK, OVER_LIMIT, 502, BUSY), connections=128)


@load("checkpoints")
def checkpoints(_, tenant):
    return repeating(
        "POST", f"{tenant.create().path}:checkpoint", tenant.key, encode(), expect=(ACCEPTED, 412, OVER_LIMIT)
    )


@load("builds of an 800 KB Dockerfile")
def large_dockerfiles(_, tenant):
    data = encode(dockerfile="FROM template://missing\n" + f"RUN echo {'x' * 8000}\n" * 100)
    return repeating("POST", "/v1/templates/large/builds", tenant.key, data, expect=(ACCEPTED, OVER_LIMIT))


@load("12 builds that never end")
def endless_builds(_, tenant):
    started = [builds.start(tenant, "endless", recipe=builds.recipe("seed", "sleep 3600")) for _ in range(12)]
    return repeating("GET", started[-1].path, tenant.key)


# The uploads stay in the pool, so they are paced and come last.
@load("uploads for builds")
def upload_blobs(_, tenant):
    data = random.Random(1).randbytes(32 * MIB)

    async def upload(connection):
        await connection.call("PUT", "/v1/blobs", tenant.key, data, expect=(CREATED,))
        await asyncio.sleep(0.25)

    return Load(upload)
