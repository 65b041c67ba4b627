"""What our units add to the boot of the real image."""

import tempfile
import time
from pathlib import Path

from tests.harness.appliance import Appliance
from tests.harness.node import REPO
from tests.harness.release import Release, new_update_key
from tests.harness.wait import wait_for

POLL = 0.2

# Both ways boot with these, so that both print the same.
SHOW_TARGETS = "systemd.show_status=1 systemd.status_unit_format=name systemd.mask=space-console@ttyS0.service"
OUR_UNITS = sorted(path.name for path in (REPO / "units").glob("space*") if path.suffix not in (".sysusers", ".socket"))

WEIGHTED = (REPO / "build/stage/usr/lib/systemd/system").glob("*.d/boot-first.conf")

# Our CPU weights favour the API over multi-user.target, and would flatter the ratio if the bare boot kept them.
NO_WEIGHTS = {f"systemd.unit-dropin.{path.parent.stem}~boot-first": "[Service]\n" for path in WEIGHTED}


def to_api(node):
    node.kernel_arguments, node.credentials = SHOW_TARGETS, {}
    node.power_on()
    began = time.monotonic()

    # QEMU accepts a connection at once and holds it, and would leave a long one waiting for TCP's next retry.
    wait_for(lambda: node.peek("/v1/status", timeout=(1, 30)), "the API", timeout=600, interval=POLL)
    seconds = time.monotonic() - began
    node.wait_ready()
    node.power_off()
    return seconds


def to_multi_user(node):
    node.kernel_arguments = " ".join([SHOW_TARGETS, *(f"systemd.mask={unit}" for unit in OUR_UNITS)])
    node.credentials = NO_WEIGHTS
    log = node.directory / "serial.log"
    log.unlink()
    node.power_on()
    began = time.monotonic()
    wait_for(lambda: b"multi-user.target" in log.read_bytes(), "multi-user.target", timeout=600, interval=POLL)
    seconds = time.monotonic() - began
    node.cut_power()
    return seconds


def measure(count):
    """Seconds from power-on for each way, taken in turns on one node that is set up."""
    with tempfile.TemporaryDirectory(dir=REPO / "build") as name:
        directory = Path(name)
        node = Appliance(directory / "machine")
        try:
            node.start_unattended(Release(directory, "1.0", new_update_key(directory / "update.pem")))
            node.power_off()
            return list(zip(*((to_api(node), to_multi_user(node)) for _ in range(count)), strict=True))
        finally:
            node.discard()
