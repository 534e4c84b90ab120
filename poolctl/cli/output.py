"""Results, on standard output."""

import json
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from poolctl.cli.options import Format
from poolctl.model.errors import PoolctlError
from poolctl.report.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

_UNWRAPPED = 2000


def write(content: str | bytes) -> None:
    """Write UTF-8 whatever the locale, so that equal results are equal bytes."""
    if sys.stdout is None:
        raise PoolctlError("cannot write the result: standard output is closed")
    try:
        sys.stdout.buffer.write(content.encode(errors="replace") if isinstance(content, str) else content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # typer ends quietly, as `poolctl plan | head` expects
    except OSError as error:
        raise PoolctlError(f"cannot write the result: {error.strerror}") from error


def write_lines(lines: Iterable[str]) -> None:
    write("".join(f"{printable(line)}\n" for line in lines))


def plain(record: object) -> dict[str, Any]:
    """A msgspec record, which may hold pydantic ones, as dicts and lists."""
    import msgspec

    data: dict[str, Any] = msgspec.to_builtins(record, enc_hook=lambda model: model.model_dump(mode="json"))
    return data


def write_data(data: object, output: Format) -> None:
    """Write plain dicts and lists as YAML if that was asked for, or else as JSON."""
    if output is Format.YAML:
        import yaml

        write(yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False, width=2**30))
    else:
        import msgspec

        # json escapes whatever a terminal would obey, but is many times slower when it also indents.
        write(msgspec.json.format(json.dumps(data), indent=2) + "\n")


def write_report(blocks: Iterable["RenderableType"]) -> None:
    """Write for people. Sentences wrap only to a terminal or to $COLUMNS, so that grep finds them whole."""
    from rich.console import Console

    wraps = "COLUMNS" in os.environ or (sys.stdout is not None and sys.stdout.isatty())
    console = Console(width=None if wraps else _UNWRAPPED, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        for block in blocks:
            console.print(block, crop=False)
    write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))
