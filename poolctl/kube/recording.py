"""Recordings: a cluster and its later changes, as lines of JSON.

The first line is a header. Each later one stands by itself, so whatever precedes a cut can be read. Objects are the
model's, written as in a snapshot, so nothing else can leak. A change holds only the fields that changed, and what pods
have in common is written once and then referred to by number. docs/architecture.md has the lines.
"""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from poolctl.kube.kinds import POD, Kind
from poolctl.kube.snapshot import API_VERSION, STORED_KINDS, fields_of, from_plain, to_plain
from poolctl.kube.source import MAX_OBJECT_BYTES
from poolctl.kube.wire.common import describe_error, shared, to_time
from poolctl.model.cluster import ClusterState
from poolctl.model.discovered import Findings
from poolctl.model.errors import InputError
from poolctl.model.groups import GroupStatus, Machine
from poolctl.model.times import format_time

KIND = "Recording"
FORMAT_VERSION = 1
MAX_BYTES = 2**30  # before compression; the lives of over a million pods
MAX_SECONDS = 1000 * 86400.0

_GZIP = b"\x1f\x8b"
_OPENING = b'{"kind":"Recording"'
_NAMES_ITS_KIND = re.compile(rb'\s*\{[^{\[]*"kind"\s*:\s*"Recording"')
_SHARED_FIELDS = ("spec", "labels", "annotations", "owner")
_MOST_SHARED = 100_000  # then the numbers start again, so that a recorder's memory does not grow for ever
_KINDS = {kind.id: kind for kind in STORED_KINDS}
_SHAPES: dict[str, Any] = {
    each.name: each.type.__args__[0] for each in fields_of(ClusterState) if each.name in {k.field for k in STORED_KINDS}
}


class _Header(Struct, rename="camel", omit_defaults=True):
    kind: str
    api_version: str
    format_version: int
    started_at: str
    groups: tuple[GroupStatus, ...] = ()
    discovered: Findings | None = None


class _Line(Struct, omit_defaults=True):
    at: Annotated[float, Meta(ge=0, le=MAX_SECONDS)] = 0.0  # seconds from the start
    kind: str = ""
    key: str = ""
    set: dict[str, Any] | None = None  # with no `set`, the object has gone
    use: dict[str, int] = {}  # fields whose value was given by `share`
    share: int | None = None
    value: Any = None
    machines: dict[str, list[Machine]] = {}  # by group: those that its provider has newly listed
    mark: str = ""  # listed, behind, current or end


class Change(NamedTuple):
    at: float
    kind: Kind
    key: str
    value: Any  # None once it has gone


@dataclass
class Recording:
    start: float
    end: float
    first: ClusterState = field(default_factory=ClusterState)
    changes: list[Change] = field(default_factory=list)
    machines: dict[str, list[Machine]] = field(default_factory=dict)  # by group: those that came later
    gaps: list[tuple[float, float]] = field(default_factory=list)  # changes in these periods were seen late
    unknown_kinds: set[str] = field(default_factory=set)  # which a later poolctl may record
    listed: bool = False  # `first` is whole
    ended: bool = False  # it was not cut off


