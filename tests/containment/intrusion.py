"""Has a node run intruder.c as a sandbox's VMM or gateway, and collects what it says that it found."""

import re

from tests.containment.builds import GATEWAY, INTRUDER, replaced
from tests.containment.canaries import marked_sandbox
from tests.harness import inside
from tests.harness.egress import gateway_pid
from tests.harness.wait import wait_for

DONE = "done looking"


def findings_in(node, read, stop_at):
    """Waits for the end of the search, or for the one finding that the caller wants."""

    def findings():
        return set(re.findall(r"intruder: (.+)\n", read()))

    def has_ended(found):
        return found & {DONE, stop_at}

    return wait_for(findings, "the intruder's report", until=has_ended, timeout=node.patience, interval=0.5) - {DONE}


def vmm_paths(node, sandbox):
    if sandbox.get()["driver"] == "firecracker":
        return inside.output(node, f"ls {inside.POOL}/kits/*/firecracker").split()
    return ["/usr/bin/qemu-system-x86_64"]


def as_vmm(node, api, build, others=None, stop_at=None):
    """The intruder is started to wake a suspended sandbox, so its jail has a snapshot in it too."""
    sandbox = marked_sandbox(api, "own")
    sandbox.act("suspend")
    console = f"cat /proc/$(cat {inside.cgroup(sandbox)}/cgroup.procs)/fd/1 | tr -d '\\0'"
    kill = f"echo 1 > {inside.cgroup(sandbox)}/cgroup.kill"

    try:
        with replaced(node, (others or {}) | dict.fromkeys(vmm_paths(node, sandbox), build.program(INTRUDER))):
            sandbox.begin("wake")
            return findings_in(node, lambda: node.run(console, check=False).stdout, stop_at)
    finally:
        node.run(kill, check=False)
        sandbox.delete()


def as_gateway(node, api, build, others=None, stop_at=None):
    """The intruder is started by the sandbox's first packet."""
    cursor = inside.output(node, "journalctl --lines 1 --output export | sed -n 's/^__CURSOR=//p'")
    journal = f"journalctl --after-cursor '{cursor}' --output cat --grep '^intruder: '"
    sandbox = marked_sandbox(api, "own")
    assert gateway_pid(node, sandbox) is None

    try:
        with replaced(node, (others or {}) | {GATEWAY: build.program(INTRUDER)}):
            sandbox.sh(["bash", "-c", f"echo > /dev/udp/{inside.TAP_ADDRESS}/53"])
            return findings_in(node, lambda: node.run(journal, check=False).stdout, stop_at)
    finally:
        node.run(f"echo 1 > {inside.VM_CGROUPS}/gateway-{sandbox.uuid}/cgroup.kill", check=False)
        sandbox.delete()
