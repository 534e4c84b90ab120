"""The objects around pods: their controllers, budgets, priorities, namespaces, Services and topology policies."""

from typing import Literal

from msgspec import Struct

from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.pod import Pod
from poolctl.model.selectors import LabelSelector


class DaemonSet(Struct, frozen=True):
    namespace: str
    name: str
    # The pod that it would create: defaults applied, the controller's tolerations added, and the owner set.
    pod: Pod


class PodTemplate(Struct, frozen=True):
    namespace: str
    name: str
    pod: Pod | None = None  # None if it could not be read
    problem: str = ""


class Job(Struct, frozen=True):
    namespace: str
    name: str
    retries: int  # how many more of its pods may fail before it does
    on_eviction: Literal["Ignore", "Count", "Fail"] = "Count"  # by its podFailurePolicy
    backoff_limit_per_index: int | None = None


class Deployment(Struct, frozen=True):
    namespace: str
    name: str
    uid: str = ""
    replicas: int = 1
    available: int = 0
    may_run_twice: bool = True  # its own rollouts start a pod before they end one
    paused: bool = False
    rolling: bool = False  # or being scaled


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
