"""Changes that a rack does not come back from, and so come last."""

import contextlib
import shutil

import pytest

from tests.harness import inside
from tests.harness.client import Client, Sandbox
from tests.harness.internet import issue
from tests.harness.rack import RACK, Member, await_stored
from tests.harness.wait import wait_for

OWN_SERVER = """
set -e
cd /var/tmp/own
chown -R postgres: . && chmod 600 own.key
bin=/usr/lib/postgresql/17/bin
serve() {
    systemd-run --quiet --uid=postgres --unit=own-$1 --service-type=notify \\
        $bin/postgres -D $PWD/$1 -p 6543 -h $2 -k $PWD/$1 -c max_connections=200 \\
        -c ssl=on -c ssl_cert_file=../own.crt -c ssl_key_file=../own.key -c ssl_ca_file=../rack.crt
}
"""
START_PRIMARY = """
runuser -u postgres -- $bin/initdb --no-sync --encoding=UTF8 --locale=C data >/dev/null
echo 'hostssl space postgres all cert' >>data/pg_hba.conf
serve data {address}
runuser -u postgres -- createdb -h $PWD/data -p 6543 space
"""
ADMIT_DAEMONS = """
echo 'hostssl space all all cert' >>data/pg_hba.conf
runuser -u postgres -- $bin/pg_ctl reload -D data
"""
START_STANDBY = """
runuser -u postgres -- $bin/pg_basebackup -h $PWD/data -p 6543 -D standby -R --no-sync --checkpoint=fast
rm standby/.s.PGSQL.*.lock
serve standby 127.0.0.2
"""


@pytest.mark.usefixtures("bundled")
def test_backup_in_the_store_starts_a_new_rack(whole, tmp_path):
    first = whole.nodes[0]
    sandbox = first.admin.create()
    sandbox.sh("echo survives >/dev/shm/note")
    sandbox.act("suspend")
    await_stored(sandbox)
    assert "no backups set up" in first.refusal("rack", "backups", "now")
    first.ctl("rack", "backups", "1d", "--last", "2")

    database = whole.database_node()
    database.run("systemctl start space-backup")
    wait_for(lambda: whole.describe()["backups"]["last_key"], "the scheduled backup", timeout=120)
    for _ in range(2):
        first.ctl("rack", "backups", "now")
    assert whole.store.keys("backups") == {"backups/0.gpg", "backups/1.gpg"}
    (tmp_path / "backup").write_bytes(whole.store.read(whole.describe()["backups"]["last_key"]))
    first.ctl("rack", "backups", "never")

    # The backups are now all that refers to the sandbox's snapshot.
    sandbox.delete()
    wait_for(lambda: whole.describe()["store"]["bytes_for_backups"], "its parcel to fall out of use", interval=0.5)

    with contextlib.ExitStack() as stack:
        for node in whole.nodes:
            stack.enter_context(node.cut_off())
        new = stack.enter_context(Member(whole.switch, 9))
        new.ctl("node", "restore", str(tmp_path / "backup"))
        new.use_key(first.admin_key)
        new.wait_ready()
        new.ctl("rack", "init", "--address", new.address)
        wait_for(lambda: whole.record(database, new)["address"] == new.address, "its new address")
        new.wait_ready()
        assert Sandbox(Client(new, first.admin_key), sandbox.id).sh("cat /dev/shm/note") == "survives"

    whole.await_states(dict.fromkeys(whole.nodes, "ready"))
    whole.give_up_backups()


@pytest.mark.usefixtures("bundled")
def test_database_moves_to_the_operators_server_and_a_node_is_removed(whole, tmp_path):
    old = whole.database_node()
    host, other = (node for node in whole.nodes if node != old)
    assert "has the database" in host.refusal("node", "remove", old.id)
    sandbox = host.admin.create(node_id=old.id)
    sandbox.sh("echo throughout >/dev/shm/note")

    ca, _ = issue(tmp_path, "ca")
    issue(tmp_path, "own", names=["own.test"], ca="ca")
    (tmp_path / "rack.crt").write_text(host.ctl("rack", "ca"))
    shutil.copytree(tmp_path, host.root / "var/tmp/own")
    for node in whole.nodes:
        node.run(f"echo {host.address} own.test >>/etc/hosts")
    move = ("rack", "database", "own.test:1", "own.test:6543", "--ca", str(ca))
    assert "Connection refused" in other.refusal(*move)

    host.run(OWN_SERVER + START_PRIMARY.format(address=host.address))
    assert "space-api cannot log in" in other.refusal(*move)
    assert whole.database_node() == old

    host.run(OWN_SERVER + ADMIT_DAEMONS)
    other.ctl(*move)
    whole.await_states(dict.fromkeys(whole.nodes, "ready"))
    assert whole.describe()["database"]["hosts"] == ["own.test:1", "own.test:6543"]
    assert inside.unit(old, "space-postgresql")["ActiveState"] == "inactive"

    # The hosts can be changed afterwards, but only to ones that work.
    wrong_ca, _ = issue(tmp_path, "other-ca")
    assert "certificate" in other.refusal("rack", "database", "own.test:6543", "--ca", str(wrong_ca))
    assert "cannot change to passwords" in other.refusal(*move, "--user", "postgres", input="secret")
    other.ctl("rack", "database", "own.test:6543", "--ca", str(ca))
    assert whole.describe()["database"]["hosts"] == ["own.test:6543"]

    # A node follows the name when that has led to a standby first, as it does for a while after a failover.
    def point_name_at(address):
        host.run(f'echo "$(grep -v own.test /etc/hosts; echo {address} own.test)" >/etc/hosts')

    host.run(OWN_SERVER + START_STANDBY)
    point_name_at("127.0.0.2")
    host.run("systemctl restart space-link")
    whole.await_states({host: "lost"}, through=other)
    assert host.admin.request("GET", "/readyz").status_code == 503
    point_name_at(host.address)
    whole.await_states(dict.fromkeys(whole.nodes, "ready"), through=host)

    assert "drain it first" in host.refusal("node", "remove", old.id)
    host.ctl("node", "drain", old.id)
    host.ctl("node", "remove", old.id)
    assert {each["id"] for each in host.admin.get(RACK)["nodes"]} == {host.id, other.id}
    assert sandbox.sh("cat /dev/shm/note") == "throughout"
    assert old.admin.request("GET", "/readyz").status_code == 503
