"""The routes on a guest's files."""

import gzip
import hashlib
import io
import random
import tarfile
import time
from urllib.parse import quote

import pytest

from tests.harness import inside
from tests.harness.client import Client, refused, unique
from tests.harness.tls import OverTls
from tests.harness.wait import parallel
from tests.harness.workspace import Files, archive, dial, encoded

MIB = 2**20
GROWTH_MAX_MIB = 16
ODD_NAMES = ["two words ", "déjà vu 日本", "line\nbreak", "100%", "%2F%00%41", "a+b&c=d?#", "-rf", "back\\slash"]


@pytest.fixture
def files(shared):
    return Files(shared)


@pytest.fixture
def home(files):
    """An empty directory."""
    path = f"/home/user/{unique('test')}"
    files.call("mkdir", path=path)
    return path


def names_in(files, path, **fields):
    return sorted(
        entry["path"].removeprefix(f"{path}/") for entry in files.call("list", path=path, **fields)["entries"]
    )


def test_write_stat_and_read(shared, files, home):
    path = f"{home}/a/b"
    refused(files.attempt("write", path=path, data_base64=""), 404, reason="no_such_path")
    assert files.write(path, b"\0hello", parents=True) == {"bytes_written": 6}
    files.write(path, b" world", append=True)

    entry = files.stat(path)
    uid, gid, seconds = map(int, shared.sh(["stat", "-c", "%u %g %Y", path]).split())
    assert entry.pop("modified_at").startswith(time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)))
    assert entry == {
        "path": path,
        "name": "b",
        "file_type": "file",
        "size_bytes": 12,
        "mode": 0o644,
        "owner_uid": uid,
        "owner_gid": gid,
        "symlink_target": None,
        "link_count": 1,
    }
    assert uid != 0
    for offset, length, expected in [(0, 99, b"\0hello world"), (1, 5, b"hello"), (12, 1, b""), (99, 1, b"")]:
        response = files.attempt("read", path=path, offset=offset, length=length)
        assert (response.status_code, response.content) == (200, expected)

    files.write(path, b"")
    assert files.download(path) == b""
    assert files.stat(path.removeprefix("/home/user/"))["path"] == path
    assert files.download("/proc/version").startswith(b"Linux")


def test_an_overwrite_keeps_the_mode_and_the_links(shared, files, home):
    shared.sh("echo 1 > script; chmod 750 script; echo 1 > one; ln one two; ln -s one link", cwd=home)
    files.write(f"{home}/script", b"new")
    files.write(f"{home}/link", b"through")
    assert files.stat(f"{home}/script")["mode"] == 0o750
    assert files.download(f"{home}/two") == b"through"
    link = files.stat(f"{home}/link")
    assert (link["file_type"], link["symlink_target"]) == ("symlink", "one")


def test_batch_list_rename_and_remove(files, home):
    entries = [{"path": f"{home}/{name}", "data_base64": encoded(name.encode())} for name in ("a", "d/b", "d/e/c")]
    assert files.call("write_batch", entries=entries, parents=True) == {"files_written": 3}
    assert names_in(files, home) == ["a", "d"]
    assert names_in(files, home, depth=2) == ["a", "d", "d/b", "d/e"]
    assert files.call("mkdir", path=f"{home}/d") == {"ok": True}
    refused(files.attempt("mkdir", path=f"{home}/x/y", parents=False), 404)
    refused(files.attempt("mkdir", path=f"{home}/a"), 409)

    files.call("rename", old_path=f"{home}/d", new_path=f"{home}/moved")
    assert files.download(f"{home}/moved/e/c") == b"d/e/c"
    refused(files.attempt("rename", old_path=f"{home}/d", new_path=f"{home}/again"), 404)
    refused(files.attempt("remove", path=f"{home}/moved"), 409, reason="not_empty")
    for _ in range(2):
        assert files.call("remove", path=f"{home}/moved", recursive=True) == {"ok": True}
    assert names_in(files, home, depth=9) == ["a"]


def test_a_repeated_append_takes_effect_once(files, home):
    headers = {"Idempotency-Key": unique("append")}
    for _ in range(2):
        assert files.write(f"{home}/log", b"once", append=True, headers=headers) == {"bytes_written": 4}
    assert files.download(f"{home}/log") == b"once"


