"""Takes the room in a node's pool away, and gives it back."""

from contextlib import contextmanager

from tests.harness import inside
from tests.harness.client import Client

FILLER = f"{inside.POOL}/filler"

# btrfs refuses a request as a whole, so take_all asks for ever smaller pieces.
FILL = f"""
mkdir -p {FILLER}
free() {{ df -m --output=avail {inside.POOL} | tail -n 1; }}
leave() {{
    # What was deleted earlier must be free first, or it would add to the room later.
    for _ in $(seq 60); do
        local before=$(free) deleted=$(btrfs subvolume list -d {inside.POOL})
        btrfs filesystem sync {inside.POOL}
        sleep 0.5
        btrfs filesystem sync {inside.POOL}
        [[ -n $deleted ]] || (($(free) > before + 1)) || break
    done
    fallocate -l $(($(free) - $1))M $(mktemp -p {FILLER})
    btrfs filesystem sync {inside.POOL}
}}
take_all() {{
    local piece=$(mktemp -p {FILLER}) offset=0
    for ((size = 1 << 36; size >= 4096; size /= 4)); do
        while fallocate -o $offset -l $size $piece 2>/dev/null; do ((offset += size)); done
    done
}}
"""


def free_mib(node):
    return int(inside.output(node, f"{FILL}\nbtrfs filesystem sync {inside.POOL}; free"))


def reserve_mib(node):
    return int(inside.output(node, f"df -m --output=size {inside.POOL} | tail -n 1")) // 32


def leave(node, mib):
    node.run(f"{FILL}\nleave {mib}")


def take_all(node):
    node.run(f"{FILL}\ntake_all")


def give_back(node):
    node.run(f"rm -rf {FILLER} && btrfs filesystem sync {inside.POOL}")
    anonymous = Client(node, None)
    anonymous.wait_for(lambda: anonymous.request("GET", "/readyz").ok, "the node to be ready again")


@contextmanager
def restored(node):
    """Gives back what the block takes."""
    try:
        yield
    finally:
        give_back(node)
