"""A throwaway PostgreSQL, and the real space-setup to go with it.

Both run in a chroot: an overlay in memory over the node's root tree, with our own files installed as on a node. The
server has no network. The mounts belong to the namespace of scripts/in-tools, and end with it.
"""

import json
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.harness.node import REPO
from tests.harness.wait import wait_for
from tests.sql.libpq import Connection, DatabaseError

PROGRAMS = "/usr/lib/postgresql/17/bin"
INSTALLED = (
    "/usr/bin/space-setup",
    "/usr/lib/space/run-database",
    "/usr/share/space/lock-tables.sql",
    "/usr/share/space/migrations",
    "/usr/share/space/schema",
)
CONFIGURATION = """
data_directory = '/var/lib/space/postgresql/17'
hba_file = '/usr/share/space/pg_hba.conf'
ident_file = '/dev/null'
listen_addresses = ''
unix_socket_directories = '/run/postgresql'
dynamic_shared_memory_type = mmap
fsync = off
"""


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


class Server:
    def __init__(self, build):
        self.build = build
        self.connections = []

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
        (self.share / "postgresql.conf").write_text(CONFIGURATION)
        (self.share / "pg_hba.conf").write_text("local all all trust\n")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.inside("/usr/lib/space/run-database"), stderr=log)
        self.control = wait_for(self.try_to_connect, "PostgreSQL to start", timeout=120)

    def try_to_connect(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return Connection(self.root / "run/postgresql", "postgres", "postgres")
        except DatabaseError:
            return None

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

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

    def start_migration(self):
        return subprocess.Popen(self.inside("space-setup", "migrate"), text=True, stderr=subprocess.PIPE)

    def migrate(self):
        with self.start_migration() as process:
            errors = process.stderr.read()
        if process.returncode != 0:
            raise DatabaseError(errors)

    def dump(self, *options):
        """Without the lines that hold a random key for psql."""
        lines = run(*self.inside(f"{PROGRAMS}/pg_dump", *options, "space")).splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))

    def restore(self, dump):
        run(*self.inside(f"{PROGRAMS}/psql", "-Xq1", "--set=ON_ERROR_STOP=1", "--file=-", "space"), input=dump)

    def connect(self, role="postgres"):
        self.connections.append(Connection(self.root / "run/postgresql", "space", role))
        return self.connections[-1]

    def disconnect(self):
        while self.connections:
            self.connections.pop().close()

    def reset(self, template="template0"):
        """Makes the database "space" anew, since that is the only name that space-setup knows."""
        self.disconnect()
        self.control.run("DROP DATABASE space WITH (FORCE)")
        self.control.run(f"CREATE DATABASE space TEMPLATE {template}")

    def save_as(self, template):
        self.disconnect()
        self.control.run(f"CREATE DATABASE {template} TEMPLATE space")
