"""Images that share a base: the room that they take in the pool, and the time that their imports take.

The base has 6,000 files that compress to half, as a distribution's do. An import lasts from the create that names the
image to that create's answer, so it leaves out the sandbox's boot.
"""

import os
import tempfile
import time
from pathlib import Path

from tests.harness import inside, registry
from tests.harness.registry import busybox_layer, image_archive, tar_of

BASE_MIB, BASE_FILES, OWN_MIB = 300, 6000, 2


def layer(folder, mib, count):
    size = (mib << 20) // count
    return tar_of({f"{folder}/{n // 100}/{n}": os.urandom(size // 2).hex().encode() for n in range(count)})


def stored_mib(node):
    """The blocks of all captures, each counted once."""
    totals = inside.output(node, f"sync; btrfs filesystem du --summarize --raw {inside.POOL}/snapshots | tail -n 1")
    _, exclusive, shared, _ = totals.split()
    return (int(exclusive) + int(shared)) / (1 << 20)


def import_and_try(api, image):
    began = time.monotonic()
    handle = api.begin_create(template=None, image=image)
    seconds = time.monotonic() - began
    api.complete(handle)
    api.delete_sandboxes()
    return seconds


def measure(node, admin, count):
    """Returns each import's seconds, the MiB by which the pool grew, and the MiB of the images' own layers."""
    api = admin.new_tenant()
    api.patience = 1800
    inside.keep_pools_fixed(node)
    with tempfile.TemporaryDirectory() as directory, registry.running(node, admin, Path(directory), False) as served:
        # The first import of all also makes the build guest's base snapshot.
        import_and_try(api, served.push("warm-up", image_archive([tar_of({"any": b""})])))

        base = [busybox_layer(), layer("usr", BASE_MIB - 2, BASE_FILES)]
        names = [served.push(f"task:{n}", image_archive([*base, layer("task", OWN_MIB, 20)])) for n in range(count)]
        before = stored_mib(node)
        seconds = [import_and_try(api, name) for name in names]
        return seconds, stored_mib(node) - before, count * OWN_MIB
