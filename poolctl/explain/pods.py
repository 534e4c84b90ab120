"""Where a pod goes, or what rules out each node and node group."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.explain.pod_changes import changes_for, shortage
from poolctl.explain.records import Cause, ExistingNodes, GroupVerdict, PodExplanation, RuledOut
from poolctl.explain.replan import Replan
from poolctl.model.cluster import ClusterState
from poolctl.model.pod import Pod
from poolctl.model.resources import PODS, format_amount
from poolctl.planner.cycle import Cycle
from poolctl.planner.result import Plan, Unplaced
from poolctl.planner.scale_up.choices import needs_of
from poolctl.planner.scale_up.landing import suits_every_zone
from poolctl.planner.scale_up.refusals import Verdict, trying_new_nodes
from poolctl.planner.state.groups import Choice, Group
from poolctl.planner.state.planned_cluster import PlannedCluster, Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.predicates.base import Reason
from poolctl.predicates.filters.resources import InsufficientResource
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.pod_facts import held_resources

_ROOM = {
    Role.READY: "which has room for it",
    Role.BOOTING: "which is booting",
    Role.ORDERED: "a machine that is already on order",
}


def explain_pod(state: ClusterState, config: Config, now: float, pod: Pod) -> PodExplanation:
    return explain_pod_in(Replan(state, config, now), pod)


def explain_pod_in(replan: Replan, pod: Pod) -> PodExplanation:
    existing = None
    if pod.waiting and _is_compared(replan.before, pod):
        cluster = replan.before.planning.cluster
        existing = _existing_nodes(cluster, cluster.classes.of(pod))
    cycle, plan = replan.after
    planning, now, compared = cycle.planning, replan.now, existing is not None
    pod_class = planning.classes.of(pod)
    facts = PodExplanation(
        pod=pod.key,
        outcome="Deleting",
        message="it is being deleted, so it needs no node",
        current_node=pod.node_name,
        requests=held_resources(pod).to_quantities(),
        pools=list(pod.pools),
        capacity_group=pod_class.capacity_group or pod.capacity_group,
        trough=pod_class.trough,
    )
    if pod.finished:
        return replace(facts, outcome="Finished", message=f"it has finished ({pod.phase}), so it holds no room")
    if pod.deleting:
        return facts
    node = next((each.node for each in plan.placements if each.pod == pod.key), "")
    if pod.node_name:
        return _bound(facts, pod, plan, node)

    facts = replace(facts, waited_seconds=max(0.0, now - pod.created) if pod.created else None, existing_nodes=existing)
    with trying_new_nodes(planning, cycle.sizes) as refusals:
        row = planning.trial.rows.get(node)
        if row is not None:  # its own place must not count against it
            planning.trial.add(pod_class, row, -1)
        verdicts = refusals.verdicts(pod_class) if compared else []
        info = None if row is None else planning.cluster.info(row)
        if compared and (info is None or info.role is Role.NEW):
            facts = replace(facts, node_groups=_groups(planning, pod, verdicts, info.group if info else None))
        if info is None:
            refusal = next(each for each in plan.unplaced if each.pod == pod.key)
            changes = changes_for(cycle, pod, refusal, verdicts)
            return replace(facts, outcome="Unplaced", reason=refusal.reason, message=refusal.message, changes=changes)
    if info.role is Role.NEW and info.group:
        why = f"a new node in the group {info.group.name}"
    else:
        why = "to which it is nominated" if node == pod.nominated_node else _ROOM.get(info.role, "")
    if (
        row is not None
        and (choice := planning.cluster.expected_as(row))
        and (choice.group.spec.choose or needs_of(planning.cluster, choice.group, [pod_class]))
    ):
        why += _what_is_expected(cycle, row, choice)
    return replace(facts, outcome="Placed", node=node, message=f"it goes to {node}, {why}")


def what_would_help(replan: Replan, pod: Pod, refusal: Unplaced) -> list[str]:
    """The `changes` of an unplaced pod's explanation, without the work of the rest."""
    cycle = replan.after.cycle
    with trying_new_nodes(cycle.planning, cycle.sizes) as refusals:
        verdicts = refusals.verdicts(cycle.planning.classes.of(pod)) if _is_compared(cycle, pod) else []
        return changes_for(cycle, pod, refusal, verdicts)


def _is_compared(cycle: Cycle, pod: Pod) -> bool:
    """Whether nodes and node groups could make a difference to this waiting pod."""
    pinned = pod.stays_with_node or any(pod is each.pods[0] for each in cycle.waiting.nominated)
    return not pinned and not cycle.planning.fit.own_fault(cycle.planning.classes.of(pod))


def _what_is_expected(cycle: Cycle, row: int, choice: Choice) -> str:
    order = cycle.planning.orders.by_row.get(row)
    if choice.group.spec.choose or (order.named if order else choice.sure):
        return f", which is launched as {choice.key}"
    if suits_every_zone(cycle.planning.cluster, row, [each for each in cycle.waiting.all if row in each.rows]):
        return ", in whichever zone the cloud picks"
    used = {row for demand in (*cycle.waiting.all, *cycle.moves) for row in demand.rows}
    first = sum(each.group is choice.group and each.row < row and each.row not in used for each in cycle.sizes.bought)
    how = "it fills the emptiest zone" if not choice.key.machine_type else "nothing says which type it picks"
    others = f"; {first} more are bought for the zones that it fills first, and given back afterwards" if first else ""
    return f", if the cloud launches {choice.key} ({how}{others}). If that does not help, another is bought"


