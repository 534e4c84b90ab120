"""Pod classes. Pods that no predicate can tell apart share one class, and the planner works per class."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

from poolctl.config.schema import Settings
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.pod import GKE_PACKING_SCHEDULER, Owner, Pod, PodSpec
from poolctl.model.resources import PODS, Resources
from poolctl.model.selectors import LabelSelector
from poolctl.model.traits import SYSTEM_PRIORITIES
from poolctl.snapshot.devices.claims import DeviceClaims, DeviceNeeds
from poolctl.snapshot.fingerprints import fingerprint
from poolctl.snapshot.pod_index import likeness
from poolctl.snapshot.storage import Mount, Storage

SPREAD_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")  # the scheduler spreads their pods by default
_CACHED = 16384  # as many distinct specs and labels as decoding shares


@dataclass(eq=False)
class PodClass:
    """Compared by identity. `id` follows input order, so it must never break a tie."""

    id: int
    pod: Pod  # any one member
    namespace: str
    labels: Labels  # only those that something selects on
    spec: PodSpec
    owner: Owner | None  # only where it affects placement, so a Job's is usually None. Each Pod has its own
    mounts: tuple[Mount, ...]
    deleting: bool
    pools: tuple[str, ...]
    capacity_groups: tuple[str, ...]  # those that it may draw on, by seniority
    requests: Resources  # what a member holds on a node, its one pod included
    priority: int
    preempts: bool
    trough: bool
    packs: bool  # its scheduler prefers full nodes to empty ones
    devices: DeviceNeeds | None = None

    @property
    def capacity_group(self) -> str:
        return self.capacity_groups[0] if self.capacity_groups else ""

    @cached_property
    def fingerprint(self) -> str:
        """A name for what the class asks of a node, which stays the same from cycle to cycle."""
        return fingerprint(self.namespace, self.spec, self.mounts, self.pools, self.devices)


class Priorities:
    """Resolves priority as admission would, for manifests that never passed through it."""

    def __init__(self, state: ClusterState, settings: Settings) -> None:
        self._classes = {each.name: each for each in state.priority_classes}
        defaults = [each for each in state.priority_classes if each.global_default]
        if defaults:
            self._classes[""] = min(defaults, key=lambda each: (each.value, each.name))
        self._trough = settings.trough

    def priority(self, spec: PodSpec) -> int:
        if spec.priority is not None:
            return spec.priority
        known = self._classes.get(spec.priority_class)
        # A trough class is below the default priority, even where the input does not say how far.
        guess = -1 if spec.priority_class in self._trough.priority_classes else 0
        return known.value if known else SYSTEM_PRIORITIES.get(spec.priority_class, guess)

    def preempts(self, spec: PodSpec) -> bool:
        known = self._classes.get(spec.priority_class)
        return (spec.preemption_policy or (known.preemption_policy if known else "")) != "Never"

    def is_trough(self, spec: PodSpec) -> bool:
        below = self._trough.below_priority
        return spec.priority_class in self._trough.priority_classes or (
            below is not None and self.priority(spec) < below
        )


class _Predicate(Protocol):
    all_labels: bool
    all_owners: bool


class PodClasses:
    """Every class in a cluster, for the predicates that will be asked about them.

    If one of those reads `all_labels`, pods that differ in any label or annotation are kept apart. Unless one reads
    `all_owners`, pods of different controllers share a class where no built-in default tells them apart. A queue of
    one-pod Jobs is then a few classes, and not one for each Job.
    """

    def __init__(
        self,
        state: ClusterState,
        settings: Settings,
        predicates: Sequence[_Predicate],
        *,
        samples: Iterable[Pod] | None = None,
        capacity_groups: Callable[[Pod], tuple[str, ...]] = lambda _: (),
        stand_ins: Iterable[tuple[Pod, int]] = (),
    ) -> None:
        """`samples` stand for the state's pods, where a caller has one of each set of replicas at hand."""
        all_labels = any(each.all_labels for each in predicates)
        self._all_owners = all_labels or any(each.all_owners for each in predicates)
        self._capacity_groups = capacity_groups
        self.all: list[PodClass] = []
        self.priorities = Priorities(state, settings)
        self.scheduler = settings.scheduler
        self._all_pack = settings.scheduler.scoring_strategy == "MostAllocated"
        self.storage = Storage(state)
        self.devices = DeviceClaims(state, stand_ins)
        self._indexes: dict[str, tuple[int, dict[Hashable, list[PodClass]]]] = {}
        self._selected = None if all_labels else _selected(state, state.pods if samples is None else samples)
        self._by_value: dict[Hashable, PodClass] = {}
        self._by_label: dict[tuple[str, str], list[PodClass]] = {}
        # Each entry keeps its pod alive, so that the ids in its key cannot be reused.
        self._by_identity: dict[Hashable, tuple[PodClass, Pod]] = {}
        for daemon_set in state.daemon_sets:
            self.of(daemon_set.pod)

    def of(self, pod: Pod) -> PodClass:
        if (key := likeness(pod)) is None:
            return self._classify(pod)
        known = self._by_identity.get(key)
        if known is None:
            known = self._by_identity[key] = (self._classify(pod), pod)
        return known[0]

    def selected_by(self, selector: LabelSelector) -> Sequence[PodClass]:
        """The classes with matching labels, in any namespace."""
        anchor = selector.anchor
        candidates: Iterable[PodClass] = self.all
        if anchor:
            candidates = (each for value in set(anchor.values) for each in self._by_label.get((anchor.key, value), ()))
        return [each for each in candidates if selector.matches(each.labels)]

    def having(
        self, values: Callable[[PodClass], Iterable[Hashable]], index: str, value: Hashable
    ) -> Sequence[PodClass]:
        """The classes with `value` among their distinct `values`, from the index of that name."""
        seen, by_value = self._indexes.get(index) or (0, {})
        for pod_class in self.all[seen:]:
            for each in values(pod_class):
                by_value.setdefault(each, []).append(pod_class)
        self._indexes[index] = (len(self.all), by_value)
        return by_value.get(value, ())

    def _classify(self, pod: Pod) -> PodClass:
        selected, spec = self._selected, pod.spec
        labels = pod.labels if selected is None else selected.among(pod.labels)
        traits = (
            pod.namespace,
            labels,
            spec,
            pod.owner if self._all_owners or _owner_matters(pod) else None,
            self.storage.mounts(pod),
            pod.deleting,
            pod.pools,
            self._capacity_groups(pod),
        )
        devices = self.devices.needs(pod) if spec.resource_claims or self.devices.backed else None
        key = (
            traits,
            devices,
            pod.capacity_group,
            pod.resized,
            pod.stays_with_node,
            pod.annotations if selected is None else None,
        )
        known = self._by_value.get(key)
        if known is None:
            requests = spec.requests if pod.resized is None else pod.resized
            known = self._by_value[key] = PodClass(
                len(self.all),
                pod,
                *traits,
                requests=_with_its_pod(requests),
                priority=self.priorities.priority(spec),
                preempts=self.priorities.preempts(spec),
                trough=self.priorities.is_trough(spec),
                packs=self._all_pack or spec.scheduler_name == GKE_PACKING_SCHEDULER,
                devices=devices,
            )
            self.all.append(known)
            for label in labels.items():
                self._by_label.setdefault(label, []).append(known)
        return known


