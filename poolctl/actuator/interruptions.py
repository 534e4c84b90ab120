"""The drain of a node that the cloud is about to take. Unlike other drains it has a deadline, and is not undone.

A pod goes as soon as a Ready node has room for it, one of each workload at a time. Any other runs on until its last
call, which leaves it just its grace period. Evictions still go through the Eviction API, so a budget can refuse them.
"""

from collections.abc import Collection, Sequence

from poolctl.actuator.observation import Observation
from poolctl.actuator.pauses import removal_pause
from poolctl.actuator.successors import Workloads
from poolctl.config.policy import pool_policy
from poolctl.model.evictions import drain_began, in_eviction_order, is_released, workload_of
from poolctl.model.groups import Pause
from poolctl.model.node import Node
from poolctl.model.notices import Notice
from poolctl.model.pod import DEFAULT_GRACE_PERIOD, Pod
from poolctl.planner.result import Plan
from poolctl.snapshot.notices import notice_of

# For a step's delay, a refused eviction's retry, and the call that ends the machine before the cloud replaces it.
MARGIN = 15.0
# A pod that is made this soon after the taint may have been placed before the scheduler saw it.
_RACE = 2.0


def urgent_notice(node: Node, observed: Observation) -> Notice | None:
    notice = notice_of(node, observed.state.memory.notices, observed.now)
    return notice if notice and notice.urgent_from <= observed.now else None


def may_act(node: Node, observed: Observation, pauses: Sequence[Pause]) -> bool:
    """Only an operator's order to keep hands off stops such a drain, and then only for as long as it lasts."""
    if node.name not in observed.group_of:
        return False
    pool, group = observed.groups[observed.group_of[node.name]]
    enabled = pool_policy(observed.config, pool, observed.now).auto_scaling_enabled
    return enabled and not removal_pause(pauses, pool, group, node.zone)


def came_back(pod: Pod, node: Node) -> bool:
    """Whether the pod came after the drain began. It tolerates the taint or names its node, so it would come again."""
    began = drain_began(node)
    return began is not None and pod.created > began + _RACE


def is_last_call(pod: Pod, notice: Notice, now: float) -> bool:
    return now >= (notice.deadline or now) - pod.grace_period - MARGIN


def with_room(plan: Plan | None, observed: Observation) -> set[str]:
    """The keys of the pods that the plan moves to a node which is in service."""
    return {
        each.pod
        for each in (plan.placements if plan else ())
        if each.node in observed.nodes and (each.node not in observed.group_of or observed.is_open(each.node))
    }


def due_evictions(
    pods: Sequence[Pod], notices: dict[str, Notice], movable: Collection[str], observed: Observation
) -> list[Pod]:
    """`notices` is by node name. `movable` has the keys of the pods that have a place to go."""
    workloads, taken, due = Workloads(observed, set(map(workload_of, pods))), set[str](), []
    for pod in in_eviction_order(pods):
        name, node = workload_of(pod), observed.nodes[pod.node_name]
        if is_last_call(pod, notices[node.name], observed.now) or not (node.ready and (pod.ready or is_released(pod))):
            due.append(pod)
        elif pod.key in movable and name not in taken:
            taken.add(name)
            if all(each.ready or each.deleting for each in workloads.all(name)):
                due.append(pod)
    return due


def is_lost(node: Node, notice: Notice, now: float) -> bool:
    """Even where the machine is said to have gone already, its pods get the usual time to stop."""
    began = drain_began(node) or notice.at
    return notice.meaning.final and now >= max(notice.deadline or now, began + DEFAULT_GRACE_PERIOD + MARGIN)


def may_end(node: Node, notice: Notice, occupied: bool, observed: Observation) -> bool:
    """Ending the machine lowers its group's size. If the cloud ends it, the group starts another that nobody needs."""
    group = observed.group_of[node.name]
    status = observed.statuses.get(group)
    if status is None or status.no_removal or status.rolling or observed.is_ended(group, node.provider_id):
        return False
    if _is_being_replaced(group, observed):
        return False
    if notice.meaning.final:
        return not occupied or is_lost(node, notice, observed.now)
    return not (occupied or observed.state.stale)


def _is_being_replaced(group: str, observed: Observation) -> bool:
    """The cloud has started a machine beyond the group's size, and will end the old one itself.

    Ending it here would lower the size, and the cloud would end a second machine.
    """
    status = observed.statuses[group]
    return sum(each.state != "deleting" for each in status.machines or ()) > status.target_size
