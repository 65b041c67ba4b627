"""A database of the first release, with rows in it, goes through every later migration."""

import json

from tests.harness.egress import allowing

MIGRATIONS = "/usr/share/space/migrations"
ID = "01900000-0000-7000-8000-000000000001"
ROWS = f"""
INSERT INTO organizations (id, name) VALUES ('{ID}', 'old');
INSERT INTO nodes (id, vcpu, memory_mib, disk_mib) VALUES ('{ID}', 1, 1, 1);
INSERT INTO sandboxes (id, organization_id, node_id, metadata, env, template, template_digest, default_user,
    network_policy, auto_lifecycle, requested, vcpu, memory_mib, disk_mib, max_processes, state)
VALUES ('{ID}', '{ID}', '{ID}', '{{}}', '{{"A": "b"}}', 'seed', 'digest', 'user',
    '{json.dumps(allowing("old.test", version="v1"))}', '{{}}', '{{}}', 1, 512, 4096, 1024, 'suspended');
"""


def test_rows_of_the_first_release_are_kept(node):
    def psql(arguments, text=""):
        return node.run(f"cd / && runuser -u postgres -- psql -qAt -v ON_ERROR_STOP=1 {arguments}", input=text).stdout

    first, *later = node.run(f"ls {MIGRATIONS}/*.sql").stdout.split()
    psql("postgres", "CREATE DATABASE old")
    try:
        psql(f"old -f {first} -f -", ROWS)
        before = json.loads(psql("old", "SELECT to_jsonb(sandboxes) FROM sandboxes"))
        for path in later:
            psql(f"old --single-transaction -f {path}")
        after = json.loads(psql("old", "SELECT to_jsonb(sandboxes) FROM sandboxes"))
        tokens = {after.pop("access_token"), after.pop("traffic_token")}
        assert [len(token) for token in tokens] == [64, 64]
        assert before.items() <= after.items()
        assert psql("old", "SELECT mib FROM promised_disks").strip() == "4096"
        psql("old", "SELECT settle_changes(true)")
        assert psql("old", "SELECT last_sequence, vcpu, storage_mib FROM ledgers").strip() == "0|0|4096"
        assert {name: value for name, value in after.items() if name not in before and value} == {"api": "native"}
    finally:
        psql("postgres", "DROP DATABASE old")
