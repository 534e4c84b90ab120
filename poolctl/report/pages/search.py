"""Finding nodes, workloads, pods and decisions. Every long list of the dashboard is such a search."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from poolctl.actuator.journal import Decision
from poolctl.model.pod import Pod
from poolctl.planner.result import GangReport
from poolctl.report.pages.fullness import NodeRow
from poolctl.report.pages.plan_page import Overview
from poolctl.report.workloads import Workload
from poolctl.snapshot.workload_names import SERIAL, workload_key

PAGE_ROWS = 200
_FIRST_ROWS = 10  # of each kind, where several kinds are shown
_MOST_WORDS = 8  # each costs a pass over all names
_Row = TypeVar("_Row")


class Query(NamedTuple):
    """`text` is looked for anywhere, word by word, in any case. The other conditions are exact."""

    text: str = ""
    kind: str = ""
    group: str | None = None
    reason: str = ""
    action: str = ""
    workload: str = ""
    start: int = 0

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> "Query":
        start = given.get("start", "")
        exact = {name: given[name] for name in ("kind", "group", "reason", "action", "workload") if name in given}
        return cls(given.get("q", "").strip(), **exact, start=int(start) if start.isdecimal() and len(start) < 9 else 0)

    @property
    def words(self) -> list[str]:
        """A name may be pasted as `kubectl get -o name` writes it."""
        return [word.removeprefix("pod/").removeprefix("node/") for word in self.text.lower().split()[:_MOST_WORDS]]

    def parameters(self, **changed: object) -> dict[str, object]:
        given = self._asdict() | changed
        given["q"] = given.pop("text")
        return {name: value for name, value in given.items() if value or (name == "group" and value is not None)}


class Found(NamedTuple, Generic[_Row]):
    rows: Sequence[_Row]
    total: int
    start: int

    @classmethod
    def page(cls, rows: Sequence[_Row], query: Query) -> "Found[_Row]":
        start, most = (query.start, PAGE_ROWS) if query.kind else (0, _FIRST_ROWS)
        return cls(rows[start : start + most], len(rows), start)


class Index:
    """The objects of one plan, by name."""

    def __init__(self, overview: Overview, pods: Sequence[Pod]) -> None:
        self._overview, self._pods = overview, pods

    @cached_property
    def pods(self) -> dict[str, Pod]:
        """The waiting first."""
        by_key = {pod.key: pod for pod in self._pods}
        return {key: by_key[key] for key in sorted(sorted(by_key), key=lambda key: not by_key[key].waiting)}

    @cached_property
    def nodes(self) -> dict[str, NodeRow]:
        return {node.name: node for each in self._overview.node_sets for node in each.nodes}

    @cached_property
    def _workloads(self) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.pods.values():
            found[workload_key(pod)].append(pod)
        return dict(found)

    def workload(self, name: str) -> Workload | None:
        """By any name that `by_workload` gives: its own, that of its series, or that of its only pod."""
        pods = list(self._workloads.get(name, ()))
        if name.endswith("*"):
            series = (key for key in self._workloads if key != name and key.startswith(name[:-1]))
            pods += (pod for key in series if SERIAL.sub("*", key) == name for pod in self._workloads[key])
        if not pods and name in self.pods:
            pods = [self.pods[name]]
        return Workload(name, sorted(pods, key=lambda pod: not pod.waiting)) if pods else None

    def find_nodes(self, query: Query) -> list[NodeRow]:
        def text(node: NodeRow) -> str:
            report = node.report
            facts = (report.node_group, report.pool, report.machine_type, report.zone, report.state)
            return " ".join(filter(None, (node.name, node.kind, node.reason, *facts)))

        rows = (
            (node, text(node))
            for node in self.nodes.values()
            if query.group in (None, node.report.node_group or "") and query.reason in ("", node.reason)
        )
        return sorted(_matching(rows, query), key=lambda node: node.name not in query.words)

    def find_workloads(self, query: Query) -> list[Workload]:
        names = _matching(((name, name) for name in self._workloads), query)
        return [Workload(name, self._workloads[name]) for name in names]

    def find_pods(self, query: Query) -> list[Pod]:
        pods = self.pods
        if query.workload:
            workload = self.workload(query.workload)
            pods = {pod.key: pod for pod in workload.pods} if workload else {}
        reasons = {each.pod: each.reason for each in self._overview.plan.unplaced}
        if query.reason:
            pods = {key: pod for key, pod in pods.items() if reasons.get(key) == query.reason}
        found = _matching(
            ((pod, f"{key} {reasons[key]}" if key in reasons else key) for key, pod in pods.items()), query
        )
        names = {word.rpartition("/")[2] for word in query.words}
        return sorted(found, key=lambda pod: pod.name not in names)


def find_gangs(gangs: Iterable[GangReport], query: Query) -> list[GangReport]:
    return _matching(((each, f"{each.kind} {each.name} {each.state} {each.reason}") for each in gangs), query)


def find_decisions(decisions: Iterable[Decision], query: Query) -> list[Decision]:
    rows = (
        (each, " ".join((each.action, each.group, each.node, each.message, *(name for name, _ in each.workloads))))
        for each in decisions
        if query.action in ("", each.action) and query.group in (None, each.group)
    )
    return _matching(rows, query)


def _matching(rows: Iterable[tuple[_Row, str]], query: Query) -> list[_Row]:
    for word in query.words:
        rows = [row for row in rows if word in row[1].lower()]
    return [row for row, _ in rows]
