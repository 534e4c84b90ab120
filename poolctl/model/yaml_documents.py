"""A YAML reader with limits. It builds values from libyaml's events, so it can stop as soon as one is passed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import yaml

from poolctl.model.errors import InputError

MAX_DEPTH = 100
# What a document's aliases may add to it, once expanded: in a dump, and in a file of settings.
MAX_ALIASED_VALUES, MAX_ALIASED_SETTINGS = 2_000_000, 100_000
ALIASED_PER_VALUE = 20  # and as many more for each value written, since a dump may have an alias in every object
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))

# The line of each entry, by the id of its mapping or list and its key or index.
Lines = dict[tuple[int, str | int], int]


class Readable(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


def yaml_documents(content: bytes, source: str, lines: Lines | None = None) -> Iterator[Any]:
    """Each document of a file of settings that is not empty."""
    with yaml_errors(source):
        for builder in document_builders(content, MAX_ALIASED_SETTINGS, lines):
            document = builder.value(builder.next_event(), 0)
            if document is not None:
                yield document


def document_builders(
    stream: Readable | bytes, most_aliased: int = MAX_ALIASED_VALUES, lines: Lines | None = None
) -> Iterator["Builder"]:
    """A builder at the start of each document, for a caller that reads it piece by piece within `yaml_errors`."""
    parser = yaml.CSafeLoader(stream)
    while parser.check_event():
        if isinstance(parser.get_event(), yaml.DocumentStartEvent):
            yield Builder(parser, most_aliased, lines)


@contextmanager
def yaml_errors(source: str) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        where = f"{source}:{error.problem_mark.line + 1}" if error.problem_mark else source
        context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise InputError(f"{where}: invalid YAML: {error.problem}{context}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: is not UTF-8 text: {error.reason} at byte {error.position}") from error


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _refuse(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


@dataclass(frozen=True, slots=True)
class _Anchored:
    value: Any
    size: int
    height: int


class Builder:
    def __init__(self, parser: Any, most_aliased: int, lines: Lines | None) -> None:
        self.next_event: Callable[[], Any] = parser.get_event
        self.peek_event: Callable[[], Any] = parser.peek_event
        self._most_aliased = most_aliased
        self._lines = lines
        self._anchors: dict[str, _Anchored] = {}
        self._written = self._aliased = self._long_text = self._deepest = 0

    @property
    def _size(self) -> int:
        return self._written + self._aliased + self._long_text

    def value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.anchor is None:
            return self._unanchored(event, depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._unanchored(event, depth)
        self._anchors[event.anchor] = _Anchored(value, self._size - size, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _unanchored(self, event: Any, depth: int) -> Any:
        self._written += 1
        if event.tag is not None and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _refuse(event, f"the tag {event.tag[:60]!r} is not supported; quote a value that begins with '!'")
        if type(event) is yaml.ScalarEvent:
            self._long_text += len(event.value) >> 5
            is_text = event.style if event.tag is None else event.tag.endswith(":str")
            # Types are left to the schema, so that `1.10`, `010`, `on` and `no` stay what was typed.
            return event.value if is_text or event.value not in _NULLS else None
        self._reach(event, depth + 1)
        if type(event) is yaml.SequenceStartEvent:
            return self._list(depth + 1)
        entries: dict[str, Any] = {}
        self.fill(entries, depth + 1)
        return entries

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _refuse(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        self._deepest = max(self._deepest, depth)

    def _alias(self, event: Any, depth: int) -> Any:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise _refuse(event, f"*{event.anchor[:60]} names no earlier anchor; quote a value that begins with '*'")
        self._reach(event, depth + anchored.height)
        self._aliased += anchored.size
        if self._aliased > self._most_aliased + ALIASED_PER_VALUE * self._written:
            raise _refuse(event, f"aliases expand to more than the limit of {self._most_aliased:,} values")
        return anchored.value

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            if self._lines is not None:
                self._lines[id(items), len(items)] = _line(event)
            items.append(self.value(event, depth))
        return items

    def fill(self, entries: dict[str, Any], depth: int, until_list: str | None = None) -> bool:
        """Read a mapping's entries. True if it stopped early, just before a list under the key `until_list`."""
        inherited: list[Any] = []
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise _refuse(event, "a key must be text; is this a template that was not filled in?")
            key = event.value
            self._long_text += len(key) >> 5
            if key == until_list and key not in entries and type(self.peek_event()) is yaml.SequenceStartEvent:
                break
            value = self.value(self.next_event(), depth)
            if key == "<<" and not event.style:
                inherited += value if isinstance(value, list) else [value]
                if not all(isinstance(each, dict) for each in inherited):
                    raise _refuse(event, "'<<' merges only mappings")
            elif value is None and not event.style and ":\N{NO-BREAK SPACE}" in key:
                # Within braces, YAML takes the whole entry for a key, and its value would be lost.
                raise _refuse(event, f"{key[:70]!r} has a no-break space after its colon; retype it")
            elif key in entries:
                raise _refuse(event, f"the key {key[:70]!r} appears twice in one mapping")
            else:
                entries[key] = value
                if self._lines is not None:
                    self._lines[id(entries), key] = _line(event)
        for mapping in inherited:
            entries.update({key: value for key, value in mapping.items() if key not in entries})
        return type(event) is not yaml.MappingEndEvent
