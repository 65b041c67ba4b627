"""The kernel's socket to the server, and its standard streams."""

import contextlib
import ctypes
import io
import json
import os
import sys
import threading
from typing import Any

DESCRIPTOR = 3
LINE_BUFFERED = 1

libc = ctypes.CDLL(None)
sending = threading.RLock()


def open_channel() -> io.BufferedReader:
    os.set_inheritable(DESCRIPTOR, False)
    # Output goes to pipes, but is to be seen as it comes.
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, LINE_BUFFERED, ctypes.c_size_t(0))
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    return open(DESCRIPTOR, "rb")


def flush_output() -> None:
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        # A cell may have closed them, or put anything in their place.
        with contextlib.suppress(Exception):
            if stream:
                stream.flush()
    libc.fflush(None)


def send(kind: str, **fields: Any) -> None:
    flush_output()
    # The first newline ends a line that an interrupt has cut short.
    rest = memoryview(f"\n{json.dumps({'type': kind, **fields}, allow_nan=False)}\n".encode())
    with sending:
        while rest:
            rest = rest[os.write(DESCRIPTOR, rest) :]