class Writer:
    def __init__(
        self, stream: IO[bytes], start: float, groups: Sequence[GroupStatus] = (), discovered: Findings | None = None
    ) -> None:
        self._stream = stream
        self._objects: dict[tuple[Kind, str], Any] = {}
        self._numbers: dict[tuple[str, Any], int] = {}
        self._machines = {machine.provider_id for group in groups for machine in group.machines or ()}
        self.size = self.changes = 0
        self._write(_Header(KIND, API_VERSION, FORMAT_VERSION, format_time(start), tuple(groups), discovered))

    def change(self, at: float, kind: Kind, key: str, value: Any) -> None:
        """`at` is in seconds from the start, and `value` is None for an object that has gone."""
        before = self._objects.get((kind, key))
        if before == value:
            return
        if value is None:
            del self._objects[kind, key]
            self._write(_Line(at, kind.id, key))
        else:
            if len(self._numbers) >= _MOST_SHARED:
                self._numbers.clear()
            self._objects[kind, key], line = value, _Line(at, kind.id, key)
            line.set = {}
            for each in fields_of(_SHAPES[kind.field]):
                content = getattr(value, each.name)
                if content == (each.default if before is None else getattr(before, each.name)):
                    continue
                if kind is POD and each.name in _SHARED_FIELDS:
                    line.use[each.name] = self._number(each.name, content)
                elif each.name not in ("name", "namespace"):
                    line.set[each.name] = to_plain(content)
            self._write(line)
        self.changes += 1

    def machines(self, at: float, groups: Iterable[GroupStatus]) -> None:
        listed = {group.name: group.machines or () for group in groups}
        new = {
            name: [each for each in found if each.provider_id not in self._machines] for name, found in listed.items()
        }
        if new := {name: found for name, found in new.items() if found}:
            self._machines.update(each.provider_id for found in new.values() for each in found)
            self._write(_Line(at, machines=new))

    def mark(self, at: float, mark: str = "") -> None:
        """Even an empty mark shows that the recording had lasted this long."""
        self._write(_Line(at, mark=mark))

    def _number(self, name: str, content: Any) -> int:
        if (name, content) not in self._numbers:
            self._numbers[name, content] = number = len(self._numbers)
            self._write(_Line(share=number, value=to_plain(content)))
        return self._numbers[name, content]

    def _write(self, line: Struct) -> None:
        content = msgspec.json.encode(line) + b"\n"
        self.size += len(content)
        self._stream.write(content)


def is_recording(path: str) -> bool:
    """It takes nothing from a pipe, so a named one is never taken for a recording."""
    try:
        if path == "-":
            stream = sys.stdin and sys.stdin.buffer
            start = stream.peek(4096) if isinstance(stream, io.BufferedReader) else b""
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(4096)
        else:
            return False
        if start.startswith(_GZIP):
            start = zlib.decompressobj(wbits=31).decompress(start, 4096)
    except (OSError, zlib.error):
        return False  # the reader of dumps says what is wrong
    start = start.removeprefix(codecs.BOM_UTF8)
    return bool(_NAMES_ITS_KIND.match(start)) or (len(start) > len(b'{"kind":"R') and _OPENING.startswith(start))


def read_recording(path: str) -> Recording:
    """`-` is standard input."""
    name = "standard input" if path == "-" else path
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if stream.peek(2).startswith(_GZIP):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            return _Reader(name).read(_lines(stream, name))
    except (OSError, zlib.error) as error:
        raise InputError(f"{name}: cannot read the recording: {getattr(error, 'strerror', None) or error}") from error


def _lines(stream: IO[bytes], name: str) -> Iterator[bytes]:
    total = 0
    try:
        while line := stream.readline(MAX_OBJECT_BYTES + 1):
            total += len(line)
            if len(line) > MAX_OBJECT_BYTES:
                raise InputError(f"{name}: has a line longer than the limit of {MAX_OBJECT_BYTES // 2**20} MiB")
            if total > MAX_BYTES + MAX_OBJECT_BYTES:
                raise InputError(f"{name}: is larger than the limit of {MAX_BYTES // 2**30} GiB for a recording")
            yield line
    except EOFError:  # a compressed file that was cut off
        return


