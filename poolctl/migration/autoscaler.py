"""Finding Cluster Autoscaler among a cluster's Deployments and Pods."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import msgspec
from msgspec import Struct

from poolctl.model.errors import InputError

_PROGRAM = re.compile(r"(.*-)?cluster-autoscaler(-amd64|-arm64|-s390x)?")


class _Wire(Struct, rename="camel"):
    pass


class _Variable(_Wire):
    name: str
    value: str | int | float | bool | None = None


class _Mount(_Wire):
    name: str
    mount_path: str
    sub_path: str | None = None


class _Item(_Wire):
    key: str
    path: str


class _ConfigMapSource(_Wire):
    name: str
    items: list[_Item] | None = None


class _Volume(_Wire):
    name: str
    config_map: _ConfigMapSource | None = None


class _Container(_Wire):
    image: str | None = None
    command: list[str | int | float] | None = None
    args: list[str | int | float] | None = None
    env: list[_Variable] | None = None
    volume_mounts: list[_Mount] | None = None


class _Spec(_Wire):
    containers: list[_Container] | None = None
    volumes: list[_Volume] | None = None
    template: "_Workload | None" = None


class _Metadata(_Wire):
    name: str | None = None
    namespace: str | None = None


class _Workload(_Wire):
    spec: _Spec
    metadata: _Metadata | None = None


@dataclass(frozen=True)
class Installation:
    kind: str
    namespace: str
    name: str
    words: tuple[str, ...]  # its command line
    environment: Mapping[str, str]
    _mounts: Sequence[_Mount]
    _volumes: Sequence[_Volume]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def config_map_at(self, path: str) -> tuple[str, str] | None:
        """The ConfigMap, and the key in it, that the container sees as this file."""
        file, sources = PurePosixPath(path), {each.name: each.config_map for each in self._volumes}
        for mount in self._mounts:
            if (source := sources.get(mount.name)) and file.is_relative_to(mount.mount_path):
                inside = str(PurePosixPath(mount.sub_path or "", file.relative_to(mount.mount_path)))
                return source.name, next((each.key for each in source.items or () if each.path == inside), inside)
        return None


def is_autoscaler_image(image: str) -> bool:
    return bool(_PROGRAM.fullmatch(re.split("[:@]", image.rpartition("/")[2])[0]))


def find_installation(objects: Iterable[Mapping[str, Any]], wanted: str | None) -> Installation | None:
    """`wanted` is a NAMESPACE/NAME, or `none`. Without it there must be no doubt."""
    if wanted == "none":
        return None
    found = sorted(filter(None, map(_installation, objects)), key=lambda each: (each.kind == "Pod", each.key))
    # A Deployment speaks for its pods, which may be older.
    distinct: list[Installation] = []
    for each in found:
        if each.kind != "Pod" or not any(_covers(other, each) for other in distinct):
            distinct.append(each)
    names = ", ".join(each.key for each in distinct[:20]) or "none"
    if wanted:
        if chosen := next((each for each in found if wanted in (each.key, each.name)), None):
            return chosen
        raise InputError(f"--autoscaler: {wanted[:100]!r} is not a Cluster Autoscaler here; found: {names}")
    if len({each.key for each in distinct}) > 1:
        raise InputError(f"there are several Cluster Autoscalers ({names}); choose one with --autoscaler NS/NAME")
    return next(iter(distinct), None)


def _covers(other: Installation, pod: Installation) -> bool:
    owned = re.fullmatch(rf"{re.escape(other.name)}-[a-z0-9]+-[a-z0-9]{{5}}", pod.name)
    return other.namespace == pod.namespace and (other.words == pod.words or bool(owned))


def _installation(found: Mapping[str, Any]) -> Installation | None:
    if found.get("kind") not in ("Deployment", "Pod"):
        return None
    try:
        workload = msgspec.convert(found, _Workload)
    except msgspec.ValidationError as error:
        metadata = found.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else ""
        raise InputError(f"{found['kind']} {name}: {error}") from error
    spec = (workload.spec.template or workload).spec
    for container in spec.containers or ():
        environment = {each.name: str(each.value) for each in container.env or () if each.value is not None}
        words = _command_line(container, environment)
        if is_autoscaler_image(container.image or "") or (words and words[0].endswith("/cluster-autoscaler")):
            metadata = workload.metadata or _Metadata()
            place = metadata.namespace or "kube-system", metadata.name or ""
            mounts, volumes = container.volume_mounts or (), spec.volumes or ()
            return Installation(found["kind"], *place, words, environment, mounts, volumes)
    return None


def _command_line(container: _Container, environment: Mapping[str, str]) -> tuple[str, ...]:
    words = [str(word) for word in (*(container.command or ()), *(container.args or ()))]
    variable = r"\$\((\w+)\)"
    if len(words) > 2 and words[0].endswith("sh") and re.fullmatch("-[a-z]*c", words[1]):
        script, variable = words[2].replace("\\\n", " "), r"\$[({]?(\w+)[)}]?"
        try:
            words = shlex.split(script, comments=True)
        except ValueError:
            words = script.split()
    return tuple(re.sub(variable, lambda match: environment.get(match[1], match[0]), word) for word in words)
