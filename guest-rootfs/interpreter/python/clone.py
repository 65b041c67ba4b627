"""Makes a kernel that woke up in another sandbox that sandbox's own."""

import os
import sys
import time
from collections.abc import Mapping


def set_variables(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    """Returns the values that would undo it."""
    previous = {name: os.environ.get(name) for name in variables}
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        time.tzset()
    return previous


def adopt_variables(variables: Mapping[str, str | None]) -> None:
    previous = set_variables(variables)
    # Python reads it only when it starts.
    if "PYTHONPATH" in variables:
        old, new = (search_path(values["PYTHONPATH"]) for values in (previous, variables))
        sys.path[1:] = new + [directory for directory in sys.path[1:] if directory not in old]


def search_path(text: str | None) -> list[str]:
    return [os.path.abspath(directory) for directory in text.split(os.pathsep)] if text else []


def reseed() -> None:
    """A module that is not loaded yet will seed itself."""
    for name in "random", "numpy.random":
        if module := sys.modules.get(name):
            module.seed()
    if module := sys.modules.get("tempfile"):
        vars(module)["_name_sequence"] = None
    if module := sys.modules.get("ssl"):
        module.RAND_add(os.urandom(48), 48.0)
    if module := sys.modules.get("multiprocessing.process"):
        module.current_process().authkey = os.urandom(32)