def _bound(facts: PodExplanation, pod: Pod, plan: Plan, destination: str) -> PodExplanation:
    home = pod.node_name
    removal = next((each for each in plan.remove_nodes if each.name == home), None)
    if removal and destination:
        message = f"its node {home} is removed ({removal.message}), and it moves to {destination}"
        return replace(facts, outcome="Moves", reason=removal.reason, message=message, node=destination)
    if removal:
        fate = "it ends with its node" if pod.stays_with_node else "no other node has idle room for it"
        message = f"its node {home} is removed ({removal.message}), and {fate}"
        return replace(facts, outcome="Displaced", reason=removal.reason, message=message)
    if pod.key in plan.displaced:
        message = f"it is a trough pod, and pods that may preempt it need its room on {home}"
        return replace(facts, outcome="Displaced", reason="Trough", message=message)
    kept = next((each for each in plan.kept_nodes if each.name == home), None)
    message = f"it runs on {home}" + (f", which is kept: {kept.message}" if kept else ", which poolctl does not manage")
    return replace(facts, outcome="Stays", reason=kept.reason if kept else "", message=message, node=home)


def _existing_nodes(cluster: PlannedCluster, pod: PodClass) -> ExistingNodes:
    fitting = []
    refused: dict[tuple[str, str], list[tuple[int, float, str, str]]] = defaultdict(list)
    for row, node in enumerate(cluster.trial.nodes):
        role, _, pool = cluster.info(row)
        if role is Role.CLOSED:
            state = "is on its way out" if cluster.states[row].on_the_way_out else "is not Ready"
            refused["NodeUnavailable", state].append((0, 0, node.name, f"the node {state}"))
        elif pod.pools and pool not in pod.pools:
            message = f"may use only {', '.join(pod.pools)}; the node is in {f'pool {pool}' if pool else 'no pool'}"
            refused["OtherPool", ""].append((0, 0, node.name, message))
        elif reasons := cluster.fit.reasons(pod, row):
            short = [each for each in reasons if isinstance(each, InsufficientResource)]
            worst = max(short, key=shortage) if len(short) == len(reasons) else reasons[0]
            lacking = worst.resource if isinstance(worst, InsufficientResource) else ""
            refused[worst.code, lacking].append((len(reasons), shortage(worst), node.name, str(worst)))
        else:
            fitting.append(node.name)
    ruled_out = [RuledOut(reason, len(nodes), *min(nodes)[2:]) for (reason, _), nodes in sorted(refused.items())]
    return ExistingNodes(len(cluster.trial), fitting, sorted(ruled_out, key=lambda each: -each.count))


def _groups(planning: PlanningState, pod: Pod, verdicts: list[Verdict], chosen: Group | None) -> list[GroupVerdict]:
    """The chosen one first, then those that come closest."""
    by_group = {each.group: each for each in verdicts}

    def causes(group: Group) -> Iterator[Cause]:
        if group not in by_group:
            yield Cause("OtherPool", f"only its primary pool, {pod.pools[0]}, grows for it")
        elif group is not chosen:
            verdict = by_group[group]
            if not verdict.obstacle or verdict.obstacle.reason != "UnknownMachine":
                yield from (Cause(each.code, _on_new_node(each, verdict.choice)) for each in verdict.reasons)
            if verdict.obstacle:
                yield Cause(verdict.obstacle.reason, verdict.obstacle.message)
            elif not (verdict.reasons or verdict.choice.sure):
                yield Cause("CloudPicks", f"it needs {verdict.choice.key}, and the cloud may pick otherwise")

    found = [
        GroupVerdict(
            name=group.name,
            pool=group.pool.name,
            machine_type=group.machine_types_shown,
            zone=group.zones_shown,
            price_per_hour=group.price,
            chosen=group is chosen,
            causes=list(causes(group)),
        )
        for group in planning.groups.values()
    ]
    growing = {each.group.name for each in verdicts}
    return sorted(found, key=lambda each: (not each.chosen, each.name not in growing, len(each.causes), each.name))


def _on_new_node(reason: Reason, choice: Choice) -> str:
    if not isinstance(reason, InsufficientResource) or reason.resource == PODS:
        return str(reason)
    name, machine = (
        reason.resource,
        choice.template.machine_type or ("its smallest machine type" if choice.group.machine_types else "its machine"),
    )
    needs, has, left = (
        format_amount(name, max(0, amount))
        for amount in (reason.requested, reason.capacity, reason.capacity - reason.used)
    )
    after = f", and {left} after its daemons" if reason.used else ""
    return f"needs {needs} {name}; {machine} has {has if reason.capacity else 'none'}{after}"
