"""A config as YAML with comments."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from poolctl.migration.notes import Notes
from poolctl.report.text import printable

_WIDTH = 116


@dataclass(frozen=True)
class Commented:
    value: Any
    comment: str


@dataclass(frozen=True)
class Blank:
    """A key for the user to fill in. It is written as a comment."""

    example: str


def plain(value: Any) -> Any:
    """The data that reading the YAML gives."""
    if isinstance(value, Commented):
        return plain(value.value)
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items() if not isinstance(each, Blank)}
    return [plain(each) for each in value] if isinstance(value, list) else value


def note_lines(notes: Notes, width: int = _WIDTH) -> Iterator[str]:
    for title, entries in notes.sections():
        yield from ("", f"{title}:")
        for entry in entries:
            yield from textwrap.wrap(
                printable(entry),
                width,
                initial_indent="- ",
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )


def to_yaml(document: Mapping[str, Any], origin: str, notes: Notes) -> str:
    heading = [f"# {line}".rstrip() for line in (printable(origin), *note_lines(notes))]
    return "".join(f"{line}\n" for line in (*heading, "", *_mapping(document, "")))


def _mapping(mapping: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in mapping.items():
        comment = ""
        if isinstance(value, Commented):
            value, comment = value.value, f"  # {printable(value.comment)}"
        start = f"{indent}{_inline(key)}:"
        if isinstance(value, Blank):
            yield f"{indent}# {key}: {value.example}"
        elif _fits(value, _WIDTH - len(start)):
            yield f"{start} {_inline(value)}{comment}"
        else:
            yield start + comment
            yield from (_mapping if isinstance(value, Mapping) else _sequence)(value, indent + "  ")


def _sequence(entries: list[Any], indent: str) -> Iterator[str]:
    for entry in entries:
        if _fits(entry, _WIDTH - len(indent)):
            yield f"{indent}- {_inline(entry)}"
        else:
            first, *rest = _mapping(entry, indent + "  ")
            yield from (f"{indent}- {first.lstrip()}", *rest)


def _fits(value: Any, room: int) -> bool:
    """Whether it can stand on one line."""
    if not isinstance(value, Mapping | list):
        return True
    return plain(value) == value and len(_inline(value)) < room


def _inline(value: Any) -> str:
    # Within brackets, so that a lone scalar gets no end-of-document mark.
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=2**30).strip()[1:-1]
