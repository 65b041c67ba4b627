"""Commands, terminals, files and git in one sandbox, through the Python SDK."""

import io
import os
import time

import e2b
import httpx
import pytest

pytestmark = pytest.mark.any_sdk

NAMES = ["with space", "açcénted €", "new\nline", "100%25 +plus", 'quo"te']


def test_a_command_has_its_user_directory_variables_and_exit_code(box):
    assert (
        box.commands.run("id -un; pwd; echo $A", user="root", cwd="/tmp", envs={"A": "b"}).stdout == "root\n/tmp\nb\n"
    )
    assert box.commands.run("id -un; pwd").stdout == "user\n/home/user\n"
    with pytest.raises(e2b.CommandExitException) as failure:
        box.commands.run("echo out; echo err >&2; exit 3")
    assert (failure.value.exit_code, failure.value.stdout, failure.value.stderr) == (3, "out\n", "err\n")
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        box.commands.run("true", user="nobody-here")
    with pytest.raises(e2b.InvalidArgumentException, match="/missing"):
        box.commands.run("true", cwd="/missing")


def test_no_character_is_split(box):
    assert box.commands.run("yes € | head -n 100000 | tr -d '\\n'").stdout == "€" * 100000


def test_a_kill_and_a_timeout_reach_the_children(e2b_tenant, box):
    def sleepers():
        return int(box.commands.run("pgrep -c sleep || true").stdout)

    command = box.commands.run("sleep 901 & sleep 902 & wait", background=True, envs={"A": "b"}, timeout=0)
    e2b_tenant.wait_for(lambda: sleepers() == 2, "both children")
    assert [(each.pid, each.cmd, each.envs) for each in box.commands.list()] == [(command.pid, "/bin/bash", {"A": "b"})]
    assert command.kill()
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        command.wait()
    assert sleepers() == 0 and not command.kill()

    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 903 & wait", timeout=2)
    e2b_tenant.wait_for(lambda: sleepers() == 0, "the child's end")


def test_standard_input_and_reconnecting(box):
    command = box.commands.run("read line; echo got $line", background=True, stdin=True, timeout=0)
    command.disconnect()
    again = box.commands.connect(command.pid)
    box.commands.send_stdin(command.pid, "é\n")
    assert again.wait().stdout == "got é\n"
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(command.pid)


@pytest.mark.slow
def test_a_command_can_be_reattached_after_two_minutes(box):
    command = box.commands.run("sleep 130; echo ok", background=True, timeout=0)
    command.disconnect()
    time.sleep(125)
    assert box.commands.connect(command.pid).wait().stdout == "ok\n"


def test_a_terminal(box):
    terminal, seen = box.pty.create(e2b.PtySize(rows=24, cols=80)), []
    box.pty.resize(terminal.pid, e2b.PtySize(rows=31, cols=101))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=seen.append)
    assert b"31 101" in b"".join(seen)


def test_files_with_odd_names(box):
    data = os.urandom(300000)
    assert box.files.write("odd/large", io.BytesIO(data)).path == "/home/user/odd/large"
    assert box.files.read("odd/large", format="bytes") == data
    box.files.write_files(
        [{"path": f"odd/many/{name}", "data": name} for name in NAMES] + [{"path": "odd/empty", "data": ""}]
    )
    for name in NAMES:
        box.files.write(f"odd/single/{name}", name)
        assert box.files.read(f"odd/single/{name}") == box.files.read(f"odd/many/{name}") == name
    assert [each.name for each in box.files.list("odd/many")] == sorted(NAMES)
    assert len(box.files.list("odd", depth=2)) == 4 + 2 * len(NAMES)

    box.files.rename("odd/empty", "odd/moved/here")
    info = box.files.get_info("odd/moved/here")
    assert (info.size, info.owner, info.permissions, info.type) == (0, "user", "-rw-r--r--", e2b.FileType.FILE)
    assert box.files.make_dir("odd/a/b") and not box.files.make_dir("odd/a/b")
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.make_dir("odd/large")
    with pytest.raises(e2b.InvalidArgumentException):
        box.files.read("odd")
    box.files.remove("odd")
    assert not box.files.exists("odd")
    with pytest.raises(e2b.NotFoundException):
        box.files.read("odd/large")


def test_a_watch(box):
    box.files.make_dir("watched/below")
    watch = box.files.watch_dir("watched", recursive=True)
    box.commands.run("echo x >watched/below/file; rm watched/below/file")
    events = [(each.name, each.type.name) for each in watch.get_new_events()]
    assert events == [("below/file", kind) for kind in ("CREATE", "WRITE", "REMOVE")]
    assert watch.get_new_events() == []
    watch.stop()
    with pytest.raises(e2b.NotFoundException):
        box.files.watch_dir("missing")


def test_signed_urls(box):
    path = "/tmp/signed é+1"
    assert httpx.post(box.upload_url(path, use_signature_expiration=600), files={"file": b"sent"}).status_code == 200
    url = box.download_url(path)
    response = httpx.get(url)
    assert (response.text, response.headers["Content-Security-Policy"]) == ("sent", "sandbox")
    assert httpx.get(url.replace("signed", "other")).status_code == 401
    assert httpx.post(url, files={"file": b"over"}).status_code == 401
    expired = httpx.get(box.download_url(path, use_signature_expiration=-10))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}


def test_a_download_has_its_name_and_ranges(box):
    box.files.write("/tmp/é.pdf", "0123456789")
    box.commands.run("ln -s é.pdf /tmp/link")

    def get(path, wanted, **headers):
        response = httpx.get(box.download_url(path), headers={"Range": wanted} | headers)
        return response.status_code, response.headers.get("Content-Range"), response.text

    assert httpx.get(box.download_url("/tmp/é.pdf")).headers["Content-Disposition"].endswith("''%C3%A9.pdf")
    assert get("/tmp/é.pdf", "bytes=2-4") == (206, "bytes 2-4/10", "234")
    assert get("/tmp/link", "bytes=-3") == (206, "bytes 7-9/10", "789")
    assert get("/tmp/é.pdf", "bytes=10-")[:2] == (416, "bytes */10")
    assert get("/tmp/é.pdf", "bytes=2-", **{"If-Range": '"old"'}) == (200, None, "0123456789")
    assert get("/proc/sys/kernel/ostype", "bytes=1-") == (200, None, "Linux\n")
    assert get("/sys/class/net/lo/mtu", "bytes=1-") == (200, None, "65536\n")
    assert get("/tmp/missing", "bytes=1-")[0] == 404


def test_git(box):
    box.git.init("origin", initial_branch="main")
    box.files.write("origin/file", "text")
    box.git.add("origin")
    box.git.commit("origin", "First", author_name="Test", author_email="test@example.com")
    box.git.clone("/home/user/origin", "copy")
    assert box.files.read("copy/file") == "text"
    assert box.git.status("copy").current_branch == "main"


@pytest.mark.current_sdk
def test_what_only_newer_clients_send(box):
    box.files.write("tagged", "x" * 100000, gzip=True, metadata={"colour": "red"})
    assert box.files.get_info("tagged").metadata == {"colour": "red"}
    assert box.files.read("tagged") == "x" * 100000

    command = box.commands.run("wc -c", background=True, stdin=True)
    box.commands.send_stdin(command.pid, "x" * 1000000)
    box.commands.close_stdin(command.pid)
    assert command.wait().stdout == "1000000\n"
