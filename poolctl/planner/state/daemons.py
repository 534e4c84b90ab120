"""The pods that a new node runs before any other: those of DaemonSets and other daemon controllers, and static pods."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.pod import Owner, Pod, PodSpec, runs_per_node
from poolctl.model.resources import PODS, Resources
from poolctl.model.taints import first_untolerated
from poolctl.planner.state.groups import Group
from poolctl.planner.state.live_nodes import of_type, operating_system, own_keys
from poolctl.predicates.fit import Fit
from poolctl.snapshot.classes import PodClass

# Stands in for the daemons that depend on what the cloud picks.
_VARIANT = Pod("", "daemons", PodSpec(), owner=Owner("DaemonSet", "daemons"))


class _Identity(NamedTuple):
    """The same for one daemon's pods on all nodes."""

    namespace: str
    owner: str
    name: str = ""


def _identity(pod_class: PodClass) -> _Identity:
    pod = pod_class.pod
    if pod.owner and pod.owner.kind != "Node":
        return _Identity(pod.namespace, pod.owner.name)
    # A kubelet names a static pod after its manifest and its node.
    stem = pod.name.removesuffix(f"-{pod.node_name}")
    return _Identity(pod.namespace, "", stem if stem != pod.name else " ".join(pod.spec.images))


class Daemons:
    def __init__(self, fit: Fit) -> None:
        self._fit, self._trial = fit, fit.trial
        self._by_look: dict[Hashable, list[PodClass]] = {}
        self._samples: dict[Group, list[Node]] = {}
        self._peers: dict[Hashable, tuple[list[Node], list[Node]]] = {}
        self._running: dict[str, dict[_Identity, PodClass]] = {}

    def start(self, group: Group, row: int) -> None:
        """Put on a node the daemons that it would run and lacks. One that is too large for it leaves no room."""
        there = {_identity(pod) for pod in self._trial.residents[row] if pod.pod.stays_with_node}
        for pod in self.on_new(group, self._trial.nodes[row]):
            if not there or _identity(pod) not in there:
                self._trial.add(pod, row)

    def on_new(self, group: Group, node: Node) -> list[PodClass]:
        look = (group, *map(_look, node.alternatives or (node,)))
        if look not in self._by_look:
            self._by_look[look] = self._of_undecided(group, node) if node.alternatives else self._of(group, node)
        return self._by_look[look]

    @property
    def declared(self) -> Iterable[PodClass]:
        return self._daemon_sets.values()

    def selected_by_others(self, group: Group) -> list[str]:
        """The node labels that matter to daemons whose place the predicates do not decide."""
        nodes = (*self._sample(group), *group.templates.live.workers)
        pods = {pod for node in nodes for name, pod in self._on(node).items() if name not in self._daemon_sets}
        unmodelled = [pod for pod in self.declared if pod.spec.resource_claims]
        terms = (term for pod in unmodelled for term in pod.spec.node_affinity or ())
        found = {key for pod in (*pods, *unmodelled) for key in pod.spec.node_selector}
        return sorted(found.union(each.key for term in terms for each in term.expressions))

    def _sample(self, group: Group) -> list[Node]:
        if group not in self._samples:
            self._samples[group] = group.templates.live.sample(group.healthy)
        return self._samples[group]

    def rows_with(self, daemon: PodClass) -> set[int]:
        """The nodes that run a pod of the same daemon, of whatever version."""
        name, classes = _identity(daemon), self._trial.classes.all
        alike = (pod for pod in classes if pod.namespace == name.namespace and pod.pod.stays_with_node)
        return {
            row for pod in alike if _identity(pod) == name for row, count in self._trial.homes(pod).items() if count
        }

    def _of(self, group: Group, node: Node) -> list[PodClass]:
        live = group.templates.live
        # Its answer is used for other nodes too, so it must not depend on the name.
        node = replace(node, name="", labels=Labels(node.labels | dict.fromkeys(own_keys(node), "")))
        nearby, alike = self._peers_of(group, node)
        found = [self._as_admitted(pod, nearby) for pod in self._daemon_sets.values() if self._is_eligible(pod, node)]
        found += self._observed(alike or live.comparable(operating_system(node.labels)), node)
        return sorted(found, key=lambda pod: (-pod.priority, _identity(pod)))

    def _peers_of(self, group: Group, node: Node) -> tuple[list[Node], list[Node]]:
        """The group's nodes that are most like it: in its zone if there are any, and anywhere."""
        live, name = group.templates.live, node.machine_type
        # Hundreds of a catalogue's types have no node anywhere, and so the same peers.
        key = group, name if not name or name in live.machine_types else None, node.zone
        if not group.spec.choose or key not in self._peers:
            alike = of_type(self._sample(group), name) or self._sample(group)
            nearby = [each for each in alike if each.zone == node.zone]
            self._peers[key] = live.complete(nearby or alike), live.complete(alike)
        return self._peers[key]

    def _of_undecided(self, group: Group, node: Node) -> list[PodClass]:
        """Leave of each resource what is left on the worst of the nodes that it could become."""
        variants = [(variant, self._of(group, variant)) for variant in node.alternatives]
        common = [pod for pod in variants[0][1] if all(pod in pods for _, pods in variants)]
        others = [pod for _, pods in variants for pod in pods if pod not in common]
        if not others:
            return common
        rooms = [variant.allocatable - _total(pods) for variant, pods in variants]
        least = Resources((name, min(room[name] for room in rooms)) for name in node.allocatable)
        extra = node.allocatable - _total(common) - least
        spec = PodSpec(
            requests=Resources((name, amount) for name, amount in extra.items() if amount and name != PODS),
            host_ports=tuple(sorted({port for pod in others for port in pod.spec.host_ports})),
        )
        classes = self._trial.classes
        return [*common, classes.of(replace(_VARIANT, spec=spec)), *[classes.of(_VARIANT)] * (extra[PODS] - 1)]

    @cached_property
    def _daemon_sets(self) -> dict[_Identity, PodClass]:
        return {_identity(pod): pod for pod in (self._trial.classes.of(ds.pod) for ds in self._trial.state.daemon_sets)}

    def _is_eligible(self, pod: PodClass, node: Node) -> bool:
        if not pod.spec.resource_claims:
            return self._fit.static_reason(pod, node) is None
        # The predicates refuse what they do not model, but such a daemon still takes its share of a node.
        terms = pod.spec.node_affinity
        return _suits(pod, node) and (terms is None or any(term.matches(node.name, node.labels) for term in terms))

    def _as_admitted(self, declared: PodClass, peers: Sequence[Node]) -> PodClass:
        """The daemon with what a LimitRange or a webhook adds.

        Running pods may predate the template, so it never shrinks.
        """
        name, spec = _identity(declared), declared.spec
        nearby = (running[name] for node in peers if name in (running := self._on(node)))
        real = next(nearby, None) or self._largest.get(name)
        if real is None or (spec.requests.covers(real.spec.requests) and {*real.spec.host_ports} <= {*spec.host_ports}):
            return declared
        spec = replace(
            spec,
            requests=spec.requests.maximum(real.spec.requests),
            scored_requests=spec.scored_requests.maximum(real.spec.scored_requests),
            host_ports=tuple(sorted({*spec.host_ports, *real.spec.host_ports})),
        )
        return self._trial.classes.of(replace(declared.pod, spec=spec))

    def _observed(self, samples: Sequence[Node], node: Node) -> list[PodClass]:
        """Static pods, and daemons with no DaemonSet in the input, that run on nearly all the nodes that suit them."""
        found: dict[_Identity, PodClass] = {}
        for sample in reversed(samples):
            found |= {name: pod for name, pod in self._on(sample).items() if name not in self._daemon_sets}
        seen = Counter(name for sample in samples for name in self._on(sample))
        return [
            pod
            for name, pod in found.items()
            # One node in five may be between two of the daemon's pods.
            if _suits(pod, node) and 5 * seen[name] >= 4 * sum(_suits(pod, sample) for sample in samples)
        ]

    def _on(self, node: Node) -> dict[_Identity, PodClass]:
        if node.name not in self._running:
            self._running[node.name] = _by_identity(self._trial.residents[self._trial.rows[node.name]])
        return self._running[node.name]

    @cached_property
    def _largest(self) -> dict[_Identity, PodClass]:
        return _by_identity(pod for pod in self._trial.classes.all if pod.pod.node_name and not pod.pod.finished)


def _by_identity(pods: Iterable[PodClass]) -> dict[_Identity, PodClass]:
    """The largest pod of each daemon."""
    daemons = (pod for pod in pods if pod.pod.stays_with_node)
    ordered = sorted(daemons, key=lambda pod: (sorted(pod.requests.items()), pod.spec.host_ports))
    return {_identity(pod): pod for pod in ordered}


def _look(node: Node) -> Hashable:
    """Equal for the nodes of a group that differ only in name."""
    own = own_keys(node)
    labels = tuple(item for item in node.labels.items() if item[0] not in own)
    return node.taints, node.allocatable, node.features, labels


def _total(pods: Iterable[PodClass]) -> Resources:
    return Resources.total(pod.requests for pod in pods)


def _suits(pod: PodClass, node: Node) -> bool:
    """A daemon's pod is pinned to its own node, so its node affinity says nothing about another."""
    if not runs_per_node(pod.owner, pod.pod.annotations):
        return True
    selected = all(key == keys.HOSTNAME or node.labels.get(key) == text for key, text in pod.spec.node_selector.items())
    return selected and first_untolerated(node.taints, pod.spec.tolerations) is None
