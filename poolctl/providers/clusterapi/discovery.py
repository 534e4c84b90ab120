"""Finding the groups that Cluster Autoscaler would manage: those with both size annotations."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping

from poolctl.kube.client import KubeClient
from poolctl.model.groups import GroupStatus
from poolctl.providers.base import ProviderError, refuse_write
from poolctl.providers.clusterapi.groups import MAX_SIZE, MIN_SIZE, MachineGroup
from poolctl.providers.clusterapi.management import Management, NotServed
from poolctl.providers.clusterapi.objects import GROUP, Scalable
from poolctl.providers.clusterapi.templates import zones_of
from poolctl.providers.discovery import DiscoveredGroup, with_prefix
from poolctl.providers.kube_calls import KubeCalls


def discover(
    client: KubeClient, namespace: str = "", cluster_name: str = "", labels: Mapping[str, str] | None = None
) -> list[DiscoveredGroup]:
    """Empty where Cluster API is not installed. The filters are those of Cluster Autoscaler's auto-discovery flag."""
    management = Management(KubeCalls(client, refuse_write))
    wanted: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for kind in ("MachineDeployment", "MachineSet", "MachinePool"):
        with contextlib.suppress(NotServed):
            for each in management.scalables(kind, namespace):
                if _is_selected(each, cluster_name, labels or {}):
                    wanted[each.metadata.namespace].append((kind, each.metadata.name))
    return [
        _discovered(management, {"type": "clusterapi", "kind": kind, "namespace": place, "name": name}, group)
        for place in sorted(wanted)
        for (kind, name), group in management.groups(place, wanted[place]).items()
    ]


def _is_selected(group: Scalable, cluster_name: str, labels: Mapping[str, str]) -> bool:
    metadata = group.metadata
    return (
        {MIN_SIZE, MAX_SIZE} <= metadata.annotations.keys()
        # A deployment's annotations are copied to its sets.
        and all(owner.kind != "MachineDeployment" for owner in metadata.owner_references)
        and cluster_name in ("", group.spec.cluster_name)
        and labels.items() <= metadata.labels.items()
    )


def _discovered(management: Management, block: dict[str, str], group: MachineGroup | ProviderError) -> DiscoveredGroup:
    if isinstance(group, ProviderError):
        return DiscoveredGroup(block, GroupStatus(block["name"], error=str(group)))
    return DiscoveredGroup(
        block,
        group.status(block["name"], management.template(group)),
        zones=zones_of(group.scalable),
        options=with_prefix(f"{GROUP}/autoscaling-options-", group.scalable.metadata.annotations),
    )
