"""Flash, answer the wizard on the serial port, and use the node."""

import hashlib
import re
import subprocess
import time

import pytest

from tests.harness import inside
from tests.harness.appliance import NODE
from tests.harness.client import refused
from tests.harness.node import REPO
from tests.harness.release import DRIVER

pytestmark = [pytest.mark.vm, pytest.mark.essential, pytest.mark.timeout(2400)]

SCREENSHOTS = REPO / "build/screenshots"
MIB = 2**20
CLEAR = "\x01\x0b"  # To the start of the line, and delete the rest.


@pytest.fixture(scope="module")
def node(new_machine, release):
    node = new_machine("wizard")
    node.flash(release.image)
    node.power_on()
    console = node.console

    console.expect("This node is not set up", "KVM", "https://10.0.2.15")
    time.sleep(6)
    node.screenshot(SCREENSHOTS / "welcome.png")

    # The screen has a wizard of its own, which is left half way.
    for key in ("ret", "f12", "f12", "f12"):
        node.command("send-key", keys=[{"type": "qcode", "data": key}])
        time.sleep(3)
    node.screenshot(SCREENSHOTS / "wizard.png")

    console.type("\r")

    console.expect("Host name")
    console.type("not a name\r\r\r")
    console.expect("That will not work", '"not a name" is not a host name')
    console.type("\r")
    console.expect("Host name", "Next")
    console.type(f"{CLEAR}Wizard-1\rsandboxes.test\r\r")

    console.expect("Network cards", node.mac)
    console.type(" \t\r\r\r")
    console.expect("Management address")
    console.type(f"{CLEAR}10.0.2.15/24\r10.0.2.2\r10.0.2.3\r10.0.2.4\r\r\r")
    console.expect("rest of the system disk")
    console.type("\t\t\t\r")
    console.expect("Join token")
    console.type("\r\r")
    console.expect("Public key")
    console.type(f"{node.ssh_public_key}\r\r")
    console.expect("Ready to set up", "wizard-1", "10.0.2.15/24")
    console.type("\r")

    node.admin_key = node.shown(r"Admin key (e2b_[0-9a-f]{40})")
    node.trust()
    node.hide_secrets()
    console.expect("State")
    node.wait_ready()
    return node


@pytest.fixture(scope="module")
def sandbox(node):
    return node.api.create()


def test_release_is_small_and_its_checksums_hold(release):
    assert release.image.stat().st_size < 1024 * MIB
    checked = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=release.directory, capture_output=True, text=True)
    assert checked.returncode == 0, checked
    assert {release.image.name, release.bundle.name, "pxe/installer.efi"} <= set(
        re.findall(r"(\S+): OK", checked.stdout)
    )


def test_answers_became_the_settings(node, release):
    assert (
        node.api.get(f"{NODE}/settings")["settings"].items()
        >= {
            "hostname": "wizard-1",
            "sandbox_domain": "sandboxes.test",
            "interfaces": [node.mac],
            "address": ["10.0.2.15/24"],
            "gateway": ["10.0.2.2"],
            "dns": ["10.0.2.3"],
            "ntp": ["10.0.2.4"],
            "ssh_keys": [node.ssh_public_key],
        }.items()
    )
    seen = inside.output(node, "hostname; ip route; resolvectl dns; timedatectl show-timesync; spacectl --version")
    for expected in ("wizard-1", "default via 10.0.2.2", "proto static", "10.0.2.3", "SystemNTPServers=10.0.2.4"):
        assert expected in seen
    assert seen.endswith(f"spacectl {release.version}")
    assert node.api.get("/v1/status")["version"] == node.describe()["version"] == release.version


def test_sandbox_runs_suspends_and_wakes_over_https(node, sandbox):
    assert node.api.node_status()["driver"] == sandbox.get()["driver"] == DRIVER
    assert DRIVER.removesuffix("-kvm") in inside.status(node, inside.vmm_pid(node, sandbox))["Name"]
    assert "kvm-vm" in inside.output(node, f"ls -l /proc/{inside.vmm_pid(node, sandbox)}/fd")
    boot = sandbox.sh("echo kept > /dev/shm/memory; cat /proc/sys/kernel/random/boot_id")

    sandbox.act("suspend")
    assert inside.vmm_pid(node, sandbox) is None
    assert sandbox.sh("cat /dev/shm/memory /proc/sys/kernel/random/boot_id") == f"kept\n{boot}"


