"""Draws training curves as inline SVG. The page's style sheet colours them."""

import math
import re
from typing import Any
from xml.etree import ElementTree

import leather
from markupsafe import Markup

from nmtflow.evaluate.report.run import ReportedModel

Points = list[tuple[float, float]]

_WIDTH, _HEIGHT = 440, 220
_MOST_POINTS = 150
_CHARTS = {
    "Loss on dev": ("dev", "loss"),
    "Loss in training": ("train", "loss"),
    "Subwords right on dev, %": ("dev", "accuracy"),
    "chrF on a sample of dev, tokenized and searched greedily": ("sample", "chrf"),
    "Learning rate": ("train", "learning_rate"),
}

leather.theme.margin = 0.025
leather.theme.legend_font_char_height = leather.theme.legend_gap = 0


def _points(records: list[dict[str, Any]], figure: str) -> Points:
    """Return the known, finite values of one figure, thinned out but with the last one kept."""
    known = [(each["step"], each[figure]) for each in records if each.get(figure) is not None]
    finite = [point for point in known if math.isfinite(point[1])]
    return finite[:: -max(1, math.ceil(len(finite) / _MOST_POINTS))][::-1]


def _tick(value: float, *_: int) -> str:
    return f"{float(value) / 1000:g}k" if value >= 10_000 else f"{float(value):g}"


class _Line(leather.Line):  # type: ignore[misc]
    """This line has no entry in leather's legend, because the page has its own legend."""

    def legend_to_svg(self, *_: object) -> list[object]:
        return []


def _svg(title: str, lines: list[tuple[int, Points]]) -> Markup:
    chart = leather.Chart()
    for _, points in lines:
        # A round cap makes a dot of a line from one point to itself.
        series = leather.Series(points * 2 if len(points) == 1 else points)
        chart.add_series(series, _Line("currentColor"))
    steps, values = zip(*(point for _, points in lines for point in points), strict=True)
    room = (max(values) - min(values)) / 100 or abs(values[0]) / 10 or 1
    chart.add_x_scale(0, max(*steps, 5))
    chart.add_y_scale(max(min(values) - room, min(0, *values)), max(values) + room)
    chart.add_x_axis(tick_formatter=_tick)
    chart.add_y_axis(tick_formatter=_tick)
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    svg = ElementTree.Element("svg", {"viewBox": box, "role": "img", "aria-label": title})
    svg.append(chart.to_svg_group(_WIDTH, _HEIGHT))
    for (number, _), group in zip(lines, svg.findall(".//g[@class='series lines']"), strict=True):
        group.set("class", f"line m{number}")
    # leather writes each coordinate with 28 digits.
    for element in svg.iter():
        for key, value in element.items():
            element.set(key, re.sub(r"(\.\d)\d+(?![\dE])", r"\1", value))
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _curve(model: ReportedModel, part: str, figure: str) -> Points:
    records = model.training.get(part) or []
    return _points(records[figure] if isinstance(records, dict) else records, figure)


def charts(systems: list[list[ReportedModel]]) -> dict[str, Markup]:
    """Return the charts by title. The line of each run in `systems[N]` has the CSS class `mN`."""
    found = {}
    for title, which in _CHARTS.items():
        every = ((n, _curve(run, *which)) for n, runs in enumerate(systems) for run in runs)
        if lines := [line for line in every if line[1]]:
            found[title] = _svg(title, lines)
    return found
