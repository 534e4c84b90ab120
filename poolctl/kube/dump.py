"""Dumps: whatever `kubectl get -o json` or `-o yaml` writes, plain manifests, and poolctl's snapshots."""

import os
import sys
from collections.abc import Iterable
from typing import IO

import msgspec
import structlog

from poolctl.kube.collector import Collector
from poolctl.kube.decode import Decoder, Observer
from poolctl.kube.json_stream import JsonStream
from poolctl.kube.source import Source, check_size
from poolctl.kube.yaml_stream import yaml_values
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.yaml_documents import yaml_errors

log = structlog.get_logger()


def read_dumps(sources: Iterable[str | os.PathLike[str]], *, on_object: Observer | None = None) -> ClusterState:
    """The one cluster that these files describe together. `-` is standard input.

    `on_object` sees the JSON of every object, of any kind, and of each list that is small enough to be read whole.
    """
    collector = Collector()
    for path in dict.fromkeys(os.fspath(each) for each in sources):
        name = "standard input" if path == "-" else path
        try:
            if path == "-":
                _read(_standard_input(), name, collector, on_object)
            else:
                with open(path, "rb") as file:
                    check_size(name, os.fstat(file.fileno()).st_size)
                    _read(file, name, collector, on_object)
        except OSError as error:
            raise InputError(f"{name}: cannot read the dump: {error.strerror}") from error
        except (UnicodeError, msgspec.DecodeError) as error:
            raise InputError(f"{name}: cannot be decoded: {error}") from error
        except RecursionError:
            raise InputError(f"{name}: is nested deeper than the limit of about 1,000 levels") from None
    return collector.state()


def _standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise InputError("standard input: is closed")
    return sys.stdin.buffer


def _read(stream: IO[bytes], name: str, collector: Collector, on_object: Observer | None) -> None:
    source, decoder = Source(stream, name), Decoder(collector, name, on_object)
    decoder.read(JsonStream(source).documents())
    with yaml_errors(source.name):
        decoder.read(yaml_values(source))
    if not decoder.found:
        raise InputError(f"{name}: the dump is empty; write one with `kubectl get pods,nodes -A -o json`")
    if decoder.skipped and not decoder.used:
        log.warning(
            "a dump holds no kind that poolctl reads", file=name, skipped=", ".join(sorted(decoder.skipped)[:10])
        )
