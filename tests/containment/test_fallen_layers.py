"""A program in the place of the VMM, or of the gateway, finds what is its own sandbox's and nothing more."""

import pytest

from tests.containment.intrusion import as_gateway, as_vmm

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("canaries")]


def test_fallen_vmm(node, api, build):
    found = as_vmm(node, api, build)
    own_files = {"writes /disk.img", "writes /saved-memory", "writes /saved-vmstate"}
    assert {"reads own-disk", "reads own-memory", "writes /disk.img"} <= found
    assert {each for each in found - own_files if not each.startswith("writes /volume")} == {
        "reads own-disk",
        "reads own-memory",
    }


def test_fallen_gateway(node, api, build):
    """A gateway's job is to reach the internet, and to have its sandbox's secrets from space-egress."""
    assert as_gateway(node, api, build) == {"reaches internet", "reaches space-egress", "reads own-secret"}