# Classes of one size share the result, which is then quick to look up as a key.
@lru_cache(maxsize=4096)
def _with_its_pod(requests: Resources) -> Resources:
    return Resources({**{name: amount for name, amount in sorted(requests.items()) if amount}, PODS: 1})


def _owner_matters(pod: Pod) -> bool:
    """Daemons are known by their owner, and preferences to be apart count the pods that share one."""
    return pod.owner is not None and (
        pod.owner.kind in SPREAD_OWNERS or pod.stays_with_node or _prefers_apart(pod.spec)
    )


@lru_cache(maxsize=_CACHED)
def _prefers_apart(spec: PodSpec) -> bool:
    return any(not each.required for each in spec.spread) or any(weight < 0 for weight, _ in spec.preferred_affinity)


@lru_cache(maxsize=_CACHED)
def _labels(items: tuple[tuple[str, str], ...]) -> Labels:
    """One object for each value, so that it is hashed once."""
    return Labels(items)


class _Selected(NamedTuple):
    """The labels that some rule reads. To a rule that lists values, any other value is the same as no label."""

    keys: frozenset[str]
    pairs: frozenset[tuple[str, str]]

    def among(self, labels: Labels) -> Labels:
        if self.keys.isdisjoint(labels) and self.pairs.isdisjoint(labels.items()):
            return NO_LABELS
        kept = [each for each in labels.items() if each in self.pairs or each[0] in self.keys]
        return labels if len(kept) == len(labels) else _labels(tuple(kept))


def _selected(state: ClusterState, pods: Iterable[Pod]) -> _Selected:
    specs = {id(pod.spec): pod.spec for pod in pods}
    selectors = [policy.selector for policy in state.topology_policies]
    found = {keys.TOPOLOGY_POLICY, *(key for service in state.services for key in service.selector)}
    for spec in (*specs.values(), *(each.pod.spec for each in state.daemon_sets)):
        for term in (*spec.affinity, *spec.anti_affinity, *(term for _, term in spec.preferred_affinity)):
            selectors.append(term.selector)
            found.update(term.match_label_keys, term.mismatch_label_keys)
        for constraint in spec.spread:
            selectors.append(constraint.selector)
            found.update(constraint.match_label_keys)
    pairs = set[tuple[str, str]]()
    for each in (requirement for selector in selectors if selector for requirement in selector.requirements):
        if each.operator in ("In", "NotIn"):
            pairs.update((each.key, value) for value in each.values)
        else:
            found.add(each.key)
    return _Selected(frozenset(found), frozenset(pairs))
