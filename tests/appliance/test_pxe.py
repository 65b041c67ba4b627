"""Installing over the network, with the dnsmasq example that the release ships; then that network's changes."""

import shutil
import time

import pytest

from tests.harness import inside
from tests.harness.appliance import NODE
from tests.harness.client import refused
from tests.harness.lan import MACHINE, SERVER, lan, open_ports
from tests.harness.wait import wait_for

pytestmark = [pytest.mark.vm, pytest.mark.timeout(2400)]

PRECIOUS = b"somebody's data\n" * 4096
MANAGEMENT = "192.0.2.20"


@pytest.fixture(scope="module")
def served(release, tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    for file in release.pxe.iterdir():
        (directory / file.name).hardlink_to(file)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture(scope="module")
def node(new_machine):
    return new_machine("pxe")


@pytest.fixture(scope="module")
def card(node, served):
    with lan(node, served, served / "dnsmasq.conf") as arguments:
        yield arguments


def test_blank_machine_ends_as_a_node_with_no_key_pressed(node, served, card):
    (served / "space-node.conf").write_text(
        f"{node.settings(install_disk='smallest')}\n"
        "[52:54:00:00:00:01]\nhostname = another\n"
        f"[{node.mac.upper().replace(':', '-')}]\nhostname = rack-7\n"
    )
    node.add_blank("system", 32)
    node.add_blank("large", 64)
    node.power_on(card)

    node.console.expect("rack-7", "State", timeout=1500)
    node.trust()
    node.wait_ready()
    assert node.spacectl.text("run", "--", "echo", "from the network") == "from the network"
    assert not inside.exists(node, "/efi/space-node.conf")
    assert node.disk("large").stat().st_blocks == 0


def test_only_the_intended_ports_answer(node):
    ports = [*range(1, 10000), 49152, 65535]
    assert open_ports(MACHINE, ports) == {22, 443}

    node.spacectl.text("node", "set", "ssh_keys=")
    assert open_ports(MACHINE, [22, 443]) == {443}
    node.spacectl.text("node", "set", f"ssh_key={node.ssh_public_key}")
    node.run("systemctl restart nftables")
    assert open_ports(MACHINE, [22, 53, 443, 5355, 8080]) == {22, 443}


def test_network_change_that_cuts_the_node_off_reverts(node):
    before = node.api.get(f"{NODE}/settings")
    changed = node.spacectl.run("node", "set", "vlan=42", "--confirm-within=40")
    assert b"this reverts at" in changed.stderr

    wait_for(lambda: not node.peek(NODE), "the node to be cut off")
    node.console.expect("A network change reverts")
    node.wait_for(f"{NODE}/settings", "the old settings", lambda now: now == before)
    assert "space-vlan" not in inside.output(node, "ip link")
    assert "has reverted" in node.spacectl.failure("node", "confirm")


def test_management_address_takes_the_admin_api_and_ssh(node):
    node.spacectl.text("node", "set", f"management_address={MANAGEMENT}/24", "--confirm-within=60")
    node.address = MANAGEMENT
    node.wait_for(NODE, "the management address", bool)
    node.spacectl.text("node", "confirm")
    assert node.api.get(f"{NODE}/settings")["reverts_at"] is None
    assert "space-revert" not in inside.output(node, "systemctl list-timers")

    node.address = MACHINE
    node.wait_ready()
    assert "management address" in refused(node.api.request("GET", NODE), 403)["message"]
    assert open_ports(MACHINE, [22, 443]) == {443}
    node.address = MANAGEMENT


def test_installed_machine_that_boots_from_the_network_is_not_overwritten(node, served, card):
    identity = node.describe()["machine_id"]
    node.power_off()
    with (served / "space-node.conf").open("a") as file:
        file.write("erase = yes\n")
    node.forget_boot_order()
    node.power_on([*card[:-1], f"{card[-1]},bootindex=0", "-global", "nvme.bootindex=1"])

    node.console.expect("Downloading")
    assert node.wait_for(NODE, "the installed node", bool)["machine_id"] == identity
    node.cut_power()


def test_ipxe_leaves_a_disk_with_data_alone(node, served, card):
    shutil.copy("/usr/lib/ipxe/ipxe.efi", served)
    (served / f"{node.mac.replace(':', '-')}.conf").write_text("hostname = careful\ninstall_disk = nvme0n1\n")
    node.add_blank("system", 32)
    with node.disk().open("r+b") as disk:
        disk.write(PRECIOUS)
    node.forget_boot_order()
    node.extra_arguments = ["-kernel", str(served / "ipxe.efi")]
    node.power_on(card)

    node.console.expect(f"{SERVER}:8000", "line 2", "nvme0n1 holds data", "erase = yes", timeout=1200)
    time.sleep(15)
    node.cut_power()
    with node.disk().open("rb") as disk:
        assert disk.read(2**22) == PRECIOUS.ljust(2**22, b"\0")
