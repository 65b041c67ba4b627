"""Turns IPython's bundles of MIME types into the results that the SDKs parse."""

import base64
import contextlib
import datetime
import json
import math
import sys
from typing import Any

from . import channel, figures

type Bundle = dict[str, Any]

CHART = "application/vnd.space.chart+json"
TABLE = "application/vnd.space.table+json"
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    CHART: "chart",
    TABLE: "data",
}
# A table comes unasked, and a larger one would take longer than its cell.
MAX_TABLE_CELLS = 200_000


def is_instance(value: object, module: str, name: str) -> bool:
    """Does not load the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_json(value: Any) -> Any:
    """The nearest that JSON has to a value."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if is_instance(value, "numpy", "ndarray") or is_instance(value, "numpy", "generic"):
        plain = value.tolist()
        return str(value) if type(plain) is type(value) else to_json(plain)
    return str(value)


def more_formats(value: Any) -> Bundle:
    """What IPython's own formatters leave out."""
    if isinstance(value, str):
        return {"text/plain": str(value)}
    if isinstance(value, dict | list):
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            return {"application/json": json.loads(json.dumps(value))}
    elif is_instance(value, "pandas", "DataFrame") and value.size <= MAX_TABLE_CELLS:
        return {TABLE: {str(name): column.tolist() for name, column in value.items()}}
    elif is_instance(value, "matplotlib.figure", "Figure"):
        png, chart = figures.render(value)
        return {"image/png": png} | ({CHART: chart} if chart else {})
    return {}


def send(bundle: Bundle, *, main: bool) -> None:
    fields = {FIELDS[kind]: value for kind, value in bundle.items() if kind in FIELDS}
    if extra := {kind: value for kind, value in bundle.items() if kind not in FIELDS}:
        fields["extra"] = extra
    channel.send("result", is_main_result=main, **to_json(fields))
