"""From Kubernetes objects, of any kind and in any nesting of lists, to a ClusterState."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Raw

from poolctl.kube.kinds import BY_NAME, KINDS, Kind, assemble
from poolctl.kube.wire.common import Wire, describe_error
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError


class HeadMeta(Wire):
    name: Any = None
    namespace: Any = None


class Head(Wire):
    """Enough of any object to tell what it is."""

    api_version: str | None = None
    kind: str | None = None
    metadata: HeadMeta | None = None
    items: Raw = Raw()


read_head = msgspec.json.Decoder(Head).decode


def decode_object(obj: Mapping[str, Any], kind: str = "") -> Any:
    """One object as its model value, such as a Pod or a Node. Items of a typed list need `kind`."""
    known = BY_NAME[kind or obj["kind"]]
    return known.convert(known.parse(msgspec.json.encode(obj)))


def cluster_from_objects(objects: Iterable[Mapping[str, Any]]) -> ClusterState:
    """The state that these objects describe. Kinds that poolctl does not read are skipped."""
    found: dict[Kind, list[Any]] = {kind: [] for kind in KINDS}
    for obj in objects:
        if kind := BY_NAME.get(obj["kind"]):
            try:
                found[kind].append(decode_object(obj))
            except ValueError as error:
                raise InputError(f"{kind.name} {obj['metadata'].get('name')}: {describe_error(error)}") from error
    return assemble(found)
