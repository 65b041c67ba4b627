"""A throwaway PostgreSQL, and the real space-setup to go with it.

Both run in a chroot of the node's root tree, with our own files installed as on a node. The server has no network.
"""

import signal
import subprocess

from tests.harness.node_root import PROGRAMS, NodeRoot, run
from tests.harness.wait import wait_for
from tests.sql.libpq import Connection, DatabaseError

CONFIGURATION = """
data_directory = '/var/lib/space/postgresql/17'
hba_file = '/usr/share/space/pg_hba.conf'
ident_file = '/dev/null'
listen_addresses = ''
unix_socket_directories = '/run/postgresql'
dynamic_shared_memory_type = mmap
fsync = off
"""


class Server(NodeRoot):
    def __init__(self, build):
        super().__init__(build)
        self.connections = []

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

    def start_migration(self):
        return subprocess.Popen(self.inside("space-setup", "migrate"), text=True, stderr=subprocess.PIPE)

    def migrate(self):
        with self.start_migration() as process:
            errors = process.stderr.read()
        if process.returncode != 0:
            raise DatabaseError(errors)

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
