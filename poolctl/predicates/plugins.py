"""Predicates from other packages. Whatever goes wrong inside one becomes a PluginError that names it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from poolctl.model.errors import PluginError
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.predicates.base import (
    CapacityRule,
    Constraint,
    Need,
    NodeView,
    Predicate,
    Reason,
    StaticRule,
    Supply,
    TopologyRule,
)
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Trial

T = TypeVar("T")


class Plugin:
    """A predicate of no declared kind, which is asked afresh for every pod and node.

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


class RefusedByPlugin(Reason, frozen=True):
    plugin: str
    message: str

    def __str__(self) -> str:
        return f"{self.message} ({self.plugin})"


def blamed(name: str, call: Callable[[], T]) -> T:
    try:
        return call()
    except PluginError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"the predicate plug-in {name} failed: {type(error).__name__}: {error}") from error


def _reason(name: str, answer: object) -> Reason:
    if isinstance(answer, str) and answer:
        return RefusedByPlugin(name, answer)
    if not isinstance(answer, Reason):
        raise TypeError(f"it answered {answer!r}; answer with a Reason or a message to refuse, and None to allow")
    # Reasons are worded and counted later, far from this guard.
    hash((answer, answer.code, str(answer)))
    return answer


class Guard(Predicate):
    """Passes one kind of question on to a plug-in."""

    all_labels = True

    def __init__(self, name: str, plugin: Any) -> None:
        self.name, self.plugin = name, plugin

    def ask(self, call: Callable[[], T]) -> T:
        return blamed(self.name, call)

    def verdict(self, call: Callable[[], object]) -> Reason | None:
        return self.ask(lambda: None if (answer := call()) is None else _reason(self.name, answer))


class _Static(Guard, StaticRule[Hashable]):
    def wants(self, pod: PodClass, trial: Trial) -> Hashable:
        wants: Hashable = self.ask(lambda: self.plugin.wants(pod, trial))
        self.ask(lambda: hash(wants))
        return wants

    def check(self, wants: Hashable, node: Node) -> Reason | None:
        return self.verdict(lambda: self.plugin.check(wants, node))

    def view(self, wants: Hashable) -> NodeView:
        view: NodeView = self.ask(lambda: self.plugin.view(wants))
        self.ask(lambda: hash((view, view.of(Node("")))))
        return view


class _Supply(Supply, frozen=True):
    name: str
    supply: Supply

    def offered(self, node: Node) -> int:
        return blamed(self.name, lambda: int(self.supply.offered(node)))

    def taken(self, pod: PodClass) -> int:
        return blamed(self.name, lambda: int(self.supply.taken(pod)))

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return blamed(self.name, lambda: _reason(self.name, self.supply.shortfall(amount, left, node)))


class _Capacity(Guard, CapacityRule):
    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        def needs() -> list[Need]:
            asked = self.plugin.needs(pod, trial)
            return list(dict.fromkeys(Need(_Supply(self.name, supply), int(n)) for supply, n in asked if n > 0))

        return self.ask(needs)


class _Constraint(Constraint):
    def __init__(self, guard: Guard, constraint: Constraint, trial: Trial) -> None:
        self.key, self.counted = constraint.key, constraint.counted
        self._guard, self._constraint, self._trial = guard, constraint, trial

    def allows(self) -> Mask:
        return self._guard.ask(lambda: np.asarray(self._constraint.allows(), np.bool_).reshape(len(self._trial)))

    def reason(self, row: int) -> Reason:
        return self._guard.ask(lambda: _reason(self._guard.name, self._constraint.reason(row)))

    def most_in_new_domain(self, *, alone: bool) -> int | None:
        return self._guard.ask(lambda: self._constraint.most_in_new_domain(alone=alone))


class _Topology(Guard, TopologyRule):
    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        return self.ask(lambda: [_Constraint(self, each, trial) for each in self.plugin.constraints(pod, trial)])


def _neighbours(trial: Trial, row: int) -> list[Pod]:
    return [each.pod for each, count in trial.residents[row].items() for _ in range(count)]


class _EachTime(Constraint):
    def __init__(self, guard: Guard, pod: PodClass, trial: Trial) -> None:
        self._guard, self._pod, self._trial = guard, pod.pod, trial

    def _refusal(self, row: int) -> Reason | None:
        node, neighbours = self._trial.nodes[row], _neighbours(self._trial, row)
        for form in node.alternatives or (node,):
            if reason := self._guard.verdict(partial(self._guard.plugin.check, self._pod, form, neighbours)):
                return reason
        return None

    def allows(self) -> Mask:
        return np.array([self._refusal(row) is None for row in range(len(self._trial))], np.bool_)

    def reason(self, row: int) -> Reason:
        return self._refusal(row) or RefusedByPlugin(self._guard.name, "refused, then allowed when asked again")


class _Kindless(Guard, TopologyRule):
    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        return [_EachTime(self, pod, trial)]


class _Score(Guard):
    def __init__(self, name: str, plugin: Any) -> None:
        super().__init__(name, plugin)
        self.weight = self.ask(lambda: int(plugin.weight))

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        return self.ask(lambda: self._checked(pod, trial, rows))

    def _checked(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        if isinstance(self.plugin, Predicate):
            answer: object = self.plugin.score(pod, trial, rows)
        else:
            answer = [self.plugin.prefer(pod.pod, trial.nodes[row], _neighbours(trial, row)) for row in rows.tolist()]
        if answer is None:
            return None
        scores = np.asarray(answer, np.int64).reshape(len(rows))
        if ((scores < 0) | (scores > 100)).any():
            raise ValueError("it gave a score that is not from 0 to 100")
        return scores


def guarded(name: str, plugin: object) -> list[Predicate]:
    """The plug-in as one predicate for each thing that it does."""
    if isinstance(plugin, Plugin):
        own = type(plugin)
        roles = {_Kindless: own.check is not Plugin.check, _Score: own.prefer is not Plugin.prefer}
    elif isinstance(plugin, Predicate):
        kinds = {_Static: StaticRule, _Capacity: CapacityRule, _Topology: TopologyRule, _Score: Predicate}
        roles = {guard: isinstance(plugin, kind) for guard, kind in kinds.items()}
    else:
        roles = {}
    if not any(roles.values()):
        raise PluginError(f"the predicate plug-in {name} must subclass poolctl.Plugin and define check or prefer")
    return [guard(name, plugin) for guard, has in roles.items() if has]
