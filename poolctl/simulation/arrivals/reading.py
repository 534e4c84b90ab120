"""From the rows of a CSV file to a workload."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from poolctl.config.values import quoted
from poolctl.model.errors import InputError
from poolctl.model.frozen import Labels
from poolctl.model.times import format_time
from poolctl.simulation.arrivals.columns import ARRIVALS
from poolctl.simulation.arrivals.dates import Dates
from poolctl.simulation.arrivals.pods import DOMAINS, Shape, pod_of
from poolctl.simulation.workload import DEFAULT_ORIGIN, LONGEST, Arrival, Workload
from poolctl.tables.cells import Cells, words, yes_or_no
from poolctl.tables.table import Table

T = TypeVar("T")

MAX_PODS = 500_000
_MOST_PROBLEMS = 10
_LONGEST_CELL = 1000
_TIMES = ("start", "end", "scheduled")
_NOTHING = ("-", "n/a", "na", "null", "none")
# As a Unix time this is 2001; as seconds from the start it is far past the limit.
_UNIX_TIME = 1e9
_YEAR_3000 = 32_503_680_000.0
# Spreadsheets count days from 1900. These are the years 2009 to 2036.
_DAY_NUMBERS = (40_000, 50_000)
_TROUGH_PRIORITY = {"best-effort-evictable": -100}


def read_arrivals(path: Path, origin: float | None = None) -> Workload:
    """`origin` is the moment from which times such as 90s count. Raises InputError."""
    table = Table(path, ARRIVALS)
    dates = Dates(_times(table, path))
    reader = _Reader(table, dates, DEFAULT_ORIGIN if origin is None else origin)
    arrivals, problems, pods = [], [], 0
    for line, row in table.rows():
        try:
            arrivals.append(reader.arrival(row, line))
            pods += arrivals[-1].count
        except _BadCell as error:
            problems.append(f"{path}:{line}: {error}")
        if len(problems) == _MOST_PROBLEMS:
            problems.append(f"{path}: the rows after line {line} were not read")
            break
        if pods > MAX_PODS:
            raise InputError(f"{path}:{line}: passes the limit of {MAX_PODS:,} pods")
    if problems := problems or [f"{path}: {each}" for each in _faults(arrivals, reader, origin)]:
        raise InputError(*problems)
    start = min(each.start for each in arrivals) if reader.dated else reader.origin
    workload = Workload(str(path), arrivals, start, (table.ignored_note(),) if table.ignored else ())
    if workload.length > LONGEST:
        span = f"{workload.length / 86400:,.6g} days from {format_time(start)}"
        raise InputError(f"{path}: spans {span}, past the limit of {LONGEST / 86400:,.0f}; check its times' unit")
    return workload


def _times(table: Table, path: Path) -> Iterator[str]:
    """This pass is quick, so it also refuses a file with too many rows."""
    for number, (line, row) in enumerate(table.rows()):
        if number == MAX_PODS:
            raise InputError(f"{path}:{line}: passes the limit of {MAX_PODS:,} rows")
        yield from (row[name] for name in _TIMES if name in row)


def _faults(arrivals: list[Arrival], reader: "_Reader", origin: float | None) -> Iterator[str]:
    if not arrivals:
        yield "has a header but no rows"
    elif reader.dated and origin is not None:
        yield "has dates of its own, so --now does not apply"
    elif reader.like_day_numbers and any(each.start % 1 for each in arrivals):
        yield "its start times look like a spreadsheet's day numbers; format them as dates, or name the column start_s"


class _BadCell(Exception):
    pass


class _Reader:
    def __init__(self, table: Table, dates: Dates, origin: float) -> None:
        self._table, self._dates, self._cells = table, dates, Cells(table.separator)
        self._row: dict[str, str] = {}
        self.origin = origin
        self.dated: bool | None = None
        self.like_day_numbers = not table.units["start"]

    def arrival(self, row: dict[str, str], line: int) -> Arrival:
        self._row = {name: text for name, text in row.items() if name == "name" or text.lower() not in _NOTHING}
        start = self._required("start", self._moment)
        self.like_day_numbers &= row["start"].isascii() and _DAY_NUMBERS[0] < start - self.origin < _DAY_NUMBERS[1]
        duration, end = self._optional("duration", self._duration, None), self._optional("end", self._moment, None)
        scheduled = self._optional("scheduled", self._moment, start)
        if end is not None and end < max(start, scheduled):
            raise self._bad("end", f"{quoted(row['end'])} is before the pod's start")
        if end is not None and duration is not None:
            raise self._bad("end", "the row has a duration too; give only one")
        if end is not None and "scheduled" in self._table.headings:
            duration, end = end - scheduled, None
        name = self._optional("name", _as_written, "") or row.get("app") or f"line-{line}"
        count = self._optional("count", lambda text, _: self._cells.integer(text, 0, MAX_PODS), 1)
        return Arrival(pod_of(self._shape(name), name), start, count, duration, end)

    def _shape(self, name: str) -> Shape:
        cells, optional = self._cells, self._optional
        spread, apart = optional("spread", _domain, ""), optional("apart", _domain, "")
        priority_class = optional("priorityClass", _as_written, "")
        return Shape(
            cpu=self._required("cpu", cells.cpu),
            memory=self._required("memory", cells.memory),
            gpu=optional("gpu", lambda text, _: cells.integer(text, 0, 1024), 0),
            namespace=optional("namespace", _as_written, "default"),
            app=optional("app", _as_written, name if spread or apart else ""),
            priority=optional(
                "priority",
                lambda text, _: cells.integer(text, -(2**31), 2**31 - 1),
                _TROUGH_PRIORITY.get(priority_class, 0),
            ),
            priority_class=priority_class,
            pools=tuple(words(optional("pool", _as_written, ""))),
            capacity_group=optional("capacityGroup", _as_written, ""),
            node_selector=optional("nodeSelector", _labels, Labels()),
            tolerates=tuple(words(optional("tolerates", _as_written, ""))),
            spread=spread,
            apart=apart,
            evictable=optional("evictable", lambda text, _: yes_or_no(text), True),
        )

    def _required(self, name: str, read: Callable[[str, str], T]) -> T:
        if name not in self._row:
            raise self._bad(name, "has no value; if the line is a total or a note, delete it or begin it with '# '")
        if len(self._row[name]) > _LONGEST_CELL:
            raise self._bad(name, f"is longer than the limit of {_LONGEST_CELL:,} characters")
        try:
            return read(self._row[name], self._table.units[name])
        except ValueError as error:
            raise self._bad(name, str(error)) from error

    def _optional(self, name: str, read: Callable[[str, str], T], default: T) -> T:
        return self._required(name, read) if name in self._row else default

    def _bad(self, name: str, message: str) -> _BadCell:
        return _BadCell(f"{self._table.headings[name][:40]}: {message}")

    def _duration(self, text: str, unit: str) -> float:
        seconds = self._cells.seconds(text, unit)
        if seconds is None:
            raise ValueError(f"{quoted(text)} is not a duration; write it like 90s, 10m or 1h30m")
        return seconds

    def _moment(self, text: str, unit: str) -> float:
        seconds = self._cells.seconds(text, unit)
        moment = self._dates.read(text) if seconds is None else seconds
        dated = seconds is None or seconds >= _UNIX_TIME
        if not 0 <= moment < _YEAR_3000:
            raise ValueError(
                f"{quoted(text)} is outside the years 1970 to 2999; for milliseconds, end the heading in _ms"
            )
        if self.dated not in (None, dated):
            kinds = ("counts from the start", "is a date")
            raise ValueError(f"{quoted(text)} {kinds[dated]}, but the first row's time {kinds[not dated]}")
        self.dated = dated
        return moment if dated else self.origin + moment


def _as_written(text: str, _unit: str) -> str:
    return text


def _domain(text: str, _unit: str) -> str:
    if text.lower() not in DOMAINS:
        raise ValueError(f"{quoted(text)} is neither {' nor '.join(DOMAINS)}")
    return text.lower()


def _labels(text: str, _unit: str) -> Labels:
    pairs = [word.partition("=") for word in words(text)]
    if not all(key and sign for key, sign, _ in pairs):
        raise ValueError(f"{quoted(text)} is not a list of labels; write it like kubernetes.io/arch=arm64 disk=ssd")
    return Labels((key, value) for key, _, value in pairs)