def test_what_cannot_be_done_is_refused(files, home):
    refused(files.attempt("stat", path=f"{home}/missing"), 404, reason="no_such_path")
    refused(files.try_download(f"{home}/missing", format="tar"), 404)
    refused(files.try_download(home), 400, reason="is_directory")
    refused(files.try_upload(home, b"x"), 400, reason="is_directory")
    refused(files.attempt("list", path=home, depth=0), 400)
    refused(files.attempt("read", path="/etc/passwd", length=16 * MIB + 1), 400)
    refused(files.attempt("write", path=f"{home}/x", data_base64="!"), 400)
    refused(files.attempt("stat", path="C:\\x"), 400)
    refused(files.attempt("stat", path="/", user="nobody-at-all"), 400, reason="unknown_user")
    refused(files.try_upload("", b"x"), 400)
    refused(files.try_upload(None, b"x"), 400)
    refused(files.try_upload(f"{home}/x", b"x", format="zip"), 400)
    refused(files.try_upload(f"{home}/a\0b", b"x"), 400)
    refused(files.try_upload(f"{home}/x".encode() + b"\xff", b"x"), 400)
    refused(files.try_upload(f"{home}/x", b"not gzip", headers={"Content-Encoding": "gzip"}), 400)
    refused(files.try_upload(home, b"not a tar" * 999, format="tar"), 400)
    assert names_in(files, home) == []

    refused(files.try_download("/etc/shadow"), 403, reason="denied")
    refused(files.try_upload("/etc/new", bytes(8 * MIB)), 403, reason="denied")
    assert files.download("/etc/shadow", user="root").startswith(b"root:")


def test_another_organization_gets_nothing(shared, admin):
    stranger = Files(shared, admin.new_tenant())
    refused(stranger.try_download("/etc/passwd"), 404)
    refused(stranger.try_upload("/tmp/x", b"x"), 404)
    refused(stranger.attempt("write", path="/tmp/x", data_base64=""), 404)
    refused(stranger.attempt("rename", old_path="/tmp/x", new_path="/tmp/y"), 404)
    for verb in ("stat", "list", "mkdir", "remove", "changes_enable", "changes_disable", "modified"):
        assert "sandbox" in refused(stranger.attempt(verb, path="/tmp"), 404)["message"]


def test_odd_names_survive(shared, files, home):
    for name in ODD_NAMES:
        files.upload(f"{home}/up/{name}", name.encode())
        assert files.download(f"{home}/up/{name}") == name.encode()
        assert files.stat(f"{home}/up/{name}")["name"] == name
    assert names_in(files, f"{home}/up") == sorted(ODD_NAMES)

    packed = files.download(f"{home}/up", format="tar")
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        assert set(tar.getnames()) == {".", *(f"./{name}" for name in ODD_NAMES)}
    files.upload(f"{home}/gnu", packed, format="tar")
    files.upload(f"{home}/pax", archive(*((name, b"") for name in ODD_NAMES)), format="tar")
    for directory in ("up", "gnu", "pax"):
        found = shared.sh(["find", f"{home}/{directory}", "-type", "f", "-printf", r"%f\0"])
        assert sorted(found.split("\0")[:-1]) == sorted(ODD_NAMES)


def test_a_directory_goes_both_ways_as_tar(files, home):
    data, long_name = random.randbytes(MIB), "/".join(["n" * 90] * 4)
    members = [
        ("bin/tool", {"mode": 0o4755, "uid": 0, "mtime": 10**9}),
        ("empty", {"type": tarfile.DIRTYPE, "mode": 0o700}),
        (long_name, data),
        ("link", {"type": tarfile.SYMTYPE, "linkname": "/etc"}),
    ]
    files.upload(f"{home}/new/tree", archive(*members, compression="gz"), format="tar")

    with tarfile.open(fileobj=io.BytesIO(files.download(f"{home}/new/tree", format="tar"))) as tar:
        tool = tar.getmember("./bin/tool")
        assert (tool.mode, tool.mtime, tool.uid) == (0o755, 10**9, files.stat(home)["owner_uid"])
        assert tar.getmember("./empty").mode == 0o700
        assert tar.getmember("./link").linkname == "/etc"
        assert tar.extractfile(f"./{long_name}").read() == data
        assert len(tar.getnames()) == 9


