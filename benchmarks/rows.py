"""What a benchmark is: a named row of a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    data: Path  # holds the trace and the machine list
    scratch: Path  # an empty folder, shared by the rows and deleted afterwards
    runs: int  # how often to repeat a measurement that varies
    shapes: Path | None = None  # the generator of cluster shapes
    baseline: str | None = None  # the command that runs an earlier poolctl


@dataclass(frozen=True)
class Result:
    cells: Sequence[str]  # one for each of the table's columns
    met: bool | None = None  # whether the target was met; None if the row has none


@dataclass(frozen=True)
class Row:
    """`measure` checks the plans that it measures, and raises if one is wrong."""

    name: str
    measure: Callable[[Options], Result]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
