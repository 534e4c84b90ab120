"""When a schedule's window opens: crontab(5) in a named time zone."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from poolctl.config.values import PositiveDuration, Section, Text, near_match, quoted

MAX_WINDOW = 366 * 86400.0

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def _fields(expression: str) -> str:
    # Sunday is both 0 and 7, and cronsim reads its name only as 0.
    return re.sub(r"(?i)\b(mon|tue|wed|thu|fri|sat)-sun\b", r"\1-7", _NICKNAMES.get(expression, expression))


def check_expression(expression: str) -> str:
    fields = _fields(expression)
    problem = f"{quoted(expression)} is not a crontab time"
    if len(fields.split()) != 5:
        raise ValueError(f"{problem}; write minute, hour, day of month, month and day of week, like '0 8 * * 1-5'")
    try:
        CronSim(fields, datetime(2000, 1, 1, tzinfo=UTC))
    except CronSimError as error:
        raise ValueError(f"{problem}: {str(error).lower()}") from error
    return expression


def check_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise ValueError(f"unknown time zone {quoted(name)}{near_match(name, available_timezones())}") from error
    return name


def next_start(expression: str, time_zone: str, after: float) -> float:
    """The first start later than `after`. As in cron, a time that the clocks skip or repeat starts once."""
    moments = CronSim(_fields(expression), datetime.fromtimestamp(after, ZoneInfo(time_zone)))
    # During a repeated hour, a later wall-clock time can be an earlier instant.
    return next((start for start in map(datetime.timestamp, moments) if start > after), math.inf)


def _within_a_year(seconds: float) -> float:
    if seconds > MAX_WINDOW:
        raise ValueError("must be at most 366d")
    return seconds


class Window(Section):
    start: Annotated[Text, AfterValidator(check_expression)]
    duration: Annotated[PositiveDuration, AfterValidator(_within_a_year)]
    time_zone: Annotated[Text, AfterValidator(check_time_zone)] = "UTC"


W = TypeVar("W", bound=Window)


def open_windows(windows: Iterable[W], now: float) -> tuple[list[W], float]:
    """The windows that are open, in the order given, and when one next opens or closes."""
    opened, changes_at = [], math.inf
    for window in windows:
        start = next_start(window.start, window.time_zone, now - window.duration)
        if start <= now:
            opened.append(window)
        changes_at = min(changes_at, start + window.duration if start <= now else start)
    return opened, changes_at
