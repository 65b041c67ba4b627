"""What a dump of a node's database gives away."""

import base64

from tests.harness import inside
from tests.harness.wait import wait_for


def take(node):
    return node.run(inside.as_database_owner("pg_dump space")).stdout


def found_in(dump, secrets):
    """The names of the secrets that the dump holds as they are, in hex or in base64."""

    def spellings(secret):
        data = secret.encode()
        # Base64 spells a text in three ways, by where it starts. The ends depend on its neighbours.
        shifted = [base64.b64encode(bytes(shift) + data).decode()[4:-4] for shift in range(3)]
        return [secret, data.hex(), *shifted]

    assert all(len(secret) >= 12 for secret in secrets.values()), "a short secret could be found by chance"
    return sorted(name for name, secret in secrets.items() if any(each in dump for each in spellings(secret)))


def wait_until_sealed(node, secrets):
    """For a database that an older release has written. Takes the secrets by their names."""
    wait_for(
        lambda: inside.sql(node, "SELECT keeps_clear_secrets()") == "f", "the sealing to begin", timeout=node.patience
    )
    wait_for(
        lambda: found_in(take(node), secrets),
        "the secrets to leave the database",
        until=lambda found: not found,
        timeout=node.patience,
        interval=1,
    )
