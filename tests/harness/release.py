"""Releases, built as `make image` builds them, with keys of their own."""

import os
import subprocess
from pathlib import Path

from tests.harness.node import REPO

HAS_FIRECRACKER = (REPO / "build/stage/usr/lib/space/kit/firecracker").exists()
DRIVER = "firecracker" if HAS_FIRECRACKER else "qemu-kvm"


def new_update_key(path):
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", path], check=True)
    return path


class Release:
    def __init__(self, directory, version, key, **variables):
        self.version = version
        self.directory = Path(directory) / version
        variables |= {"VERSION": version, "UPDATE_KEY": key, "IMAGE_DIR": self.directory}
        variables["QEMU_ONLY"] = int(not HAS_FIRECRACKER)
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        subprocess.run([REPO / "scripts/image"], env=environment, check=True)

        self.image = self.directory / f"space-node_{version}.raw.zst"
        self.bundle = self.directory / f"space-node_{version}.update"
        self.pxe = self.directory / "pxe"
