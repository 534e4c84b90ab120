"""Reading and writing Cluster API's objects in the management cluster, in whichever version it serves."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from poolctl.providers.base import NotNow, ProviderError
from poolctl.providers.clusterapi.groups import MachineGroup
from poolctl.providers.clusterapi.objects import (
    DELETE_MARK,
    GROUP,
    OUR_MARK,
    CapiCluster,
    CapiMachine,
    InfrastructureStatus,
    InfrastructureTemplate,
    Scalable,
)
from poolctl.providers.clusterapi.templates import describe
from poolctl.providers.discovery import Described
from poolctl.providers.kube_calls import KubeCalls
from poolctl.providers.recent import Recent

T = TypeVar("T")

_VERSIONS = ("v1beta2", "v1beta1")


class NotServed(ProviderError):
    """That part of Cluster API is not installed."""


class Management:
    def __init__(self, calls: KubeCalls) -> None:
        self._calls = calls
        # An upgrade can withdraw a version while poolctl runs.
        self._discovered: Recent[str] = Recent(60.0)

    def scalables(self, kind: str, namespace: str) -> list[Scalable]:
        """With no namespace, those of every namespace."""
        return self._list(kind, namespace, Scalable)

    def _sets(self, namespace: str) -> list[Scalable]:
        try:
            return self.scalables("MachineSet", namespace)
        except NotServed:
            return []

    def groups(
        self, namespace: str, wanted: Iterable[tuple[str, str]]
    ) -> dict[tuple[str, str], MachineGroup | ProviderError]:
        """Each wanted kind and name, or why it cannot be used. However many there are, each kind is listed once."""
        # Sizes are read before Machines. A size that has changed since then fails its write's version check.
        listed: dict[str, dict[str, Scalable] | ProviderError] = {}
        wanted = list(wanted)
        for kind in sorted({kind for kind, _ in wanted}):
            try:
                listed[kind] = {each.metadata.name: each for each in self.scalables(kind, namespace)}
            except ProviderError as error:
                listed[kind] = error
        sets = self._sets(namespace) if "MachineDeployment" in listed else []
        machines = self._list("Machine", namespace, CapiMachine)
        found = {key: group_among(key[0], namespace, key[1], listed[key[0]], sets, machines) for key in wanted}
        paused = self._paused_clusters(namespace)
        for key, group in found.items():
            if isinstance(group, MachineGroup) and (cluster := group.scalable.spec.cluster_name) in paused:
                found[key] = ProviderError(f"the group is paused with its Cluster, {cluster}, which has spec.paused")
        return found

    def _paused_clusters(self, namespace: str) -> set[str]:
        """Older versions of Cluster API do not show this as a condition of the group, and newer ones do so late."""
        try:
            return {each.metadata.name for each in self._list("Cluster", namespace, CapiCluster) if each.spec.paused}
        except NotNow:
            raise
        except ProviderError:
            return set()  # a role that was written for an earlier poolctl has no right to list them

    def template(self, group: MachineGroup) -> Described:
        infrastructure, problem = InfrastructureStatus(), None
        try:
            infrastructure = self._infrastructure(group.scalable)
        except ProviderError as error:
            problem = error
        template, warnings = describe(group, infrastructure)
        if problem and template and not template.allocatable and not group.alive:
            warnings += (f"cannot read the infrastructure template: {problem}",)
        return template, warnings

    def resize(self, group: MachineGroup, size: int) -> None:
        """Raises Conflict if the group has changed since it was read, which also stops a late repeat."""
        metadata = group.scalable.metadata
        change = {"metadata": {"resourceVersion": metadata.resource_version}, "spec": {"replicas": size}}
        self._calls.write("PATCH", f"{self._path(group.kind, metadata.namespace)}/{metadata.name}/scale", change)

    def mark(self, machine: CapiMachine, marked: bool) -> None:
        metadata = machine.metadata
        change = {"metadata": {"uid": metadata.uid, "annotations": {DELETE_MARK: OUR_MARK if marked else None}}}
        self._calls.write("PATCH", f"{self._path('Machine', metadata.namespace)}/{metadata.name}", change)

    def _list(self, kind: str, namespace: str, shape: type[T]) -> list[T]:
        return self._calls.items(self._path(kind, namespace), msgspec.json.Decoder(shape).decode)

    def _infrastructure(self, group: Scalable) -> InfrastructureStatus:
        reference = group.spec.template.spec.infrastructure_ref
        if not reference.name:
            return InfrastructureStatus()
        api_group = reference.api_group or reference.api_version.partition("/")[0]
        path = self._path(reference.kind, group.metadata.namespace, api_group)
        found = self._calls.get(f"{path}/{quote(reference.name, safe='')}")
        if found is None:
            raise ProviderError(f"{reference.kind} {reference.name} was not found")
        return _convert(found, InfrastructureTemplate, reference.kind).status

    def _path(self, kind: str, namespace: str, api_group: str = GROUP) -> str:
        pattern = self._discovered.fetch((api_group, kind), lambda: self._discover(api_group, kind))
        root, _, plural = pattern.rpartition("/")
        return f"{root}/namespaces/{quote(namespace, safe='')}/{plural}" if namespace else pattern

    def _discover(self, api_group: str, kind: str) -> str:
        root = f"/apis/{quote(api_group, safe='')}"
        versions: Sequence[str] = _VERSIONS
        if api_group != GROUP:
            versions = [each["version"] for each in (self._calls.get(root) or {}).get("versions", ())]
        for version in versions:
            for resource in (self._calls.get(f"{root}/{version}") or {}).get("resources", ()):
                if resource["kind"] == kind and "/" not in resource["name"]:
                    return f"{root}/{version}/{resource['name']}"
        raise NotServed(
            f"the management cluster serves no {kind} in {api_group}; is that part of Cluster API installed?"
        )


def group_among(
    kind: str,
    namespace: str,
    name: str,
    listed: dict[str, Scalable] | ProviderError,
    sets: Sequence[Scalable],
    machines: Sequence[CapiMachine],
) -> MachineGroup | ProviderError:
    if isinstance(listed, ProviderError):
        return listed
    if name not in listed:
        return ProviderError(f"{kind} {namespace}/{name} was not found in the management cluster")
    try:
        return MachineGroup(kind, listed[name], sets, machines)
    except ProviderError as error:
        return error


def _convert(found: dict[str, Any], shape: type[T], kind: str) -> T:
    try:
        return msgspec.convert(found, shape)
    except msgspec.ValidationError as error:
        raise ProviderError(f"cannot read {kind} {found.get('metadata', {}).get('name')}: {error}") from error
