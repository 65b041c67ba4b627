"""Watches, which stream changes to files, and the record behind files:modified."""

import pytest

from tests.harness.client import refused, unique
from tests.harness.stream import Stream
from tests.harness.workspace import Attachment, Files


@pytest.fixture
def files(shared):
    return Files(shared)


@pytest.fixture
def home(files):
    path = f"/home/user/{unique('test')}"
    files.call("mkdir", path=f"{path}/sub")
    return path


def create_watch(sandbox, path, **fields):
    return sandbox.api.call("POST", f"{sandbox.path}/file-watch-sessions", {"path": path, **fields}, status=201)


def follow(node, session, headers=None):
    attach = session["attach"]
    return Stream(node.url, attach["events_url"], attach["token"], timeout=node.patience, headers=headers)


def changes_until(stream, home, last):
    """The kinds and relative paths of the events before the first one on that name."""
    changes = []
    for event in stream:
        assert event.name == "file_event" and event.id == event.data["seq"], event
        if event.data["path"] == f"{home}/{last}":
            return changes
        changes.append((event.data["kind"], event.data["path"].removeprefix(f"{home}/")))
    raise AssertionError(f"the stream ended after {changes}")


def test_a_watch_reports_each_kind_of_change(node, shared, home):
    with follow(node, create_watch(shared, home)) as stream:
        stream.through("attached")
        shared.sh("echo x > 'a é'; chmod 600 'a é'; mv 'a é' b; rm b; : > sub/unseen; : > end", cwd=home)
        assert changes_until(stream, home, "end") == [
            ("created", "a é"),
            ("modified", "a é"),
            ("chmod", "a é"),
            ("renamed", "a é"),
            ("created", "b"),
            ("removed", "b"),
        ]


def test_a_recursive_watch_follows_new_directories_and_hides_temporary_names(node, shared, files, home):
    files.write(f"{home}/sub/old", b"1")
    with follow(node, create_watch(shared, home, recursive=True)) as stream:
        stream.through("attached")
        files.write(f"{home}/new/deep/file", b"1", parents=True)
        changes_until(stream, home, "new/deep/file")
        files.write(f"{home}/sub/old", b"2")
        files.write(f"{home}/end", b"")
        changes = [change for change in changes_until(stream, home, "end") if change[1] != "new/deep/file"]
        assert changes == [("modified", "sub/old")]


def test_a_watch_over_a_websocket_ends_when_it_is_revoked(node, shared, files, home):
    session = create_watch(shared, home)
    with Attachment(node, session["attach"]) as watch:
        watch.through("attached")
        files.call("mkdir", path=f"{home}/made")
        assert watch.through("file_event")["path"] == f"{home}/made"
        watch.type(b"x")
        assert watch.through("error")["code"] == "input_not_supported"
        shared.api.call("DELETE", f"{shared.path}/sessions/{session['id']}")
        assert watch.through("closed")["reason"] == "revoked"


def test_a_resumed_watch_says_that_nothing_is_replayed(node, shared, home):
    with follow(node, create_watch(shared, home), {"Last-Event-ID": "41"}) as stream:
        resync = stream.through("resync_required")[-1]
        assert (resync.id, resync.data["reason"]) == (42, "cursor_replay_unavailable")


def test_a_watch_needs_a_directory_that_its_user_can_read(node, shared, home):
    for path, status in [(f"{home}/missing", 404), ("/etc/passwd", 400), ("/root", 403)]:
        with follow(node, create_watch(shared, path)) as stream:
            assert stream.status == status, stream.refusal


def modified(files, **question):
    answer = files.call("modified", **question)
    return {file["path"]: file["kinds"] for file in answer["files"]}, answer


def test_the_record_of_changes(shared, files, home):
    assert files.call("changes_enable", roots=[home], exclude_globs=["*.log"])["monitoring_enabled"]
    shared.sh("echo 1 > sub/a; echo 1 > b.log; mkdir node_modules; echo 1 > node_modules/c", cwd=home)
    changes, answer = modified(files)
    assert changes == {"sub/a": ["created", "modified"]}
    assert (answer["files"][0]["root"], answer["overflowed"]) == (home, False)

    files.call("remove", path=f"{home}/sub/a")
    assert modified(files, cursor=answer["cursor"])[0] == {"sub/a": ["removed"]}
    assert modified(files, window_seconds=3600)[0] == {"sub/a": ["created", "modified", "removed"]}
    assert modified(files, since="2999-01-01T00:00:00Z")[0] == {}
    refused(files.attempt("modified", cursor=answer["cursor"], window_seconds=1), 400)
    refused(files.attempt("modified", cursor="nonsense"), 400)

    files.call("changes_enable", roots=[home], include_globs=["*.py"])
    shared.sh(": > x.py; : > x.txt", cwd=home)
    changes, answer = modified(files, cursor=answer["cursor"])
    assert (changes, answer["overflowed"]) == ({"x.py": ["created"]}, True)

    for _ in range(2):
        assert not files.call("changes_disable")["monitoring_enabled"]
    assert not files.call("modified")["monitoring_enabled"]


def test_both_last_through_a_suspend(node, shared, files, home):
    files.call("changes_enable")
    files.write(f"{home}/before", b"")
    with follow(node, create_watch(shared, home)) as stream:
        stream.through("attached")
        shared.act("suspend")
        files.stat(home)
        assert stream.through("resync_required")[-1].data["reason"] == "file_watch_restarted"
        files.write(f"{home}/after", b"")
        assert changes_until(stream, home, "after") == []

    changes, answer = modified(files)
    assert {path.rpartition("/")[2] for path in changes} == {"before", "after"}
    assert not answer["overflowed"]
