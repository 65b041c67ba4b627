import base64

import pytest

IMPORTS = "import datetime, matplotlib.pyplot as plt, numpy as np, pandas as pd\n"


@pytest.fixture
def figures(python):
    return lambda code: [result for result in python.run(IMPORTS + code).results if "png" in result]


@pytest.fixture
def chart(figures):
    def only_chart(code):
        (figure,) = figures(code)
        return figure["chart"]

    return only_chart


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("plt.plot([1]); plt.show(); plt.plot([2]); plt.show()", 2),
        ("plt.plot([1]); plt.figure(); plt.plot([2])", 2),
        ("figure, axes = plt.subplots(); axes.plot([1]); figure", 1),
        ("figure, axes = plt.subplots(); axes.plot([1]); figure.show(); axes.plot([2])", 2),
        ("plt.plot([1]); plt.close()", 0),
        ("plt.figure();", 0),
    ],
)
def test_each_figure_is_shown_once(figures, code, count):
    shown = figures(code)
    assert [base64.b64decode(figure["png"])[:4] for figure in shown] == [b"\x89PNG"] * count
    assert figures("") == []


def test_a_figure_that_cannot_be_drawn_is_an_error_once(python, figures):
    assert python.attempt(IMPORTS + "plt.title('$\\\\nothing$');").error["name"] == "ValueError"
    assert figures("") == []


def test_lines(chart):
    line = chart("""
plt.plot([1, 10], [3, np.nan], label='Speed'); plt.plot([1], [5]); plt.axhline(4)
plt.xscale('log'); plt.yticks([3, 5], ['low', 'high'])
plt.title('Trip'); plt.xlabel('Time (s)'); plt.ylabel('Distance [m]')
""")
    assert line["elements"] == [
        {"label": "Speed", "points": [[1, 3], [10, None]]},
        {"label": "Line 1", "points": [[1, 5]]},
    ]
    expected = {"type": "line", "title": "Trip", "x_label": "Time (s)", "x_unit": "s", "y_unit": "m"}
    expected |= {"x_scale": "log", "y_scale": "linear", "y_ticks": [3, 5], "y_tick_labels": ["low", "high"]}
    assert expected.items() <= line.items()


@pytest.mark.parametrize(
    "plot",
    [
        "plt.plot([datetime.date(2024, 1, day) for day in (1, 2, 3)], [1, 2, 3])",
        "pd.Series([1, 2, 3], pd.date_range('2024-01-01', periods=3)).plot()",
        "pd.Series([1, 2, 3], pd.to_datetime(['2024-01-01', '2024-01-02', '2024-03-07'])).plot()",
    ],
)
def test_dates(chart, plot):
    line = chart(plot)
    assert line["x_scale"] == "datetime"
    assert line["elements"][0]["points"][1][0].startswith("2024-01-02T00:00:00")


def test_scatter_with_a_colour_bar(chart):
    scatter = chart("plt.scatter(['a', 'b'], [3, 4], c=[0, 1], label='Seen'); plt.colorbar()")
    assert (scatter["type"], scatter["x_scale"], scatter["x_tick_labels"]) == ("scatter", "categorical", ["a", "b"])
    assert scatter["elements"] == [{"label": "Seen", "points": [[0, 3], [1, 4]]}]


@pytest.mark.parametrize(
    ("plot", "bars"),
    [
        ("plt.bar(['a', 'b'], [1, 2], label='x')", [("a", "x", 1), ("b", "x", 2)]),
        ("plt.barh(['a', 'b'], [1, 2])", [("a", "Group 0", 1), ("b", "Group 0", 2)]),
        ("plt.hist([0, 1, 4], bins=2)", [("1", "Group 0", 2), ("3", "Group 0", 1)]),
        (
            "pd.DataFrame({'x': [1, 2], 'y': [3, 4]}, ['a', 'b']).plot.bar()",
            [("a", "x", 1), ("b", "x", 2), ("a", "y", 3), ("b", "y", 4)],
        ),
    ],
)
def test_bars(chart, plot, bars):
    described = chart(plot)
    assert described["type"] == "bar"
    assert [(bar["label"], bar["group"], bar["value"]) for bar in described["elements"]] == bars


def test_pie(chart):
    pie = chart("plt.pie([1, 3], labels=['a', 'b'])")
    assert pie["type"] == "pie"
    assert pie["elements"] == [{"label": "a", "angle": 90, "radius": 1}, {"label": "b", "angle": 270, "radius": 1}]


@pytest.mark.parametrize("options", ["", "patch_artist=True, showmeans=True", "orientation='horizontal', notch=True"])
def test_boxes(chart, options):
    boxes = chart(f"plt.boxplot([[1, 2, 3, 4, 50], [7]], tick_labels=['a', 'b'], {options})")
    assert boxes["type"] == "box_and_whisker"
    keys = "label", "min", "first_quartile", "median", "third_quartile", "max", "outliers"
    assert [[box[key] for key in keys] for box in boxes["elements"]] == [
        ["a", 1, 2, 3, 4, 4, [50]],
        ["b", 7, 7, 7, 7, 7, []],
    ]


def test_subplots(chart):
    both = chart("figure, (a, b) = plt.subplots(2); figure.suptitle('Both'); a.plot([1]); b.imshow([[1]])")
    assert (both["type"], both["title"]) == ("superchart", "Both")
    assert [part["type"] for part in both["elements"]] == ["line", "unknown"]


def test_a_pies_angles_are_rounded(chart):
    assert [each["angle"] for each in chart("plt.pie([90, 10], startangle=90)")["elements"]] == [324, 36]


def test_boxes_with_labels_and_a_legend(chart):
    boxes = chart("plt.boxplot([[1, 2, 3], [4, 5, 6]], labels=['a', 'b'], patch_artist=True); plt.legend()")
    assert [(box["label"], box["median"]) for box in boxes["elements"]] == [("a", 2), ("b", 5)]


def test_chinese_japanese_and_korean_have_their_glyphs(python):
    drawn = python.run(IMPORTS + "plt.title('销售 かな 한글'); plt.show()")
    assert drawn.stderr == "" and "png" in drawn.results[0]


def test_a_figure_that_is_saved_is_one_result(chart):
    assert chart("plt.plot([1, 2]); plt.savefig('/tmp/line.png')")["type"] == "line"


def test_an_image_that_is_saved_or_shown_is_a_result(figures):
    image = "import io, pathlib; from PIL import Image; image = Image.new('RGB', (2, 2))\n"
    assert len(figures(image + "image.save('/tmp/a.png'); image.save(pathlib.Path('/tmp/a.jpg')); image.show()")) == 3
    assert figures(image + "image.save(io.BytesIO(), 'png')") == []
    assert len(figures(image + "for each in range(50): image.save('/tmp/a.png')")) == 20


def test_the_usual_libraries_work_together(chart):
    fitted = chart("""
import requests, scipy.stats, seaborn, sklearn.linear_model
pd.DataFrame({'x': [1, 2, 3], 'y': [2, 4, 6]}).to_excel('/tmp/table.xlsx')
table = pd.read_excel('/tmp/table.xlsx')
model = sklearn.linear_model.LinearRegression().fit(table[['x']], table.y)
seaborn.scatterplot(x=[scipy.stats.linregress(table.x, table.y).slope], y=model.coef_.round())""")
    assert fitted["elements"][0]["points"] == [[2, 2]]
