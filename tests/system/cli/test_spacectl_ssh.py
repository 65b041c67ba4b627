"""OpenSSH's clients and rsync, into the stock template and into an image that has only BusyBox."""

import random
import shutil
import subprocess

import pytest

from tests.harness import builds
from tests.harness.node import REPO
from tests.harness.registry import busybox_layer, image_archive
from tests.harness.spacectl import Spacectl


@pytest.fixture(scope="module")
def ctl(node, tenant, tmp_path_factory):
    """Its path has what ssh and the shell would take for their own."""
    path = shutil.copy(node.spacectl, tmp_path_factory.mktemp("bin") / "it's 100%h spacectl")
    with Spacectl(path, node.url, tenant.key, timeout=tenant.patience) as spacectl:
        yield spacectl


@pytest.fixture(scope="module")
def seed(tenant):
    return tenant.create(name="Work", env={"ODD": "it's\n$HOME"})


@pytest.fixture(scope="module")
def bare(tenant):
    archive = builds.upload(tenant, image_archive([busybox_layer()], Env=["PATH=/bin"]))
    builds.start(tenant, "bare", recipe={"origin": {"type": "from_archive", "blob_sha256": archive}}).succeeded()
    return tenant.create(template="bare")


@pytest.fixture(scope="module")
def config(ctl, tmp_path_factory):
    path = tmp_path_factory.mktemp("ssh") / "config"
    path.write_text(ctl.text("ssh-config"))
    return path


def run(ctl, *command, input=b""):
    result = subprocess.run(command, env=ctl.environment, input=input, capture_output=True, timeout=ctl.timeout)
    assert (result.returncode, result.stderr) == (0, b""), result
    return result.stdout


def test_a_command_has_its_user_variables_input_and_status(ctl, seed):
    result = ctl.run("ssh", "Work", 'id -un; echo "$ODD" $SPACE_SANDBOX_ID; cat; exit 3', input="typed")
    assert (result.returncode, result.stderr) == (3, b"")
    assert result.stdout.decode() == f"user\nit's\n$HOME {seed.id}\ntyped"
    assert ctl.text("ssh", "--user", "root", "Work", "echo $USER $HOME; id -u") == "root /root\n0"
    assert "nobody-at-all" in ctl.failure("ssh", "--user", "nobody-at-all", "Work", "true", status=255)


def test_a_terminal_gets_a_login_shell_and_nothing_is_left(ctl, config, seed):
    typed = b"tty; shopt -q login_shell && echo log''in; exit\n"
    seen = run(ctl, "ssh", "-F", config, "-tt", "Work.sandbox", input=typed)
    assert b"/dev/pts/" in seen and b"login\r\n" in seen
    seed.api.wait_for(lambda: not seed.processes() and not seed.sh("ls /dev/shm"), "the server's end")


def test_a_port_is_forwarded_and_a_server_outlives_its_login(ctl, config, bare):
    host = f"{bare.id}.sandbox"
    run(ctl, "ssh", "-F", config, host, "echo served >/tmp/index.html; httpd -p 127.0.0.1:8000 -h /tmp")
    assert run(ctl, "ssh", "-F", config, "-W", "localhost:8000", host, input=b"GET / HTTP/1.0\r\n\r\n").endswith(
        b"served\n"
    )


def test_a_client_that_dies_leaves_its_background_jobs_running(ctl, seed):
    client = ctl.start("ssh", "Work", "nohup sleep 777 >/dev/null 2>&1 & while echo more; do sleep 0.01; done")
    assert ctl.line(client) == b"more\n"
    client.kill()
    seed.api.wait_for(lambda: not seed.processes() and not seed.sh("ls /dev/shm"), "the server's end")
    assert seed.sh("pgrep -cfx 'sleep 777'") == "1"


def test_scp_and_rsync_need_nothing_of_the_image(ctl, config, bare, tmp_path):
    layer = subprocess.run([REPO / "scripts/layers/guest-tools"], check=True, stdout=subprocess.PIPE, text=True)
    tools = layer.stdout.strip()
    rsync = [f"{tools}/lib/ld-linux-x86-64.so.2", "--library-path", f"{tools}/lib", f"{tools}/programs/rsync"]
    data, remote = random.randbytes(300_000), f"user@{bare.id}.sandbox:file"
    (tmp_path / "sent").write_bytes(data)

    run(ctl, "scp", "-F", config, tmp_path / "sent", remote)
    assert bare.sh("stat -c %U /home/user/file") == "user"
    run(ctl, "scp", "-F", config, "-O", remote, tmp_path / "by-scp")
    run(ctl, *rsync, "--rsh", f"ssh -F {config}", remote, tmp_path / "by-rsync")
    assert (tmp_path / "by-scp").read_bytes() == (tmp_path / "by-rsync").read_bytes() == data
