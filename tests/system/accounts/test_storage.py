"""Whatever an organization stores is charged to it, and at its quota it can store no more."""

import http.client
import random
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.harness import builds, inside, pool
from tests.harness.accounts import set_limits
from tests.harness.client import Client, refused, unique
from tests.harness.egress import allowing
from tests.harness.tokens import e2b_id

pytestmark = pytest.mark.vm

MIB = 2**20
VOLUME_MIB, RECORDS_MIB = 64, 2

# The slack that docs/limits.md states. The pool's is a quarter more than the drive that is written, and some room for
# btrfs's metadata and the guest's own logs. The database's is the quota, one request, and the indexes' new pages.
POOL_SLACK_MIB = VOLUME_MIB * 5 // 4 + 32
DATABASE_SLACK_MIB = RECORDS_MIB + 2 + 2

# Each overwrite spares one block of the last, so btrfs keeps all ten extents.
PIN = "for i in $(seq 10); do dd if=/dev/zero of=/data/file bs=24M count=1 seek=$((i * 4096)) oflag=seek_bytes "
PIN += "conv=notrunc,fsync status=none; done; cksum /data/file"


def used(api):
    return api.get("/v1/limits")["used"]


def over(response, quota="storage_mib"):
    refused(response, 429, "quota_exceeded", quota=quota)


def status_for_headers(api, path, size):
    """Declares a body and sends none of it. One of up to 2 MiB would be awaited, to keep the connection."""
    with closing(http.client.HTTPConnection(urlsplit(api.node.url).netloc, timeout=api.node.patience)) as connection:
        connection.request("PUT", path, headers={"Authorization": f"Bearer {api.key}", "Content-Length": str(size)})
        return connection.getresponse().status


