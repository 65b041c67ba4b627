"""The rack's own secrets stay in the clear while a node may run an older release, and no longer."""

from tests.harness import dump, inside
from tests.harness.rack import await_stored
from tests.harness.wait import wait_for


def test_secrets_are_sealed_once_the_last_node_has_kept_the_release(rack, api):
    first, last = rack.database_node(), rack.nodes[-1]
    for node in rack.nodes:
        wait_for(lambda node=node: inside.unit(node, "space-seal")["ActiveState"] == "inactive", "space-seal to end")

    def backups(argument):
        if not rack.managed:
            first.ctl("rack", "backups", argument)

    # This is the database of a rack whose last node is still to be upgraded.
    inside.sql(first, f"DELETE FROM sealing; UPDATE nodes SET kept_version = NULL WHERE id = '{last.id}'")
    rack.use_store()
    backups("1d")
    sandbox = api.create(node_id=first.id)
    sandbox.sh("echo survives >/dev/shm/note")
    sandbox.act("suspend")
    await_stored(sandbox)
    keys = {row["name"]: row["key"] for row in rack.rows("SELECT name, key FROM parcels WHERE key <> ''")}
    secrets = {"store": rack.store.secret_key} | keys | ({} if rack.managed else {"passphrase": rack.passphrase})
    assert keys

    first.run("systemctl restart space-seal")
    wait_for(lambda: "is upgraded or removed" in inside.output(first, "journalctl -u space-seal"), "it to wait")
    assert dump.found_in(dump.take(first), secrets) == sorted(secrets)

    last.run("systemctl restart space-seal")
    dump.wait_until_sealed(first, secrets)

    first.ctl("node", "drain", first.id)
    assert sandbox.sh("cat /dev/shm/note") == "survives"
    assert rack.home(sandbox) != first
    first.ctl("node", "uncordon", first.id)
    backups("now")

    rack.use_store()
    backups("2d")
    sandbox.act("suspend")
    await_stored(sandbox)
    assert dump.found_in(dump.take(first), secrets) == []
    assert rack.rows("SELECT id FROM parcels WHERE key <> ''") == []
    backups("never")
    rack.give_up_backups()
