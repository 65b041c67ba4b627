"""Creates that name an image, and what images have in common."""

import io
import os
import struct
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.harness import inside
from tests.harness.accounts import new_key, organization_of
from tests.harness.client import bare, refused
from tests.harness.registry import HOST, LOGIN, busybox_layer, image_archive, tar_of

CAP_SYS_CHROOT = 1 << 18
BASE_MIB = 8


def special_files():
    """A set-UID file with a second name, and a program with a capability."""
    archive = io.BytesIO()
    program = Path("/usr/bin/busybox").read_bytes()
    capability = struct.pack("<5I", 0x02000001, CAP_SYS_CHROOT, 0, 0, 0).decode("ascii")
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, fields in {
            "opt/set-uid": {"mode": 0o6755, "uid": 7, "gid": 8},
            "opt/twin": {"type": tarfile.LNKTYPE, "linkname": "opt/set-uid", "mode": 0o6755, "uid": 7, "gid": 8},
            "opt/grep": {
                "mode": 0o755,
                "size": len(program),
                "pax_headers": {"SCHILY.xattr.security.capability": capability},
            },
        }.items():
            info = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(info, field, value)
            tar.addfile(info, io.BytesIO(program))
    return archive.getvalue()


@pytest.fixture(scope="module")
def images(registry):
    files = {
        "bulk": os.urandom(BASE_MIB << 20),
        "srv/old/file": b"",
        "srv/gone": b"",
        "swapped/inner": b"",
        "lib": "/usr/lib",
    }
    base = [busybox_layer(), tar_of(files | {"usr/lib": None})]
    changes = {"srv/+new": b"", "srv/.wh..wh..opq": b"", "swapped": b"file", "lib/through": b"", ".wh.bulk": b""}
    first = registry.push("first:1", image_archive([*base, special_files(), tar_of(changes)], User="app"))
    return first, registry.push("second:1", image_archive([*base, tar_of({"own": b"second"})]))


def create(api, image, **fields):
    return api.create(template=None, image=image, image_login=LOGIN, **fields)


@pytest.fixture(scope="module")
def together(tenant, images):
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda _: create(tenant, images[0]), range(3)))


def test_concurrent_creates_share_one_import(tenant, together):
    (name,) = {sandbox.get()["template"] for sandbox in together}
    assert name.startswith("image-first-1-")
    assert len(list(tenant.items(f"/v1/templates/{name}/builds"))) == 1


def test_layers_keep_their_bits_and_hide_what_they_remove(together):
    sandbox = together[0]
    assert sandbox.sh("stat -c '%a %u:%g %h' /opt/twin") == "6755 7:8 2"
    assert int(sandbox.sh("/opt/grep CapEff /proc/self/status").split()[1], 16) == CAP_SYS_CHROOT
    assert sandbox.sh("ls -A /srv | grep -v .pki; cat /swapped; ls /usr/lib/through; test ! -e /bulk").split() == [
        "+new",
        "file/usr/lib/through",
    ]


def test_a_second_image_shares_the_download_and_the_blocks_of_its_base(tenant, registry, images, together):
    def charged():
        return tenant.get("/v1/limits")["used"]["storage"]["templates_mib"]

    before, sent = charged(), registry.bytes_sent()
    sandbox = create(tenant, images[1])
    assert sandbox.sh("cat /own; stat -c ' %s' /bulk") == f"second {BASE_MIB << 20}"
    assert registry.bytes_sent() - sent < 64 << 10
    assert before > BASE_MIB
    assert charged() - before < BASE_MIB


def test_the_hash_of_a_request_says_nothing_of_its_password(tenant, images, together):
    def created_with(password):
        body = {"image": images[0], "image_login": LOGIN | {"password": password}}
        return tenant.call("POST", "/v1/sandboxes", body, headers={"Idempotency-Key": "same"}, status=202)["sandbox_id"]

    assert created_with("one") == created_with("another")


def test_an_import_that_fails_says_why(api, images):
    error = refused(api.try_create(template=None, image=images[0]), 400, field="image")
    assert "authentication required" in error["message"]
    assert api.sandbox_ids() == []


def test_a_create_has_one_origin_and_a_bounded_key_no_image(admin, api):
    assert "only one of" in refused(api.try_create(image=f"{HOST}/first:1"), 400)["message"]
    refused(api.try_create(template=None, image="--help"), 400)
    agent = new_key(admin, api, bounds={"templates": ["*"]})
    assert "bounded key" in refused(agent.try_create(template=None, image=f"{HOST}/first:1"), 403)["message"]


def test_an_unused_import_is_evicted_when_the_pool_or_its_quota_is_nearly_short(node, tenant, images, together):
    unused = create(tenant, images[1])
    name, used = unused.get()["template"], together[0].get()["template"]
    for sandbox_id in set(tenant.sandbox_ids()) - {sandbox.id for sandbox in together}:
        tenant.complete(tenant.call("DELETE", f"/v1/sandboxes/{sandbox_id}", status=202, headers={}))

    def left_after_eviction(free, quota_per_use=2):
        """In a transaction that is rolled back, since the pool's row is the worker's."""
        script = f"""
            UPDATE custom_templates SET used_at = now() - interval '1 hour';
            UPDATE pool_status SET free_mib = {free};
            UPDATE organizations SET limits = jsonb_build_object('storage_mib',
                ceil((organization_use(id, NULL)->>'storage_mib')::bigint * {quota_per_use})::bigint);
            SELECT evict_imports(id) FROM nodes;
            SELECT name FROM custom_templates WHERE organization_id = '{bare(organization_of(tenant))}';
        """
        return set(inside.sql(node, f"BEGIN; {script} ROLLBACK").split()) & {name, used}

    assert left_after_eviction("size_mib / 2") == {name, used}
    assert left_after_eviction("reserve_mib * 3") == {used}
    assert left_after_eviction("size_mib / 2", quota_per_use=1) == {used}

    inside.sql(
        node, f"UPDATE custom_templates SET used_at = now() - interval '8 days' WHERE name IN ('{name}', '{used}')"
    )
    tenant.wait_for(lambda: tenant.request("GET", f"/v1/templates/{name}").status_code == 404, "the eviction")
    assert tenant.get(f"/v1/templates/{used}")
