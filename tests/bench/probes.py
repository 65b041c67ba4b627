"""Takes samples inside a node, so that the way in does not count. Times are in milliseconds."""

import base64
import gzip
import json
import shlex
import subprocess
import sys

from tests.harness import inside
from tests.harness.node import REPO

HOME = "/var/tmp/bench"
BARE_TRIES = 3
OWN_STAGES = ("api", "database", "worker", "host")

# What the kernel and all programs but the VMMs and the probes hold, in KiB.
MEMORY = r"""
sleep 5
{
    grep -E '^(SUnreclaim|Percpu|KernelStack|PageTables|Shmem):' /proc/meminfo
    for pid in $(ps -eo pid=,comm= | awk '$2 ~ /^(space-|postgres|systemd)/ { print $1 }'); do
        grep -s '^Pss_Anon:' /proc/$pid/smaps_rollup || true
    done
} | awk '{ sum += $2 } END { print sum }'
"""


def own_share(sample):
    return sum(sample.get(stage, 0) for stage in OWN_STAGES)


class Probes:
    def __init__(self, node, api):
        self.node, self.api = node, api
        programs = ["tests/bench/bench-bare", "tests/bench/bench-client"]
        subprocess.run(["ninja", "--quiet", "-C", REPO / "build/meson", *programs], check=True)
        for path in [*(REPO / "build/meson" / each for each in programs), *(REPO / "tests/bench").glob("*.sh")]:
            packed = base64.b64encode(gzip.compress(path.read_bytes())).decode()
            node.run(f"base64 -d | gunzip | install -D /dev/stdin {HOME}/{path.name}", input=packed)

        model = api.create()
        origin = "SELECT snapshots.id, snapshots.kit, snapshots.driver, snapshots.agent_token FROM snapshots"
        row = inside.sql(
            node, f"{origin} JOIN sandboxes ON snapshot_id = snapshots.id AND sandboxes.id = '{model.uuid}'"
        )
        argv = node.run(f"cat /proc/{inside.vmm_pid(node, model)}/cmdline").stdout.split("\0")[:-1]
        if model.get()["driver"] == "firecracker":
            argv = ["/firecracker", *argv[argv.index("--api-sock") :]]
        self._bare = ["unshare", "--mount", "--net", f"{HOME}/bare.sh", *row.split("|"), *argv]
        model.delete()

    def _take(self, argv, count, meanwhile=""):
        inside.stocked(self.node)
        command = [
            "env",
            f"SPACE_API_TOKEN={self.api.key}",
            f"MEANWHILE={meanwhile}",
            f"{HOME}/together.sh",
            str(count),
        ]
        return [*map(json.loads, inside.output(self.node, shlex.join(command + argv), timeout=1800).splitlines())]

    def bare(self, count=1, meanwhile=""):
        # Under nested emulation a VMM dies now and then. Ours get no second try.
        for _ in range(BARE_TRIES - 1):
            try:
                return self._take(self._bare, count, meanwhile)
            except subprocess.CalledProcessError as error:
                print(f"A bare restore failed, and is tried again: {error.stderr.strip()}", file=sys.stderr)
        return self._take(self._bare, count, meanwhile)

    def client(self, *arguments, count=1, meanwhile=""):
        return self._take([f"{HOME}/bench-client", *arguments], count, meanwhile)

    def create(self, count=1, meanwhile="", *, warm=False):
        spec = json.dumps({"template": "seed", "use_warm_pool": warm})
        samples = self.client("create", spec, count=count, meanwhile=meanwhile)

        # Server-Timing has only the stages that its request waited for, and in a crowd the wait can begin late.
        assert count > 1 or ("vmm" in samples[0]) != warm, "the pool was not used as intended"
        return samples

    def kib_each(self, way, count):
        """How much more memory is held for each of that many idle VMs."""
        inside.stocked(self.node)
        before = int(inside.output(self.node, MEMORY))
        return (way(count, MEMORY)[-1] - before) / count
