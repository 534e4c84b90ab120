"""Cuts a stream of JSON into objects, holding about a megabyte of it at a time.

msgspec finds where a value ends, by complaining of what follows it. Doing that for every item of a list is slow, so
the end of a whole run of items is guessed, and msgspec checks the guess: from a true boundary, only a cut at another
true boundary parses.

The place is only in the complaint's text, so pyproject.toml pins msgspec and a test checks its wording.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from poolctl.kube.source import OpenList, Source, Value
from poolctl.model.errors import InputError

WINDOW = 2**19

_SPACE = re.compile(rb"[ \t\r\n]*(?:\xef\xbb\xbf[ \t\r\n]*)?")
_COMPLAINT = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
# What stands between two items, up to the second key if the first has a plain value such as an apiVersion.
_SEAM = re.compile(rb'\s*,\s*\{\s*(?:"(?:apiVersion|kind)"\s*:\s*"[^"]*"\s*,\s*)?"[^"]*"')
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?[\s\[]*(?:\{\s*["}]|\])')
_PASTED = re.compile(rb"\s*(```|//|\$ kubectl)")

_check_value = msgspec.json.Decoder(Raw).decode
_split_items = msgspec.json.Decoder(list[Raw]).decode


class JsonStream:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._buffer = b""
        self._at = 0
        self._lines = 0  # before the buffer
        self._ended = False

    def documents(self) -> Iterator[Value]:
        """Each top-level value. What is YAML instead, from the start or after a `---`, is left in the source."""
        self._fill(WINDOW)
        if pasted := _PASTED.match(self._buffer):
            raise InputError(f"{self._source.name}: begins with {pasted[1].decode()}, which is neither JSON nor YAML")
        if _JSON_START.match(self._buffer):
            while self._peek() in (b"{", b"["):
                yield self._value()
            if self._peek() not in (b"", b"-", b"#"):
                raise self._invalid("more text follows the end of the document", self._at)
            self._source.name += f" (after line {self._line(self._at) - 1})" if self._peek() else ""
        self._source.unread(self._buffer[self._at :])

    def _fill(self, size: int) -> None:
        """Have `size` bytes ahead, if there are that many."""
        missing = size - (len(self._buffer) - self._at)
        if missing <= 0 or self._ended:
            return
        self._lines += self._buffer.count(b"\n", 0, self._at)
        parts = [self._buffer[self._at :]]
        while missing > 0 and not self._ended:
            parts.append(self._source.read(WINDOW))
            missing -= len(parts[-1])
            self._ended = not parts[-1]
        self._buffer, self._at = b"".join(parts), 0

    def _peek(self) -> bytes:
        """The next character that is not white space."""
        while True:
            self._fill(WINDOW)
            space = _SPACE.match(self._buffer, self._at)
            assert space
            self._at = space.end()
            if self._at < len(self._buffer) or self._ended:
                return self._buffer[self._at : self._at + 1]

    def _take(self, *expected: bytes) -> bytes:
        found = self._peek()
        if found not in expected:
            raise self._invalid(f"expected {' or '.join(repr(each.decode()) for each in expected)}", self._at)
        self._at += 1
        return found

    def _value(self) -> Value:
        opening = self._peek()
        whole = self._whole()
        if whole is None and opening == b"[":
            return OpenList(self._items())
        if whole is None and opening == b"{":
            return self._large_object()
        self._source.end_object()
        return self._whole_however_long() if whole is None else whole

    def _whole(self) -> memoryview | None:
        """The next value, or None if it runs past the buffer."""
        ahead = memoryview(self._buffer)[self._at :]
        try:
            _check_value(ahead)
            problem, length = "", len(ahead)
        except msgspec.DecodeError as error:
            complaint = _COMPLAINT.match(str(error))
            problem, length = (complaint[1], int(complaint[2])) if complaint else ("truncated", len(ahead))
        if problem == "trailing characters":
            length -= 1
        elif length >= len(ahead) - 1 and not self._ended:
            return None
        elif problem:
            raise self._invalid(problem, self._at + length)
        self._at += length
        return ahead[:length]

    def _whole_however_long(self) -> memoryview:
        self._peek()
        while (whole := self._whole()) is None:
            self._fill(2 * (len(self._buffer) - self._at))
        return whole

    def _large_object(self) -> Value:
        self._take(b"{")
        members: dict[str, Raw] = {}
        if self._members(members, first=True):
            fields = {key: msgspec.json.decode(value) for key, value in members.items()}
            return OpenList(self._rest_of_list(fields), fields)
        self._source.end_object()
        return msgspec.json.encode(members)

    def _members(self, members: dict[str, Raw], *, first: bool) -> bool:
        """Read to the end of an object. True if it stopped early, just before a list of items."""
        if first and self._peek() == b"}":
            first = False
        while first or self._take(b",", b"}") == b",":
            first = False
            if self._peek() != b'"':
                raise self._invalid("expected a key", self._at)
            key = msgspec.json.decode(self._whole_however_long())
            self._take(b":")
            if key == "items" and self._peek() == b"[":
                return True
            members[key] = Raw(bytes(self._whole_however_long()))
        return False

    def _rest_of_list(self, fields: dict[str, Any]) -> Iterator[Value]:
        yield from self._items()
        members: dict[str, Raw] = {}
        if self._members(members, first=False):
            raise self._invalid("the key 'items' appears twice", self._at)
        fields.update((key, msgspec.json.decode(value)) for key, value in members.items())

    def _items(self) -> Iterator[Value]:
        self._take(b"[")
        unguessable = b""
        while self._peek() != b"]":
            yield self._value()
            while self._buffer is not unguessable:
                self._fill(WINDOW)
                if run := self._run_of_items():
                    yield from run
                else:
                    unguessable = self._buffer
            if self._peek() != b"]":
                self._take(b",", b"]")
        self._take(b"]")

    def _run_of_items(self) -> list[Raw]:
        """Just after an item: those that follow, up to the last seam in the buffer that looks like this one."""
        buffer, start = self._buffer, self._at
        seam = _SEAM.match(buffer, start)
        end = buffer.rfind(b"}" + seam[0], start) + 1 if seam else 0
        if not end:
            return []
        try:
            run = _split_items(b"".join((b"[", memoryview(buffer)[buffer.index(b"{", start) : end], b"]")))
        except msgspec.DecodeError:
            return []
        self._at = end
        self._source.end_object()
        return run

    def _line(self, position: int) -> int:
        return self._lines + self._buffer.count(b"\n", 0, position) + 1

    def _invalid(self, problem: str, position: int) -> InputError:
        where = f"{self._source.name}:{self._line(position)}"
        if position >= len(self._buffer):
            return InputError(f"{where}: the dump is cut off: it ends in the middle of its JSON")
        near = self._buffer[max(0, position - 20) : position + 20].decode(errors="replace")
        return InputError(f"{where}: invalid JSON: {problem}, near {' '.join(near.split())!r}")
