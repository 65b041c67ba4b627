"""Releases: this tree's, as `make image` builds them with keys of their own, and earlier ones from git history."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness.node import REPO

FIRECRACKER = "build/stage/usr/lib/space/kit/firecracker"
HAS_FIRECRACKER = (REPO / FIRECRACKER).exists()
DRIVER = "firecracker" if HAS_FIRECRACKER else "qemu-kvm"

# The commit of each release whose stored data this tree must open, and which may run on this tree's database.
EARLIER_RELEASES = ["deef50d", "46de18c", "4e368ae", "0ed65ca", "5a22d8d"]


def sources_from_history(commit):
    """A checkout of that commit. It is kept for the next run."""
    tree = REPO / "build/releases" / commit
    if not tree.exists():
        git = ["git", "-c", f"safe.directory={REPO}", "-C", REPO]
        if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"]).returncode != 0:
            pytest.skip(f"this checkout's git history lacks the release {commit}")
        partial = tree.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        archive = subprocess.run([*git, "archive", commit], check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "--extract", "--directory", partial], input=archive, check=True)
        partial.rename(tree)
    return tree


def built_from_history(commit):
    """That checkout after `make`, with Firecracker if this tree has it."""
    tree = sources_from_history(commit)
    if not (tree / "build/spacectl").exists() or (HAS_FIRECRACKER and not (tree / FIRECRACKER).exists()):
        subprocess.run([tree / "scripts/build"], check=True, stdout=subprocess.DEVNULL)
    return tree


def new_update_key(path):
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", path], check=True)
    return path


class Release:
    def __init__(self, directory, version, key, tree=REPO, **variables):
        self.version = version
        self.directory = Path(directory) / version
        variables |= {"VERSION": version, "UPDATE_KEY": key, "IMAGE_DIR": self.directory}
        variables["QEMU_ONLY"] = int(not HAS_FIRECRACKER)
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        subprocess.run([tree / "scripts/image"], env=environment, check=True)

        self.image = self.directory / f"space-node_{version}.raw.zst"
        self.bundle = self.directory / f"space-node_{version}.update"
        self.pxe = self.directory / "pxe"
