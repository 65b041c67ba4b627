"""Shows matplotlib's figures as results. Nothing here loads matplotlib before a cell does."""

import contextlib
import io
import sys
import weakref
from types import ModuleType
from typing import Any

from IPython.display import display

BACKEND = f"module://{__package__}.backend"
CJK_FONT = "WenQuanYi Micro Hei"

shown: weakref.WeakSet[Any] = weakref.WeakSet()


def adjust_matplotlib(module: ModuleType) -> None:
    """MPLBACKEND would choose the backend too, but also for the programs that cells start."""
    module.rcParams["backend"] = BACKEND
    # The second font draws the characters that the first lacks.
    module.rcParams["font.family"] = [*module.rcParams["font.family"], CJK_FONT]


def render(figure: Any) -> tuple[bytes, dict[str, Any] | None]:
    """Returns a PNG, and the chart's data if it can be made out."""
    from . import charts

    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    chart = None
    # A figure can hold anything, and its picture is still good.
    with contextlib.suppress(Exception):
        chart = charts.describe_figure(figure)
    shown.add(figure)
    figure.stale = False
    return png.getvalue(), chart


def show_remaining() -> None:
    """Shows the open figures, except those that are empty or were shown as they are, and closes them."""
    if not (pyplot := sys.modules.get("matplotlib.pyplot")):
        return
    try:
        for figure in map(pyplot.figure, pyplot.get_fignums()):
            # The one child of an empty figure is its background.
            if len(figure.get_children()) > 1 and (figure.stale or figure not in shown):
                display(figure)
    finally:
        pyplot.close("all")
