"""One reading of a live cluster."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from poolctl.kube.client import KubeClient
from poolctl.kube.errors import ApiError
from poolctl.kube.kinds import DAEMON_SET, KINDS, NODE, POD, RUNTIME_CLASS, Json, Kind, assemble
from poolctl.kube.wire.common import Object, describe_error
from poolctl.model.cluster import ClusterState


class Reading(NamedTuple):
    """One object from the server: its model value, or else why it has none."""

    key: str
    resource_version: str
    value: Any = None
    problem: str = ""


def read_object(kind: Kind, content: Json) -> Reading:
    try:
        wire, value = kind.read(content)
        meta = wire.metadata
        return Reading(kind.key(meta.namespace, meta.name), str(meta.resource_version or ""), value)
    except ValueError as error:
        problem = describe_error(error)
    try:
        meta = msgspec.json.decode(content, type=Object).metadata
    except ValueError as error:
        raise ApiError(f"the server sent a {kind.name} that cannot be identified: {describe_error(error)}") from error
    key = kind.key(meta.namespace, meta.name)
    return Reading(key, str(meta.resource_version or ""), problem=f"cannot read {kind.name} {key}: {problem}")


def wanted_kinds(predicates: Collection[str]) -> list[Kind]:
    """A kind that only an opt-in predicate reads needs no right unless that predicate is enabled."""
    return [kind for kind in KINDS if not kind.predicate or kind.predicate in predicates]


def list_kind(client: KubeClient, kind: Kind, read: Callable[[Raw], Reading]) -> tuple[list[Reading], str, str]:
    """Its objects in the first version that is served, their resourceVersion, and the path that gave them."""
    *preferred, last = kind.paths
    for path in preferred:
        try:
            return *client.read_list(path, read), path
        except ApiError as error:
            if error.status != 404:
                raise
    return *client.read_list(last, read), last


def is_absent(client: KubeClient, kind: Kind, error: ApiError, required: bool = False) -> bool:
    """The server does not serve this kind, as when its CRD is not installed, or poolctl can do without it."""
    if error.status == 403 and kind.custom:
        return not (required and _may_be_served(client, kind))
    return (error.status == 404 and kind not in (NODE, POD)) or (error.status == 403 and kind.optional)


def _may_be_served(client: KubeClient, kind: Kind) -> bool:
    """Rights are checked first, so a refusal does not show that the kind exists. Every user may ask for discovery."""
    for version in kind.api_versions:
        try:
            if any(each.get("name") == kind.plural for each in client.get(f"/apis/{version}").get("resources") or ()):
                return True
        except ApiError as error:
            if error.status != 404:
                return True
    return False


def explain(kind: Kind, verb: str, error: ApiError) -> str:
    return _lacking_right([kind], verb, error) if error.status == 403 else str(error)


def _lacking_right(kinds: Iterable[Kind], verb: str, error: ApiError) -> str:
    resources = ", ".join(f"{kind.plural}.{kind.group}".rstrip(".") for kind in kinds)
    return f"poolctl needs the right to {verb} {resources} in all namespaces: {error}"


def summarize(problems: Iterable[str]) -> str:
    first, *others = sorted(set(problems)) or [""]
    return f"{first} (and {len(others)} more)" if others else first


def _needs_runtime_classes(found: Mapping[Kind, list[Any]]) -> bool:
    return any(each.runtime_class for each in found[DAEMON_SET])


def read_cluster(client: KubeClient, predicates: Collection[str] = ()) -> ClusterState:
    """`predicates` names the opt-in predicates that are enabled. An object that cannot be read makes it stale."""
    found: dict[Kind, list[Any]] = {}
    problems: list[str] = []
    forbidden: dict[Kind, ApiError] = {}
    for kind in wanted_kinds(predicates):
        if kind is RUNTIME_CLASS and not _needs_runtime_classes(found):
            continue
        try:
            readings, _, _ = list_kind(client, kind, partial(read_object, kind))
        except ApiError as error:
            if not is_absent(client, kind, error, kind.required_by in predicates):
                if kind.custom:
                    problems.append(explain(kind, "list", error))
                elif error.status == 403:  # go on, so that every missing right is named at once
                    forbidden[kind] = error
                else:
                    raise
            readings = []
        problems += (reading.problem for reading in readings if reading.problem)
        found[kind] = [reading.value for reading in readings if not reading.problem]
    if forbidden:
        raise ApiError(_lacking_right(forbidden, "list", next(iter(forbidden.values()))), 403)
    return assemble(found, summarize(problems))
