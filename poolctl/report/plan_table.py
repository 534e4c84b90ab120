"""The plan for people: what changes, why, what stays, and the cost before and after."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from poolctl.model.cluster import ClusterState
from poolctl.planner.result import GroupChange, KeptNode, NewNode, Plan, Removal
from poolctl.report.gangs import gangs_report
from poolctl.report.layout import Blocks, first, heading, item, rest, table, text
from poolctl.report.reservations import reservations_report
from poolctl.report.rollouts import rollouts_report
from poolctl.report.text import counted, hourly, listed, money, monthly
from poolctl.report.warnings import inferred_report, warnings_report
from poolctl.report.workloads import Workload, by_workload

T = TypeVar("T")

_PURPOSES = {
    "Reservation": "to keep reservations free",
    "Headroom": "to keep headroom",
    "MinSize": "to reach minSize",
    "ScaleUpStep": "to fill minimumScaleUpStep",
    "Gang": "for a gang",
    "Replacement": "to replace nodes that leave",
}


def plan_report(
    plan: Plan, state: ClusterState, inferred: Sequence[str] = (), *, everything: bool = False, dry_run: bool = True
) -> Blocks:
    """Long sections are cut short unless `everything` is set."""
    report = _Report(plan, state, everything)
    size = f"{counted(len(state.nodes), 'node')} and {counted(len(state.pods), 'pod')}"
    yield text(f"Plan for {size}." + (" This is a dry run: nothing is changed." if dry_run else ""))
    yield from inferred_report(inferred)
    yield from report.groups()
    yield from report.additions()
    yield from report.removals()
    yield from report.placed()
    yield from report.unplaced()
    yield from report.kept()
    yield from gangs_report(plan.gangs, everything)
    yield from rollouts_report(plan.rollouts, everything)
    yield from reservations_report(plan.capacity_groups, everything)
    yield from warnings_report(plan.warnings, everything)
    yield from report.summary()


def _grouped(entries: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    """The largest group first."""
    groups: dict[str, list[T]] = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return dict(sorted(groups.items(), key=lambda pair: (-len(pair[1]), pair[0])))


class _Report:
    def __init__(self, plan: Plan, state: ClusterState, everything: bool) -> None:
        self._plan = plan
        self._everything = everything
        named = {each.pod for each in plan.placements} | {each.pod for each in plan.unplaced} | set(plan.displaced)
        self._pods = {key: pod for pod in state.pods if (key := pod.key) in named}
        self._existing = {node.name for node in state.nodes}
        self._added = _grouped(plan.new_nodes, lambda node: node.node_group)
        self._removed = _grouped(plan.remove_nodes, lambda node: node.node_group)
        self._destination = {each.pod: each.node for each in plan.placements}
        self._arriving = _grouped(self._destination, self._destination.__getitem__)
        self._leaving = _grouped(self._destination, lambda key: self._pods[key].node_name)

    def groups(self) -> Blocks:
        changed = [
            group for group in self._plan.node_groups if group.name in self._added or group.name in self._removed
        ]
        if not changed:
            return
        changed.sort(key=lambda group: -abs(group.target - group.current))
        shown = first(changed, self._everything, 30)
        several_pools = len({group.pool for group in self._plan.node_groups}) > 1
        yield heading("Node groups that change")
        yield table(
            ("GROUP", "POOL", "MACHINE TYPE", ">NODES", ">CHANGE", ">PER HOUR"),
            (self._group_row(group, several_pools) for group in shown),
        )
        yield from rest(changed, shown, "node groups")

    def _group_row(self, group: GroupChange, with_pool: bool) -> tuple[str, ...]:
        added, removed = len(self._added.get(group.name, ())), len(self._removed.get(group.name, ()))
        price = group.change_per_hour if group.price_per_hour is None else (added - removed) * group.price_per_hour
        return (
            group.name,
            group.pool if with_pool and group.pool != group.name else "",
            group.machine_type,
            f"{group.current:,} -> {group.target:,}",
            " ".join(f"{sign}{number:,}" for sign, number in (("+", added), ("-", removed)) if number),
            "" if price is None else money(price, signed=True),
        )

    def additions(self) -> Blocks:
        if not self._added:
            return
        zones = {group.name: group.zone for group in self._plan.node_groups if not group.chooses}
        groups = list(self._added.items())
        shown = first(groups, self._everything)
        yield heading(f"Add {counted(len(self._plan.new_nodes), 'node')}")
        for name, nodes in shown:
            where = f" ({zones[name]})" if zones.get(name) else ""
            yield item(f"{len(nodes):,} in {name}{where}", mark="+", style="green")
            yield from (item(purpose, indent=4) for purpose in self._purposes(nodes))
            if name not in zones:
                yield from self._machines(nodes)
        yield from rest(groups, shown, "node groups")
        if deferred := sum(node.deferred for node in self._plan.new_nodes):
            yield item(f"`poolctl run` defers {deferred:,} of them until the scheduler has filled the first nodes.")

    def _machines(self, nodes: Sequence[NewNode]) -> Blocks:
        kinds = list(_grouped(nodes, lambda node: node.machine).items())
        shown = first(kinds, self._everything, 8)
        for machine, members in shown:
            price = members[0].price_per_hour
            yield item(f"{len(members):,} {machine}" + (f", at {hourly(price)}" if price else ""), indent=4)
        yield from rest(kinds, shown, "offerings", indent=4)

    def _purposes(self, nodes: Sequence[NewNode]) -> Iterator[str]:
        by_reason = _grouped(nodes, lambda node: node.reason)
        for reason, members in by_reason.items():
            pods = self._workloads(key for node in members for key in self._arriving.get(node.name, ()))
            if reason == "WaitingPods":
                purpose = f"for {pods or 'waiting pods'}"
            else:
                purpose = _PURPOSES.get(reason, reason) + (f"; room for {pods}" if pods else "")
            yield f"{len(members):,} {purpose}" if len(by_reason) > 1 else purpose

    def removals(self) -> Blocks:
        removals = self._plan.remove_nodes
        if not removals:
            return
        shown = first(removals, self._everything, 10)
        yield heading(f"Remove {counted(len(removals), 'node')}")
        for removal in shown:
            yield item(f"{removal.name} in {removal.node_group}: {removal.reason}", mark="-", style="red")
            yield from (item(line, indent=4) for line in self._removal_details(removal))
        if others := removals[len(shown) :]:
            reasons = Counter(removal.reason for removal in others).most_common()
            yield from rest(removals, shown, f"nodes: {', '.join(f'{count:,} {reason}' for reason, count in reasons)}")
            if moving := self._workloads(key for each in others for key in self._leaving.get(each.name, ())):
                yield item(f"they move {moving}", indent=4)

    def _removal_details(self, removal: Removal) -> Iterator[str]:
        if removal.message:
            yield removal.message
        if moving := self._leaving.get(removal.name):
            destinations = sorted({self._destination[key] for key in moving})
            yield f"moves {self._workloads(moving)} to {self._listed(destinations)}"
        if removal.waits_for:
            yield f"waits for {self._listed(removal.waits_for)} to be Ready"

    def placed(self) -> Blocks:
        if waiting := self._leaving.get(""):
            workloads = by_workload(self._pods[key] for key in waiting)
            shown = first(workloads, self._everything)
            new = {node.name for node in self._plan.new_nodes}
            yield heading(f"Place {counted(len(waiting), 'waiting pod')}")
            yield table(
                ("WORKLOAD", "EACH REQUESTS", ">ON EXISTING", ">ON ORDERED", ">ON NEW"),
                (self._placed_row(workload, new) for workload in shown),
            )
            yield from rest(workloads, shown, "workloads")
        if displaced := self._plan.displaced:
            yield heading(f"Displace {counted(len(displaced), 'trough pod')}")
            yield item(self._workloads(displaced))
            yield item(
                "Trough pods are best-effort: they borrow idle room, and no node is bought for them.", style="dim"
            )

    def _placed_row(self, workload: Workload, new: set[str]) -> tuple[str, ...]:
        nodes = [self._destination[pod.key] for pod in workload.pods]
        on_existing, on_new = sum(node in self._existing for node in nodes), sum(node in new for node in nodes)
        counts = (on_existing, len(nodes) - on_existing - on_new, on_new)
        return workload.name, workload.requests, *(f"{count:,}" if count else "" for count in counts)

    def unplaced(self) -> Blocks:
        if not self._plan.unplaced:
            return
        yield heading(f"Cannot place {counted(len(self._plan.unplaced), 'pod')}")
        for reason, entries in _grouped(self._plan.unplaced, lambda entry: entry.reason).items():
            messages = {entry.pod: entry.message for entry in entries}
            workloads = by_workload(self._pods[key] for key in messages)
            shown = first(workloads, self._everything, 5)
            for workload in shown:
                yield item(f"{workload}: {reason}", mark="!", style="yellow")
                distinct = [message for message, _ in Counter(messages[pod.key] for pod in workload.pods).most_common()]
                some = first(distinct, self._everything, 2)
                yield from (item(message, indent=4) for message in some)
                yield from rest(distinct, some, "messages", indent=4)
            yield from rest(workloads, shown, f"workloads with {reason}")
        yield item(f"`poolctl explain pod {self._plan.unplaced[0].pod}` says what would help.", style="dim")

    def kept(self) -> Blocks:
        if not self._plan.kept_nodes:
            return
        yield heading(f"Keep {counted(len(self._plan.kept_nodes), 'node')}")
        for reason, nodes in _grouped(self._plan.kept_nodes, lambda node: node.reason).items():
            yield item(f"{reason}: {counted(len(nodes), 'node')}{_saving(nodes)}", mark="=")
            alike = list(_grouped(nodes, lambda node: node.message).items())
            shown = first(alike, self._everything, 3)
            for message, members in shown:
                yield item(f"{self._listed([node.name for node in members])}: {message}", indent=4)
            yield from rest(nodes, [node for _, members in shown for node in members], "nodes", indent=4)

    def summary(self) -> Blocks:
        plan = self._plan
        yield heading("Summary")
        if plan.new_nodes or plan.remove_nodes:
            before, after = (
                sum(group.current for group in plan.node_groups),
                sum(group.target for group in plan.node_groups),
            )
            change = f"{before:,} -> {after:,} ({len(plan.new_nodes):,} to add, {len(plan.remove_nodes):,} to remove)"
        else:
            change = "no changes"
        yield item(change, mark="Nodes:")
        placed = len(self._leaving.get("", ()))
        pods = f"{placed:,} placed, {len(plan.unplaced):,} unplaced" if placed or plan.unplaced else "none are waiting"
        moved = len(plan.placements) - placed
        yield item(pods + (f", {moved:,} to move" if moved else ""), mark="Pods: ")
        mark = "Cost: "
        for line in _cost_lines(plan):
            yield item(line, mark=mark)
            mark = " " * len(mark)

    def _workloads(self, pod_keys: Iterable[str]) -> str:
        workloads = by_workload(self._pods[key] for key in pod_keys)
        shown = first(workloads, self._everything, 3)
        others = workloads[len(shown) :]
        pods = counted(sum(len(each.pods) for each in others), "pod")
        return ", ".join(map(str, shown)) + (f" and {len(others):,} more workloads ({pods})" if others else "")

    def _listed(self, names: Sequence[str]) -> str:
        return listed(names, None if self._everything else 3)


def _saving(nodes: Sequence[KeptNode]) -> str:
    savings = [node.saves_per_hour for node in nodes if node.saves_per_hour]
    return f", whose removal will save {hourly(sum(savings))}" if savings else ""


def _cost_lines(plan: Plan) -> Iterator[str]:
    cost = plan.cost
    before, after = cost.estimated_current_per_hour, cost.estimated_target_per_hour
    about = "an estimated " if cost.estimated else ""
    if not plan.node_groups:
        yield "no node is in a group; `poolctl cost` prices those that are in none"
    elif cost.estimated and not (before or after):
        yield "unknown, because nothing gives a price or a size for the machines"
    elif money(after - before) == money(0):
        yield f"{about}{hourly(before)}, unchanged"
    else:
        change = f"{money(after - before, signed=True)}/h, about {'+' if after > before else '-'}"
        yield f"{about}{hourly(before)} -> {hourly(after)} ({change}{monthly(abs(after - before))} a month)"
    if saving := cost.cooldown_saving_per_hour:
        yield f"{about}{hourly(saving)} less (about {monthly(saving)} a month) once the cool-downs have passed"
    yield from map(str, cost.prepaid)
    if cost.estimated:
        yield "some prices are unknown; `poolctl prices` fetches them, and --prices reads a table"
    if cost.added_per_hour:
        bound = cost.added_lower_bound_per_hour
        floor = f"; no choice of nodes could cost less than {hourly(bound)}" if bound else ""
        yield f"new nodes cost {hourly(cost.added_per_hour)}{floor}"
