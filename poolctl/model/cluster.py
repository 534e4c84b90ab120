"""Everything that one plan is made from."""

from collections.abc import Sequence

from msgspec import Struct

from poolctl.model.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from poolctl.model.discovered import Findings
from poolctl.model.gangs import PodGroup, ProvisioningRequest
from poolctl.model.groups import ControllerState, GroupStatus
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.prices import Prices
from poolctl.model.reservations import CapacityBuffer, TeamReservation
from poolctl.model.storage import Claim, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume, VolumeAttachment
from poolctl.model.workloads import (
    DaemonSet,
    Deployment,
    DisruptionBudget,
    Job,
    Namespace,
    PodTemplate,
    PriorityClass,
    Service,
    TopologyPolicy,
)


class ClusterState(Struct, frozen=True, kw_only=True):
    """Objects may come in any order, but each only once."""

    pods: Sequence[Pod] = ()
    nodes: Sequence[Node] = ()
    daemon_sets: Sequence[DaemonSet] = ()
    budgets: Sequence[DisruptionBudget] = ()
    priority_classes: Sequence[PriorityClass] = ()
    namespaces: Sequence[Namespace] = ()
    services: Sequence[Service] = ()
    topology_policies: Sequence[TopologyPolicy] = ()
    claims: Sequence[Claim] = ()
    volumes: Sequence[Volume] = ()
    storage_classes: Sequence[StorageClass] = ()
    csi_nodes: Sequence[CSINode] = ()
    csi_drivers: Sequence[CSIDriver] = ()
    storage_capacities: Sequence[StorageCapacity] = ()
    volume_attachments: Sequence[VolumeAttachment] = ()
    # A group with no status is sized by its nodes, or by its simulated provider's `targetSize`.
    groups: Sequence[GroupStatus] = ()
    memory: ControllerState = ControllerState()
    stale: str = ""  # why this may be out of date or partial; nothing is removed while it is set
    taken: float | None = None  # when the snapshot that this was read from was taken
    discovered: Findings | None = None  # None if no provider was asked for the groups of the config's `discovery`
    prices: Prices = Prices()  # those that are not in the config
    jobs: Sequence[Job] = ()
    deployments: Sequence[Deployment] = ()
    pod_templates: Sequence[PodTemplate] = ()
    pod_groups: Sequence[PodGroup] = ()  # Coscheduling's
    volcano_groups: Sequence[PodGroup] = ()
    provisioning_requests: Sequence[ProvisioningRequest] = ()
    team_reservations: Sequence[TeamReservation] = ()
    capacity_buffers: Sequence[CapacityBuffer] = ()
    device_classes: Sequence[DeviceClass] = ()
    resource_slices: Sequence[ResourceSlice] = ()
    resource_claims: Sequence[ResourceClaim] = ()
    resource_claim_templates: Sequence[ResourceClaimTemplate] = ()
