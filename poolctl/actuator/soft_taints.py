"""The PreferNoSchedule taints that have the scheduler, too, prefer the nodes that will last."""

from poolctl.actuator.interfaces import WRITE_BUDGET, Environment
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.model.evictions import NEXT_TO_LEAVE_TAINT, OUTGOING_TAINT
from poolctl.model.node import Node
from poolctl.planner.result import Plan


def keep_soft_taints(env: Environment, observed: Observation, plan: Plan) -> None:
    """Call it before any drain starts."""
    if observed.state.stale:
        return
    wanted = dict.fromkeys(plan.notes.next_to_leave, NEXT_TO_LEAVE_TAINT) | dict.fromkeys(
        plan.notes.outgoing, OUTGOING_TAINT
    )
    ours = (NEXT_TO_LEAVE_TAINT.key, OUTGOING_TAINT.key)

    def is_wrong(node: Node) -> bool:
        taint = wanted.get(node.name)
        return {each.key for each in node.taints if each.key in ours} != ({taint.key} if taint else set())

    def mark(node: Node) -> None:
        taint = wanted.get(node.name)
        env.cluster.edit_node(node, add=taint, drop=tuple(key for key in ours if not taint or key != taint.key))

    nodes = map(observed.nodes.__getitem__, observed.group_of)
    wrong = [node for node in nodes if (node.taints or node.name in wanted) and is_wrong(node) and not is_leaving(node)]
    env.workers.write_each(mark, wrong, budget=WRITE_BUDGET)
