"""The guest as an ordinary Linux machine: what programs expect of a container or of a server."""

import pytest

AWKWARD = 'it\'s "$HOME" `id`\n\\'


@pytest.mark.vm
def test_drivers_load_on_demand_and_their_devices_are_open_to_users(sandbox):
    assert sandbox.sh("true <>/dev/fuse && true <>/dev/net/tun && echo opened") == "opened"
    assert sandbox.sh("sudo ip tuntap add dev t0 mode tun && ls /sys/class/net").split() == ["eth0", "lo", "t0"]
    assert sandbox.sh("truncate -s 8M disk && sudo losetup --find --show disk") == "/dev/loop0"
    sandbox.sh("sudo ip link add v0 type veth")


def test_the_limits_are_those_of_a_container(shared):
    listen = "import socket; print(socket.create_server(('', 80)).getsockname()[1])"
    assert shared.sh(["python3", "-I", "-S", "-c", listen]) == "80"
    assert int(shared.sh("cat /proc/sys/vm/max_map_count")) >= 262144
    assert int(shared.sh("cat /proc/sys/fs/file-max")) >= int(shared.sh("ulimit -Hn"))
    assert shared.sh("stat -f -c %T /dev/mqueue") == "mqueue"
    assert shared.sh("cat /etc/hostname") == shared.sh("uname -n") == f"sbx-{shared.uuid}"


def test_a_user_can_install_programs_without_sudo(shared):
    assert shared.sh("find /code /usr/local -type d ! -writable") == ""


@pytest.mark.parametrize("way_in", ["sudo", "sudo --login", "sudo su --login user --command", "env -i bash -lc"])
def test_the_variables_are_there_in_every_way_in(api, way_in):
    sandbox = api.create(env={"ODD": AWKWARD, "not.a.name": "x"})
    command = "printenv ODD SPACE_SANDBOX_ID NODE_EXTRA_CA_CERTS"
    seen = sandbox.run(f"{way_in} '{command}'" if way_in.endswith(("--command", "-lc")) else f"{way_in} {command}")
    assert (seen.stdout, seen.stderr) == (sandbox.run(command).stdout, b"")
    assert seen.stdout.decode().startswith(f"{AWKWARD}\n{sandbox.id}\n")


def test_a_commands_own_variable_wins_in_a_login_shell_and_root_has_its_own_home(api):
    sandbox = api.create(env={"WHO": "sandbox"})
    assert sandbox.sh("WHO=command bash -lc 'echo $WHO'; sudo printenv HOME USER").split() == [
        "command",
        "/root",
        "root",
    ]


@pytest.mark.vm
def test_the_smallest_guest_runs_python_and_wakes(api):
    small = api.create(resources={"memory_mib": 128})
    small.sh("python3 -c 'print(6 * 7)' >/dev/shm/answer")
    small.act("suspend")
    assert small.sh("cat /dev/shm/answer") == "42"


def test_the_stock_template_has_an_agents_usual_tools(shared):
    assert shared.sh("echo '{\"a\": 1}' | jq .a | rg 1 && which patch ssh | wc -l").split() == ["1", "2"]
