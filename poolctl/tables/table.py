"""Finding the table in a CSV file: its separator, its header, and its rows."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from poolctl.config.values import near_match, quoted
from poolctl.model.errors import InputError

MAX_BYTES = 64 * 2**20
MAX_LINES = 2_000_000  # a spreadsheet may save a million empty rows
MAX_COLUMNS = 200
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # lines


class Column(NamedTuple):
    name: str
    unit: str = ""


class Layout(NamedTuple):
    """What one kind of table holds."""

    contents: str  # for messages, such as "arrivals"
    example: str  # a header
    required: tuple[str, ...]
    columns: Mapping[str, Column]  # by heading, in lower case and with only its letters and digits

    def column_of(self, heading: str) -> Column | None:
        """Letter case, spaces and punctuation do not count."""
        return self.columns.get(re.sub(r"[\W_]", "", heading[:100].lower()))


class Table:
    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout, self._lines = path, layout, _read_lines(path, layout.contents)
        self._header_line, self.separator, header = self._find_header()
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{path}: has more columns than the limit of {MAX_COLUMNS}")
        self._header = header
        self._indexes: dict[str, int] = {}
        self.headings: dict[str, str] = {}  # as written, by column name
        self.units: dict[str, str] = {}
        self.ignored: list[str] = []
        for index, heading in enumerate(header):
            if (column := layout.column_of(heading)) is None:
                self.ignored += [heading] * bool(heading)
            elif column.name in self._indexes:
                both = f"{quoted(self.headings[column.name])} and {quoted(heading)}"
                raise InputError(
                    f"{path}:{self._header_line}: the columns {both} both give the {column.name}; keep one"
                )
            else:
                self._indexes[column.name], self.headings[column.name] = index, heading
                self.units[column.name] = column.unit
        if missing := [name for name in layout.required if name not in self._indexes]:
            found = ", ".join(map(quoted, filter(None, header[:12])))
            raise InputError(f"{path}:{self._header_line}: there is no column {' or '.join(missing)}; it has {found}")

    def ignored_note(self) -> str:
        def named(heading: str) -> str:
            names = dict.fromkeys(column.name for column in self._layout.columns.values())
            hint = near_match(heading, (name for name in names if name not in self._indexes))
            return heading[:40] + (f" ({hint[2:]})" if hint.endswith("?") else "")

        return f"Columns that were not read: {', '.join(map(named, self.ignored))}."

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number, and its cells that are not empty, by column name."""
        reader = csv.reader(
            self._lines[self._header_line :], delimiter=self.separator, skipinitialspace=True, strict=True
        )
        width, line = max(index for index, heading in enumerate(self._header) if heading) + 1, self._header_line
        try:
            for raw in reader:
                cells, line = [cell.strip() for cell in raw], self._header_line + reader.line_num
                if not any(cells) or _is_comment(cells) or cells == self._header:
                    continue
                if any(cells[width:]):
                    raise InputError(
                        f"{self._path}:{line}: has more cells than the header's {width}; "
                        f"put quotes around a value that contains {self.separator!r}"
                    )
                if len(cells) <= max(self._indexes.values()):
                    raise InputError(
                        f"{self._path}:{line}: has only {len(cells)} of the header's {width} cells; "
                        "leave a cell empty between its separators, and begin a note with '# '"
                    )
                yield line, {name: cells[at] for name, at in self._indexes.items() if cells[at]}
        except csv.Error as error:
            raise InputError(f"{self._path}:{line + 1}: is not CSV from here on: {error}; check its quotes") from error

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The line that names the most columns. What stands above it is a title."""
        best: tuple[int, int, str, list[str]] = (1, 0, "", [])
        for number, line in islice(enumerate(self._lines, 1), _HEADER_WITHIN):
            for separator in _SEPARATORS:
                with suppress(csv.Error):
                    cells = [
                        cell.strip()
                        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                    ]
                    columns = map(self._layout.column_of, cells[: MAX_COLUMNS + 1])
                    known = len({column.name for column in columns if column})
                    best = max(best, (known, number, separator, cells), key=lambda each: each[0])
        if not best[1]:
            raise InputError(
                f"{self._path}: its first {_HEADER_WITHIN} lines have no header such as '{self._layout.example}', "
                "separated by commas, semicolons, tabs or bars"
            )
        return best[1:]


def _is_comment(cells: list[str]) -> bool:
    """A row that begins with #N/A, or with a name like #12, is not one."""
    return cells[0].startswith(("# ", "##")) or (cells[0].startswith("#") and not any(cells[1:]))


def _read_lines(path: Path, contents: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the {contents}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; in a spreadsheet, save it as 'CSV UTF-8'") from error
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 2**20} MiB for {contents}")
    if not text.strip():
        raise InputError(f"{path}: is empty")
    lines = list(islice(io.StringIO(text, newline=""), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise InputError(f"{path}: has more lines than the limit of {MAX_LINES:,}")
    return lines
