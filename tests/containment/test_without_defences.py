"""A build that lacks a defence fails the check of that defence, which shows that the check can fail."""

import pytest

from tests.containment import attempts
from tests.containment.builds import replaced
from tests.containment.defences import OF_THE_GATEWAY, OF_THE_NETWORK, OF_THE_VMM
from tests.containment.intrusion import as_gateway, as_vmm


def each_of(defences):
    """The checks are the same for both drivers, so a VM, which is slow, gets only those that a container hides."""
    cases = [pytest.param(each, id=each.name, marks=[pytest.mark.vm] * each.needs_vm) for each in defences]
    return pytest.mark.parametrize("defence", cases)


@pytest.fixture
def weakened(node, build, defence):
    if defence.needs_vm and node.kind != "vm":
        pytest.skip("the container has this defence too")
    with build.edited(defence.edits):
        yield build.files()


@each_of(OF_THE_NETWORK)
def test_bypass_arrives(node, shared, world, weakened, defence):
    # A wake makes the sandbox's namespace and its gateway anew.
    shared.act("suspend")
    with replaced(node, weakened):
        shared.act("wake")
        try:
            assert attempts.escapes(getattr(attempts, defence.check), shared, attempts.SETTINGS[defence.setting], world)
        finally:
            shared.act("suspend")
    shared.act("wake")


@each_of(OF_THE_VMM)
def test_fallen_vmm_finds_more(node, api, canaries, build, weakened, defence):
    assert defence.check in as_vmm(node, api, build, weakened, stop_at=defence.check)


@each_of(OF_THE_GATEWAY)
def test_fallen_gateway_finds_more(node, api, canaries, build, weakened, defence):
    assert defence.check in as_gateway(node, api, build, weakened, stop_at=defence.check)
