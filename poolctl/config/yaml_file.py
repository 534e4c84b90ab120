"""The one document of a config file, and where its entries stand."""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from os import PathLike
from typing import Any

from poolctl.config.consistency import Location
from poolctl.model.errors import InputError
from poolctl.model.yaml_documents import Lines, yaml_documents

MAX_BYTES = 4 * 2**20

# Slips that an editor hides or a copy brings along, and that the parser's own message does not name.
_SLIPS = (
    (rb"(?m)^ *\t[ \t]*[^\s#]", "is indented with a tab; use spaces"),
    (rb"(?m)^[^#\n]*\xc2\xa0", "has a no-break space, as text copied from a page does; retype it"),
    (rb"(?m)^```", "is a Markdown fence; delete it"),
    (rb"(?m)^ *//", "is a comment that JSON and YAML lack; begin it with #"),
    (rb"(?m)^<<<<<<< ", "begins a merge conflict; resolve it"),
)


def read_yaml_file(path: str | PathLike[str]) -> tuple[Any, Callable[[Location], int | None]]:
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot read the config: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES // 2**20} MiB for a config")
    lines: Lines = {}
    try:
        documents = list(islice(yaml_documents(content, str(path), lines=lines), 2))
    except InputError as error:
        raise InputError(f"{error}{_likely_cause(content)}") from error
    if len(documents) != 1:
        raise InputError(f"{path}: {'holds several documents; a config is one' if documents else 'is empty'}")
    return documents[0], partial(_line_of, documents[0], lines)


def _likely_cause(content: bytes) -> str:
    for pattern, cause in _SLIPS:
        if match := re.search(pattern, content):
            line = content.count(b"\n", 0, match.start()) + 1
            return f" (line {line} {cause})"
    return ""


def _line_of(document: Any, lines: Lines, location: Location) -> int | None:
    """The line of an entry, or of the nearest one around it that the file has."""
    line = None
    for step in location:
        if (id(document), step) not in lines:
            break
        line, document = lines[id(document), step], document[step]
    return line
