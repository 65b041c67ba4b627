"""Cuts space-api off from the news of what has changed."""

from tests.harness import inside

LISTENERS = """
SELECT pid FROM pg_stat_activity WHERE usename = 'space-api' AND (query LIKE 'LISTEN %' OR query = 'SELECT')
"""


def deaf_caches(database_node):
    """For the block, every space-api's listening connection stays open and delivers nothing."""
    pids = inside.sql(database_node, LISTENERS).split()
    assert pids, "no space-api listens"
    return inside.stopped_process(database_node, " ".join(pids))