def test_cgroup_limits_hold(node, sandbox):
    def read(name):
        return inside.output(node, f"cat {inside.cgroup(sandbox)}/{name}")

    assert read("cpu.max") == "100000 100000"
    limit = int(read("memory.max"))
    assert 512 * MIB < limit <= 2048 * MIB

    before = int(read("memory.current"))
    sandbox.sh(["dd", "if=/dev/zero", "of=/dev/null", "bs=32M", "count=1"])
    assert before + 16 * MIB < int(read("memory.peak")) <= limit

    # A second process in its cgroup competes for the one CPU, and is held to the same memory.
    join = f"echo $$ > {inside.cgroup(sandbox)}/cgroup.procs"
    node.run(f"{join}; for _ in 1 2; do timeout 5 sh -c 'while :; do :; done' & done; wait")
    assert int(inside.fields(read("cpu.stat"), " ")["nr_throttled"]) > 0


def test_console_is_a_status_screen_and_the_key_is_gone(node, sandbox):
    text = node.console.expect("wizard-1", "ready, with", "Sandboxes 1, of which 1 in memory", "https://10.0.2.15")
    assert node.admin_key not in text
    assert (
        node.run("grep -rlf - /var/lib/space/node /run/space /efi/*.conf", input=node.admin_key, check=False).stdout
        == ""
    )
    time.sleep(6)
    node.screenshot(SCREENSHOTS / "status.png")
    assert "ready, with" in node.run("cat /dev/vcs1 | tr -cd '[:print:]'").stdout


def test_fingerprint_is_that_of_the_ca(node):
    der = subprocess.run(["openssl", "x509", "-in", node.ca_file, "-outform", "DER"], capture_output=True).stdout
    assert hashlib.sha256(der).hexdigest() == node.describe()["certificate"]["fingerprint"]


def test_root_is_verified_and_read_only(node):
    assert "verified" in inside.output(node, "veritysetup status root")
    assert inside.output(node, "findmnt -no FSTYPE,SOURCE /").split() == ["btrfs", "/dev/mapper/root"]
    assert node.run("mount -o remount,rw / && touch /usr/mark", check=False).returncode != 0


def test_image_holds_no_identity(node):
    # A bind mount leaves out what is mounted on top, and so shows the root as it was built.
    script = """
        mount --bind / /mnt; cd /mnt
        cat etc/machine-id
        find etc var root home -name 'ssh_host_*' -o -name '*random-seed' -o -name '*.secret' -o -name PG_VERSION
        grep -rl 'PRIVATE KEY-----' etc var root home usr/lib/space/update-keys
        ls usr/lib/space/update-keys
    """
    assert inside.output(node, "unshare --mount bash", input=script) == "release.pem"


def test_units_are_healthy_and_confined(node):
    assert inside.output(node, "systemctl is-system-running --wait") == "running"
    for name in ("api", "claim", "drain", "ingress", "migrate", "postgresql", "vms", "wake", "worker"):
        report = inside.output(node, f"systemd-analyze security --no-pager space-{name}.service")
        assert float(re.search(r"exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.0, report

    mounts = inside.output(node, f"cut -d' ' -f5 /proc/{inside.main_pid(node, 'space-hostd')}/mountinfo").split()
    assert {"/var/lib/space/egress", "/var/lib/space/postgresql", "/run/postgresql"} <= set(mounts)


def test_selftest_passes(node):
    lines = node.spacectl.text("node", "selftest").splitlines()
    assert len(lines) > 15
    assert all(line.startswith("ok ") for line in lines)


def test_restart_of_the_target_leaves_sandboxes_running(node, sandbox):
    units = "space-api space-worker space-hostd space-egress space-ingress space-postgresql"
    vmm, before = inside.vmm_pid(node, sandbox), inside.output(node, f"systemctl show -P MainPID {units}").split()

    node.run("systemctl restart space.target")
    node.wait_ready()
    assert not set(before) & set(inside.output(node, f"systemctl show -P MainPID {units}").split())
    assert inside.vmm_pid(node, sandbox) == vmm
    assert sandbox.sh("cat /dev/shm/memory") == "kept"


def test_full_pool_leaves_the_api_and_deletes_working(node, sandbox):
    fill = "for size in 1G 64M 1M; do for _ in $(seq 64); do fallocate -l $size $(mktemp -p $d) || break; done; done"
    node.run(f"d={inside.POOL}/filler; mkdir $d; {fill}; sync -f $d", check=False)
    assert any("nearly full" in warning for warning in node.describe()["warnings"])
    node.api.wait_for(lambda: set(inside.spares(node).values()) <= {"retired"}, "the spares to be given up")

    created = node.api.outcome(node.api.begin_create())
    assert (created["state"], created["terminal_error_code"]) == ("failed", "capacity_unavailable")
    node.api.delete_all()
    refused(node.api.request("GET", sandbox.path), 404)
    assert not inside.exists(node, f"{inside.POOL}/machines/{sandbox.uuid}")

    node.run(f"rm -r {inside.POOL}/filler; sync -f {inside.POOL}")
    assert node.api.create().sh("echo room") == "room"
