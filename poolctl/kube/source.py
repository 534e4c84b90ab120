"""The bytes of a dump, within limits, and the values that its JSON or YAML reader makes of them."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, Any

from poolctl.kube.container_logs import without_logs
from poolctl.kube.kinds import Json
from poolctl.model.errors import InputError

MAX_DUMP_BYTES = 8 * 2**30
MAX_OBJECT_BYTES = 32 * 2**20  # the API server stores 1.5 MiB at most, and indenting multiplies that
CHUNK = 2**19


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
        self._chunks = filter(None, without_logs(_as_utf8(_chunks(stream, name), name), name))
        self._in_object = 0
        self._pending = io.BytesIO()

    def read(self, size: int = io.DEFAULT_BUFFER_SIZE) -> bytes:
        """Some bytes; none only at the end."""
        if not (content := self._pending.read(size)):
            self._pending = io.BytesIO(next(self._chunks, b""))
            content = self._pending.read(size)
        self._in_object += len(content)
        if self._in_object > MAX_OBJECT_BYTES:
            raise InputError(f"{self.name}: holds an object larger than the limit of {MAX_OBJECT_BYTES // 2**20} MiB")
        return content

    def unread(self, content: bytes) -> None:
        self._pending = io.BytesIO(content + self._pending.read())
        self.end_object()

    def end_object(self) -> None:
        self._in_object = 0


def _chunks(stream: IO[bytes], name: str) -> Iterator[bytes]:
    total = 0
    for chunk in iter(partial(stream.read, CHUNK), b""):
        total += len(chunk)
        check_size(name, total)
        yield chunk


def _as_utf8(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    first = next(chunks, b"")
    if first.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InputError(f"{name}: is not UTF-8 text but compressed; unpack it, and give the file or folder")
    chunks = chain([first], chunks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
        chunks = codecs.iterencode(codecs.iterdecode(chunks, "utf-16"), "utf-8")
    yield from chunks


def check_size(name: str, size: int) -> None:
    if size > MAX_DUMP_BYTES:
        raise InputError(f"{name}: is larger than the limit of {MAX_DUMP_BYTES // 2**30} GiB for a dump")
