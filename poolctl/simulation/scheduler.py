"""kube-scheduler, replayed: its queue order, filters, scores, nominations and preemption."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from poolctl.config.schema import Settings
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.predicates.base import Predicate
from poolctl.predicates.filters.devices import FreeDevices
from poolctl.predicates.fit import Fit
from poolctl.predicates.registry import Registry
from poolctl.simulation.backoff import Backoffs
from poolctl.simulation.cluster import Cluster
from poolctl.simulation.gangs import Quorum, quorums
from poolctl.snapshot.classes import PodClass, PodClasses
from poolctl.snapshot.pod_index import PodIndex
from poolctl.snapshot.trial import Trial

# Whether a pod may use a node, by a filter that poolctl does not know.
OwnRule = Callable[[Pod, Node], bool]


class Scheduler:
    def __init__(self, cluster: Cluster, settings: Settings, seed: int) -> None:
        self._cluster, self._settings = cluster, settings
        self._predicates = Registry.default().build(settings.predicates)
        self._random = Random(seed)
        self._seen = self._openings = -1
        self._backoffs = Backoffs()
        self._index = PodIndex()
        self.own_rule: OwnRule | None = None

    def settle(self) -> None:
        """Binding takes no time. A pod that fails is tried again after any change, its own pass's included."""
        cluster = self._cluster
        while cluster.waiting and cluster.nodes and self._seen != cluster.version:
            self._seen = cluster.version
            _Pass(cluster, self._settings, self._predicates, self._random, self.own_rule, self._index).run(
                self._backoffs
            )
        self._backoffs.note(cluster.waiting, cluster.now, retried=self._openings != cluster.openings)
        self._openings = cluster.openings
        cluster.mark_unschedulable()
        self._seen = cluster.version


