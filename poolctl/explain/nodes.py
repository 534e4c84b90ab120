"""Why a node leaves, or everything that holds it, and what would lift each hold."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.explain.records import DueIn, Hold, NodeExplanation, Resident
from poolctl.explain.replan import Replan
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.model.evictions import must_move
from poolctl.model.frozen import Labels
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.times import format_time
from poolctl.planner.planning import recheck
from poolctl.planner.result import KeptNode, Plan
from poolctl.planner.scale_down.budgets import Budgets
from poolctl.planner.scale_down.candidates import Candidate, due_at, examine
from poolctl.planner.scale_down.causes import grounds_for
from poolctl.planner.scale_down.holds import Subject, holds_on
from poolctl.planner.scale_down.rollouts import Rollouts
from poolctl.planner.state.groups import Group
from poolctl.planner.state.planned_cluster import Role
from poolctl.planner.state.planning_state import PlanningState
from poolctl.snapshot.pod_facts import held_resources
from poolctl.status.survey import requested_on

_SAFE = f"annotate it {keys.SAFE_TO_EVICT}=true"
_CHANGES = {
    "BarePod": f"delete the pod, or {_SAFE}",
    "SystemPod": f"set evictSystemPods: true, give the pod a disruption budget, or {_SAFE}",
    "ToleratesDrain": f"have the pod tolerate only the taints that it needs, or {_SAFE} to let poolctl try",
    "PrefersApart": "drop the pod's preference, if its replicas may fail together",
    "EvictionBackoff": "wait, and find out from the node's Events what went wrong",
    "EvictionLimit": "wait",
    "EvictionPrice": "wait for some of its pods to end, or lower evictionPrice",
    "GangMember": f"let the gang finish, or label the node {keys.REMOVABLE[0]}=true",
    "GangRoom": "wait until the gang has started",
    "LoneReplica": "resume the Deployment, or wait for its rollout to end",
    "LocalStorage": f"list the volume in evictableLocalVolumes, or in the pod's {keys.SAFE_TO_EVICT_LOCAL_VOLUMES}",
    "PodOptedOut": "take that annotation off the pod, or let the pod finish",
    "NodeOptedOut": "take that key off the node",
    "DisruptionBudget": "loosen the budget, or add a ready replica",
    "MinSize": "lower that minSize",
    "ZoneBalance": "set zoneBalance: false for the pool",
    "Reservation": "lower the count of that capacity group",
    "Headroom": "lower the pool's headroom, or the size of that CapacityBuffer",
    "ScaleDownOff": "set the pool's scaleDown to empty, underused or replace",
    "NotEmpty": "set the pool's scaleDown to underused or replace",
    "ScalingDisabled": "set autoScalingEnabled: true for the pool",
    "Paused": "lift the pause with `poolctl resume`",
    "Cooldown": "wait, or lower scaleDownAfter",
    "DrainLimit": "wait, or raise maxConcurrentDrains",
    "NoRoom": "lower that pod's requests or loosen its rules, if it can do with less",
    "GroupError": "repair the group's provider",
}
_PURPOSES = {
    "WaitingPods": "waiting pods need it",
    "Reservation": "a reservation needs the room",
    "Headroom": "its pool's headroom needs the room",
    "MinSize": "its group or pool is below its minSize",
    "ScaleUpStep": "it fills its pool's minimumScaleUpStep",
    "Gang": "a gang needs it, with all of its other nodes",
    "Replacement": "it replaces nodes that leave",
    "OutageProbe": "it tests whether an outage is over",
}
# Holds that are a mark on an object, so that the cluster can be tried without them.
_MARKS = ("BarePod", "SystemPod", "LocalStorage", "ToleratesDrain", "PodOptedOut", "NodeOptedOut", "DisruptionBudget")
_OPT_OUTS = (*keys.UNREMOVABLE, keys.SCALE_DOWN_DISABLED, keys.DO_NOT_DISRUPT)


class NodeExplainer:
    """Knows the real nodes, and those that the plan names: new ones, ordered ones, and machines with no Node."""

    def __init__(self, state: ClusterState, config: Config, now: float, replan: Replan | None = None) -> None:
        """`replan` is of this state, if the caller has one."""
        self._cycle, self._plan = (replan or Replan(state, config, now)).after
        self._budgets = Budgets(self._cycle.planning)

    def names(self) -> list[str]:
        return sorted({*self._cycle.planning.trial.rows, *(each.name for each in self._plan.remove_nodes)})

    def explain(self, name: str) -> NodeExplanation:
        planning, plan = self._cycle.planning, self._plan
        removal = next((each for each in plan.remove_nodes if each.name == name), None)
        facts = NodeExplanation(
            node=name, outcome="Unmanaged", message="it is in no node group, so it is never removed"
        )
        if (row := planning.trial.rows.get(name)) is not None:
            facts = self._described(facts, row)
        if removal:
            return replace(
                facts,
                outcome="Removed",
                reason=removal.reason,
                message=removal.message,
                node_group=removal.node_group,
                waits_for=list(removal.waits_for),
            )
        assert row is not None
        role, group, _ = planning.cluster.info(row)
        if role is Role.ORDERED:
            return replace(facts, outcome="Ordered", message="it has been ordered, and has not registered yet")
        if new := next((each for each in plan.new_nodes if each.name == name), None):
            return replace(facts, outcome="Added", reason=new.reason, message=_PURPOSES[new.reason])
        kept = next((each for each in plan.kept_nodes if each.name == name), None)
        return self._kept(facts, row, group, kept) if group and kept else facts

    def holds(self, name: str) -> list[Hold]:
        """What holds a node that is kept.

        Holds that show only once these are lifted need another plan, and are left out.
        """
        row = self._cycle.planning.trial.rows[name]
        group = self._cycle.planning.cluster.info(row).group
        if group is None or row not in self._cycle.ledger.kept:
            return []
        return list(dict.fromkeys([*self._holds(row, group), *self._put_off(row)]))

    def _described(self, facts: NodeExplanation, row: int) -> NodeExplanation:
        planning = self._cycle.planning
        is_real = row < len(planning.cluster.nodes)
        node = planning.cluster.nodes[row] if is_real else planning.trial.nodes[row]
        _, group, pool = planning.cluster.info(row)
        return replace(
            facts,
            node_group=group.name if group else "",
            pool=pool or "",
            machine_type=node.machine_type,
            zone=node.zone,
            state=planning.cluster.states[row].value if is_real else "",
            allocatable=node.allocatable.to_quantities(),
            requested=requested_on(planning, row).to_quantities() if is_real else {},
            price_per_hour=group.price_of(node) if group else None,
            estimated_price_per_hour=group.estimate_of(node) or None
            if group and group.price_of(node) is None
            else None,
            rollouts=[
                DueIn(rollout.reason, each.message, each.state, rollout.left, rollout.next)
                for rollout in self._plan.rollouts
                for each in rollout.nodes
                if each.name == node.name
            ],
            pods=list(_residents(planning, self._plan, row)),
        )

    def _kept(self, facts: NodeExplanation, row: int, group: Group, kept: KeptNode) -> NodeExplanation:
        planning, budgets = self._cycle.planning, self._budgets
        holds, free = self._holds(row, group), None
        if all(hold.reason in _MARKS for hold in holds):
            unmarked = _unmarked(planning, row, budgets)
            after = recheck(unmarked, planning.config, planning.now, [kept.name]).get(kept.name)
            free = after is None
            holds += [_hold(Obstacle(after.reason, after.message))] if after else []
        holds += self._put_off(row)
        examined = examine(planning, budgets, row, group) if kept.reason == "Cooldown" else None
        holders = {hold.pod for hold in holds}
        return replace(
            facts,
            outcome="Kept",
            reason=kept.reason,
            message=kept.message,
            saves_per_hour=kept.saves_per_hour,
            leaves_at=format_time(due_at(planning, examined)) if isinstance(examined, Candidate) else None,
            holds=list(dict.fromkeys(holds)),
            free_without_holds=free,
            pods=[replace(each, role="Holds") if each.pod in holders else each for each in facts.pods],
        )

    def _holds(self, row: int, group: Group) -> list[Hold]:
        own = self._cycle.ledger.kept[row].why
        found = [] if own.reason in ("Leaving", "Booting") else list(self._obstacles(row, group, self._budgets))
        if not any((each.reason, each.message) == (own.reason, own.message) for each in found):
            found.insert(0, _with_its_pod(own, _by_key(self._cycle.planning.pods.on(row)), self._budgets))
        return list(map(_hold, found))

    def _put_off(self, row: int) -> list[Hold]:
        due = Rollouts.of(self._cycle.planning).due.get(row, {})
        return [_hold(each.put_off) for each in due.values() if each.put_off]

    def _obstacles(self, row: int, group: Group, budgets: Budgets) -> Iterator[Obstacle]:
        """The plan stops at the first; these are all that hold whatever room there is elsewhere."""
        planning = self._cycle.planning
        node, pods = planning.cluster.nodes[row], _by_key(planning.pods.on(row))
        yield from holds_on(Subject(planning, budgets, group, row), grounds_for(planning, row).waived)
        selected: dict[object, list[Pod]] = {}
        for pod in filter(must_move, pods):
            selected.setdefault(tuple(budgets.selecting(pod)), []).append(pod)
        for members in selected.values():
            cost = budgets.cost_of(members)
            if obstacle := cost if isinstance(cost, Obstacle) else budgets.refusal(cost):
                yield from (obstacle._replace(pod=pod.key) for pod in members)
        if node.ready and (obstacle := self._cycle.sizes.cannot_lose(group, node)):
            yield obstacle


def _with_its_pod(obstacle: Obstacle, pods: Sequence[Pod], budgets: Budgets) -> Obstacle:
    """Naming the first of the node's pods that it is about, and no pod that runs elsewhere."""

    def is_about(pod: Pod) -> bool:
        names = (f"{each.namespace}/{each.name}" for each in budgets.selecting(pod))
        return pod.key == obstacle.pod or (must_move(pod) and obstacle.budget in names)

    return obstacle._replace(pod=next((pod.key for pod in pods if is_about(pod)), ""))


