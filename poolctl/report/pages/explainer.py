"""What `poolctl explain` says, for the pods and nodes of one plan. The plan is made again when it is first needed."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from poolctl.explain.nodes import NodeExplainer
from poolctl.explain.pods import explain_pod_in, what_would_help
from poolctl.explain.records import Hold, NodeExplanation, PodExplanation
from poolctl.explain.replan import Replan
from poolctl.model.pod import Pod
from poolctl.planner.result import Unplaced
from poolctl.report.pages.moves import WaitingRow

# Each kind of unplaced pod is tried on every node and node group, at some 30 microseconds a try. So this is about a
# second's work.
_TRIES = 40_000
_FEWEST_KINDS = 8
# Open pages ask for theirs again at each refresh.
_REMEMBERED = 64
_Explanation = TypeVar("_Explanation")


class Explainer:
    def __init__(self, replan: Replan) -> None:
        self._replan = replan
        self._of_nodes: dict[str, NodeExplanation] = {}
        self._of_pods: dict[str, PodExplanation] = {}

    @cached_property
    def _nodes(self) -> NodeExplainer:
        replan = self._replan
        return NodeExplainer(replan.state, replan.config, replan.now, replan)

    def node(self, name: str) -> NodeExplanation | None:
        if name not in self._nodes.names():
            return None
        return _recall(self._of_nodes, name, lambda: self._nodes.explain(name))

    def pod(self, pod: Pod) -> PodExplanation:
        return _recall(self._of_pods, pod.key, lambda: explain_pod_in(self._replan, pod))

    def holds(self, node: str) -> list[Hold]:
        return self._nodes.holds(node)

    def remedies(self, rows: Sequence[WaitingRow], effort: int = 1) -> dict[str, list[str]]:
        """What would help unplaced rows, by the key of their first pod. With very many kinds, the last are absent."""
        unplaced = [row for row in rows if row.reason]
        if not unplaced:
            return {}
        planning = self._replan.after.cycle.planning
        most = effort * max(_FEWEST_KINDS, _TRIES // (1 + len(planning.trial) + 4 * len(planning.groups)))
        by_kind: dict[object, list[str]] = {}
        found = {}
        for row in unplaced:
            pod = row.workload.pods[0]
            kind = planning.classes.of(pod), row.reason
            if kind not in by_kind and len(by_kind) < most:
                refusal = Unplaced(pod=pod.key, reason=row.reason, message=row.message)
                by_kind[kind] = what_would_help(self._replan, pod, refusal)
            if kind in by_kind:
                found[pod.key] = by_kind[kind]
        return found


def _recall(known: dict[str, _Explanation], name: str, explain: Callable[[], _Explanation]) -> _Explanation:
    if name not in known:
        if len(known) == _REMEMBERED:
            del known[next(iter(known))]
        known[name] = explain()
    return known[name]
