"""What each daemon's role may not do, which tokens are valid, and the rate limits of credentials."""

import pytest

from tests.sql.libpq import DatabaseError
from tests.sql.rows import LONG_AGO

ROLES = ("api", "worker", "builder", "egress", "webhooks", "link")
ONLY_FOR = {
    "SELECT key_hash FROM api_keys": {"api"},
    "SELECT password_hash FROM users": {"api"},
    "SELECT sealed FROM tokens": {"api"},
    "SELECT sealed FROM live_tokens": {"api"},
    "SELECT sealed_secret FROM credentials": {"api", "egress"},
    "SELECT sealed_secret FROM webhooks": {"webhooks"},
    "SELECT sealed_store_secret FROM rack": {"worker"},
    "SELECT sealed_backup_passphrase FROM rack": set(),
    "SELECT sealed_key FROM parcels": {"worker"},
    "SELECT agent_token FROM snapshots": {"worker"},
    "UPDATE sandboxes SET state = 'running'": {"worker"},
    "UPDATE promises SET disk_mib = 0": set(),
    "UPDATE audit_log SET record = '{}'": set(),
    "DELETE FROM applied_schema": set(),
    "CREATE TABLE own ()": set(),
    "SELECT bounds FROM key_bounds": {"api", "egress"},
    "DELETE FROM key_bounds": set(),
    "UPDATE sandboxes SET owner_keys = NULL": {"worker"},
    "SELECT prune_keys()": {"worker"},
    "SELECT remove_node(NULL)": {"api"},
    "SELECT start_over(NULL)": {"worker"},
    "SELECT scrub_clear_tokens()": set(),
}


@pytest.mark.parametrize("role", ROLES)
def test_role_has_only_its_own_rights(server, role):
    db = server.connect(f"space-{role}")
    for statement, roles in ONLY_FOR.items():
        if role in roles:
            db.run(statement)
        else:
            with pytest.raises(DatabaseError, match="permission denied"):
                db.run(statement)


def test_function_with_its_owners_rights_does_not_use_the_callers_search_path(db):
    assert (
        db.column(
            "SELECT proname FROM pg_proc WHERE prosecdef AND prosqlbody IS NULL "
            "AND ('search_path=public, pg_temp' = ANY (proconfig)) IS NOT TRUE"
        )
        == []
    )


def new_key(make, **columns):
    defaults = {"organization_id": make.tenant, "name": "key", "role": "member", "prefix": "", "created_at": LONG_AGO}
    return make.with_id("api_keys", defaults | {"key_hash": make.new_id()}, columns)


def test_token_is_issued_once_and_ends_with_its_key(db, make):
    sandbox, key = make.sandbox(make.node(), has_unused_tokens=True), new_key(make)

    def issue(text):
        offer = [{"id": sandbox, "port": 0, "hash": text, "sealed": text}]
        return db.column("SELECT * FROM issue_tokens($1, $2, 'access', $3)", key, make.tenant, offer)

    assert issue("first") == issue("second") == ["first"]
    assert db.value("SELECT credential_is_live('token/first')")
    make.set("api_keys", key, expires_at=LONG_AGO)
    assert not db.value("SELECT credential_is_live('token/first')")
    db.run("DELETE FROM api_keys")
    assert issue("third") == []


def test_earlier_releases_tokens_end_with_a_key_that_could_have_read_them(db, make):
    node = make.node()
    make.sandbox(node)
    make.volume(node)
    for key, remaining in [
        (new_key(make, scopes=["sandboxes:read"]), ["access", "traffic", "volume"]),
        (new_key(make, created_at="now"), ["access", "traffic", "volume"]),
        (new_key(make, scopes=["volumes:read"]), ["access", "traffic"]),
        (new_key(make), []),
    ]:
        db.run("DELETE FROM api_keys WHERE id = $1", key)
        assert db.column("SELECT kind FROM live_tokens ORDER BY kind") == remaining


def test_rate_limit_counts_all_credentials_or_none(server, make):
    def credential(requests):
        limit = {"rate_limit": {"requests": requests}, "rate_window": "1 hour"}
        return make.with_id("credentials", {"organization_id": make.tenant, "request": {}}, limit)

    tight, loose, egress = credential(1), credential(2), server.connect("space-egress")

    def in_the_way(*ids):
        return egress.column("SELECT credential FROM use_credentials($1, $2)", make.tenant, ids)

    assert [in_the_way(tight, loose), in_the_way(tight, loose)] == [[], [tight]]
    assert [in_the_way(loose), in_the_way(loose)] == [[], [loose]]
