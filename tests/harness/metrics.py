"""The node's Prometheus metrics."""

import contextlib


def parse(text):
    return {
        name: float(value) for name, _, value in (line.rpartition(" ") for line in text.splitlines() if line[0] != "#")
    }


@contextlib.contextmanager
def counting_round_trips(admin):
    """Yields a list that, on leaving, holds how many trips to the database the block's requests have waited for."""

    def so_far():
        return parse(admin.request("GET", "/metrics").text)['space_awaited_round_trips_total{daemon="api"}']

    # A scrape makes some itself, which the next one counts. The first also looks its key up.
    _, before, again = so_far(), so_far(), so_far()
    counted = []
    yield counted
    counted.append(so_far() - again - (again - before))
