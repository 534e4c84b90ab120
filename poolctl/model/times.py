"""Instants and durations. Inside poolctl both are seconds, instants since the Unix epoch."""

import re
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

# The years 1 to 9999, which are all that can be written. Decoding checks the bounds.
_FIRST, _LAST = -62_135_596_800, 253_402_300_799
Instant = Annotated[float, Meta(ge=_FIRST, le=_LAST)]

_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_LAST_NOW = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?(ms|[dhms]) ?")

# How far the API server's clock may be behind ours.
CLOCK_SKEW = 60.0


def parse_duration(text: str) -> float:
    """A duration such as 90s, 10m or 1h30m."""
    text = text.strip()
    if text == "0":
        return 0.0
    if not text or _PART.sub("", text):
        raise ValueError(f"{text[:60]!r} is not a duration; write it with a unit, like 30s, 10m or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return "".join(f"{count}{unit}" for count, unit in ((hours, "h"), (minutes, "m"), (rest, "s")) if count) or "0s"


def parse_time(text: str) -> float:
    """An RFC 3339 time. One with no offset is UTC, so that the result never depends on the host."""
    moment = datetime.fromisoformat(text.strip().upper())
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not _FIRST <= seconds <= _LAST:
        raise ValueError(f"{text!r} is outside the years 1 to 9999")
    return seconds


def parse_http_time(text: str) -> float | None:
    """A time such as `Mon, 02 Mar 2026 19:01:45 GMT`, or None."""
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    try:
        return parse_time(parsedate_to_datetime(text).isoformat())
    except (ValueError, OverflowError):
        return None


def parse_now(text: str) -> float:
    """The time that a plan is made at. Schedules look a year behind it and years ahead, so it has bounds."""
    try:
        moment = parse_time(text)
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not a time; write it like 2026-01-02T15:04:05Z") from None
    if not 0 <= moment < _LAST_NOW:
        raise ValueError(f"{text!r} is outside the years 1970 to 8999")
    return moment


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
