"""The `--html FILE` option."""

from pathlib import Path
from typing import Annotated

import typer

from poolctl.model.errors import InputError, PoolctlError

Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write the result as one self-contained web page.")
]


def check_page_path(path: Path, *inputs: Path | str | None) -> None:
    """Call it before the work, so that none is lost and no input file is overwritten."""
    try:
        if str(path) == "-" or path.is_dir():
            raise InputError(f"--html: {path} is not a file; name one, like report.html")
        if not path.parent.is_dir():
            raise InputError(f"--html: there is no folder {path.parent}")
        if path.exists() and any(each and Path(each).exists() and path.samefile(each) for each in inputs):
            raise InputError(f"--html: {path} is also an input, which the page would replace")
    except OSError as error:
        raise InputError(f"--html: {error.filename}: {error.strerror}") from error


def write_page(path: Path, page: str) -> None:
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise PoolctlError(f"cannot write {path}: {error.strerror}") from error
