"""Takes cells from the server and runs them."""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from . import channel, clone, figures, images, imports
from .shell import Shell, wait_until_readable

# Uses what most first cells use. Its results go nowhere, since no client listens yet.
WARM_UP = """
import io, random
import matplotlib.pyplot as plt, numpy as np, pandas as pd

frame = pd.read_csv(io.StringIO("day,kind,amount\\n2000-01-01,a,1.5\\n2000-01-02,b,2"), parse_dates=["day"])
display(frame, frame.describe(), np.random.rand(2))
frame.groupby("kind")["amount"].sum().plot.bar(title="Title", legend=True)
"""


def ignore_signal(*_: object) -> None:
    """Unlike SIG_IGN, this is not passed on to subprocesses."""


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    with contextlib.suppress(KeyboardInterrupt):
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            yield
        finally:
            signal.signal(signal.SIGINT, ignore_signal)


def warm_up(shell: Shell) -> None:
    shell.run_cell(WARM_UP).raise_error()
    figures.show_remaining()
    shell.reset()
    gc.collect()
    # Or each clone's first full collection would write to, and so copy, every page of these modules.
    gc.freeze()


def run(shell: Shell, cell: dict[str, Any]) -> None:
    clone.adopt_variables(cell["changed_variables"])
    if cell["reseed"]:
        clone.reseed()
    # Packages may have been installed since the last cell.
    importlib.invalidate_caches()

    images.begin_cell()
    kernel_pid = os.getpid()
    previous = clone.set_variables(cell["variables"])
    with interruptible():
        channel.send("started")
        shell.run_cell(cell["code"], store_history=True)
        if os.getpid() != kernel_pid:
            channel.flush_output()
            os._exit(0)
        try:
            figures.show_remaining()
        except Exception:
            shell.showtraceback()
    clone.set_variables(previous)
    channel.send("done")


def main() -> None:
    signal.signal(signal.SIGINT, ignore_signal)
    requests = channel.open_channel()
    imports.adjust_on_import({"matplotlib": figures.adjust_matplotlib, "PIL.Image": images.adjust_pillow})
    shell = Shell.create()
    if "--warm" in sys.argv:
        warm_up(shell)
    # Only now, so that a user's random.py cannot keep the kernel from starting.
    sys.path.insert(0, "")
    sys.argv = [""]

    channel.send("ready")
    while True:
        wait_until_readable(requests.fileno())
        if not (line := requests.readline()):
            os._exit(0)
        run(shell, json.loads(line))
