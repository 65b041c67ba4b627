"""A chroot in which to run the node's programs with no node: an overlay in memory over its root tree.

The mounts belong to the namespace of scripts/in-tools, and end with it.
"""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harness.node import REPO

PROGRAMS = "/usr/lib/postgresql/17/bin"
INSTALLED = (
    "/usr/bin/space-setup",
    "/usr/lib/space/run-database",
    "/usr/share/space/lock-tables.sql",
    "/usr/share/space/migrations",
    "/usr/share/space/schema",
)


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


class NodeRoot:
    """It has PostgreSQL, and space-setup with its files."""

    def __init__(self, build):
        self.build = build

        scratch = Path(tempfile.mkdtemp(dir="/run"))
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", scratch)
        self.root = scratch / "root"
        self.share = self.root / "usr/share/space"
        self.log = scratch / "log"
        for name in ("root", "upper", "work"):
            (scratch / name).mkdir()
        layers = f"lowerdir={run(REPO / 'scripts/layers/root').strip()},upperdir={scratch}/upper,workdir={scratch}/work"
        run("mount", "-t", "overlay", "-o", layers, "overlay", self.root)
        for directory in ("dev", "proc"):
            run("mount", "--rbind", f"/{directory}", self.root / directory)
        run("chroot", self.root, "install", "-d", "-o", "postgres", "/run/postgresql", "/var/lib/space/postgresql")
        self.install()

    def install(self):
        """Puts this tree's files in place, and so undoes a test's edits."""
        for name in ("migrations", "schema"):
            shutil.rmtree(self.share / name, ignore_errors=True)
        for source, destination in json.loads((self.build / "meson-info/intro-installed.json").read_text()).items():
            if destination.startswith(INSTALLED):
                target = self.root / destination.lstrip("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, target)

    def inside(self, *command):
        as_postgres = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=QUIT"]
        return ["chroot", self.root, *as_postgres, *command]

    def dump(self, *options):
        """Without the lines that hold a random key for psql."""
        lines = run(*self.inside(f"{PROGRAMS}/pg_dump", *options, "space")).splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))
