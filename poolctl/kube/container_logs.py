"""Leaves out the container logs that `kubectl cluster-info dump` writes between its lists."""

import re
from collections.abc import Iterable, Iterator

from poolctl.model.errors import InputError

# Neither JSON nor kubectl's YAML can have a line that begins like this.
_OPENING = b"\n==== START logs for container "
_START = re.compile(re.escape(_OPENING) + rb"(\S{1,63} of pod \S{1,317}) ====(?=\r?\n)")
_SIGN_OFF = re.compile(rb"\nCluster info dumped to [^\n]*\s*\Z")  # older versions of kubectl end with this
_MAY_BEGIN_A_MARK = re.compile(rb"\n([=C]|\Z)")
_LONGEST_MARK = 512  # this much waits for the next chunk, so that a mark is never seen in halves


def without_logs(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """A log may hold any bytes, JSON included. Its line breaks stay, so that errors name the right line."""
    held = end_mark = b""
    for chunk in chunks:
        text, at = held + chunk, 0
        while True:
            if end_mark:
                # A log's last line may have no line break, so its mark can stand anywhere.
                if (end := text.find(end_mark, at)) < 0:
                    break
                yield b"\n" * text.count(b"\n", at, end)
                at, end_mark = end + len(end_mark), b""
            # Looking for one byte is many times quicker, and most chunks have none.
            if text.find(b"=", at) < 0 or not (start := _next_start(text, at)):
                break
            yield text[at : start.start() + 1]
            at, end_mark = start.end(), b"==== END logs for container " + start[1] + b" ===="
        cut = max(at, len(text) - _LONGEST_MARK)
        if not end_mark and not _MAY_BEGIN_A_MARK.search(text, cut):
            cut = len(text)  # a chunk that passes whole is not copied
        yield b"\n" * text.count(b"\n", at, cut) if end_mark else text[at:cut]
        held = text[cut:]
    if end_mark:
        raise InputError(f"{name}: the dump is cut off: it ends in the middle of a container's log")
    yield _SIGN_OFF.sub(b"\n", held)


def _next_start(text: bytes, at: int) -> re.Match[bytes] | None:
    opening = text.find(_OPENING, at)
    return _START.search(text, opening) if opening >= 0 else None
