"""Logs and progress, both on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from poolctl.report.text import printable


def _import_structlog() -> None:
    """Hide rich from structlog, which would spend an eighth of start-up loading it for a renderer that is not used."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import structlog  # noqa: F401
        finally:
            del sys.modules["rich"]


def configure_logging(level: int = logging.WARNING, *, as_json: bool = False) -> None:
    _import_structlog()
    import structlog

    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.processors.LogfmtRenderer(key_order=["time", "level", "event"], bool_as_flag=False)
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            renderer,
            lambda _logger, _method, line: printable(str(line)),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        # Looked up at each call, because a progress display stands in for the stream while it runs.
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )


def note(event: str, **facts: object) -> None:
    """A line for --verbose."""
    import structlog

    structlog.get_logger().info(event, **facts)


@contextmanager
def progress(message: str) -> Iterator[Callable[[str], None]]:
    """At a terminal, a spinner that is erased afterwards. Yields a function that changes its message."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("line", Text(printable(message)))
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=8):
        yield lambda text: spinner.update(text=Text(printable(text)))
