"""The predicates that come with poolctl, in the order in which their reasons are reported."""

from poolctl.predicates.base import Predicate
from poolctl.predicates.filters.admission import ModelledConstraints, SchedulingGates
from poolctl.predicates.filters.attachments import MaxVolumeCount, NodeVolumeLimits
from poolctl.predicates.filters.devices import DynamicResources
from poolctl.predicates.filters.disks import NoDiskConflict, ReadWriteOncePod
from poolctl.predicates.filters.duplicates import PodIsADuplicate
from poolctl.predicates.filters.features import NodeDeclaredFeatures
from poolctl.predicates.filters.node_affinity import HostName, MatchNodeSelector
from poolctl.predicates.filters.pod_affinity import PodAffinity, PodAntiAffinity
from poolctl.predicates.filters.ports import PodFitsHostPorts
from poolctl.predicates.filters.resources import PodFitsResources
from poolctl.predicates.filters.retired import CheckNodeLabelPresence, NodeUnderDiskPressure, NodeUnderMemoryPressure
from poolctl.predicates.filters.services import CheckServiceAffinity
from poolctl.predicates.filters.spread import PodTopologySpread
from poolctl.predicates.filters.taints import NodeUnschedulable, PodToleratesNodeTaints
from poolctl.predicates.filters.topology_policy import TopologyScheduling
from poolctl.predicates.filters.volumes import NoVolumeZoneConflict, VolumeBinding
from poolctl.predicates.scores.nodes import FewestSoftTaints, PreferredNodeAffinity
from poolctl.predicates.scores.pod_affinity import PreferredPodAffinity
from poolctl.predicates.scores.resources import BalancedAllocation, LeastAllocated, MostAllocated
from poolctl.predicates.scores.spread import PreferredSpread

DEFAULT_FILTERS: tuple[type[Predicate], ...] = (
    SchedulingGates,
    ModelledConstraints,
    NodeUnschedulable,
    HostName,
    PodToleratesNodeTaints,
    MatchNodeSelector,
    PodFitsHostPorts,
    PodFitsResources,
    NodeDeclaredFeatures,
    NoDiskConflict,
    ReadWriteOncePod,
    NodeVolumeLimits,
    VolumeBinding,
    NoVolumeZoneConflict,
    PodTopologySpread,
    PodAffinity,
    PodAntiAffinity,
    DynamicResources,
)
DEFAULT_SCORES: tuple[type[Predicate], ...] = (
    FewestSoftTaints,
    PreferredNodeAffinity,
    PreferredSpread,
    PreferredPodAffinity,
    LeastAllocated,
    MostAllocated,
    BalancedAllocation,
)
OPT_IN: tuple[type[Predicate], ...] = (
    PodIsADuplicate,
    TopologyScheduling,
    CheckNodeLabelPresence,
    CheckServiceAffinity,
    MaxVolumeCount,
    NodeUnderMemoryPressure,
    NodeUnderDiskPressure,
)
# One name for several predicates.
SETS: dict[str, tuple[type[Predicate], ...]] = {
    "GeneralPredicates": (HostName, MatchNodeSelector, PodFitsHostPorts, PodFitsResources),
    "PodFitsNode": (NodeUnschedulable, PodToleratesNodeTaints, MatchNodeSelector, PodFitsResources),
    "MatchInterPodAffinity": (PodAffinity, PodAntiAffinity),
}
