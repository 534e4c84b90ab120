"""Results, on standard output."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from poolctl.cli.options import Format
from poolctl.model.errors import PoolctlError

if TYPE_CHECKING:
    from rich.console import RenderableType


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
    """Write for people: as wide as the terminal, or as $COLUMNS, or 80, and in colour only at a terminal."""
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        for block in blocks:
            console.print(block)
    write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))
