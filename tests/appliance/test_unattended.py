"""The other ways to set a node up, a factory reset, and growing the pool."""

import json

import pytest
import requests

from tests.harness import inside
from tests.harness.appliance import NODE
from tests.harness.client import Client
from tests.harness.machine import GIB

pytestmark = [pytest.mark.vm, pytest.mark.timeout(2400)]

CODE = r"Code ([0-9a-z]{4}-[0-9a-z]{4}-[0-9a-z]{4})"


@pytest.fixture(scope="module")
def node(new_machine):
    return new_machine("claimed")


def identities(node):
    script = """
        grep -h . /etc/machine-id /var/lib/space/worker/node-id /var/lib/space/node/pool-id
        ssh-keygen -yf /var/lib/space/node/identity/ssh_host_key | cut -d' ' -f2
        sha256sum /var/lib/space/node/identity/*.pem | cut -d' ' -f1
        lsblk -dno PTUUID /dev/nvme0n1; lsblk -no UUID,PARTUUID /dev/nvme0n1p[67]
        /usr/lib/postgresql/17/bin/pg_controldata /var/lib/space/postgresql/17 | sed -n 's/.*system identifier://p'
    """
    return set(inside.output(node, script).split())


def test_mistake_in_the_file_is_shown_and_nothing_is_applied(node, release):
    typed = "# Typed in Notepad\r\nHostName = Typo \r\n\r\n  Address=10.0.2.15/24\r\nGateway = 10.0.2.300\r\n"
    node.add_blank("extra", 24)
    node.flash(release.image)
    node.put_on_esp("space-node.conf.txt", typed.encode("utf-8-sig"))
    node.power_on()

    node.console.expect("Nothing was changed", "space-node.conf on the ESP", "line 5", '"10.0.2.300" is not an IP')
    node.trust()
    assert "not set up" in Client(node, None).request("GET", "/v1/status").json()["message"]


def test_only_the_code_on_the_console_claims_the_node(node, tmp_path):
    code, file = node.shown(CODE), tmp_path / "node.conf"
    file.write_text(f"ssh_key = {node.ssh_public_key}\nmirror = yes\n")
    for token in (None, "aaaa-aaaa-aaaa", code[:-1], node.admin_key):
        assert Client(node, token).request("POST", "/setup", {}).status_code == 401
    assert "line 2: a mirror needs two" in node.spacectl.failure("node", "claim", code, file)

    file.write_text(f"ssh_key = {node.ssh_public_key}\nhostname = claimed\n")
    node.admin_key = json.loads(node.spacectl.text("node", "claim", "--json", code.upper(), file))["admin_key"]
    assert node.wait_for(NODE, "the API", bool)["hostname"] == "claimed"
    assert Client(node, code).request("POST", "/setup", {}).status_code == 404
    assert node.admin_key not in node.console.expect("claimed", "State")


def test_pool_grows_with_its_disk_and_takes_another(node):
    size = node.describe()["pool"]["size_bytes"]
    assert size > 14 * GIB
    node.power_off()
    with node.disk().open("r+b") as disk:
        disk.truncate(40 * GIB)
    with node.disk("extra").open("r+b") as disk:
        disk.write(b"somebody's data")
    node.power_on()
    assert node.wait_for(NODE, "the API", bool)["pool"]["size_bytes"] == pytest.approx(size + 8 * GIB, rel=0.01)

    assert "holds data" in node.spacectl.failure("node", "add-disk", "extra")
    assert "is the system disk" in node.spacectl.failure("node", "add-disk", "nvme0n1", "--erase")
    assert "needs a second disk" in node.spacectl.failure("node", "mirror")
    node.spacectl.text("node", "add-disk", "extra", "--erase")
    assert node.describe()["pool"]["size_bytes"] == pytest.approx(size + 32 * GIB, rel=0.01)
    assert "a SPACE node's pool" in node.spacectl.text("node", "disks")
    node.spacectl.text("node", "mirror")
    assert node.describe()["pool"]["mirror"] is True
    assert any("not mirrored until the next boot" in warning for warning in node.describe()["warnings"])


def test_two_nodes_from_one_image_share_nothing(node, new_machine, release):
    """The second takes its settings from a URL, bonds two cards, and has no virtualization."""
    other = new_machine("twin", virtualization=False)
    other.web_root = other.directory
    second = "52:54:00:aa:bb:cc"
    other.extra_arguments = [
        "-netdev",
        "user,id=second,restrict=on",
        "-device",
        f"e1000,netdev=second,mac={second},romfile=",
    ]
    settings = other.settings(interfaces=f"{other.mac} {second}", bond="active-backup", address="10.0.2.15/24")
    (other.directory / f"{other.mac.replace(':', '-')}.conf").write_text(settings)
    other.kernel_arguments = f"space.settings={other.web_url}/{{mac}}.conf"
    other.flash(release.image)
    other.power_on()
    other.command("set_link", name="second", up=False)

    other.console.expect("State", "WARNING", "nested virtualization")
    other.trust()
    other.wait_for(NODE, "the API", bool)
    bond = inside.output(other, "cat /proc/net/bonding/space-bond")
    assert "active-backup" in bond
    assert bond.count("Slave Interface") == 2

    ours, theirs = identities(node), identities(other)
    assert len(ours) == len(theirs) == 12
    assert ours & theirs == set()
    with pytest.raises(requests.exceptions.SSLError):
        requests.get(other.url, verify=node.ca_file, proxies={"https": None})

    # With other network cards it can still be reached.
    other.cut_power()
    other.mac, other.extra_arguments = "52:54:00:dd:ee:ff", []
    other.power_on()
    other.console.expect("None of the configured network cards is here")
    other.wait_for(NODE, "the API", bool)
    other.cut_power()


def test_factory_reset_leaves_a_new_node(node):
    before = identities(node)
    assert "this node is claimed" in node.spacectl.failure("node", "factory-reset", "another")
    node.spacectl.text("node", "factory-reset", "claimed")
    node.console.expect("This node is not set up")
    node.cut_power()
    with node.disk("extra").open("rb") as disk:
        assert not any(disk.read(2**22))

    old_key, node.admin_key = node.admin_key, "e2b_" + "5" * 40
    node.credentials["space.settings"] = node.settings(pool_disks="system, extra")
    (node.directory / "known_hosts").unlink()
    node.power_on()
    node.console.expect("State")
    node.trust()
    node.wait_for("/v1/status", "the worker", lambda status: status["nodes"])
    assert Client(node, old_key).request("GET", "/v1/status").status_code == 401
    assert len(before & identities(node)) == 1, "only the disk keeps its ID"
