"""Which of a choosing group's offerings suit a pod, and how much room each has, with no row in the trial.

The predicates still answer. Each is asked about one offering of every look that it can tell apart.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from poolctl.model.resources import CPU, MEMORY, PODS
from poolctl.planner.placement.problems import is_local
from poolctl.planner.state.choosing import ChoosingGroup
from poolctl.planner.state.offering_table import combined, firsts, numbered
from poolctl.planner.state.planned_cluster import PlannedCluster
from poolctl.predicates.base import Supply
from poolctl.predicates.filters.resources import Resource
from poolctl.predicates.static import Verdicts
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask


class Suitability:
    """Columns, with an entry for each offering. Do not change them."""

    def __init__(self, cluster: PlannedCluster, group: ChoosingGroup) -> None:
        self._cluster, self._group, self._table = cluster, group, group.table
        self._passes: dict[Verdicts, Mask] = {}
        self._static: dict[tuple[Verdicts, ...], Mask] = {}
        self._room: dict[Supply, Counts] = {}

    @staticmethod
    def of(cluster: PlannedCluster, group: ChoosingGroup) -> "Suitability":
        return cluster.trial.cached((Suitability, group), lambda: Suitability(cluster, group))

    def static(self, pod: PodClass) -> Mask:
        """The offerings that would take the pod if it asked for nothing."""
        rules = self._cluster.fit.checks(pod).static
        if rules not in self._static:
            self._static[rules] = np.all([np.ones(len(self._table.keys), np.bool_), *map(self._passing, rules)], axis=0)
        return self._static[rules]

    def takes(self, pod: PodClass) -> Mask:
        """The offerings on which one such pod could run."""
        mask = self.static(pod).copy()
        for supply, amount in self._cluster.fit.checks(pod).needs:
            mask &= self.room(supply) >= amount
        return mask

    @cached_property
    def can_work(self) -> Mask:
        """The offerings that have room left after their daemons."""
        return np.asarray(np.all([self.room(Resource(name)) > 0 for name in (CPU, MEMORY, PODS)], axis=0))

    def room(self, supply: Supply) -> Counts:
        """What the daemons leave."""
        if supply not in self._room:
            table, (kinds, daemons) = self._table, self._daemons
            if type(supply) is Resource:
                offered = table.resource(supply.name)
            else:
                offered = np.array([supply.offered(table.template_at(each)) for each in table.first_of_type])[
                    table.types
                ]
            self._room[supply] = offered - np.array([sum(map(supply.taken, each)) for each in daemons], np.int64)[kinds]
        return self._room[supply]

    def domains(self, pods: Iterable[PodClass]) -> Counts:
        """Equal for offerings that the pods' rules on other pods cannot tell apart."""
        constraints = {each for pod in pods for each in self._cluster.fit.checks(pod).constraints}
        kinds, daemons = self._daemons
        counts = [each.counted for each in constraints if each.counted]
        counted = {pod for pod in set().union(*daemons) if any(each.weight(pod) for each in counts)}
        labels = sorted({each.key for each in constraints if not is_local(each)})
        return combined(
            numbered(frozenset(counted.intersection(each)) for each in daemons)[kinds], *map(self._table.label, labels)
        )

    def _passing(self, rule: Verdicts) -> Mask:
        if rule not in self._passes:
            looks = self._table.looks(rule.view)
            passes = [rule.reason(self._table.template_at(each)) is None for each in firsts(looks)]
            self._passes[rule] = np.array(passes, np.bool_)[looks]
        return self._passes[rule]

    @cached_property
    def _daemons(self) -> tuple[Counts, list[Sequence[PodClass]]]:
        """A number for each offering, and the daemons that go with each number."""
        table, daemons = self._table, self._cluster.daemons
        rules = {each for pod in daemons.declared for each in self._cluster.fit.checks(pod).static}
        differing = {mask.tobytes(): mask for mask in map(self._passing, rules) if mask.any() and not mask.all()}
        kinds = combined(
            table.setups,
            *(differing[each].astype(np.int64) for each in sorted(differing)),
            *map(table.label, daemons.selected_by_others(self._group)),
        )
        return kinds, [daemons.on_new(self._group, table.template_at(each)) for each in firsts(kinds)]