class _Reader:
    def __init__(self, name: str) -> None:
        self._name = name
        self._decode = msgspec.json.Decoder(_Line).decode
        self._objects: dict[Kind, dict[str, Any]] = {kind: {} for kind in STORED_KINDS}
        self._shared: dict[int, Any] = {}
        self._behind_since: float | None = None

    def read(self, lines: Iterable[bytes]) -> Recording:
        recording = None
        for number, content in enumerate(lines, 1):
            if not content.strip():
                continue
            try:
                if recording is None and b"\r{" in content:
                    raise InputError(f"{self._name}: its lines end in carriage returns alone; give them line feeds")
                if recording is None:
                    recording = self._begin(content.removeprefix(codecs.BOM_UTF8))
                elif recording.ended:
                    raise ValueError("follows the recording's end; two recordings cannot be joined")
                else:
                    self._apply(self._decode(content), recording)
            except (ValueError, RecursionError) as error:
                if not content.endswith(b"\n") and not (recording and recording.ended):
                    break
                problem = describe_error(error) if isinstance(error, ValueError) else "is nested too deeply"
                raise InputError(f"{self._name}: line {number}: {problem}") from error
        if recording is None:
            raise InputError(f"{self._name}: the recording was cut off in its first line, so it holds nothing")
        if not recording.listed:
            self._keep_first(recording)
        self._close_gap(recording)
        return recording

    def _begin(self, content: bytes) -> Recording:
        fields = msgspec.json.decode(content, type=dict[str, Any])
        api_version, version = fields.get("apiVersion"), fields.get("formatVersion")
        if (api_version, str(version)) != (API_VERSION, str(FORMAT_VERSION)):
            raise InputError(
                f"{self._name}: is a recording of apiVersion {api_version}, formatVersion {version}, and this poolctl "
                f"reads {API_VERSION}, {FORMAT_VERSION}; use the newer poolctl that wrote it"
            )
        header = from_plain(fields, _Header)
        start = to_time(header.started_at, "startedAt")
        return Recording(start, start, ClusterState(groups=header.groups, discovered=header.discovered, taken=start))

    def _apply(self, line: _Line, recording: Recording) -> None:
        if line.share is not None:
            self._shared[line.share] = line.value
            return
        # Watches of different kinds may report a moment out of order.
        recording.end = now = max(recording.end, recording.start + line.at)
        if line.kind in _KINDS:
            kind = _KINDS[line.kind]
            value = self._changed(kind, line)
            if recording.listed:
                recording.changes.append(Change(now, kind, line.key, value))
        elif line.kind:
            recording.unknown_kinds.add(line.kind[:63])
        for group, machines in line.machines.items():
            recording.machines.setdefault(group, []).extend(machines)
        if line.mark == "listed" and not recording.listed:
            self._keep_first(recording)
            recording.listed = True
        elif line.mark == "behind" and self._behind_since is None:
            self._behind_since = now
        elif line.mark == "current":
            self._close_gap(recording)
        recording.ended = line.mark == "end"

    def _changed(self, kind: Kind, line: _Line) -> Any:
        objects = self._objects[kind]
        if line.set is None:
            objects.pop(line.key, None)
            return None
        if line.key in objects:
            fields = msgspec.structs.asdict(objects[line.key])
        else:
            namespace, _, name = line.key.rpartition("/")
            fields = {"namespace": namespace, "name": name}
        if unknown := [number for number in line.use.values() if number not in self._shared]:
            raise ValueError(f"{kind.name} {line.key}: uses the value {unknown[0]}, which no earlier line gives")
        try:
            used = {name: self._value(name, number) for name, number in line.use.items() if name in _SHARED_FIELDS}
            objects[line.key] = from_plain(fields | line.set | used, _SHAPES[kind.field])
        except ValueError as error:
            raise ValueError(f"{kind.name} {line.key}: {describe_error(error)}") from error
        return objects[line.key]

    def _value(self, name: str, number: int) -> Any:
        """Converted at its first use, since the planner knows replicas by the identity of what they share."""
        if type(self._shared[number]) is dict:
            shape = next(each.type for each in fields_of(_SHAPES[POD.field]) if each.name == name)
            self._shared[number] = shared(from_plain(self._shared[number], shape))
        return self._shared[number]

    def _keep_first(self, recording: Recording) -> None:
        found: Mapping[str, Any] = {kind.field: tuple(objects.values()) for kind, objects in self._objects.items()}
        recording.first = msgspec.structs.replace(recording.first, **found)

    def _close_gap(self, recording: Recording) -> None:
        if self._behind_since is not None:
            recording.gaps.append((self._behind_since, recording.end))
            self._behind_since = None
