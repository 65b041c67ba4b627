"""Usage stops when the node does."""

import time

import pytest

from tests.harness import inside

OUTAGE = 8


def test_outage_is_billed_neither_while_it_lasts_nor_afterwards(node, api, sandbox):
    def billed():
        return sum(each["vcpu_seconds"] for each in api.items("/v1/usage")) / sandbox_vcpu

    sandbox_vcpu = sandbox.get()["allocated"]["vcpu"]
    node.run("systemctl stop space-worker.socket space-worker")
    try:
        node.run(f"kill -KILL {inside.vmm_pid(node, sandbox)}")
        before = billed()
        time.sleep(OUTAGE)
        assert (sandbox.state, billed()) == ("running", pytest.approx(before, abs=0.01))
        time.sleep(OUTAGE / 2)
    finally:
        node.run("systemctl start space-worker")

    sandbox.wait_state("stopped")
    assert billed() == pytest.approx(before, abs=OUTAGE / 2)
