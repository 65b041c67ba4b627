"""Volumes, disks that grow, and the space of deleted files."""

import pytest
import requests

from tests.harness import inside
from tests.harness.client import refused

pytestmark = pytest.mark.vm


def new_volume(api, **fields):
    operation = api.call("POST", "/v1/volumes", fields, status=202)
    assert (operation["kind"], operation["state"]) == ("create_volume", "succeeded")
    return operation["target_id"]


def mounting(volume, permissions="read_write", path="/data"):
    return {"volume_id": volume, "mount": path, "permissions": permissions}


def content(api, method, volume, path, **options):
    token = api.get(f"/v1/volumes/{volume}")["token"]
    headers = {"Authorization": f"Bearer {token}"}
    return api.request(method, f"/volumecontent/{volume}/file", params={"path": path}, headers=headers, **options)


def size_mib(sandbox, path):
    return int(sandbox.sh(f"df -m --output=size {path} | tail -n1"))


def allocated_mib(node, path):
    return int(inside.output(node, f"du -m {inside.POOL}/{path}").split()[0])


def test_a_volume_outlives_its_sandbox_and_has_one_writer(node, api):
    volume = new_volume(api, type="ebs", size_gib=1)
    first = api.create(volume_mounts=[mounting(volume)])
    assert first.sh("ls -A /data; printf v1 >/data/file") == ""
    described = api.get(f"/v1/volumes/{volume}")
    assert (described["state"], described["sandbox_id"], described["mount"]) == ("attached", first.id, "/data")
    assert first.get()["volume_mounts"][0]["volume_id"] == volume
    refused(api.try_create(volume_mounts=[mounting(volume)]), 409, reason="volume_in_use")
    refused(api.request("DELETE", f"/v1/volumes/{volume}"), 409, reason="volume_in_use")

    first.delete()
    second = api.create(volume_mounts=[mounting(volume, path="/home/user/deep/down")])
    assert second.sh("cat deep/down/file") == "v1"
    for down, up, text in (("suspend", "wake", "a"), ("stop", "start", "b")):
        second.sh(f"printf {text} >>deep/down/file")
        second.act(down)
        second.act(up)
    assert second.sh("cat deep/down/file") == "v1ab"

    reader = api.create(volume_mounts=[mounting(volume, "read_only")])
    assert reader.run("touch /data/new").code != 0
    reader.sh("mount -o remount,rw /data && echo changed >/data/file && sync", user="root")
    second.delete()
    assert content(api, "GET", volume, "/file").text == "v1ab"

    api.call("DELETE", f"/v1/volumes/{volume}", status=202)
    api.wait_for(lambda: not inside.exists(node, f"{inside.POOL}/volumes/{volume}"), "the volume's file to go")


def test_a_full_volume_harms_no_other_and_can_grow(api):
    mounts = [{"size_mib": 64, "mount": "/small"}, {"type": "ebs", "size_gib": 1, "mount": "/large"}]
    sandbox = api.create(volume_mounts=mounts)
    small = sandbox.get()["volume_mounts"][0]["volume_id"]
    assert b"No space left" in sandbox.run("head -c 100M /dev/zero >/small/file").stderr
    assert content(api, "PUT", small, "/more", data=bytes(2**22)).status_code == 507
    sandbox.sh("head -c 1M /dev/zero | tee /large/file >file")

    operation = api.call("PATCH", f"/v1/volumes/{small}", {"size_mib": 256}, status=202)
    assert api.complete({"operation_id": operation["id"]})["kind"] == "update_volume"
    sandbox.sh("head -c 100M /dev/zero >/small/file")
    assert "only grow" in refused(api.request("PATCH", f"/v1/volumes/{small}", {"size_mib": 64}), 400)["message"]


