"""Reads a sandbox's activity record."""


def timeline(sandbox, **query):
    return sandbox.api.items(f"{sandbox.path}/activity", **query)


def recorded(sandbox, **wanted):
    """Waits for entries with those fields, and returns the last of them."""
    return sandbox.api.wait_for(
        lambda: [entry for entry in timeline(sandbox, limit=1000) if wanted.items() <= entry.items()],
        f"an entry with {wanted}",
    )[-1]
