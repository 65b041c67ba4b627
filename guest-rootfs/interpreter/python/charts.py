"""Reads the data of common charts back out of a drawn matplotlib figure."""

import re
from collections.abc import Iterable
from typing import Any

from matplotlib import dates
from matplotlib.category import StrCategoryConverter
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import PathPatch, Wedge

type Chart = dict[str, Any]

MAX_POINTS = 100_000
DATE_CONVERTERS = ("DateConverter", "ConciseDateConverter", "_SwitchableDateConverter", "DatetimeConverter")


def describe_figure(figure: Any) -> Chart | None:
    charts = [describe_axes(axes) for axes in figure.axes if axes.has_data() and axes.get_label() != "<colorbar>"]
    title = figure.get_suptitle() or None
    if len(charts) > 1:
        return {"type": "superchart", "title": title, "elements": charts}
    return charts[0] | {"title": charts[0]["title"] or title} if charts else None


def describe_axes(axes: Any) -> Chart:
    readers = {
        "pie": read_slices,
        "box_and_whisker": read_boxes,
        "bar": read_bars,
        "line": read_lines,
        "scatter": read_scatters,
    }
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    if axes.name == "rectilinear" and count_points(axes) <= MAX_POINTS:
        for kind, read in readers.items():
            if elements := read(axes):
                chart = {"type": kind, "title": title, "elements": elements}
                if kind != "pie":
                    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
                        chart |= {f"{name}_{key}": value for key, value in describe_axis(axis).items()}
                return chart
    return {"type": "unknown", "title": title, "elements": []}


def count_points(axes: Any) -> int:
    return sum(len(line.get_xydata()) for line in axes.lines) + sum(len(c.get_offsets()) for c in axes.collections)


def describe_axis(axis: Any) -> Chart:
    label = axis.get_label_text()
    unit = re.search(r"\(([^()]+)\)\s*$|\[([^\[\]]+)\]\s*$", label)
    return {
        "label": label or None,
        "unit": unit and (unit[1] or unit[2]),
        "scale": scale_of(axis),
        "ticks": values_on(axis, axis.get_ticklocs()),
        "tick_labels": [text.get_text() for text in axis.get_ticklabels()],
    }


def converter_name(axis: Any) -> str:
    return type(axis.get_converter()).__name__


def scale_of(axis: Any) -> str:
    if isinstance(axis.get_converter(), StrCategoryConverter):
        return "categorical"
    if converter_name(axis) in (*DATE_CONVERTERS, "PeriodConverter"):
        return "datetime"
    return str(axis.get_scale())


def values_on(axis: Any, positions: Iterable[float]) -> list[Any]:
    """What was plotted at these positions: dates, categories or numbers."""
    numbers = [float(position) for position in positions]
    if converter_name(axis) in DATE_CONVERTERS:
        return [dates.num2date(number) if number == number else None for number in numbers]
    if converter_name(axis) == "PeriodConverter":
        # pandas counts a regular series in its own periods.
        from pandas import Period

        frequency = getattr(axis, "freq", None) or axis.axes.freq
        return [Period(ordinal=int(number), freq=frequency).start_time for number in numbers]
    return numbers


def category_at(axis: Any, position: float) -> str:
    """The label of the tick that a bar or a box belongs to, or else its position."""
    if type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator"):
        ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
        for tick, label in sorted(ticks, key=lambda pair: abs(pair[0] - position)):
            if abs(tick - position) <= 0.5:
                return str(label.get_text())
    (value,) = values_on(axis, [position])
    return f"{value:.12g}" if isinstance(value, float) else str(value.isoformat())


def name_of(artist: Any, fallback: str) -> str:
    label = artist.get_label()
    return str(label) if label and not label.startswith("_") else fallback


def read_points(axes: Any, label: str, points: Any) -> Chart:
    xs, ys = values_on(axes.xaxis, points[:, 0]), values_on(axes.yaxis, points[:, 1])
    return {"label": label, "points": list(zip(xs, ys, strict=True))}


def data_lines(axes: Any) -> list[Any]:
    """Without the rules of axhline() and axvline(), which are not in data coordinates."""
    return [line for line in axes.lines if line.get_transform() == axes.transData]


def read_lines(axes: Any) -> list[Chart]:
    lines = [line for line in data_lines(axes) if len(line.get_xydata())]
    return [read_points(axes, name_of(line, f"Line {i}"), line.get_xydata()) for i, line in enumerate(lines)]


def read_scatters(axes: Any) -> list[Chart]:
    groups = [group for group in axes.collections if isinstance(group, PathCollection)]
    return [read_points(axes, name_of(group, f"Group {i}"), group.get_offsets()) for i, group in enumerate(groups)]


def angle_of(wedge: Any) -> float:
    """Rounded, since pie() works in single precision, and a tenth would be 36.000009 degrees."""
    return round(abs(float(wedge.theta2 - wedge.theta1)), 4)


def read_slices(axes: Any) -> list[Chart]:
    return [
        {"label": wedge.get_label(), "angle": angle_of(wedge), "radius": wedge.r}
        for wedge in axes.patches
        if isinstance(wedge, Wedge)
    ]


def read_bars(axes: Any) -> list[Chart]:
    bars = []
    for index, group in enumerate(group for group in axes.containers if isinstance(group, BarContainer)):
        upright = group.orientation != "horizontal"
        axis = axes.xaxis if upright else axes.yaxis
        for bar, value in zip(group, group.datavalues, strict=True):
            label = category_at(axis, bar.get_center()[0 if upright else 1])
            bars.append({"label": label, "group": name_of(group, f"Group {index}"), "value": value})
    return bars


def read_boxes(axes: Any) -> list[Chart]:
    """boxplot() leaves no record, only lines. For each box: its outline, unless that is a patch, then two
    whiskers, two caps, the median, and markers for the mean and the outliers."""
    lines = data_lines(axes)
    patches = any(isinstance(patch, PathPatch) for patch in axes.patches)
    boxes = []
    for start in range(len(lines) - 4):
        parts = [line.get_xydata() for line in lines[start : start + 5]]
        outlined = patches or (start > 0 and len(lines[start - 1].get_xydata()) >= 5)
        if not outlined or any(len(part) != 2 for part in parts):
            continue
        low, high, *crossbars = parts
        for across, along, axis in (0, 1, axes.xaxis), (1, 0, axes.yaxis):
            position = low[0, across]
            in_line = all(point[across] == position for point in (*low, *high))
            if in_line and all(
                bar[0, along] == bar[1, along] and bar[0, across] != bar[1, across] for bar in crossbars
            ):
                box = {
                    "label": category_at(axis, position),
                    "min": low[1, along],
                    "first_quartile": low[0, along],
                    "median": crossbars[2][0, along],
                    "third_quartile": high[0, along],
                    "max": high[1, along],
                }
                boxes.append(box | {"outliers": outliers(lines[start + 5 : start + 7], along, box)})
    return boxes


def outliers(lines: list[Any], along: int, box: Chart) -> list[float]:
    markers = [line for line in lines if line.get_linestyle() == "None"]
    values = markers[-1].get_xydata()[:, along] if markers else []
    return [value for value in values if not box["min"] <= value <= box["max"]]