def test_an_archive_touches_nothing_outside_its_directory(files, home):
    victim = f"{home}/outside/victim"
    files.write(victim, b"untouched", parents=True)
    before = files.stat(victim)

    def link(kind, target):
        return {"type": kind, "linkname": target, "mode": 0o777}

    escapes = [
        [("../outside/victim", b"x")],
        [("a/../../outside/new", b"x")],
        [("door", link(tarfile.SYMTYPE, "../outside")), ("door/victim", b"x")],
        [("door", link(tarfile.SYMTYPE, f"{home}/outside")), ("door/new", b"x")],
        [("hard", link(tarfile.LNKTYPE, "../outside/victim"))],
        [("hard", link(tarfile.LNKTYPE, victim))],
        [("door", link(tarfile.SYMTYPE, "../outside")), ("hard", link(tarfile.LNKTYPE, "door/victim"))],
    ]
    for number, members in enumerate(escapes):
        refused(files.try_upload(f"{home}/{number}", archive(*members), format="tar"), 400)

    tamed = archive((victim, b"absolute"), ("file", link(tarfile.SYMTYPE, victim)), ("file", b"replaces the link"))
    files.upload(f"{home}/tamed", tamed, format="tar")
    assert files.download(f"{home}/tamed{victim}") == b"absolute"
    assert files.stat(f"{home}/tamed/file")["file_type"] == "file"
    assert names_in(files, f"{home}/outside") == ["victim"]
    assert (files.stat(victim), files.download(victim)) == (before, b"untouched")


def test_uploads_may_be_chunked_or_gzipped(files, home):
    data = random.randbytes(300_000) + bytes(2 * MIB)
    files.upload(f"{home}/chunked", iter([data[:5], data[5:]]), mode="700")
    files.upload(f"{home}/gzipped", gzip.compress(data), headers={"Content-Encoding": "gzip"})
    assert files.download(f"{home}/chunked") == files.download(f"{home}/gzipped") == data
    assert files.stat(f"{home}/chunked")["mode"] == 0o700


def test_a_flood_of_small_chunks_leaves_other_requests_served(node, shared, files, home):
    with dial(node) as client:
        client.sendall(
            f"PUT {files.path}:upload?path={home}/file HTTP/1.1\r\nHost: node\r\n"
            f"Authorization: Bearer {shared.api.key}\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
            + (b"100\r\n" + bytes(256) + b"\r\n") * (8 * MIB // 256)
            + b"0\r\n\r\n"
        )
        assert client.recv(12) == b"HTTP/1.1 200"
    assert parallel(lambda _: files.stat(f"{home}/file")["size_bytes"], range(16), workers=8) == [8 * MIB] * 16


def test_an_upload_that_breaks_off_leaves_the_old_file(node, shared, files, home):
    files.write(f"{home}/file", b"old")

    def receivers():
        return shared.sh(f"ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c {home}/ || true", user="root")

    with dial(node) as client:
        client.sendall(
            f"PUT {files.path}:upload?path={quote(home)}/file HTTP/1.1\r\nHost: node\r\n"
            f"Authorization: Bearer {shared.api.key}\r\nContent-Length: {2 * MIB}\r\n\r\n".encode()
            + bytes(MIB)
        )
        shared.api.wait_for(receivers, "the upload to begin", until=lambda count: count == "1")
    shared.api.wait_for(receivers, "the upload to end", until=lambda count: count == "0")
    assert (names_in(files, home), files.download(f"{home}/file")) == (["file"], b"old")


def test_a_full_disk_is_reported_and_loses_nothing(shared, files, home):
    files.write(f"{home}/file", b"old")
    shared.sh(f"fallocate -l $(($(df -B1 --output=avail . | tail -1) - {2 * MIB})) filler", cwd=home)
    data = bytes(12 * MIB)
    try:
        refused(files.try_upload(f"{home}/file", data), 412, reason="no_space")
        refused(files.attempt("write", path=f"{home}/new", data_base64=encoded(data)), 412, reason="no_space")
        assert (names_in(files, home), files.download(f"{home}/file")) == (["file", "filler"], b"old")
        refused(files.try_upload(f"{home}/tree", archive(("big", data)), format="tar"), 412, reason="no_space")
    finally:
        files.call("remove", path=f"{home}/filler")
    files.upload(f"{home}/file", data[: 4 * MIB])


@pytest.mark.parametrize("mib", [64, pytest.param(2048, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])])
def test_a_large_file_goes_both_ways_in_bounded_memory(node, shared, home, tmp_path, mib):
    files = Files(shared, Client(OverTls(node, tmp_path / "ca.crt"), shared.api.key))
    sent, received = hashlib.sha256(), hashlib.sha256()

    def pieces():
        for _ in range(mib):
            sent.update(piece := random.randbytes(MIB))
            yield piece

    with inside.memory_growth(node) as growth:
        files.upload(f"{home}/large", pieces())
        with files.try_download(f"{home}/large", stream=True) as response:
            assert response.headers["Content-Length"] == str(mib * MIB)
            # A reader that lags is what would make a daemon hoard.
            time.sleep(2)
            for piece in response.iter_content(MIB):
                received.update(piece)
    files.call("remove", path=f"{home}/large")

    print(f"{mib} MiB each way; growth in MiB: {growth}")
    assert received.digest() == sent.digest()
    assert max(growth.values()) <= GROWTH_MAX_MIB, growth