def test_the_contents_are_reached_with_and_without_an_owner(api):
    volume = new_volume(api, size_mib=64, name="notes")
    assert content(api, "PUT", volume, "/a/note", data=b"from outside").status_code == 201
    assert api.sandbox_ids() == []
    assert api.get(f"/v1/volumes/{volume}")["state"] == "available"

    policy = {"wake": {"on": []}, "condition_sets": {}, "stages": []}
    sandbox = api.create(volume_mounts=[{"name": "notes", "mount": "/data"}], auto_lifecycle=policy)
    sandbox.sh("echo ', and inside' >>/data/a/note; ln -s /etc/passwd /data/link")
    assert content(api, "GET", volume, "/a/note").text == "from outside, and inside\n"
    assert content(api, "GET", volume, "/link").status_code == 404
    assert content(api, "GET", volume, "/../../etc/passwd").status_code == 404

    sandbox.act("suspend")
    assert content(api, "GET", volume, "/a/note").text == "from outside, and inside\n"
    assert content(api, "PUT", volume, "/other", data=b"x").status_code == 409
    wrong = api.request("GET", f"/volumecontent/{volume}/file", params={"path": "/a/note"})
    assert wrong.status_code == requests.codes.unauthorized


def test_bad_volumes_and_mounts_are_refused(admin, api):
    volume = new_volume(api, size_mib=64, name="taken")
    refused(api.request("POST", "/v1/volumes", {"size_mib": 64, "name": "taken"}), 409)
    refused(api.request("POST", "/v1/volumes", {"size_gib": 8192}), 409, reason="volume_capacity")
    refused(api.request("POST", "/v1/volumes", {}), 422)
    for path in ("data", "/", "/proc/x", "/a/../etc"):
        refused(api.try_create(volume_mounts=[mounting(volume, path=path)]), 400, field="volume_mounts")
    refused(api.try_create(volume_mounts=[mounting(volume), mounting(volume, path="/again")]), 400)
    refused(api.try_create(template="missing", volume_mounts=[{"size_mib": 64, "mount": "/new"}]), 404)
    assert len(api.get("/v1/volumes")["volumes"]) == 1

    other = admin.new_tenant()
    refused(other.request("GET", f"/v1/volumes/{volume}"), 404)
    refused(other.try_create(volume_mounts=[mounting(volume, "read_only")]), 404)


def test_a_disk_grows_in_every_state(api):
    sandbox = api.create()
    size = 4096
    for down in (None, "pause", "suspend", "stop"):
        size += 1024
        if down:
            sandbox.act(down)
        api.complete(api.call("POST", f"{sandbox.path}:grow_disk", {"disk_mib": size}, status=202))
        sandbox.act("wake")
        assert size - 250 < size_mib(sandbox, "/") <= size == sandbox.get()["allocated"]["disk_mib"]
    refused(api.request("POST", f"{sandbox.path}:grow_disk", {"disk_mib": 4096}), 400, field="disk_mib")
    refused(api.request("POST", f"{sandbox.path}:grow_disk", {"disk_mib": 8388608}), 503, "capacity_unavailable")


def test_growing_a_disk_takes_no_room_in_the_pool(node, api):
    """Zeroed inode tables would take 256 MiB."""
    sandbox = api.create()
    disk = f"machines/{sandbox.uuid}/disk.img"
    before = allocated_mib(node, disk)
    api.complete(api.call("POST", f"{sandbox.path}:grow_disk", {"disk_mib": 4096 + 16384}, status=202))
    assert "noinit_itable" in sandbox.sh("sync; grep ' / ' /proc/mounts")
    assert allocated_mib(node, disk) - before < 32


def test_the_space_of_deleted_files_returns_on_suspend(node, api):
    sandbox = api.create(volume_mounts=[{"size_mib": 256, "mount": "/data"}])
    files = [f"machines/{sandbox.uuid}/disk.img", f"volumes/{sandbox.get()['volume_mounts'][0]['volume_id']}/disk.img"]
    sandbox.sh(
        "for at in . /data; do for i in 1 2 3 4; do "
        "yes $i | head -c 12M >$at/gone$i; seq 99999 >$at/kept$i; sync; done; done"
    )
    sums = sandbox.sh("cksum kept? /data/kept?")
    full = [allocated_mib(node, each) for each in files]

    sandbox.sh("rm gone? /data/gone?")
    sandbox.act("suspend")
    assert all(before - allocated_mib(node, each) >= 44 for each, before in zip(files, full, strict=True))

    sandbox.act("wake")
    sandbox.sh("echo written after >after")
    sandbox.act("stop")
    for each in files:
        node.run(
            f"cd {inside.POOL}; cp --reflink {each} check; trap 'rm check' EXIT; e2fsck -p check; e2fsck -fn check"
        )
    sandbox.act("start")
    assert sandbox.sh("cksum kept? /data/kept?; cat after") == f"{sums}\nwritten after"
