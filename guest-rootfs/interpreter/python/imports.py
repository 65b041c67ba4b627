"""Adjusts a library when a cell imports it, so that no kernel loads what its cells do not use."""

import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

type Adjustment = Callable[[ModuleType], None]


class AdjustingLoader(importlib.machinery.SourceFileLoader):
    adjust: Adjustment

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self.adjust(module)


class AdjustingFinder:
    def __init__(self, adjustments: dict[str, Adjustment]) -> None:
        self._adjustments = adjustments

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in self._adjustments else None
        if spec and spec.origin:
            spec.loader = loader = AdjustingLoader(name, spec.origin)
            loader.adjust = self._adjustments[name]
        return spec


def adjust_on_import(adjustments: dict[str, Adjustment]) -> None:
    sys.meta_path.insert(0, AdjustingFinder(adjustments))