class _Pass:
    """Tries every waiting pod once."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        predicates: Sequence[Predicate],
        random: Random,
        own_rule: OwnRule | None,
        index: PodIndex,
    ) -> None:
        self._cluster, self._random, self._own_rule = cluster, random, own_rule
        state = cluster.state()
        index.update(state.pods)
        self._classes = PodClasses(state, settings, predicates, samples=index.samples())
        self._trial = Trial(state, self._classes, state.nodes, index)
        self._fit = Fit(self._trial, predicates)
        self._lowest = min(each.priority for each in self._classes.all)

    def run(self, backoffs: Backoffs) -> None:
        cluster, failed = self._cluster, set[PodClass]()
        queue = [(self._classes.of(cluster.pods[key]), cluster.pods[key]) for key in cluster.waiting]
        # A nomination reserves room against every pod of equal or lower priority.
        queue.sort(
            key=lambda entry: (
                -entry[0].priority,
                not entry[1].nominated_node,
                backoffs.turn(entry[1].key, cluster.now),
            )
        )
        together, tried = quorums(self._trial.state), set[int]()
        for pod_class, pod in queue:
            if together and (quorum := together.get(pod.key)):
                if id(quorum) not in tried:
                    tried.add(id(quorum))
                    self._try_together(quorum)
            elif (pod.nominated_node or pod_class not in failed) and not self._try(pod, pod_class):
                failed.add(pod_class)

    def _try(self, pod: Pod, pod_class: PodClass) -> bool:
        """Returns whether the pod has a node, or a nomination to one."""
        cluster, trial = self._cluster, self._trial
        nominated = trial.rows.get(pod.nominated_node)
        fitting = self._allowed(pod, self._fit.mask(pod_class, preempting=False))
        if fitting.any():
            row = nominated if nominated is not None and fitting[nominated] else self._best(pod_class, fitting)
            cluster.bind(pod.key, trial.nodes[row].name)
        elif nominated is not None and self._is_being_cleared(nominated, pod_class):
            row = nominated
        elif found := self._cheapest_preemption(pod, pod_class):
            row, victims = found
            cluster.nominate(pod.key, trial.nodes[row].name)
            for victim in victims:
                if victim.key in cluster.running:
                    cluster.evict(victim.key, "Preemption")
        else:
            if pod.nominated_node:
                cluster.nominate(pod.key, "")
            return False
        trial.add(pod_class, row)
        return True

    def _try_together(self, quorum: Quorum) -> None:
        """While its victims stop, a gang that will then be whole keeps its room, as a nominated pod does."""
        cluster, trial, start = self._cluster, self._trial, self._trial.mark()
        rows: dict[str, int] = {}
        victims: list[list[Pod]] = []
        for pod in quorum.pods:
            pod_class = self._classes.of(pod)
            if (fitting := self._allowed(pod, self._fit.mask(pod_class, preempting=False))).any():
                nominated = trial.rows.get(pod.nominated_node)
                row = nominated if nominated is not None and fitting[nominated] else self._best(pod_class, fitting)
                trial.add(pod_class, row)
                rows[pod.key] = row
            elif quorum.preempts and (found := self._cheapest_preemption(pod, pod_class)):
                trial.add(pod_class, found[0])
                victims.append(found[1])
        if len(rows) >= quorum.needed:
            for key, row in rows.items():
                cluster.bind(key, trial.nodes[row].name)
        elif len(rows) + len(victims) >= quorum.needed:
            for victim in (victim for each in victims for victim in each if victim.key in cluster.running):
                cluster.evict(victim.key, "Preemption")
        else:
            trial.revert(start)
            for pod in (pod for pod in quorum.pods if pod.nominated_node):
                cluster.nominate(pod.key, "")

    def _allowed(self, pod: Pod, mask: np.ndarray) -> np.ndarray:
        return mask & [self._own_rule(pod, node) for node in self._trial.nodes] if self._own_rule else mask

    def _best(self, pod_class: PodClass, fitting: np.ndarray) -> int:
        rows = np.flatnonzero(fitting)
        if len(rows) > 1:
            scores = self._fit.scores(pod_class, rows)
            rows = rows[scores == scores.max()]
        return int(rows[self._random.randrange(len(rows))])

    def _lower_on(self, row: int, pod_class: PodClass) -> list[Pod]:
        residents = self._cluster.residents[self._trial.nodes[row].name].values()
        return [
            pod for pod in residents if self._classes.of(pod).priority < pod_class.priority and not pod.stays_with_node
        ]

    def _is_being_cleared(self, row: int, pod_class: PodClass) -> bool:
        return bool(self._fit.static(pod_class)[row]) and any(pod.deleting for pod in self._lower_on(row, pod_class))

    def _cheapest_preemption(self, pod: Pod, pod_class: PodClass) -> tuple[int, list[Pod]] | None:
        """The node whose most important victim matters least; then the one with the fewest victims."""
        if not pod_class.preempts or pod_class.priority <= self._lowest:
            return None
        suitable = self._fit.static(pod_class)
        for each in self._fit.checks(pod_class).constraints:
            if isinstance(each, FreeDevices):  # no pod is preempted for its devices
                suitable = suitable & each.allows()
        rows = np.flatnonzero(self._allowed(pod, suitable)).tolist()

        def harm(option: tuple[int, list[Pod]]) -> tuple[int, int, int, float]:
            priorities = [self._classes.of(pod).priority for pod in option[1]]
            return priorities[0], len(priorities), sum(priorities), -option[1][0].created

        return min(((row, found) for row in rows if (found := self._victims(row, pod_class))), key=harm, default=None)

    def _victims(self, row: int, pod_class: PodClass) -> list[Pod]:
        """Take off every pod of lower priority, then spare each that can stay, the most important first."""
        trial, victims = self._trial, []
        lower = [(self._classes.of(pod), pod) for pod in self._lower_on(row, pod_class)]
        with trial.what_if():
            for each, _ in lower:
                trial.add(each, row, -1)
            if not lower or not self._fits(pod_class, row):
                return []
            for each, pod in sorted(lower, key=lambda entry: (-entry[0].priority, entry[1].created)):
                trial.add(each, row)
                if not self._fits(pod_class, row):
                    trial.add(each, row, -1)
                    victims.append(pod)
        return victims

    def _fits(self, pod_class: PodClass, row: int) -> bool:
        fit = self._fit
        return fit.room_on(pod_class, row, preempting=False) > 0 and all(
            fit.allows(each)[row] for each in fit.checks(pod_class).constraints
        )
