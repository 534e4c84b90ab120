"""Dumps: what kubectl writes as JSON or YAML, plain manifests, poolctl's snapshots, and folders of these."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
import structlog

from poolctl.kube.collector import Collector
from poolctl.kube.decode import Decoder, NotADump, Observer
from poolctl.kube.folders import Member, members
from poolctl.kube.json_stream import JsonStream
from poolctl.kube.source import Source, check_size
from poolctl.kube.yaml_stream import yaml_values
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError
from poolctl.model.yaml_documents import yaml_errors

log = structlog.get_logger()

# Without all of these, a node may look free to remove when it is not.
_HOLD_NODES = ("Node", "Pod", "PodDisruptionBudget", "PersistentVolumeClaim", "PersistentVolume")
_LEAST_NAMESPACES = 4  # every cluster has default, kube-system, kube-public and kube-node-lease


def read_dumps(sources: Iterable[str | os.PathLike[str]], *, on_object: Observer | None = None) -> ClusterState:
    """The one cluster that these files and folders describe together. `-` is standard input.

    `on_object` sees the JSON of every object, of any kind, and of each list that is small enough to be read whole.
    """
    reader = _Reader(on_object)
    for path in dict.fromkeys(os.fspath(each) for each in sources):
        reader.read(path)
    return reader.finish()


class _Reader:
    def __init__(self, on_object: Observer | None) -> None:
        self._on_object = on_object
        self._collector = Collector()
        self._lists: Counter[str] = Counter()

    def read(self, path: str) -> None:
        name = "standard input" if path == "-" else path
        with _read_errors(name):
            if path != "-" and os.path.isdir(path):
                self._read_folder(Path(path))
                return
            decoder = self._read_stream(_standard_input(), name) if path == "-" else self._read_file(path)
        if decoder.skipped and not decoder.used and not self._on_object:
            skipped = ", ".join(sorted(decoder.skipped)[:10])
            log.warning("a dump holds no kind that poolctl reads", file=name, skipped=skipped)

    def finish(self) -> ClusterState:
        state = self._collector.state()
        # No other dump has this typed list beside the nodes'.
        if self._lists["ReplicationControllerList"] and self._lists["NodeList"]:
            self._warn_of_cluster_info(state)
        # A snapshot is whole, or says that it is not.
        if state.nodes and not state.pods and state.taken is None and not state.stale:
            stale = "the dump has nodes but no pods; write one with `kubectl get pods,nodes -A -o json`"
            return msgspec.structs.replace(state, stale=stale)
        return state

    def _warn_of_cluster_info(self, state: ClusterState) -> None:
        lacking = [
            name for name, found in (("disruption budgets", state.budgets), ("volumes", state.volumes)) if not found
        ]
        if lacking:
            log.warning(
                f"`kubectl cluster-info dump` leaves out {' and '.join(lacking)}, so none holds a node in this plan",
                advice="give a further --from with the output of `kubectl get pdb,pvc,pv,sc,csinodes -A -o json`",
            )
        if self._lists["PodList"] < _LEAST_NAMESPACES:
            log.warning(
                "the dump has the pods of only some namespaces, so nodes may look emptier than they are",
                advice="give `kubectl cluster-info dump` the option -A",
            )

    def _read_folder(self, folder: Path) -> None:
        used, skipped = False, []
        for member in members(folder):
            with _read_errors(str(member.path)):
                if member.lists_errors:
                    self._note_errors(member)
                    continue
                try:
                    used |= self._read_file(str(member.path), member.kind).used
                except NotADump:
                    if member.kind:
                        raise
                    skipped.append(str(member.path.relative_to(folder)))
        if skipped:
            names = ", ".join(skipped[:10])
            log.warning("skipped files with no Kubernetes objects", folder=str(folder), count=len(skipped), files=names)
        if not used and not self._on_object:
            raise InputError(f"{folder}: no .json or .yaml file in this folder has an object that poolctl reads")

    def _note_errors(self, member: Member) -> None:
        if not msgspec.json.decode(member.path.read_bytes().strip() or b"null"):
            return
        problem = f"the support bundle could not list every {member.kind}; see {member.path}"
        if member.kind in _HOLD_NODES:
            self._collector.doubt(problem)
        else:
            log.warning(problem)

    def _read_file(self, path: str, kind: str = "") -> Decoder:
        with open(path, "rb") as file:
            check_size(path, os.fstat(file.fileno()).st_size)
            return self._read_stream(file, path, kind)

    def _read_stream(self, stream: IO[bytes], name: str, kind: str = "") -> Decoder:
        source, decoder = Source(stream, name), Decoder(self._collector, name, self._on_object, kind)
        decoder.read(JsonStream(source).documents())
        with yaml_errors(source.name):
            decoder.read(yaml_values(source))
        if not decoder.found:
            raise NotADump(f"{name}: the dump is empty; write one with `kubectl get pods,nodes -A -o json`")
        self._lists += decoder.lists
        return decoder


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or name}: cannot read the dump: {error.strerror}") from error
    except (UnicodeError, msgspec.DecodeError) as error:
        raise InputError(f"{name}: cannot be decoded: {error}") from error
    except RecursionError:
        raise InputError(f"{name}: is nested deeper than the limit of about 1,000 levels") from None


def _standard_input() -> IO[bytes]:
    if sys.stdin is None:
        raise InputError("standard input: is closed")
    return sys.stdin.buffer
