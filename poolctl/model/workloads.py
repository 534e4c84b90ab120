"""The objects around pods: DaemonSets, budgets, priorities, namespaces, Services and topology policies."""

from msgspec import Struct

from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.pod import Pod
from poolctl.model.selectors import LabelSelector


class DaemonSet(Struct, frozen=True):
    namespace: str
    name: str
    # The pod that it would create: defaults applied, the controller's tolerations added, and the owner set.
    pod: Pod


class DisruptionBudget(Struct, frozen=True):
    namespace: str
    name: str
    selector: LabelSelector | None = None
    allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    stale: bool = False  # its status is older than its spec, so the API server refuses evictions
    always_evict_unready: bool = False


class PriorityClass(Struct, frozen=True):
    name: str
    value: int
    global_default: bool = False
    preemption_policy: str = ""


class Namespace(Struct, frozen=True):
    name: str
    labels: Labels = NO_LABELS


class Service(Struct, frozen=True):
    namespace: str
    name: str
    selector: Labels = NO_LABELS


class TopologyPolicy(Struct, frozen=True):
    """A TopologySchedulingPolicy."""

    namespace: str
    name: str
    topology_key: str
    selector: LabelSelector | None = None
    strategy: str = ""
    quotas: tuple[tuple[str, int], ...] = ()
