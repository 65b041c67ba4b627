"""Shows the images that a cell saves or shows with Pillow as results, as E2B's interpreter does."""

import contextlib
import functools
import os
import sys
from types import ModuleType
from typing import Any

from IPython.display import display

# A cell that converts a directory of images does not want them all back.
MAX_SAVED_PER_CELL = 20

# A forked worker shares the channel to the server, and must not write to it.
KERNEL_PID = os.getpid()

saved_in_cell = 0


def begin_cell() -> None:
    global saved_in_cell
    saved_in_cell = 0


def show_saved(image: Any) -> None:
    global saved_in_cell
    saved_in_cell += 1
    if saved_in_cell <= MAX_SAVED_PER_CELL:
        # The file is written, whether or not the image can be shown.
        with contextlib.suppress(Exception):
            display(image)


def adjust_pillow(module: ModuleType) -> None:
    plain_save = module.Image.save

    @functools.wraps(plain_save)
    def save(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        plain_save(image, fp, *arguments, **options)
        # matplotlib saves through Pillow, and its figures are results already.
        is_figure = sys._getframe(1).f_globals.get("__name__") == "matplotlib.image"
        if isinstance(fp, str | os.PathLike) and not is_figure and os.getpid() == KERNEL_PID:
            show_saved(image)

    module.Image.save = save
    module.Image.show = lambda image, title=None: display(image)
