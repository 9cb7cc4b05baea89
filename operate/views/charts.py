"""Geometry for the charts of templates/operate/_chart.html. Widths are percentages, so a chart fits any card."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

PLOT_HEIGHT = 140
# The widest that one bar's place may be, so that three runs do not make three slabs.
FEWEST_PLACES = 14
MOST_LABELS = 8


@dataclass(frozen=True)
class Column:
    """`parts` are stacked from the bottom: a tone and a value each."""

    label: str
    description: str
    parts: Sequence[tuple[str, float]]
    url: str = ""


@dataclass(frozen=True)
class Bar:
    column: Column
    x: float
    width: float
    middle: float
    labelled: bool
    boxes: list[tuple[str, float, float]]


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    lines: list[tuple[float, str]]


def bar_chart(columns: Sequence[Column], scale: Callable[[float], str], least: float = 2) -> Chart:
    """`scale` writes a value on the axis, which reaches at least to `least`."""
    top = 2 * round_up(max([least, *(sum(value for _, value in each.parts) for each in columns)]) / 2)
    place = 100 / max(len(columns), FEWEST_PLACES)
    every = math.ceil(max(len(columns), FEWEST_PLACES) / MOST_LABELS)
    bars = [
        Bar(
            column,
            x=round(place * (index + 0.18), 2),
            width=round(place * 0.64, 2),
            middle=round(place * (index + 0.5), 2),
            labelled=(len(columns) - 1 - index) % every == 0,
            boxes=_stacked(column.parts, top),
        )
        for index, column in enumerate(columns)
    ]
    return Chart(bars, [(PLOT_HEIGHT * (1 - share), scale(top * share) if share else "0") for share in (0, 0.5, 1)])


def round_up(value: float) -> float:
    """The next of 1, 2, 3, 5, 10, 20, 30, 50 and so on."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 5, 10) if step * unit >= value)


def _stacked(parts: Sequence[tuple[str, float]], top: float) -> list[tuple[str, float, float]]:
    boxes, y = [], float(PLOT_HEIGHT)
    for tone, value in parts:
        height = max(PLOT_HEIGHT * value / top, 2)
        y -= height
        boxes.append((tone, round(y, 1), round(height, 1)))
    return boxes
