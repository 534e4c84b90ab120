"""Snapshots: a ClusterState as plain data. It holds only what the planner reads, so nothing else can leak.

The names and defaults of the model's fields are this format. Adding a field keeps the version; changing one does not.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo, replace

from poolctl.kube.collector import Collector
from poolctl.kube.kinds import DAEMON_SET, KINDS, POD, RUNTIME_CLASS, Kind
from poolctl.kube.wire.common import YES, describe_error, shared, to_time
from poolctl.kube.wire.daemon_sets import UnadmittedDaemonSet
from poolctl.model.cluster import ClusterState
from poolctl.model.discovered import Findings
from poolctl.model.errors import InputError
from poolctl.model.frozen import NO_LABELS, FrozenMap, Labels
from poolctl.model.groups import ControllerState, GroupStatus
from poolctl.model.pod import Owner, Pod, PodSpec
from poolctl.model.prices import Prices
from poolctl.model.resources import MAX_AMOUNT, Resources
from poolctl.model.times import format_time

API_VERSION = "poolctl.io/v1"
KIND = "Snapshot"
FORMAT_VERSION = 1

_PART_SIZE = 200  # objects in each item, so that no item nears the size limit of one object
STORED_KINDS = [kind for kind in KINDS if kind is not RUNTIME_CLASS]  # those are already part of the DaemonSets
_Amounts = dict[str, Annotated[int, msgspec.Meta(ge=0, le=MAX_AMOUNT)]]


class _Header(Struct, rename="camel"):
    taken_at: str
    stale: str = ""
    groups: tuple[GroupStatus, ...] = ()
    memory: ControllerState = ControllerState()
    discovered: Findings | None = None
    prices: Prices = Prices()


class _Replicas(Struct, frozen=True):
    """The fields that the pods of one item have in common."""

    namespace: str
    spec: PodSpec
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    owner: Owner | None = None


def snapshot_document(state: ClusterState, now: float) -> dict[str, Any]:
    """Plain dicts and lists, to write as JSON or YAML. Equal states give equal documents."""
    header = _Header(format_time(now), state.stale, tuple(state.groups), state.memory, state.discovered, state.prices)
    return {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "formatVersion": FORMAT_VERSION,
        **to_plain(header),
        "items": [part for kind in STORED_KINDS for part in _parts(kind, getattr(state, kind.field))],
        "complete": True,  # YAML that is cut off may still parse
    }


def _parts(kind: Kind, objects: Sequence[Any]) -> Iterator[dict[str, Any]]:
    common_to = attrgetter(*_Replicas.__struct_fields__)
    runs = defaultdict(list)
    for each in sorted(objects, key=lambda each: _key(kind, each)):
        runs[_Replicas(*common_to(each)) if kind is POD else None].append(each)
    for common, run in runs.items():
        start = {"common": to_plain(common)} if common else {}
        omit = _Replicas.__struct_fields__ if common else ()
        for first in range(0, len(run), _PART_SIZE):
            yield start | {kind.field: [to_plain(each, omit) for each in run[first : first + _PART_SIZE]]}


def _key(kind: Kind, value: Any) -> str:
    return kind.key(getattr(value, "namespace", None), value.name)


@cache
def fields_of(shape: type[Struct]) -> tuple[FieldInfo, ...]:
    return msgspec.structs.fields(shape)


def _default(field: FieldInfo) -> object:
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def to_plain(value: Any, omit: Sequence[str] = ()) -> Any:
    """Fields that have their default are left out."""
    if isinstance(value, Struct):
        return {
            field.encode_name: to_plain(content)
            for field in fields_of(type(value))
            if field.name not in omit and (content := getattr(value, field.name)) != _default(field)
        }
    if isinstance(value, dict):
        return {key: to_plain(content) for key, content in value.items()}
    return [to_plain(each) for each in value] if isinstance(value, tuple | list) else value


def restore(fields: Mapping[str, Any], parts: Sequence[bytes], collector: Collector, source: str) -> None:
    _check_format(fields, source)
    place = "snapshot"
    try:
        header = from_plain(fields, _Header)
        taken = to_time(header.taken_at, "takenAt")
        if collector.extras.taken not in (None, taken):
            raise InputError(f"{source}: is a second snapshot, of another time; give only one")
        stale = header.stale or collector.extras.stale
        collector.extras = ClusterState(
            groups=header.groups,
            memory=header.memory,
            stale=stale,
            taken=taken,
            discovered=header.discovered,
            prices=header.prices,
        )
        for number, content in enumerate(parts, 1):
            place = f"snapshot item {number}"
            part = _read_part(msgspec.json.decode(content, type=dict[str, Any]))
            for kind in STORED_KINDS:
                for value in getattr(part, kind.field):
                    key = _key(kind, value)
                    place = f"{kind.name} {key}"
                    collector.add(kind, key, UnadmittedDaemonSet(value, "") if kind is DAEMON_SET else value, source)
    except ValueError as error:
        raise InputError(f"{source}: {place}: {describe_error(error)}") from error


def _check_format(fields: Mapping[str, Any], source: str) -> None:
    api_version, version = fields.get("apiVersion"), fields.get("formatVersion")
    if (api_version, str(version)) != (API_VERSION, str(FORMAT_VERSION)):
        raise InputError(
            f"{source}: is a snapshot of apiVersion {api_version}, formatVersion {version}, and this poolctl reads "
            f"{API_VERSION}, {FORMAT_VERSION}; use the newer poolctl that wrote it"
        )
    if str(fields.get("complete")) not in YES:
        raise InputError(f"{source}: the snapshot is cut off: it does not end with `complete: true`")


def _read_part(part: dict[str, Any]) -> ClusterState:
    if POD.field not in part:
        state: ClusterState = from_plain(part, ClusterState)
        return state
    common = from_plain(part.get("common"), _Replicas)
    fields = msgspec.structs.asdict(replace(common, spec=shared(common.spec), owner=shared(common.owner)))
    pods = from_plain(part[POD.field], list[dict[str, Any]])
    return ClusterState(pods=from_plain([fields | pod for pod in pods], list[Pod]))


def from_plain(value: object, shape: Any) -> Any:
    return msgspec.convert(value, shape, strict=False, dec_hook=_to_map)


def _to_map(shape: Any, value: object) -> object:
    if isinstance(value, FrozenMap):
        return value
    if shape is Labels:
        return shared(Labels(msgspec.convert(value, dict[str, str])))
    return shared((Resources if shape is Resources else FrozenMap)(from_plain(value, _Amounts)))
