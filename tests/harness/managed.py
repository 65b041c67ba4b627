"""A PostgreSQL that is set up as Amazon RDS is, on a rack's switch.

Its master role is no superuser, logins are by SCRAM and only over TLS, and one name leads to it. It asks for a client's
certificate but trusts none of the rack's, and the bundle of its CAs is as large as RDS's.
"""

import functools
import os
import secrets
import signal
import ssl
import subprocess

from tests.harness.internet import issue
from tests.harness.node import REPO
from tests.harness.node_root import PROGRAMS, NodeRoot, run
from tests.harness.wait import wait_for

DATA = "/var/lib/space/postgresql/managed"
CONFIGURATION = """
unix_socket_directories = '/run/postgresql'
dynamic_shared_memory_type = mmap
fsync = off
max_connections = 200
log_statement = ddl
ssl = on
ssl_cert_file = 'server.crt'
ssl_key_file = 'server.key'
ssl_ca_file = 'server.crt'
"""
ACCESS = """
local all all trust
hostssl all rdsadmin all reject
hostssl all all all scram-sha-256
"""
BUNDLE_SIZE = 170_000


@functools.cache
def other_cas():
    with open(ssl.get_default_verify_paths().cafile) as file:
        text = file.read()
    return text[: text.index("-----BEGIN", BUNDLE_SIZE)]


class ManagedServer(NodeRoot):
    name = "space.cluster-1.region.rds.test"
    user = "The master's"
    addresses = ("203.0.113.240", "203.0.113.241")

    def __init__(self, switch):
        super().__init__(REPO / os.environ.get("MESON_BUILD", "build/meson"))
        self.switch, self.address = switch, self.addresses[0]
        self._data, self._cas, self._process = self.root / DATA.lstrip("/"), 0, None

    def __enter__(self):
        initdb = ("--username=rdsadmin", "--auth=trust", "--locale=C.UTF-8", "--no-sync", DATA)
        run(*self.inside(f"{PROGRAMS}/initdb", *initdb))
        (self._data / "postgresql.conf").write_text(CONFIGURATION)
        (self._data / "pg_hba.conf").write_text(ACCESS)
        self.ca = self.new_ca()
        self.take_certificate_from(self.ca)
        self._start()
        self.sql(f'CREATE ROLE "{self.user}" LOGIN CREATEDB CREATEROLE', "postgres")
        self.change_password()
        return self

    def __exit__(self, *_):
        self._crash()

    def _start(self):
        self.switch.ip(f"address add {self.address}/24 dev switch")
        # The server must outlive the thread that starts it.
        command = [each for each in self.inside(f"{PROGRAMS}/postgres") if "pdeathsig" not in str(each)]
        with self.switch.inside(), self.log.open("a") as log:
            self._process = subprocess.Popen([*command, "-D", DATA, "-h", self.address], stderr=log)

        def answers():
            assert self._process.poll() is None, self.log.read_text()
            return subprocess.run(self.inside(f"{PROGRAMS}/pg_isready", "-qU", "rdsadmin")).returncode == 0

        wait_for(answers, "the managed server to start", timeout=120, interval=0.2)
        (self.root / "etc/hosts").write_text(f"{self.address} {self.name}\n")
        self.switch.publish(self.name, self.address)

    def _crash(self):
        """The address goes first, so that no client is told."""
        self.switch.ip(f"address del {self.address}/24 dev switch")
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def restart(self):
        self._crash()
        self._start()

    def fail_over(self):
        """As with Multi-AZ, another machine recovers from the same blocks, and the name then leads to that one."""
        self._crash()
        (self.address,) = set(self.addresses) - {self.address}
        self._start()

    def sql(self, statement, database="space"):
        """As the service's own superuser."""
        psql = self.inside(f"{PROGRAMS}/psql", "-XAtq", "--set=ON_ERROR_STOP=1", "--username=rdsadmin", database)
        return run(*psql, input=statement).strip()

    def dump(self, *options):
        return super().dump("--username=rdsadmin", *options)

    def change_password(self):
        self.password = f'it\'s \\ "{secrets.token_hex(8)}" é'
        self.sql(f'SET log_statement = none; ALTER ROLE "{self.user}" PASSWORD $${self.password}$$', "postgres")

    def new_ca(self):
        self._cas += 1
        return issue(self.log.parent, f"ca{self._cas}")[0]

    def bundle(self, *cas):
        """A file with those CAs, or else the server's, behind many others."""
        path = self.log.parent / "bundle.pem"
        path.write_text(other_cas() + "".join(ca.read_text() for ca in cas or [self.ca]))
        return path

    def take_certificate_from(self, ca):
        """It takes effect at the next start."""
        self.ca = ca
        for made in issue(self.log.parent, "server", names=[self.name, f"other.{self.name}"], ca=ca.stem):
            (self._data / made.name).write_text(made.read_text())
            (self._data / made.name).chmod(0o600)
            os.chown(self._data / made.name, self._data.stat().st_uid, -1)
