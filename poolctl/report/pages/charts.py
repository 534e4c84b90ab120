"""The geometry of charts over time. It is in percent of the plot, and `templates/charts.html` draws it."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

_DAY = 86400
_TIME_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200)
_DAY_STEPS = (1, 2, 7, 14, 28, 56, 112, 224)
_MOST_TIME_TICKS = 7


class Series(NamedTuple):
    name: str
    colour: int
    values: Sequence[float]  # of equal steps
    filled: bool = False


class Tick(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    title: str
    note: str
    paths: list[tuple[Series, str]]
    times: list[Tick]
    levels: list[Tick]


def chart(title: str, note: str, series: Sequence[Series], start: float, seconds: float) -> Chart:
    most = max(max(each.values) for each in series)
    whole = all(value == int(value) for each in series for value in each.values)
    step = max(_round_step(most / 4), whole) if most else 1
    count = max(1, math.ceil(most / step - 1e-9))
    levels = [Tick(_y(index / count), f"{index * step:,.10g}") for index in range(count + 1)]
    return Chart(title, note, [(each, _path(each, count * step)) for each in series], _times(start, seconds), levels)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _x(share: float) -> float:
    return round(100 * share, 2)


def _y(share: float) -> float:
    return round(100 * (1 - share), 1)


def _path(series: Series, top: float) -> str:
    """Stairs, since each value holds for a whole step."""
    heights = [_y(value / top) for value in series.values]
    stairs = "".join(
        f"H{_x(index / len(heights))}V{height}"
        for index, height in enumerate(heights)
        if index and height != heights[index - 1]
    )
    return f"M0 {heights[0]}{stairs}H100" + ("V100H0Z" if series.filled else "")


def _times(start: float, seconds: float) -> list[Tick]:
    steps = (*_TIME_STEPS, *(days * _DAY for days in _DAY_STEPS))
    step = next((each for each in steps if seconds / each <= _MOST_TIME_TICKS), steps[-1])
    ticks = []
    for moment in range(math.ceil(start / step) * step, int(start + seconds) + 1, step):
        form = "%b %d" if moment % _DAY == 0 and step >= 3600 else "%H:%M" if step >= 60 else "%H:%M:%S"
        ticks.append(Tick(_x((moment - start) / seconds), datetime.fromtimestamp(moment, UTC).strftime(form)))
    return ticks
