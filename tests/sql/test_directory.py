"""space-link's poll of rack_directory."""

import pytest

from tests.harness.node import REPO
from tests.sql.statements import statements_of

# The view as the releases before the digest have it. space-link must get through to that for it to be migrated.
UNMIGRATED = """
DROP VIEW rack_directory;
CREATE VIEW rack_directory AS SELECT epoch, primary_node, standby_node, database_hosts, database_ca FROM rack;
GRANT SELECT ON rack_directory TO "space-link"
"""


@pytest.fixture
def poll(server, rack):
    (statement,) = statements_of(REPO, "src/link/servers.c")
    link = server.connect("space-link")
    return lambda digest: link.row(statement.text, digest)["directory"]


def test_directory_is_sent_only_when_it_has_changed(poll, db, make):
    node, digest = make.node(), None
    for change in (
        "UPDATE rack SET database_ca = 'one'",
        "UPDATE rack SET database_ca = 'two'",
        "UPDATE rack SET database_hosts = '[\"db.test\"]'",
        "UPDATE rack SET database_key_id = 'key'",
        "UPDATE rack SET rack_id = gen_random_uuid()",
        "UPDATE rack SET epoch = 2",
        f"UPDATE rack SET primary_node = '{node}'",
        f"UPDATE rack SET standby_node = '{node}'",
        "UPDATE nodes SET address = 'moved.test'",
    ):
        db.run(change)
        digest = poll(digest)["digest"]
        assert poll(digest) is None


def test_database_that_is_still_to_be_migrated_answers_too(poll, db):
    digest = poll(None)["digest"]
    db.run(UNMIGRATED)
    assert poll(digest)["epoch"] == poll(None)["epoch"] == 1
