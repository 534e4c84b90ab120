"""From Kubernetes objects, of any kind and in any nesting of lists, to a ClusterState."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from poolctl.kube import recording, snapshot
from poolctl.kube.collector import Collector
from poolctl.kube.kinds import BY_NAME, KINDS, POD, RESOURCE_SLICE, Json, Kind, kind_of
from poolctl.kube.source import OpenList, Value
from poolctl.kube.wire.common import Object, describe_error
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import InputError

Observer = Callable[[Json], None]
_Sort = tuple[Kind, str | None]  # with its apiVersion

MAX_LIST_DEPTH = 16

_NOT_DUMPS = {"Status": "v1", "Table": "meta.k8s.io/v1", snapshot.KIND: snapshot.API_VERSION}
_OWN_GROUP = snapshot.API_VERSION.partition("/")[0]
_KIND_NAME = re.compile(r"[A-Za-z][-A-Za-z0-9]{0,62}")
_MISSPELT = {spelling: kind for kind in KINDS if not kind.custom for spelling in (kind.name.lower(), kind.plural)}
_MISSPELT_CUSTOM = {
    (kind.group, spelling): kind for kind in KINDS if kind.custom for spelling in (kind.name.lower(), kind.plural)
}


class NotADump(InputError):
    """A file holds something other than Kubernetes objects, as opposed to objects that are damaged."""


class _NoObject(ValueError):
    pass


class _Head(Struct, rename="camel"):
    """Enough of any object to tell what it is."""

    api_version: str | None = None
    kind: str | None = None
    items: Raw = Raw()


class _Identity(Struct):
    name: Any = None
    namespace: Any = None


class _Identified(Struct):
    metadata: _Identity


_read_head = msgspec.json.Decoder(_Head | list[Raw] | None).decode


def decode_object(obj: Mapping[str, Any], kind: str = "") -> Any:
    """One object as its model value, such as a Pod or a Node. An item of a typed list needs `kind`."""
    name = kind or obj["kind"]
    return (kind_of(name, obj.get("apiVersion")) or BY_NAME[name]).read(msgspec.json.encode(obj))[1]


def cluster_from_objects(objects: Iterable[Mapping[str, Any]]) -> ClusterState:
    """The state that these objects describe. Kinds that poolctl does not read are skipped."""
    collector = Collector()
    Decoder(collector, "objects").read(_encoded(objects))
    return collector.state()


def _encoded(objects: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    for number, each in enumerate(objects, 1):
        try:
            yield msgspec.json.encode(each)
        except (TypeError, ValueError, RecursionError) as error:
            advice = "for the Kubernetes client's models, use ApiClient().sanitize_for_serialization"
            raise InputError(f"objects: item {number} is not plain data ({error}); {advice}") from error


@lru_cache(maxsize=1024)
def _known_kind(name: str, api_version: str | None) -> Kind | None:
    """Other API groups reuse these names, as Longhorn does Node and Knative does Service."""
    if not _KIND_NAME.fullmatch(name):
        raise ValueError(f"kind: {name[:70]!r} is not the name of a kind")
    group = (api_version or "").rpartition("/")[0]
    if custom := BY_NAME.get(f"{name}.{group}"):
        return custom
    # A slip in the name would otherwise drop the object without a word.
    near = {each.name.lower(): each for each in KINDS if each.api_version == api_version}
    close = difflib.get_close_matches(name.lower(), near, n=1, cutoff=0.85)
    # Other projects' groups have kinds that poolctl does not know.
    if close and near[close[0]].custom and group not in (_OWN_GROUP, RESOURCE_SLICE.group):
        close = []
    kind = (
        _MISSPELT_CUSTOM.get((group, name.lower()))
        or _MISSPELT.get(name.lower())
        or (near[close[0]] if close else None)
    )
    if kind is None or ("." in group and group != kind.group):
        return None
    if name != kind.name:
        raise ValueError(f"kind: {name!r} is unknown; did you mean {kind.name}?")
    return kind


class Decoder:
    """Reads the values of one file into a collector. `kind` is that of the objects which name none."""

    def __init__(self, collector: Collector, source: str, on_object: Observer | None = None, kind: str = "") -> None:
        self._kind = kind
        self._on_object = on_object
        self._collector = collector
        self._source = source
        self._last: _Sort = POD, POD.api_version
        self._after: dict[_Sort, _Sort] = {}  # what came after each the last time
        self.found = False  # whether there was anything but empty documents
        self.used = False  # whether there was an object of a kind that poolctl reads
        self.skipped: set[str] = set()
        self.lists: Counter[str] = Counter()  # by their kind

    def read(self, documents: Iterable[Value]) -> None:
        self._read_items(OpenList(iter(documents)), "document ", 0)

    def _read_items(self, listing: OpenList, place: str, depth: int) -> list[tuple[int, bytes]]:
        """Returns the items that name no kind, unless the list had named one for them before they came."""
        if depth > MAX_LIST_DEPTH:
            raise InputError(f"{self._source}: lists are nested deeper than the limit of {MAX_LIST_DEPTH} levels")
        implied = str((listing.fields or {}).get("kind") or "").removesuffix("List")
        kindless = []
        for number, item in enumerate(listing.items, 1):
            try:
                if self._on_object and not isinstance(item, OpenList):
                    self._on_object(item)
                if isinstance(item, OpenList):
                    self._read_list(item, depth + 1)
                elif not self._read_likely(item, implied) and not self._read_any(item, listing, depth):
                    if listing.fields is None:
                        raise _NoObject("is not a Kubernetes object: it has no kind")
                    kindless.append((number, bytes(item)))
            except ValueError as error:
                refusal = self._refuse(f"{place}{number}", item, implied, error)
                raise (InputError(f"{refusal}; the dump is cut off") if _ends_early(listing) else refusal) from error
        return kindless

    def _read_likely(self, item: Json, implied: str) -> bool:
        """Spare a pass over the item by assuming that it is of the kind that came at this point the last time.

        Objects come in runs of one kind, or in a pattern such as a pod, its claim and its volume.
        """
        kind, api_version = likely = self._after.get(self._last, self._last)
        try:
            wire = kind.parse(item)
        except msgspec.ValidationError:
            return False
        if (wire.kind or implied) != kind.name or wire.api_version != api_version:
            return False
        self._add(kind, wire, kind.convert(wire))
        self._last = likely
        return True

    def _read_any(self, item: Json, within: OpenList, depth: int) -> bool:
        """False if its kind is not known yet."""
        try:
            head = _read_head(item)
        except msgspec.ValidationError as error:
            if isinstance(text := msgspec.json.decode(item), str):
                if ":\N{NO-BREAK SPACE}" in text:
                    raise ValueError(
                        "has a no-break space after a key, as text copied from a page does; retype it"
                    ) from error
                start = " ".join(text[:200].split())[:40]
                raise _NoObject(f"is the text {start!r}, not a Kubernetes object; give kubectl -o json") from error
            raise _NoObject(f"is not a Kubernetes object ({describe_error(error)})") from error
        if head is None:
            return True
        if isinstance(head, list):
            self._read_list(OpenList(iter(head)), depth + 1)
        elif (head.kind or "").endswith("List") or (head.items and head.kind in (None, snapshot.KIND)):
            members = msgspec.json.decode(item, type=dict[str, Raw])
            items = msgspec.json.decode(members.pop("items", b"null"), type=list[Raw] | None)
            if not head.items and (head.kind or "").removesuffix("List") in ("", *BY_NAME):
                raise ValueError("lacks the field `items`; is the dump cut off?")
            fields = {key: msgspec.json.decode(value) for key, value in members.items()}
            self._read_list(OpenList(iter(items or ()), fields), depth + 1)
        elif head.kind:
            self._read_object(item, head.kind, head.api_version)
        elif (fields := within.fields or {}) and (implied := _implied_kind(fields)):
            self._read_object(item, implied, str(fields.get("apiVersion") or ""))
        elif self._kind:
            self._read_object(item, self._kind, None)
        else:
            return False
        return True

    def _read_object(self, item: Json, name: str, api_version: str | None) -> None:
        self.found = True
        if (name, api_version) == (recording.KIND, snapshot.API_VERSION):
            raise InputError(
                f"{self._source}: is a recording; give it by itself, as written, to `poolctl simulate --from`"
            )
        if name in _NOT_DUMPS and api_version == _NOT_DUMPS[name]:
            raise ValueError(f"is a {name} with no objects in it; is the dump cut off, or an error that was saved?")
        if kind := _known_kind(name, api_version):
            wire, value = kind.read(item)
            self._add(kind, wire, value)
            if not (kind.custom or kind.malformed):
                self._after[self._last] = self._last = kind, wire.api_version
        else:
            self.skipped.add(name)

    def _add(self, kind: Kind, wire: Object, value: Any) -> None:
        meta = wire.metadata
        key = kind.key(meta.namespace, meta.name)
        self._collector.add(kind, key, value, self._source, str(meta.resource_version or ""))
        self.found = self.used = True

    def _read_list(self, listing: OpenList, depth: int) -> None:
        kindless = self._read_items(listing, "item ", depth)
        self.found = True
        fields = listing.fields or {}
        name, metadata = str(fields.get("kind") or ""), fields.get("metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        self.lists[name] += 1
        if name == snapshot.KIND:
            snapshot.restore(fields, [item for _, item in kindless], self._collector, self._source)
        elif listing.may_be_cut and not name.endswith("List") and "name" not in metadata:
            if "List".startswith(name):
                raise InputError(f"{self._source}: the dump is cut off: its `items` are not followed by `kind: List`")
            raise InputError(f"{self._source}: kind: {name[:70]!r} has `items`, but is neither a List nor a Snapshot")
        elif "name" not in metadata:  # otherwise it is some object with a field called items
            implied = _implied_kind(fields)
            for number, item in kindless:
                try:
                    if not implied:
                        raise _NoObject("is not a Kubernetes object: it has no kind")
                    self._read_object(item, implied, str(fields.get("apiVersion") or ""))
                except ValueError as error:
                    raise self._refuse(f"item {number}", item, implied, error) from error
        if metadata.get("continue"):
            self._collector.doubt(f"{self._source} holds only a page of a longer list")

    def _refuse(self, place: str, item: Value, implied: str, error: ValueError) -> InputError:
        # What has `metadata` is an object that lost its kind, and must not be passed over in a folder.
        foreign = isinstance(error, _NoObject) and not self.used and not _has_name(item)
        return (NotADump if foreign else InputError)(
            f"{self._source}: {_describe(place, item, implied)}: {describe_error(error)}"
        )


def _has_name(item: Value) -> bool:
    try:
        return not isinstance(item, OpenList) and bool(msgspec.json.decode(item, type=_Identified).metadata.name)
    except ValueError:
        return False


def _ends_early(listing: OpenList) -> bool:
    """Whether the item just read was the last, and the list's kind never comes."""
    return listing.may_be_cut and next(listing.items, None) is None and "kind" not in (listing.fields or {})


def _implied_kind(fields: Mapping[str, Any]) -> str:
    """The kind of a typed list's items."""
    name = str(fields.get("kind") or "")
    return name.removesuffix("List") if name.endswith("List") else ""


def _describe(place: str, item: Value, implied: str) -> str:
    """An object by kind and name, as far as it has them, and otherwise by its place."""
    if isinstance(item, OpenList):
        return place
    name, kind = implied, None
    try:
        head = msgspec.json.decode(item, type=_Head)
        name = head.kind or implied
        kind = kind_of(name, head.api_version)
        identity = msgspec.json.decode(item, type=_Identified).metadata
    except ValueError:
        identity = _Identity()
    if not identity.name:
        return f"{place} ({name[:100]})" if name else place
    key = kind.key(identity.namespace, identity.name) if kind else identity.name
    return f"{name[:100] or place} {str(key)[:330]}"
