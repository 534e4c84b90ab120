"""Cluster Autoscaler's command line."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from poolctl.migration.notes import Notes
from poolctl.model.errors import InputError

T = TypeVar("T")

_FLAG = re.compile(r"--?([A-Za-z][-\w]*)(?:=(.*))?", re.DOTALL)


@dataclass(frozen=True)
class Flag:
    name: str
    value: str
    typed: bool  # given to `poolctl init`, not found in the cluster

    def __str__(self) -> str:
        return f"--{self.name}={self.value[:200]}"


def parse_flags(words: Sequence[str], *, typed: bool) -> list[Flag]:
    """Both `--name=value` and `--name value`. A name alone is true."""
    flags: list[Flag] = []
    awaits_value = False
    for word in filter(None, map(str.strip, words)):
        if match := _FLAG.fullmatch(word):
            awaits_value = match[2] is None
            flags.append(Flag(match[1].replace("_", "-"), "true" if awaits_value else match[2], typed))
        elif awaits_value:
            flags[-1], awaits_value = Flag(flags[-1].name, word, typed), False
        elif typed:
            raise InputError(f"{word[:60]!r} is not one of Cluster Autoscaler's flags; write them like --nodes=0:9:web")
    return flags


def boolean(text: str) -> bool:
    if text.lower() not in ("1", "t", "true", "0", "f", "false"):
        raise ValueError("must be true or false")
    return text.lower() in ("1", "t", "true")


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise ValueError(f"{text[:60]!r} is not a whole number")
    return int(text)


class Flags:
    """Remembers which flags were read, so that none is dropped in silence."""

    def __init__(self, flags: Sequence[Flag], notes: Notes) -> None:
        self._flags, self._notes = flags, notes
        self._read: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._flags)

    def every(self, name: str, convert: Callable[[str], T]) -> list[T]:
        """The values of a repeatable flag. `convert` raises ValueError for one that makes no sense."""
        self._read.add(name)
        return [value for flag in self._flags if flag.name == name for value in self._converted(flag, convert)]

    def last(self, name: str, convert: Callable[[str], T]) -> T | None:
        flag = self.flag(name)
        return next(self._converted(flag, convert), None) if flag else None

    def flag(self, name: str) -> Flag | None:
        self._read.add(name)
        return self.peek(name)

    def peek(self, name: str) -> Flag | None:
        """The last one of that name, without counting it as carried over."""
        return next((flag for flag in reversed(self._flags) if flag.name == name), None)

    def unread(self) -> list[Flag]:
        return [flag for flag in self._flags if flag.name not in self._read]

    def _converted(self, flag: Flag, convert: Callable[[str], T]) -> Iterator[T]:
        try:
            if "$" in flag.value:
                raise ValueError("its value comes from a variable")
            yield convert(flag.value)
        except ValueError as error:
            if flag.typed:
                raise InputError(f"{flag}: {error}") from error
            self._notes.not_carried.append(f"{flag}: {error}. Give it as `poolctl init -- --{flag.name}=VALUE`.")
