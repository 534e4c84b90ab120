"""The bytes of a dump, within limits, and the values that its JSON or YAML reader makes of them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from poolctl.kube.kinds import Json
from poolctl.model.errors import InputError

MAX_DUMP_BYTES = 8 * 2**30
MAX_OBJECT_BYTES = 32 * 2**20  # the API server stores 1.5 MiB at most, and indenting multiplies that


@dataclass(frozen=True, slots=True)
class OpenList:
    """A list that is read as it is walked. `fields` are its own, and are complete only once `items` is exhausted."""

    items: Iterator["Value"]
    fields: dict[str, Any] | None = None  # None for a bare array
    may_be_cut: bool = False  # its syntax does not show where it ends


Value = Json | OpenList


class Source:
    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self._stream = stream
        self._total = self._in_object = 0
        self._pending = io.BytesIO()

    def read(self, size: int = io.DEFAULT_BUFFER_SIZE) -> bytes:
        """Some bytes; none only at the end."""
        content = self._pending.read(size) or self._fresh(size)
        self._in_object += len(content)
        if self._in_object > MAX_OBJECT_BYTES:
            raise InputError(f"{self.name}: holds an object larger than the limit of {MAX_OBJECT_BYTES // 2**20} MiB")
        return content

    def unread(self, content: bytes) -> None:
        self._pending = io.BytesIO(content + self._pending.read())
        self.end_object()

    def end_object(self) -> None:
        self._in_object = 0

    def _fresh(self, size: int) -> bytes:
        content = self._stream.read(size)
        self._total += len(content)
        check_size(self.name, self._total)
        return content


def check_size(name: str, size: int) -> None:
    if size > MAX_DUMP_BYTES:
        raise InputError(f"{name}: is larger than the limit of {MAX_DUMP_BYTES // 2**30} GiB for a dump")