def _hold(obstacle: Obstacle) -> Hold:
    reason, message, pod, budget, remedy = obstacle
    if pod and budget:
        message = f"{pod} is under a disruption budget: {message}"
    return Hold(reason, message, pod, remedy or _CHANGES.get(reason, ""))


def _by_key(pods: Sequence[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: pod.key)


def _residents(planning: PlanningState, plan: Plan, row: int) -> Iterator[Resident]:
    name, destinations = planning.trial.nodes[row].name, {each.pod: each.node for each in plan.placements}

    def role(pod: Pod) -> Literal["Deleting", "Daemon", "Trough", "Movable"]:
        if pod.deleting:
            return "Deleting"
        return "Daemon" if pod.stays_with_node else "Trough" if planning.classes.of(pod).trough else "Movable"

    for pod in _by_key(planning.pods.on(row)):
        yield Resident(pod.key, held_resources(pod).to_quantities(), role(pod), destinations.get(pod.key, ""))
    for pod in _by_key([pod for pod in planning.state.pods if destinations.get(pod.key) == name]):
        yield Resident(pod.key, held_resources(pod).to_quantities(), "Arriving")


def _unmarked(planning: PlanningState, row: int, budgets: Budgets) -> ClusterState:
    """The cluster with no opt-out on this node, its pods safe to evict, and their budgets gone."""

    def without_opt_outs(marks: Mapping[str, str]) -> Labels:
        return Labels((key, value) for key, value in marks.items() if key not in _OPT_OUTS)

    def evictable(pod: Pod) -> Pod:
        return replace(pod, annotations=Labels({**without_opt_outs(pod.annotations), keys.SAFE_TO_EVICT: "true"}))

    state, node = planning.state, planning.cluster.nodes[row]
    freed = replace(node, labels=without_opt_outs(node.labels), annotations=without_opt_outs(node.annotations))
    holding = {budget for pod in planning.pods.on(row) for budget in budgets.selecting(pod)}
    return replace(
        state,
        nodes=[freed if each.name == node.name else each for each in state.nodes],
        pods=[evictable(pod) if pod.node_name == node.name else pod for pod in state.pods],
        budgets=[each for each in state.budgets if each not in holding],
    )
