"""Booting the image from a USB stick, and installing it on the server's disk with the wizard."""

import pytest

from tests.harness import inside

pytestmark = [pytest.mark.vm, pytest.mark.timeout(2400)]

STICK = """
    -device qemu-xhci -drive if=none,id=stick,format=raw,cache=unsafe,file=stick.raw
    -device usb-storage,drive=stick,removable=on,serial=stick
"""
NEXT, DOWN = "\x1b[24~", "\x1b[B"  # F12, and an arrow


def test_wizard_installs_from_a_stick_and_asks_before_it_erases(new_machine, release):
    node = new_machine("stick")
    node.flash(release.image, gib=4)
    node.disk().rename(node.disk("stick"))
    node.add_blank("system", 32)
    with node.disk().open("r+b") as disk:
        disk.write(b"somebody's data")
    node.extra_arguments = STICK.split()
    node.power_on()
    console = node.console

    for shown, keys in [
        ("This node is not set up", "\r"),
        ("Host name", f"from-a-stick{NEXT}"),
        ("Network cards", NEXT),
        ("Management address", NEXT),
        ("running from it", f"{DOWN}\r"),
        ("rest of the system disk", NEXT),
        ("Join token", NEXT),
        ("Public key", f"{node.ssh_public_key}{NEXT}"),
        ("ERASES nvme0n1", "\r"),
        ("Public key", NEXT),
    ]:
        console.expect(shown)
        console.type(keys)
    console.expect("ERASES nvme0n1")
    with node.disk().open("rb") as disk:
        assert disk.read(15) == b"somebody's data"
    console.type("\t\r")

    # The stick stays in, and holds the same root.
    node.admin_key = node.shown(r"Admin key (e2b_[0-9a-f]{40})")
    node.trust()
    node.wait_ready()
    assert node.describe()["hostname"] == "from-a-stick"
    assert "/dev/nvme0n1p3" in inside.output(node, "veritysetup status root")
    assert node.spacectl.text("run", "--", "echo", "installed") == "installed"
