"""Real, ordered and imagined nodes as the rows of one trial.

The real nodes come first, in the same order in `nodes`, `states` and the trial. Machines that are ordered follow, and
then those that the plan buys or only tries. The trial has each node as it will be when pods reach it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poolctl.model.evictions import OUTGOING_TAINT
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.planner.state.configured import named
from poolctl.planner.state.daemons import Daemons
from poolctl.planner.state.groups import Choice, Group
from poolctl.predicates.fit import Fit
from poolctl.snapshot.node_states import NodeState
from poolctl.snapshot.pod_index import NodePods, PodIndex
from poolctl.snapshot.trial import Counts, Mask, Trial


class Role(Enum):
    READY = auto()
    BOOTING = auto()  # seen as it will be once it has booted
    ORDERED = auto()  # paid for, but not registered
    NEW = auto()  # this plan would buy it
    CLOSED = auto()  # no room for anyone, but still a topology domain


class NodeInfo(NamedTuple):
    role: Role
    group: Group | None
    pool: str | None


class PlannedCluster:
    """All that is needed to try pods on nodes. Every change is undone when the trial is reverted."""

    def __init__(self, fit: Fit, nodes: list[Node], states: list[NodeState], infos: Iterable[NodeInfo]) -> None:
        self.fit, self.trial, self.classes = fit, fit.trial, fit.trial.classes
        self.nodes, self.states = nodes, states  # the real ones, as they are now
        self.daemons = Daemons(fit)
        self._infos = {node.name: info for node, info in zip(nodes, infos, strict=True)}
        self._choices: dict[str, Choice] = {}
        self._closed: list[int] = []
        # The rows that are due in a rollout, or at risk. Scale-down decides them afresh; these are the last cycle's.
        self.outgoing = [row for row, node in enumerate(nodes) if OUTGOING_TAINT in node.taints]

    def info(self, row: int) -> NodeInfo:
        return self._infos[self.trial.nodes[row].name]

    def expected_as(self, row: int) -> Choice | None:
        """What a node that has yet to register is taken to be."""
        return self._choices.get(self.trial.nodes[row].name)

    def having_role(self, *roles: Role) -> Mask:
        return self.trial.partition(Role, lambda node: self._infos[node.name].role).among(roles)

    def pools_in_flight(self) -> set[str | None]:
        """Those with a node that is ordered or booting."""
        return {self.info(row).pool for row in np.flatnonzero(self.having_role(Role.BOOTING, Role.ORDERED)).tolist()}

    def open_rows(self) -> Mask:
        mask = ~self.having_role(Role.CLOSED)
        mask[self._closed] = False
        return mask

    def lasting(self, rows: Mask) -> Mask:
        """A copy, without the outgoing ones."""
        mask = rows.copy()
        mask[self.outgoing] = False
        return mask

    def close(self, row: int) -> None:
        """Stop counting a node as room, until the trial is reverted."""
        self._closed.append(row)
        self.trial.on_revert(self._closed.pop)

    def in_pools(self, pools: tuple[str, ...]) -> Mask:
        partition = self.trial.partition(NodeInfo, lambda node: self._infos[node.name].pool)
        return self.trial.cached_for_nodes((NodeInfo, pools), lambda: partition.among(pools))

    def zones_of_nodes(self, group: Group) -> Counter[str]:
        return Counter(self.trial.nodes[self.trial.rows[node.name]].zone for node in group.nodes)

    def add_node(self, choice: Choice, role: Role, stem: str, number: int = 1) -> int:
        """Imagine a node, with its daemons. It takes the first free name from `number` on."""
        group = choice.group
        while (name := f"{stem}-{group.name}-{number}") in self.trial.rows:
            number += 1
        self._infos[name], self._choices[name] = NodeInfo(role, group, group.pool.name), choice
        row = self.trial.add_node(named(choice.template, name))
        self.daemons.start(group, row)
        return row

    def add_probes(self, choices: Iterable[Choice]) -> Counts:
        """Imagine a node of each, only to try pods on."""
        return np.array([self.add_node(each, Role.NEW, "probe", len(self.trial)) for each in choices], np.int64)

    @cached_property
    def has_trough(self) -> bool:
        return any(each.trough for each in self.classes.all)


class PodsByNode:
    """The pods themselves, where the trial has only counts of their classes."""

    def __init__(self, index: PodIndex, trial: Trial) -> None:
        self._index, self._trial = index, trial

    def on(self, row: int) -> Sequence[Pod]:
        """The unfinished pods that are bound to a real node."""
        return self.indexed(row).pods

    def indexed(self, row: int) -> NodePods:
        return self._index.on(self._trial.nodes[row].name)
