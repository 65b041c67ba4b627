"""What a Firecracker guest's memory costs the host."""

import pytest

from tests.harness import inside
from tests.harness.client import bare

pytestmark = pytest.mark.vm

FILL = "head -c 128M /dev/zero | tr '\\0' x >/dev/shm/file"


@pytest.fixture(autouse=True)
def firecracker(admin):
    if admin.node_status()["driver"] != "firecracker":
        pytest.skip("only Firecracker saves dirty pages alone, and gives free ones back")


def private_mib(node, sandbox):
    return inside.kib(inside.status(node, inside.vmm_pid(node, sandbox))["RssAnon"]) / 1024


def mib_from_base(node, sandbox):
    lines = inside.output(node, f"cat /proc/{inside.vmm_pid(node, sandbox)}/maps").splitlines()
    bounds = [line.split()[0].split("-") for line in lines if "/base-memory" in line]
    return sum(int(end, 16) - int(start, 16) for start, end in bounds) / 2**20


def test_freed_memory_goes_back_to_the_host(node, api, sandbox):
    idle = private_mib(node, sandbox)
    sandbox.sh(FILL)
    assert private_mib(node, sandbox) > idle + 100
    sandbox.sh("rm /dev/shm/file")
    api.wait_for(lambda: private_mib(node, sandbox), "the memory", until=lambda mib: mib < idle + 50, interval=1)

    # Pages that were given back, and used again, are saved like any other.
    digest = sandbox.sh("head -c 32M /dev/urandom | tee /dev/shm/file | cksum")
    sandbox.act("suspend")
    assert sandbox.sh("cksum </dev/shm/file") == digest


def test_children_share_what_they_have_not_changed(node, sandbox):
    sandbox.sh(FILL)
    for child in sandbox.fork(count=2):
        assert child.sh("tr -d x </dev/shm/file | wc -c; stat -c %s /dev/shm/file").split() == ["0", str(128 << 20)]
        assert private_mib(node, child) < 50
        assert 256 < mib_from_base(node, child) <= 512 - 128


@pytest.mark.parametrize("memory_mib", [512, 4096])
def test_a_woken_sandbox_maps_what_it_has_not_changed_from_its_base(node, api, memory_mib):
    """Firecracker maps the larger memory in two regions."""
    sandbox = api.create(resources={"memory_mib": memory_mib})
    digests = []
    for turn in range(3):
        digests += sandbox.sh(f"head -c 8M /dev/urandom >/dev/shm/{turn}; cksum /dev/shm/{turn}").split()
        sandbox.act("suspend")
        assert sandbox.sh("cksum /dev/shm/?").split() == digests
        assert 0.7 * memory_mib < mib_from_base(node, sandbox) <= memory_mib - 8 * (turn + 1)


def test_a_wake_needs_neither_its_base_nor_its_working_set(node, api):
    sandbox = api.create(resources={"memory_mib": 640})
    origin = f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.uuid}'"
    base = inside.sql(node, origin)
    digest = sandbox.sh("head -c 8M /dev/urandom | tee /dev/shm/file | cksum")
    sandbox.act("suspend")

    working_set = f"{inside.POOL}/snapshots/{inside.sql(node, origin)}/working-set"
    node.run(f"test -s {working_set} && head -c 4099 /dev/urandom >{working_set}")
    assert sandbox.sh("cksum </dev/shm/file") == digest

    # The base goes while the VM maps it.
    inside.sql(node, f"UPDATE snapshots SET cpu = '' WHERE id = '{base}'")
    node.run(f"rm -r {inside.POOL}/snapshots/{base}")
    assert sandbox.sh("cksum </dev/shm/file") == digest
    sandbox.act("suspend")
    assert sandbox.sh("cksum </dev/shm/file") == digest
    assert mib_from_base(node, sandbox) == 0


def stored_mib(node, snapshots):
    """The room that their memory files take together, with what they share counted once."""
    copies = f"{inside.POOL}/copies"
    clone = "".join(f"cp --reflink {inside.POOL}/snapshots/{each}/memory {copies}/{each}; " for each in snapshots)
    usage = inside.output(node, f"mkdir {copies}; {clone} btrfs filesystem du -s --raw {copies}; rm -r {copies}")
    _, exclusive, shared, _ = usage.splitlines()[-1].split()
    return (int(exclusive) + int(shared)) / 2**20


def test_a_checkpoint_stores_what_was_dirtied(node, sandbox):
    chain = [inside.sql(node, f"SELECT snapshot_id FROM sandboxes WHERE id = '{sandbox.uuid}'")]

    def cost_of_a_checkpoint():
        chain.append(bare(sandbox.checkpoint()))
        return stored_mib(node, chain) - stored_mib(node, chain[:-1])

    assert 0 < cost_of_a_checkpoint() < 50
    sandbox.sh(FILL)
    assert 100 < cost_of_a_checkpoint() < 200
