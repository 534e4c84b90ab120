"""Predicates from other packages. Whatever goes wrong inside one becomes a PluginError that names it."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TypeVar

import numpy as np

from poolctl.model.errors import PluginError
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.predicates.base import ANY_NODE, Constraint, Predicate, Reason, StaticRule, TopologyRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Trial

T = TypeVar("T")


class Plugin:
    """A predicate that depends on a node's other pods. Define `check`, `prefer` or both.

    `neighbours` are the pods that are bound to the node or planned for it. Replicas stand in for one another, so a
    pod's name, uid and status must not decide anything.
    """

    weight = 1

    def check(self, pod: Pod, node: Node, neighbours: Sequence[Pod]) -> Reason | str | None:
        """Why the pod may not run on the node, or None if it may."""
        return None

    def prefer(self, pod: Pod, node: Node, neighbours: Sequence[Pod]) -> int:
        """How good the node is for the pod, from 0 to 100."""
        return 0


class NodePlugin:
    """Like Plugin, for a predicate that reads only the pod and the node. It is asked far less often."""

    weight = 1

    def check(self, pod: Pod, node: Node) -> Reason | str | None:
        return None

    def prefer(self, pod: Pod, node: Node) -> int:
        return 0


class RefusedByPlugin(Reason, frozen=True):
    plugin: str
    message: str

    def __str__(self) -> str:
        return f"{self.message} ({self.plugin})"


def blamed(name: str, call: Callable[[], T]) -> T:
    try:
        return call()
    except (Exception, SystemExit) as error:
        raise PluginError(f"the predicate plug-in {name} failed: {type(error).__name__}: {error}") from error


class _Guard(Predicate):
    """Passes one kind of question on to a plug-in, and checks the answer."""

    all_labels = True

    def __init__(self, name: str, plugin: Plugin | NodePlugin) -> None:
        self.name, self._plugin = name, plugin

    def refusal(self, pod: Pod, node: Node, neighbours: Sequence[Pod]) -> Reason | None:
        plugin = self._plugin

        def ask() -> Reason | None:
            answer = plugin.check(pod, node, neighbours) if isinstance(plugin, Plugin) else plugin.check(pod, node)
            if isinstance(answer, str) and answer:
                return RefusedByPlugin(self.name, answer)
            if isinstance(answer, Reason):
                # Reasons are worded and counted later, far from this guard.
                hash((answer, answer.code, str(answer)))
                return answer
            if answer is not None:
                raise TypeError(f"check gave {answer!r}; give a message or a Reason to refuse, and None to allow")
            return None

        return blamed(self.name, ask)


def _neighbours(trial: Trial, row: int) -> tuple[Pod, ...]:
    """In an order that does not depend on the input's."""
    residents = sorted(trial.residents[row].items(), key=lambda each: each[0].pod.key)
    return tuple(each.pod for each, count in residents for _ in range(count))


class _NodeFilter(_Guard, StaticRule[PodClass]):
    def wants(self, pod: PodClass, trial: Trial) -> PodClass:
        return pod

    def check(self, wants: PodClass, node: Node) -> Reason | None:
        return None if node is ANY_NODE else self.refusal(wants.pod, node, ())


class _AmongNeighbours(Constraint):
    """A node is asked about again only once its pods have changed."""

    def __init__(self, guard: _Guard, pod: PodClass, trial: Trial) -> None:
        self._guard, self._pod, self._trial = guard, pod.pod, trial
        self._known: dict[int, tuple[Node, dict[PodClass, int], Reason | None]] = {}

    def _refusal(self, row: int) -> Reason | None:
        node, residents = self._trial.nodes[row], self._trial.residents[row]
        known = self._known.get(row)
        if known is None or known[0] is not node or known[1] != residents:
            neighbours = _neighbours(self._trial, row)
            answers = (self._guard.refusal(self._pod, form, neighbours) for form in node.alternatives or (node,))
            known = self._known[row] = (node, dict(residents), next((a for a in answers if a is not None), None))
        return known[2]

    def allows(self) -> Mask:
        return np.array([self._refusal(row) is None for row in range(len(self._trial))], np.bool_)

    def reason(self, row: int) -> Reason:
        refusal = self._refusal(row)
        assert refusal is not None
        return refusal


class _NeighbourFilter(_Guard, TopologyRule):
    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        return [_AmongNeighbours(self, pod, trial)]


class _Score(_Guard):
    def __init__(self, name: str, plugin: Plugin | NodePlugin) -> None:
        super().__init__(name, plugin)
        self.weight = blamed(name, lambda: _percent("its weight is", plugin.weight))

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts:
        plugin = self._plugin

        def ask(row: int) -> object:
            if isinstance(plugin, Plugin):
                return plugin.prefer(pod.pod, trial.nodes[row], _neighbours(trial, row))
            return plugin.prefer(pod.pod, trial.nodes[row])

        return np.array(blamed(self.name, lambda: [_percent("prefer gave", ask(n)) for n in rows.tolist()]), np.int64)


def _percent(what: str, answer: object) -> int:
    if not isinstance(answer, Real) or not 0 <= float(answer) <= 100:
        raise ValueError(f"{what} {answer!r}, which is not a number from 0 to 100")
    return round(float(answer))


def guarded(name: str, plugin: object) -> list[Predicate]:
    """The plug-in as one predicate for each thing that it does."""
    found: list[Predicate] = []
    if isinstance(plugin, Plugin | NodePlugin):
        base, as_filter = (Plugin, _NeighbourFilter) if isinstance(plugin, Plugin) else (NodePlugin, _NodeFilter)
        if type(plugin).check is not base.check:
            found.append(as_filter(name, plugin))
        if type(plugin).prefer is not base.prefer:
            found.append(_Score(name, plugin))
    if not found:
        raise PluginError(
            f"the predicate plug-in {name} must subclass poolctl.Plugin or NodePlugin, and define check or prefer"
        )
    return found
