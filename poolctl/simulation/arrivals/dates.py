"""Dates as people and spreadsheets write them. One with no offset is UTC."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

from poolctl.config.values import quoted
from poolctl.model.times import parse_time

_YEAR_LAST = re.compile(r"(?<![0-9:/.-])([0-9]{1,2})([/.-]) ?([0-9]{1,2})\2 ?[0-9]{2,4}")
_LIKE = "write it like 2026-01-02T15:04:05Z"


class Dates:
    def __init__(self, texts: Iterable[str]) -> None:
        """`texts` are all the file's times. Any one of them may show whether the day or the month comes first."""
        self._day_first: set[bool] = set()
        for match in filter(None, map(_YEAR_LAST.search, texts)):
            if int(match[1]) > 12 or match[2] == ".":
                self._day_first.add(True)
            elif int(match[3]) > 12:
                self._day_first.add(False)

    def read(self, text: str) -> float:
        """Raises ValueError."""
        with suppress(ValueError):
            return parse_time(text)
        match = _YEAR_LAST.search(text)
        if match and len(self._day_first) != 1 and int(match[1]) != int(match[3]):
            raise ValueError(
                f"{quoted(text)}: the file does not show whether the day or the month comes first; {_LIKE}"
            )
        # dateutil reads GMT+2 as POSIX does, two hours west. Go writes a zone's name after its offset.
        plain = re.sub(r"(?i)(?:GMT|UTC)(?=[+-])|(?<= [+-][0-9]{4}) [A-Z]+$", "", text[:100])
        day_first = bool(match) and True in self._day_first
        try:
            # A part that the text lacks is taken from the default, so two defaults show whether any is lacking.
            one, other = (
                parser.parse(plain, default=default, dayfirst=day_first, tzinfos=_zone)
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
        except _ZoneName as error:
            raise ValueError(f"{quoted(text)}: {error} names more than one time zone; write an offset") from error
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{quoted(text)} is not a time; {_LIKE}, or like 90s or 2h from the start") from error
        if one != other:
            raise ValueError(f"{quoted(text)} lacks a day, month or year; {_LIKE}")
        return one.timestamp()


class _ZoneName(Exception):
    pass


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise _ZoneName(name)
    return timezone(timedelta(seconds=offset)) if offset else UTC
