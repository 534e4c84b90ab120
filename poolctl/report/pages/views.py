"""What each page of the dashboard shows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.journal import Action, Decision
from poolctl.controller.history import SPANS
from poolctl.controller.status import Status
from poolctl.explain.records import Hold, PodExplanation
from poolctl.model.pod import Pod
from poolctl.report.pages.plan_page import Overview
from poolctl.report.pages.search import Found, Index, Query, find_decisions, find_gangs
from poolctl.report.pages.stages import PodRow
from poolctl.report.pages.trends import trends
from poolctl.report.workloads import Workload
from poolctl.snapshot.workload_names import workload_key

_EXPLAINED_PODS = 3  # of one workload: one for each stage and reason
_DECISIONS_SHOWN = 50


class Content(NamedTuple):
    template: str
    values: Mapping[str, object]
    found: bool = True


class Views:
    """The pages of one plan. What they work out is kept for the next visitor."""

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle

    @cached_property
    def _overview(self) -> Overview:
        observed = self.cycle.observed
        return Overview(self.cycle.plan, observed.state, observed.config, observed.now)

    @cached_property
    def _index(self) -> Index:
        return Index(self._overview, self.cycle.observed.state.pods)

    @cached_property
    def _remedies(self) -> dict[str, list[str]]:
        return self._overview.explainer.remedies(self._overview.waiting)

    def overview(self, status: Status, query: Mapping[str, str]) -> Content:
        span = query.get("span", "")
        span = span if span in SPANS else "day"
        decisions = status.decisions
        values = {
            "overview": self._overview,
            "remedies": self._remedies,
            "span": span,
            "spans": SPANS,
            "charts": trends(status.history.over(span)),
            "findings": status.findings,
            "decisions": decisions,
            "actions": Counter(each.action for each in decisions),
        }
        return Content("dashboard_overview.html", values)

    def node(self, status: Status, query: Mapping[str, str]) -> Content:
        name = query.get("name", "")
        decisions = [each for each in status.decisions if each.node == name][:_DECISIONS_SHOWN] if name else []
        node = self._overview.explainer.node(name)
        if node is None:
            return _missing("node", name, decisions)
        values = {"node": node, "row": self._index.nodes.get(name), "decisions": decisions}
        return Content("dashboard_node.html", values)

    def pod(self, status: Status, query: Mapping[str, str]) -> Content:
        name = query.get("name", "")
        decisions = [each for each in status.decisions if _evicts(each, name)][:_DECISIONS_SHOWN]
        if (pod := self._index.pods.get(name)) is None:
            return _missing("pod", name, decisions)
        row, explanation = self._explained(pod)
        values = {"row": row, "pod": explanation, "workload": workload_key(pod), "decisions": decisions}
        return Content("dashboard_pod.html", values)

    def workload(self, status: Status, query: Mapping[str, str]) -> Content:
        name, stages = query.get("name", ""), self._overview.stages
        workload = self._index.workload(name)
        names = {name, *map(workload_key, workload.pods if workload else ())}
        orders = [each for each in status.decisions if any(key in names for key, _ in each.workloads)]
        if workload is None:
            return _missing("workload", name, orders[:_DECISIONS_SHOWN])
        waiting = [stages.row(pod) for pod in workload.pods if pod.waiting]
        examples = {(row.stage, row.reason): row.pod for row in reversed(waiting)}
        unplaced_first = sorted(examples, key=lambda key: (not key[1], key[0].label))
        listing = Query(kind="pods", workload=name)
        values = {
            "workload": workload,
            "counts": stages.counted(workload.pods),
            "node_count": len({pod.node_name for pod in workload.pods if pod.node_name and not pod.finished}),
            "examples": [self._explained(examples[key]) for key in unplaced_first[:_EXPLAINED_PODS]],
            "holds": self._holds_of(workload),
            "query": listing,
            "pods": Found.page(workload.pods, listing),
            "stages": stages,
            "decisions": orders[:_DECISIONS_SHOWN],
        }
        return Content("dashboard_workload.html", values)

    def search(self, status: Status, given: Mapping[str, str]) -> Content:
        query, index = Query.parse(given), self._index
        finders: dict[str, Callable[[Query], Sequence[object]]] = {
            "nodes": index.find_nodes,
            "workloads": index.find_workloads,
            "pods": index.find_pods,
            "gangs": lambda query: find_gangs(self._overview.gangs, query),
            "decisions": lambda query: find_decisions(status.decisions, query),
        }
        query = query if query.kind in finders else query._replace(kind="")
        found = {kind: Found.page(find(query), query) for kind, find in finders.items() if query.kind in ("", kind)}
        return Content("dashboard_search.html", {"query": query, "found": found, "stages": self._overview.stages})

    def _explained(self, pod: Pod) -> tuple[PodRow, PodExplanation]:
        explanation = self._overview.explainer.pod(pod)
        if explanation.waited_seconds is not None:  # a plan may last for hours
            explanation = replace(explanation, waited_seconds=max(0.0, self.cycle.observed.now - pod.created))
        return self._overview.stages.row(pod), explanation

    def _holds_of(self, workload: Workload) -> list[tuple[str, Hold]]:
        """The nodes that its pods keep, each with its hold."""
        pods, nodes = {pod.key for pod in workload.pods}, self._index.nodes
        homes = sorted({pod.node_name for pod in workload.pods if not pod.stays_with_node} & nodes.keys())
        return [(node, hold) for node in homes for hold in self._overview.explainer.holds(node) if hold.pod in pods]


VIEWS: dict[str, Callable[[Views, Status, Mapping[str, str]], Content]] = {
    "/": Views.overview,
    "/node": Views.node,
    "/pod": Views.pod,
    "/workload": Views.workload,
    "/search": Views.search,
}


def _evicts(decision: Decision, pod: str) -> bool:
    return decision.action is Action.EVICTED and pod in decision.message.split()


def _missing(kind: str, name: str, decisions: list[Decision]) -> Content:
    return Content("dashboard_missing.html", {"kind": kind, "name": name, "decisions": decisions}, found=False)
