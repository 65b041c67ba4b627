"""Other people's clients, against the node."""

from tests.system.egress.conftest import configure, servers, world

__all__ = ["configure", "servers", "world"]
