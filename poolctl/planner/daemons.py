"""The pods that a new node runs before any other: those of DaemonSets, and static pods."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.pod import DEFAULT_SCHEDULER
from poolctl.model.taints import first_untolerated
from poolctl.planner.groups import Group
from poolctl.predicates.fit import Fit
from poolctl.snapshot.classes import PodClass

_SAMPLES = 5


def _identity(pod: PodClass) -> tuple[str, str, tuple[str, ...]]:
    """The same for one daemon's pods on all nodes. A static pod's owner is its node, so its images stand in."""
    return (
        (pod.namespace, pod.owner.name, ()) if pod.pod.is_daemon and pod.owner else (pod.namespace, "", pod.spec.images)
    )


class Daemons:
    def __init__(self, fit: Fit, groups: Iterable[Group]) -> None:
        self._fit, self._trial, self._groups = fit, fit.trial, list(groups)
        self._by_group: dict[Group, list[PodClass]] = {}

    def start(self, group: Group, row: int) -> None:
        """Put on a node those of its group's daemons that it lacks. One that is too large for it leaves no room."""
        if group not in self._by_group:
            found = [*self._declared(group), *self._observed(group)]
            self._by_group[group] = sorted(found, key=lambda pod: (-pod.priority, _identity(pod)))
        there = {_identity(pod) for pod in self._trial.residents[row] if pod.pod.stays_with_node}
        for pod in self._by_group[group]:
            if _identity(pod) not in there:
                self._trial.add(pod, row)

    @cached_property
    def _daemon_sets(self) -> list[PodClass]:
        return [self._trial.classes.of(each.pod) for each in self._trial.state.daemon_sets]

    def _declared(self, group: Group) -> list[PodClass]:
        # Many DaemonSets list the architectures that they run on, which a config need not state.
        forms = [replace(form, labels=Labels({keys.ARCH: "amd64", **form.labels})) for form in group.forms]
        return [
            pod
            for pod in self._daemon_sets
            if any(self._fit.static_reason(pod, form) is None for form in forms) or _has_own_scheduler(pod, group)
        ]

    def _observed(self, group: Group) -> list[PodClass]:
        """Static pods, and daemons whose DaemonSet is not in the input."""
        if group.healthy:
            found = self._on_all(group.healthy[:_SAMPLES])
        else:
            found = [pod for pod in self._everywhere if pod.pod.is_daemon and _suits(pod, group.template)]
        declared = {_identity(pod) for pod in self._daemon_sets}
        return [pod for pod in found if _identity(pod) not in declared]

    @cached_property
    def _everywhere(self) -> list[PodClass]:
        return self._on_all([node for group in self._groups for node in group.healthy[:_SAMPLES]])

    def _on_all(self, nodes: Sequence[Node]) -> list[PodClass]:
        found = [
            {_identity(pod): pod for pod in sorted(residents, key=_size) if pod.pod.stays_with_node}
            for residents in (self._trial.residents[self._trial.rows[node.name]] for node in nodes)
        ]
        return [pod for name, pod in found[0].items() if all(name in each for each in found)] if found else []


def _size(pod: PodClass) -> list[tuple[str, int]]:
    return sorted(pod.requests.items())


def _suits(pod: PodClass, node: Node) -> bool:
    """A daemon's pod is pinned to its own node, so its node affinity says nothing about another."""
    selected = pod.spec.node_selector.items() <= node.labels.items()
    return selected and first_untolerated(node.taints, pod.spec.tolerations) is None


def _has_own_scheduler(pod: PodClass, group: Group) -> bool:
    """The predicates refuse what they do not model, but such a daemon still takes its share of a node."""
    spec, node = pod.spec, group.template
    if not spec.resource_claims and spec.scheduler_name == DEFAULT_SCHEDULER:
        return False
    terms = spec.node_affinity
    return _suits(pod, node) and (terms is None or any(term.matches(node.name, node.labels) for term in terms))
