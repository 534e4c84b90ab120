"""Explanations for people: the answer first, then the evidence, then what would change it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from poolctl.explain.records import DueIn, ExistingNodes, GroupVerdict, NodeExplanation, PodExplanation, Resident
from poolctl.model.resources import CPU, MEMORY, PODS, Resources, format_amount
from poolctl.model.times import format_duration
from poolctl.report.layout import Blocks, first, heading, item, rest, table, text
from poolctl.report.text import amounts, counted, hourly, listed, monthly

POD_OUTCOMES = {
    "Placed": "gets a node",
    "Unplaced": "cannot be placed",
    "Stays": "stays where it is",
    "Moves": "moves",
    "Displaced": "loses its place",
    "Finished": "has finished",
    "Deleting": "is being deleted",
}
NODE_OUTCOMES = {
    "Kept": "stays",
    "Removed": "is removed",
    "Added": "is added",
    "Ordered": "is on order",
    "Unmanaged": "is not managed by poolctl",
}
ROLES = {
    "Holds": "holds the node",
    "Arriving": "is planned onto it",
    "Movable": "may be evicted",
    "Trough": "is a trough pod",
    "Deleting": "is being deleted",
    "Daemon": "belongs to the node",
}


def _answer(subject: str, reason: str, message: str) -> Blocks:
    yield text(f"{subject}: {reason}" if reason else subject, "bold")
    yield item(message)


def _facts(entries: Iterable[tuple[str, str]]) -> Blocks:
    shown = [(f"{name}:", value) for name, value in entries if value]
    width = max((len(name) for name, _ in shown), default=0)
    yield text("")
    yield from (item(value, mark=name.ljust(width)) for name, value in shown)


def pod_facts(pod: PodExplanation) -> Iterable[tuple[str, str]]:
    """Each with its label. Those that do not apply are empty."""
    return (
        ("Requests", amounts(pod.requests)),
        ("Waiting for", "" if pod.waited_seconds is None else format_duration(pod.waited_seconds)),
        ("Pools", ", ".join(pod.pools)),
        ("Capacity group", pod.capacity_group),
        ("Trough pod", "it borrows idle room and buys none" if pod.trough else ""),
    )


def pod_report(pod: PodExplanation, *, everything: bool = False) -> Blocks:
    yield from _answer(f"Pod {pod.pod} {POD_OUTCOMES[pod.outcome]}", pod.reason, pod.message)
    yield from _facts(pod_facts(pod))
    if pod.existing_nodes and pod.existing_nodes.total:
        yield from _existing(pod, pod.existing_nodes, everything)
    if pod.node_groups:
        yield from _groups(pod.node_groups, everything)
    if pod.changes:
        yield heading("Smallest change that would help")
        yield item(pod.changes[0], mark="->", style="green")
        yield from (item(change, mark="or") for change in pod.changes[1:])


def why_not_taken(pod: PodExplanation) -> str:
    """A clause on the room that existing nodes have for it."""
    if not pod.node:
        return ", but other pods go first"
    return ", but other pods or idle slots get that room" if pod.node_groups else ""


def _existing(pod: PodExplanation, nodes: ExistingNodes, everything: bool) -> Blocks:
    yield heading(f"Existing and ordered nodes ({nodes.total:,})")
    if fitting := nodes.fitting:
        names = listed(fitting, None if everything else 3)
        yield item(f"{len(fitting):,} could take it now{why_not_taken(pod)}: {names}", mark="+", style="green")
    for each in nodes.ruled_out:
        yield item(f"{each.count:,} {each.reason}", mark="x", style="yellow")
        yield item(f"{'closest is ' if each.count > 1 else ''}{each.closest}: {each.message}", indent=4)


def alike_groups(groups: Sequence[GroupVerdict]) -> list[list[GroupVerdict]]:
    """Groups with the same answer, such as one machine type in several zones, share an entry."""
    alike: dict[object, list[GroupVerdict]] = defaultdict(list)
    for group in groups:
        alike[group.chosen, tuple(group.causes), None if group.causes else group.price_per_hour].append(group)
    return list(alike.values())


def _groups(groups: Sequence[GroupVerdict], everything: bool) -> Blocks:
    shown = first(alike_groups(groups), everything)
    yield heading(f"Node groups ({len(groups):,})")
    for members in shown:
        group, names = members[0], listed([each.name for each in members], None if everything else 3)
        if group.causes:
            yield item(names, mark="x", style="yellow")
            yield from (item(cause.message, indent=4) for cause in group.causes)
        else:
            price = "" if group.price_per_hour is None else f", at {hourly(group.price_per_hour)} a node"
            yield item(f"{names}: {'chosen' if group.chosen else 'would suit it'}{price}", mark="+", style="green")
    yield from rest(groups, [each for members in shown for each in members], "node groups")


def node_facts(node: NodeExplanation) -> Iterable[tuple[str, str]]:
    price, about = node.price_per_hour, ""
    if price is None:
        price, about = node.estimated_price_per_hour, "an estimated "
    return (
        ("Node group", node.node_group),
        ("Pool", node.pool),
        ("Machine", " in ".join(filter(None, (node.machine_type, node.zone)))),
        ("State", node.state),
        ("Requested", "; ".join(_use(node))),
        ("Cost", "unknown" if price is None else f"{about}{hourly(price)}, about {monthly(price)} a month"),
        ("Will save", hourly(node.saves_per_hour) if node.saves_per_hour else ""),
        ("Leaves at", f"{node.leaves_at}, if it stays unneeded" if node.leaves_at else ""),
        ("Waits for", ", ".join(node.waits_for)),
        *((each.reason, _in_rollout(each)) for each in node.rollouts),
    )


def node_report(node: NodeExplanation, *, everything: bool = False) -> Blocks:
    yield from _answer(f"Node {node.node} {NODE_OUTCOMES[node.outcome]}", node.reason, node.message)
    yield from _facts(node_facts(node))
    yield from _holds(node, everything)
    if node.pods:
        pods = by_role(node.pods)
        shown = first(pods, everything)
        yield heading(counted(len(pods), "pod"))
        yield table(
            ("POD", "REQUESTS", "ROLE"),
            (
                (each.pod, amounts(each.requests), f"moves to {each.moves_to}" if each.moves_to else ROLES[each.role])
                for each in shown
            ),
        )
        yield from rest(pods, shown, "pods")


def by_role(pods: Iterable[Resident]) -> list[Resident]:
    return sorted(pods, key=lambda each: list(ROLES).index(each.role))


def _in_rollout(due: DueIn) -> str:
    following = f", and {due.next} is next" if due.next else ""
    return f"{due.message}. Its pool's rollout has {counted(due.left, 'node')} left{following}."


def _use(node: NodeExplanation) -> Iterator[str]:
    used, offered = Resources.from_sums(node.requested), Resources.from_sums(node.allocatable)
    for name in (CPU, MEMORY, *sorted(used.keys() - {CPU, MEMORY, PODS}), PODS) if node.requested else ():
        yield f"{format_amount(name, used[name])} of {format_amount(name, offered[name])} {name}"


def _holds(node: NodeExplanation, everything: bool) -> Blocks:
    if not node.holds:
        return
    shown = first(node.holds, everything)
    yield heading("What holds it, and the change that would help")
    for hold, after in zip(shown, [*shown[1:], None], strict=True):
        yield item(f"{hold.reason}: {hold.message}", mark="=", style="yellow")
        if hold.change and (after is None or after.change != hold.change):
            yield item(hold.change, mark="->", indent=4)
    yield from rest(node.holds, shown, "holds")
    if node.free_without_holds:
        yield item("Nothing else holds it: its pods would fit on other nodes.")
