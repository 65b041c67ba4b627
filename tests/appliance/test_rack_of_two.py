"""Two appliances as a rack: the second joins from its settings file, and both are upgraded in turn."""

import pytest

from tests.harness.lan import running
from tests.harness.rack import RACK, Switch

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]


def start(node, switch, number, release, **settings):
    tap = f"tap{number}"
    switch.ip(f"tuntap add {tap} mode tap", f"link set {tap} master switch up")
    node.address, node.is_forwarded = f"203.0.113.{number}", False
    node.flash(release.image)
    node.put_on_esp(
        "space-node.conf", node.settings(hostname=f"node{number}", address=f"{node.address}/24", **settings).encode()
    )
    card = f"virtio-net-pci,netdev=net,mac={node.mac},romfile="
    node.power_on(["-netdev", f"tap,id=net,ifname={tap},script=no,downscript=no", "-device", card])


def await_nodes(node, **wanted):
    def are_as_wanted(rack):
        return [wanted.items() <= each.items() for each in rack["nodes"]] == [True, True]

    return node.wait_for(RACK, f"two nodes with {wanted}", are_as_wanted)["nodes"]


def test_join_unattended_and_upgrade_in_turn(new_machine, release, releases):
    first, second, later = new_machine("first"), new_machine("second"), releases("1.1")
    with Switch() as switch, switch.inside():
        start(first, switch, 1, release)
        first.trust()
        first.wait_ready()
        first.spacectl.text("rack", "init")
        start(second, switch, 2, release, join_token=first.spacectl.text("rack", "token"))
        nodes = await_nodes(first, state="ready", version="1.0")

        second.admin_key, second.ca_file = first.admin_key, first.ca_file
        sandboxes = [second.api.create(node_id=node["id"]) for node in nodes]
        for sandbox in sandboxes:
            sandbox.sh("echo kept >/dev/shm/note")

        with running("python3", "-m", "http.server", "-b", switch.address, "-d", later.directory, "8000"):
            first.spacectl.text("rack", "upgrade", f"http://{switch.address}:8000/{later.bundle.name}")
        await_nodes(first, state="ready", version="1.1")
        assert [sandbox.sh("cat /dev/shm/note") for sandbox in sandboxes] == ["kept", "kept"]
