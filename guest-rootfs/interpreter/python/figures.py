"""Shows matplotlib's figures as results. Nothing here loads matplotlib before a cell does."""

import contextlib
import importlib.machinery
import io
import sys
import weakref
from types import ModuleType
from typing import Any

from IPython.display import display

BACKEND = f"module://{__package__}.backend"

shown: weakref.WeakSet[Any] = weakref.WeakSet()


class BackendChooser(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        module.rcParams["backend"] = BACKEND


class MatplotlibFinder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib" else None
        if spec and spec.origin:
            spec.loader = BackendChooser(name, spec.origin)
        return spec


def choose_backend_on_import() -> None:
    """MPLBACKEND would do, but would also reach the programs that cells start."""
    sys.meta_path.insert(0, MatplotlibFinder())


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
