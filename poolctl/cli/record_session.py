"""What `poolctl record` does: check, connect, and write until it is stopped."""

import gzip
import logging
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import structlog
import typer

from poolctl.actuator.store import find_namespace
from poolctl.cli.inputs import checked_config
from poolctl.cli.live import read_live
from poolctl.cli.logs import configure_logging, progress
from poolctl.cli.options import Source
from poolctl.cli.times import duration
from poolctl.config.resolving import with_discovered
from poolctl.config.schema import Config
from poolctl.kube.client import KubeClient
from poolctl.kube.recorder import Recorder
from poolctl.kube.recording import MAX_BYTES, MAX_SECONDS, Writer
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError, PoolctlError
from poolctl.model.groups import GroupStatus
from poolctl.model.times import format_duration
from poolctl.providers.loading import read_groups
from poolctl.report.text import counted, printable

log = structlog.get_logger()

_WRITE_EVERY = 0.5
# Few machines live less long than this, and the clouds' APIs are shared with whatever scales the cluster.
_ASK_PROVIDERS_EVERY = 60.0


def record_to(path: Path, length: str | None, source: Source) -> None:
    configure_logging(logging.DEBUG if source.verbose else logging.WARNING)
    seconds = MAX_SECONDS - 86400 if length is None else duration("--for", length)
    if not 1 <= seconds < MAX_SECONDS:
        raise InputError(f"--for: must be at least 1s, and less than {MAX_SECONDS / 86400:.0f}d")
    _check_path(path)
    config = checked_config(source.config) if source.config else None
    client = KubeClient.connect(source.kubeconfig, source.context, read_only=True)
    recorder = Recorder(client, config.opt_ins if config else ())
    with ExitStack() as stack:
        with progress("Reading the cluster") as say:
            # A watch retries for ever, so one plain reading comes first, to name a wrong address or a missing right.
            began = time.monotonic()
            state = read_live(source, config, None, say)
            stack.enter_context(recorder.cache)
            if not recorder.cache.wait_until_synced(15 + 3 * (time.monotonic() - began)):
                raise PoolctlError(f"cannot follow the cluster: {recorder.cache.stale}")
        providers = _providers(client, source, config, state)
        stopped = stack.enter_context(_until_signalled())
        try:
            with _new_file(path) as stream:
                start = time.time() // 1
                writer = Writer(stream, start, state.groups, state.discovered)
                recorder.begin(writer, start)
                stream.flush()
                found = f"{counted(len(state.nodes), 'node')} and {counted(len(state.pods), 'pod')}"
                _tell(f"Recording {found} to {path}" + (f" for {length}" if length else "; Ctrl-C stops it"))
                listed = writer.changes
                del state
                elapsed = _follow(recorder, writer, stream, providers, seconds, stopped)
        except OSError as error:
            kept = "; what it holds so far can be replayed" if os.path.isfile(path) and path.stat().st_size else ""
            raise PoolctlError(f"{path}: cannot write the recording: {error.strerror}{kept}") from error
    _tell(
        f"Recorded {format_duration(round(elapsed))} and {counted(writer.changes - listed, 'change')}. "
        f"To replay it: poolctl simulate --from {shlex.quote(str(path))}"
    )


def _follow(
    recorder: Recorder,
    writer: Writer,
    stream: IO[bytes],
    providers: Callable[[], Sequence[GroupStatus]],
    seconds: float,
    stopped: Callable[[], bool],
) -> float:
    """Returns how long it has recorded."""
    asked, flushed = 0.0, writer.size
    while True:
        time.sleep(max(0.0, min(_WRITE_EVERY, seconds - recorder.elapsed)))
        last = stopped() or recorder.elapsed >= seconds
        groups: Sequence[GroupStatus] = ()
        if last or recorder.elapsed >= asked + _ASK_PROVIDERS_EVERY:
            asked, groups = recorder.elapsed, providers()
        recorder.catch_up(writer)
        writer.machines(recorder.elapsed, groups)
        if last or writer.size >= MAX_BYTES:
            break
        if writer.size > flushed:
            flushed = writer.size
            stream.flush()
    writer.mark(elapsed := recorder.elapsed, "end")
    if not last:
        log.warning(f"stopped at the limit of {MAX_BYTES // 2**30} GiB for a recording")
    return elapsed


def _providers(
    client: KubeClient, source: Source, config: Config | None, state: ClusterState
) -> Callable[[], Sequence[GroupStatus]]:
    if config is None or all(group.machines is None and not group.error for group in state.groups):
        return tuple
    resolved = with_discovered(config, state.discovered) if state.discovered else config
    namespace = find_namespace(client, source.namespace)

    def read() -> Sequence[GroupStatus]:
        try:
            return read_groups(resolved, client, namespace)
        except PoolctlError as error:
            log.warning("cannot read the providers", error=str(error))
            return ()

    return read


def _check_path(path: Path) -> None:
    if str(path) == "-":
        raise InputError("a recording is written to a file, not to standard output; give its name")
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already, and a recording overwrites nothing; give a new name")
    if not os.path.isdir(path.parent):
        raise InputError(f"{path}: there is no folder {path.parent}")


@contextmanager
def _new_file(path: Path) -> Iterator[IO[bytes]]:
    with open(path, "xb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", fileobj=file, mode="wb") as packed:
                yield cast(IO[bytes], packed)
        else:
            yield file


@contextmanager
def _until_signalled() -> Iterator[Callable[[], bool]]:
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = {each: signal.signal(each, lambda number, _: received.append(number)) for each in numbers}
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _tell(line: str) -> None:
    typer.echo(printable(line), err=True)
