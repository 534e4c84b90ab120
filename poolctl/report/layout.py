"""The building blocks of reports. Everything passes through `text`, so nothing in a name is read as markup."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from poolctl.report.text import printable

T = TypeVar("T")

ROWS = 15  # what a section shows without --all


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def heading(words: str) -> Text:
    return Text.assemble("\n", text(words, "bold"))


def item(words: str, *, mark: str = "", style: str = "", indent: int = 2) -> RenderableType:
    """An indented paragraph that wraps clear of its mark."""
    if not mark:
        return Padding.indent(text(words, style), indent)
    grid = Table.grid(Column(no_wrap=True, min_width=len(mark)), Column(overflow="fold"), padding=(0, 1))
    grid.add_row(text(mark, style), text(words, style))
    return Padding.indent(grid, indent)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> RenderableType:
    """A header that begins with `>` is of a right-aligned column. Columns with nothing in them are left out."""
    cells = [[text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    shown = [index for index in range(len(headers)) if any(row[index] for row in cells)]
    result = Table(box=None, pad_edge=False, header_style="dim")
    for header in (headers[index] for index in shown):
        result.add_column(text(header.lstrip(">")), justify="right" if header[0] == ">" else "left", overflow="fold")
    for row in cells:
        result.add_row(*(row[index] for index in shown))
    return Padding.indent(result, 2)


def first(rows: Sequence[T], everything: bool, most: int = ROWS) -> Sequence[T]:
    return rows if everything or len(rows) <= most + 1 else rows[:most]


def rest(rows: Sequence[T], shown: Sequence[T], nouns: str, indent: int = 2) -> list[RenderableType]:
    """The line that stands for the rows that `first` left out, if there are any."""
    if len(rows) == len(shown):
        return []
    return [item(f"... and {len(rows) - len(shown):,} more {nouns} (--all lists them)", style="dim", indent=indent)]
