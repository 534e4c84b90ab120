"""Finding the groups that Cluster Autoscaler would manage: those with both size annotations."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from poolctl.config.discovery import ClusterApiDiscovery
from poolctl.kube.client import KubeClient
from poolctl.model.errors import InputError
from poolctl.model.groups import GroupStatus
from poolctl.providers.base import ProviderError, refuse_write
from poolctl.providers.clusterapi.groups import MAX_SIZE, MIN_SIZE, MachineGroup
from poolctl.providers.clusterapi.management import Management, NotServed, group_among
from poolctl.providers.clusterapi.objects import GROUP, CapiMachine, InfrastructureStatus, Scalable
from poolctl.providers.clusterapi.templates import describe, zones_of
from poolctl.providers.discovery import Described, DiscoveredGroup, with_prefix
from poolctl.providers.kube_calls import KubeCalls
from poolctl.providers.recent import TEMPLATE_LIFETIME, Recent

T = TypeVar("T")

KINDS = ("MachineDeployment", "MachineSet", "MachinePool")


@dataclass(frozen=True)
class Filter:
    """One of Cluster Autoscaler's auto-discovery flags."""

    namespace: str = ""
    cluster_name: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    def selects(self, group: Scalable) -> bool:
        metadata = group.metadata
        return (
            {MIN_SIZE, MAX_SIZE} <= metadata.annotations.keys()
            # A deployment's annotations are copied to its sets.
            and all(owner.kind != "MachineDeployment" for owner in metadata.owner_references)
            and self.namespace in ("", metadata.namespace)
            and self.cluster_name in ("", group.spec.cluster_name)
            and self.labels.items() <= metadata.labels.items()
        )


class AnnotatedGroups:
    def __init__(self, entry: ClusterApiDiscovery, client: KubeClient) -> None:
        self._entry, self._client = entry, client
        self._filter = Filter(entry.namespace or "", entry.cluster_name or "", entry.labels)
        self._templates: Recent[Described] = Recent(TEMPLATE_LIFETIME)

    @functools.cached_property
    def _management(self) -> Management:
        entry = self._entry
        elsewhere = entry.kubeconfig or entry.context
        client = KubeClient.connect(entry.kubeconfig, entry.context, read_only=True) if elsewhere else self._client
        return Management(KubeCalls(client, refuse_write))

    def find(self) -> list[DiscoveredGroup]:
        found = _listed(self._management, [self._filter], self._template)
        return [replace(each, provider=each.provider | self._entry.connection) for each in found]

    def close(self) -> None:
        """Its connections close when it is collected."""

    def _template(self, group: MachineGroup) -> Described:
        inputs = repr((str(group), group.scalable.spec.template, group.scalable.metadata.annotations))
        return self._templates.fetch(inputs, lambda: self._management.template(group))


def discover(client: KubeClient, filters: Sequence[Filter] = (Filter(),)) -> list[DiscoveredGroup]:
    """The groups that any filter selects. Empty where Cluster API is not installed."""
    management = Management(KubeCalls(client, refuse_write))
    try:
        return _listed(management, filters, management.template)
    except NotServed:
        return []


def _listed(
    management: Management, filters: Sequence[Filter], template: Callable[[MachineGroup], Described]
) -> list[DiscoveredGroup]:
    wanted: dict[str, dict[tuple[str, str], Scalable]] = defaultdict(dict)
    for kind in KINDS:
        for namespace in {each.namespace for each in filters}:
            try:
                scalables = management.scalables(kind, namespace)
            except NotServed:
                # Without this kind there is no Cluster API, which is not the same as having no groups.
                if kind == "MachineDeployment":
                    raise
                continue
            for group in scalables:
                if any(each.selects(group) for each in filters):
                    wanted[group.metadata.namespace][kind, group.metadata.name] = group
    return [
        _discovered(kind, wanted[place][kind, name], group, template)
        for place in sorted(wanted)
        for (kind, name), group in management.groups(place, wanted[place]).items()
    ]


def discover_among(
    objects: Sequence[Mapping[str, Any]], filters: Sequence[Filter] = (Filter(),)
) -> list[DiscoveredGroup]:
    """Like `discover`, from the objects of a dump. A dump with no Machines leaves the groups' machines unknown."""
    sets, machines = _of_kind(objects, "MachineSet", Scalable), _of_kind(objects, "Machine", CapiMachine)
    found = []
    for kind in KINDS:
        for scalable in _of_kind(objects, kind, Scalable):
            if any(each.selects(scalable) for each in filters):
                place, name = scalable.metadata.namespace, scalable.metadata.name
                near_sets = [each for each in sets if each.metadata.namespace == place]
                near = [each for each in machines if each.metadata.namespace == place]
                group = group_among(kind, place, name, {name: scalable}, near_sets, near)
                found.append(_discovered(kind, scalable, group, _from_annotations, listed=bool(machines)))
    return found


def _from_annotations(group: MachineGroup) -> Described:
    return describe(group, InfrastructureStatus())


def _of_kind(objects: Iterable[Mapping[str, Any]], kind: str, shape: type[T]) -> list[T]:
    found = {}
    for each in objects:
        if each.get("kind") == kind and str(each.get("apiVersion")).startswith(f"{GROUP}/"):
            metadata = each.get("metadata")
            metadata = {"namespace": "default", **(metadata if isinstance(metadata, dict) else {})}
            name = f"{metadata['namespace']}/{metadata.get('name')}"
            try:
                found[name] = msgspec.convert(_without_nulls({**each, "metadata": metadata}), shape, strict=False)
            except msgspec.ValidationError as error:
                raise InputError(f"{kind} {name}: {error}") from error
    return list(found.values())


def _without_nulls(value: Any) -> Any:
    """The API server drops them, but a manifest may have them."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return value


def _discovered(
    kind: str,
    scalable: Scalable,
    group: MachineGroup | ProviderError,
    template: Callable[[MachineGroup], Described],
    *,
    listed: bool = True,
) -> DiscoveredGroup:
    metadata, cluster = scalable.metadata, f"{scalable.metadata.namespace}/{scalable.spec.cluster_name}"
    block = {"type": "clusterapi", "kind": kind, "namespace": metadata.namespace, "name": metadata.name}
    created = metadata.creation_timestamp.timestamp() if metadata.creation_timestamp else 0.0
    if isinstance(group, ProviderError):
        return DiscoveredGroup(block, GroupStatus(metadata.name, error=str(group)), cluster=cluster, created=created)
    status = group.status(metadata.name, template(group))
    return DiscoveredGroup(
        block,
        status if listed else structs.replace(status, machines=None),
        zones=zones_of(scalable),
        options=with_prefix(f"{GROUP}/autoscaling-options-", metadata.annotations),
        cluster=cluster,
        created=created,
    )
