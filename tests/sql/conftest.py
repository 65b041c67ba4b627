"""The tests of the database. They need no node and no VM: `make test-sql` runs them."""

import os

import pytest

from tests.harness.node import REPO
from tests.sql.rows import Rows
from tests.sql.server import Server


@pytest.fixture(scope="session")
def started_server():
    assert "SPACE_TOOLS" in os.environ, "these tests make mounts, so run them with scripts/test-sql"
    server = Server(REPO / os.environ.get("MESON_BUILD", "build/meson"))
    try:
        server.migrate()
        server.save_as("current")
        yield server
    finally:
        server.stop()


@pytest.fixture
def server(started_server):
    """Its database is new, and has this tree's schema."""
    started_server.reset("current")
    return started_server


@pytest.fixture
def db(server):
    return server.connect()


@pytest.fixture
def make(server, db):
    return Rows(server, db)


@pytest.fixture
def rack(db):
    """Does to the database what founding a rack does."""
    db.run("INSERT INTO rack (epoch) VALUES (1); ALTER TABLE operations ENABLE TRIGGER routed")
    db.run('GRANT EXECUTE ON FUNCTION pg_reload_conf TO "space-link"')
