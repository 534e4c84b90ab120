"""The building blocks of reports. Everything passes through `text`, so nothing in a name is read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich.cells import cell_len
from rich.console import RenderableType
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from poolctl.report.text import printable

T = TypeVar("T")
Blocks = Iterator[RenderableType]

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
    """A header that begins with `>` is of a right-aligned column. Columns with nothing in them are left out.

    As with kubectl, a row is one line however long, so that a name can be searched for and copied.
    """
    columns = [
        _column(header, cells) for header, cells in zip(headers, zip(*rows, strict=True), strict=False) if any(cells)
    ]
    return Segments([each for line in zip(*columns, strict=True) for each in (*line, Segment.line())])


def _column(header: str, cells: Sequence[str | Text]) -> list[Segment]:
    entries = [(printable(header.lstrip(">")), "dim")]
    entries += [(printable(cell), "") if isinstance(cell, str) else (cell.plain, str(cell.style)) for cell in cells]
    width = max(cell_len(words) for words, _ in entries)

    def padded(words: str) -> str:
        gap = " " * (width - cell_len(words))
        return f"  {gap}{words}" if header.startswith(">") else f"  {words}{gap}"

    return [Segment(padded(words), Style.parse(style) if style else None) for words, style in entries]


def first(rows: Sequence[T], everything: bool, most: int = ROWS) -> Sequence[T]:
    return rows if everything or len(rows) <= most + 1 else rows[:most]


def rest(rows: Sequence[T], shown: Sequence[T], nouns: str, indent: int = 2) -> list[RenderableType]:
    """The line that stands for the rows that `first` left out, if there are any."""
    if len(rows) == len(shown):
        return []
    return [item(f"... and {len(rows) - len(shown):,} more {nouns} (--all lists them)", style="dim", indent=indent)]
