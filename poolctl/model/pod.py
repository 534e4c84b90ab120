"""A pod, reduced to what the planner reads. Replicas share their spec, labels, annotations and owner."""

from msgspec import Struct

from poolctl.model import keys
from poolctl.model.devices import PodClaim
from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.node import Node
from poolctl.model.resources import NO_RESOURCES, Resources
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm
from poolctl.model.taints import Toleration, first_untolerated
from poolctl.model.times import Instant

DEFAULT_SCHEDULER = "default-scheduler"
GKE_PACKING_SCHEDULER = "gke.io/optimize-utilization-scheduler"  # kube-scheduler, with MostAllocated
ANY_ADDRESS = "0.0.0.0"
DEFAULT_GRACE_PERIOD = 30


class HostPort(Struct, frozen=True, order=True):
    port: int
    protocol: str = "TCP"
    address: str = ANY_ADDRESS

    def clashes(self, other: "HostPort") -> bool:
        return (self.port, self.protocol) == (other.port, other.protocol) and (
            self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        )


class AffinityTerm(Struct, frozen=True, cache_hash=True):
    """With no `namespaces` and no `namespace_selector`, a term covers its own pod's namespace."""

    selector: LabelSelector | None
    topology_key: str
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class SpreadConstraint(Struct, frozen=True, cache_hash=True):
    selector: LabelSelector | None
    topology_key: str
    max_skew: int = 1
    required: bool = True  # DoNotSchedule; ScheduleAnyway only scores
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False
    match_label_keys: tuple[str, ...] = ()


class InlineDisk(Struct, frozen=True):
    """A disk named in the pod itself."""

    kind: str  # the volume source: awsElasticBlockStore, gcePersistentDisk, iscsi or rbd
    id: str  # volumeID, pdName, iqn, or pool/image
    read_only: bool = False
    monitors: tuple[str, ...] = ()  # rbd only


class PodSpec(Struct, frozen=True, cache_hash=True):
    # Totals as the scheduler counts them: init containers, sidecars, pod-level resources and overhead included.
    requests: Resources = NO_RESOURCES
    limits: Resources = NO_RESOURCES
    # cpu and memory for scoring, where a container that sets no request counts as 100m and 200Mi.
    scored_requests: Resources = NO_RESOURCES
    qos: str = "BestEffort"
    host_ports: tuple[HostPort, ...] = ()
    node_selector: Labels = NO_LABELS
    node_affinity: tuple[NodeSelectorTerm, ...] | None = None  # required terms, ORed; None when there is no rule
    preferred_node_affinity: tuple[tuple[int, NodeSelectorTerm], ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    affinity: tuple[AffinityTerm, ...] = ()
    anti_affinity: tuple[AffinityTerm, ...] = ()
    preferred_affinity: tuple[tuple[int, AffinityTerm], ...] = ()  # anti-affinity has a negative weight
    spread: tuple[SpreadConstraint, ...] = ()
    priority: int | None = None  # None in a manifest that no API server has admitted
    priority_class: str = ""
    preemption_policy: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    gates: tuple[str, ...] = ()
    resource_claims: bool = False  # they are listed in Pod.device_claims
    disks: tuple[InlineDisk, ...] = ()
    local_volumes: tuple[str, ...] = ()  # names of hostPath volumes and of emptyDirs that are not in memory
    images: tuple[str, ...] = ()
    host_name: str = ""  # holds it to one node. Unset on input, so that the planner can move bound pods
    node_features: tuple[str, ...] = ()  # what its node must list in status.declaredFeatures

    def suits(self, node: Node) -> bool:
        """Whether its nodeSelector, node affinity and tolerations allow that node."""
        return (
            self.node_selector.items() <= node.labels.items()
            and (self.node_affinity is None or any(term.matches(node.name, node.labels) for term in self.node_affinity))
            and first_untolerated(node.taints, self.tolerations) is None
        )


class Owner(Struct, frozen=True, cache_hash=True):
    """A pod's controller."""

    kind: str
    name: str
    uid: str = ""


def runs_per_node(owner: Owner | None, annotations: Labels) -> bool:
    """Whether a pod is a daemon. Other projects' daemon controllers have kinds like ExtendedDaemonSetReplicaSet."""
    return (owner is not None and "DaemonSet" in owner.kind) or annotations.get(keys.DAEMON_POD) == "true"


class Pod(Struct, frozen=True, gc=False):
    namespace: str
    name: str
    spec: PodSpec
    uid: str = ""
    created: Instant = 0.0
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS  # only keys.POD_ANNOTATIONS
    owner: Owner | None = None
    node_name: str = ""
    nominated_node: str = ""
    phase: str = "Pending"
    ready: bool = False
    deleting: bool = False
    claims: tuple[str, ...] = ()  # names of its persistent volume claims
    ephemeral_claims: tuple[str, ...] = ()  # <pod>-<volume>; a pod that replaces this one gets new ones
    resized: Resources | None = None  # what a bound pod holds, where an in-place resize makes that differ from its spec
    started: Instant | None = None  # read only where a timed do-not-disrupt needs it
    grace_ends: Instant | None = None  # of a pod that is being deleted
    unschedulable: bool = False  # its scheduler has tried it, and found no node
    disruption: str = ""  # the reason of its DisruptionTarget condition, such as EvictionByEvictionAPI
    grace_period: int = DEFAULT_GRACE_PERIOD
    device_claims: tuple[PodClaim, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def waiting(self) -> bool:
        return not (self.node_name or self.deleting or self.finished)

    @property
    def is_daemon(self) -> bool:
        return self.owner is not None and self.owner.kind == "DaemonSet"

    @property
    def is_mirror(self) -> bool:
        return keys.MIRROR in self.annotations

    @property
    def is_static(self) -> bool:
        return self.annotations.get(keys.CONFIG_SOURCE, "api") != "api"

    @property
    def stays_with_node(self) -> bool:
        """It belongs to its node, so it never needs another."""
        return runs_per_node(self.owner, self.annotations) or (
            bool(self.annotations) and (self.is_mirror or self.is_static)
        )

    def setting(self, *aliases: str) -> str | None:
        """The value of the first of these keys that the pod has; a label beats an annotation."""
        for key in aliases:
            if key in self.labels:
                return self.labels[key]
            if key in self.annotations:
                return self.annotations[key]
        return None

    @property
    def pools(self) -> tuple[str, ...]:
        """The pools that it may use, primary first. Empty means any."""
        if not (names := self.setting(*keys.RESOURCE_POOLS)):
            return ()
        return tuple(dict.fromkeys(name.strip() for name in names.split(",") if name.strip()))

    @property
    def capacity_group(self) -> str:
        return self.setting(*keys.CAPACITY_GROUP) or ""