def noise(seed, size):
    return random.Random(seed).randbytes(size // 2).hex()


def large_policy(seed):
    return allowing(*(f"{noise(f'{seed} {number}', 60)}.test" for number in range(4096)))


def database_mib(node):
    return int(inside.sql(node, "SELECT pg_database_size('space')")) / MIB


def test_at_its_quota_an_organization_stores_no_more_and_loses_nothing(node, admin, api):
    sandbox = api.create(volume_mounts=[{"size_mib": VOLUME_MIB, "mount": "/data"}])
    plain, e2b = api.create(), Client(node, None)
    (volume,) = api.get("/v1/volumes")["volumes"]

    def e2b_request(method, path, body=None):
        return e2b.request(method, path, body, headers={"X-API-Key": api.key})

    template = e2b_request("POST", "/v3/templates", {"name": "offered"}).json()["templateID"]
    set_limits(admin, api, storage_mib=used(api)["storage_mib"], records_mib=RECORDS_MIB)
    inside.stocked(node)
    free, database = pool.free_mib(node), database_mib(node)

    checksum = sandbox.sh(PIN)
    for method, path, body in [
        ("POST", "/v1/sandboxes", {"template": "seed"}),
        ("POST", "/v1/sandboxes:batch_create", {"sandboxes": [{"template": "seed"}]}),
        ("POST", f"{plain.path}:fork", {}),
        ("POST", f"{plain.path}:checkpoint", {}),
        ("POST", f"{plain.path}:checkpoint", {"snapshot_type": "disk"}),
        ("POST", f"{plain.path}:grow_disk", {"disk_mib": 4097}),
        ("POST", "/v1/volumes", {"size_mib": 64}),
        ("PATCH", f"/v1/volumes/{volume['volume_id']}", {"size_mib": VOLUME_MIB + 1}),
        ("POST", "/v1/templates/built/builds", {"dockerfile": "FROM template://seed"}),
    ]:
        over(api.request(method, path, body))
    for path, body in [(f"/sandboxes/{e2b_id(plain)}/snapshots", {}), ("/v3/templates", {"name": "built"})]:
        assert e2b_request("POST", path, body).status_code == 429, path

    offer = e2b_request("GET", f"/templates/{template}/files/hash").json()["url"]
    assert [status_for_headers(api, path, 4 * MIB) for path in ("/v1/blobs", urlsplit(offer).path)] == [429, 429]
    over(api.request("PUT", "/v1/blobs", data=iter([b"of no declared size"])))

    # The worker begins periodic checkpoints by itself, and this makes one due at once.
    inside.sql(
        node,
        f"""UPDATE sandboxes SET checkpoint_policy = '{{"interval_seconds": 3600, "keep": 9, "type": "full"}}',
            checkpoint_at = now(), idle_check_at = now() WHERE id = '{plain.uuid}'; NOTIFY idle_changed""",
    )
    reason = f"SELECT failure_reason FROM checkpoints WHERE sandbox_id = '{plain.uuid}'"
    assert "quota" in api.wait_for(lambda: inside.sql(node, reason), "the periodic checkpoint to fail")

    for seed in range(20):
        answer = api.request("POST", "/v1/templates", {"name": unique("large"), "network_policy": large_policy(seed)})
    over(answer, "records_mib")
    for answer in (
        api.request("PATCH", plain.path, {"network_policy": {"mode": "set", "policy": large_policy("patch")}}),
        api.request("PATCH", "/v1/templates/offered", {"network_policy": large_policy("patch")}),
        api.request("POST", "/v1/credential-references", {"secret": noise(0, 64)}),
        plain.try_command(["echo", noise(0, 100_000)]),
    ):
        over(answer, "records_mib")

    assert database_mib(node) - database <= DATABASE_SLACK_MIB
    api.wait_for(lambda: free - pool.free_mib(node) <= POOL_SLACK_MIB, "the drive to be compacted")

    # A suspend is never refused. It takes the organization past its quota, where it can still wake and read.
    sandbox.act("suspend")
    saved = api.wait_for(lambda: used(api)["storage"]["saved_memory_mib"], "the saved memory to be charged")
    assert free - pool.free_mib(node) <= POOL_SLACK_MIB + saved
    sandbox.act("wake")
    assert sandbox.sh("sync; echo 3 >/proc/sys/vm/drop_caches; cksum /data/file", user="root") == checksum


def test_checkpoints_are_charged_once_for_what_they_hold(api, sandbox):
    def charged():
        return used(api)["storage"]["checkpoints_mib"]

    sandbox.sh("head -c 32M /dev/zero >data")
    first = sandbox.checkpoint(snapshot_type="disk")
    alone = charged()
    sandbox.checkpoint(snapshot_type="disk")
    assert 32 <= alone <= charged() < alone + 16
    assert used(api)["storage_mib"] == 4096 + charged()

    api.call("DELETE", f"{sandbox.path}/snapshots/{first}")
    settled = f"SELECT due_at IS NULL FROM storage_charges WHERE sandbox_id = '{sandbox.uuid}'"
    api.wait_for(lambda: inside.sql(api.node, settled) == "t", "the second to be measured again")
    assert 32 <= charged() < alone + 16

    sandbox.delete()
    api.wait_for(lambda: used(api)["storage_mib"] == 0, "the charges to end")


def test_uploads_are_charged_listed_and_deleted(node, admin, api):
    set_limits(admin, api, storage_mib=10)
    digest = builds.upload(api, bytes(3 * MIB))
    builds.upload(api, bytes(3 * MIB))
    builds.upload(api, iter([b"a" * MIB] * 7))
    chunked, upload = api.items("/v1/blobs")
    assert (upload["blob_sha256"], upload["state"], upload["size_bytes"]) == (digest, "ready", 3 * MIB)
    assert used(api)["storage"]["uploads_mib"] == 10

    path = f"/v1/blobs/{chunked['id']}"
    refused(admin.new_tenant().request("DELETE", path), 404)
    api.call("DELETE", path)
    assert (api.items("/v1/blobs"), used(api)["storage_mib"]) == ([upload], 3)
    api.wait_for(lambda: not inside.exists(node, f"{inside.POOL}/blobs/{chunked['id']}"), "its file to go")

    assert status_for_headers(api, "/v1/blobs", 7 * MIB + 1) == 429
    set_limits(admin, api)
    assert [status_for_headers(api, "/v1/blobs", gib << 30) for gib in (64, 640)] == [503, 413]
    assert used(api)["storage_mib"] == 3


def test_with_no_quota_the_last_disks_are_left_to_the_others(admin, api):
    status = admin.node_status()
    left = status["capacity"]["disk_mib"] - status["allocated"]["disk_mib"]
    volume = api.call("POST", "/v1/volumes", {"size_mib": left * 7 // 8}, status=202)["target_id"]
    try:
        refused(api.try_create(), 503, "capacity_unavailable", reason="storage_share")
        neighbour = admin.new_tenant()
        other = neighbour.call("POST", "/v1/volumes", {"size_mib": 4096}, status=202)["target_id"]
        neighbour.call("DELETE", f"/v1/volumes/{other}", status=202)
    finally:
        api.call("DELETE", f"/v1/volumes/{volume}", status=202)


@pytest.mark.slow
def test_with_no_quota_the_last_of_the_pool_is_left_to_the_others(node, admin, api):
    half_gib, stranger = pool.free_mib(node) // 2048, admin.new_tenant()
    hog, neighbour = api.create(volume_mounts=[{"size_mib": half_gib * 1024, "mount": "/data"}]), stranger.create()
    (volume,) = api.get("/v1/volumes")["volumes"]

    # An emulated guest would take too long to write this much.
    node.run(f"fallocate -l {half_gib}G {inside.POOL}/volumes/{volume['volume_id']}/ballast")
    with pool.restored(node):
        pool.leave(node, pool.reserve_mib(node) + 2048)
        writer = hog.spawn("until [ -e /dev/shm/stop ]; do head -c 4M /dev/zero >file; sync; sleep 0.2; done")
        api.wait_for(lambda: hog.get()["state_reason"] == "storage_full", "the writer to be held")
        refused(api.try_create(), 503, "capacity_unavailable", reason="storage_share")
        assert status_for_headers(api, "/v1/blobs", 4 * MIB) == 503

        assert neighbour.sh("head -c 16M /dev/zero >file && sync && echo written") == "written"
        neighbour.checkpoint(snapshot_type="disk")
        stranger.create()

    api.wait_for(lambda: hog.get()["state_reason"] != "storage_full", "the writer to be released")
    hog.sh("touch /dev/shm/stop")
    assert writer.collect().code == 0
    hog.delete()
    api.call("DELETE", f"/v1/volumes/{volume['volume_id']}", status=202)
    stranger.delete_all()
