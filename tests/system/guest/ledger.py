"""Runs in a guest: `write DIRECTORY...` keeps writing and syncing numbered files, and prints each number once its
files are synced. `check COUNT DIRECTORY...` prints those of the files that are not as they were written."""

import itertools
import os
import random
import sys
import time
from pathlib import Path

STOP = Path("/dev/shm/stop")


def content(number):
    return random.Random(number).randbytes(4096) * 32


def write(directories):
    for number in itertools.takewhile(lambda _: not STOP.exists(), range(3000)):
        for directory in directories:
            with Path(directory, f"entry-{number}").open("wb") as file:
                file.write(content(number))
                file.flush()
                os.fsync(file.fileno())
        print(number, flush=True)
        time.sleep(0.1)


def check(count, directories):
    for number, directory in itertools.product(range(count), directories):
        path = Path(directory, f"entry-{number}")
        if not path.exists() or path.read_bytes() != content(number):
            print(path)


if sys.argv[1] == "write":
    write(sys.argv[2:])
else:
    check(int(sys.argv[2]), sys.argv[3:])
