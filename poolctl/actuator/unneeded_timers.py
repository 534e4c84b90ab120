"""The unneeded-since annotation, which keeps a node's cool-down through restarts."""

from poolctl.actuator.interfaces import WRITE_BUDGET, Environment
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.times import format_time, parse_time
from poolctl.planner.result import Plan


def unneeded_nodes(plan: Plan) -> set[str]:
    return plan.notes.unneeded | {removal.name for removal in plan.remove_nodes}


def keep_timers(env: Environment, observed: Observation, plan: Plan) -> None:
    """Start the timer of each unneeded node, and stop all others."""
    unneeded = unneeded_nodes(plan)
    changes: list[tuple[Node, str | None]] = []
    for name, group in observed.group_of.items():
        node = observed.nodes[name]
        if group not in observed.statuses or is_leaving(node):
            continue
        if name not in unneeded and keys.UNNEEDED_SINCE in node.annotations:
            changes.append((node, None))
        elif name in unneeded and not _has_timer(node, observed.now):
            changes.append((node, format_time(observed.now)))
    # Stopping comes first: a timer left running could remove a node early.
    changes.sort(key=lambda change: change[1] is not None)
    env.workers.write_each(
        lambda change: env.cluster.mark_node(change[0], annotations={keys.UNNEEDED_SINCE: change[1]}),
        changes,
        budget=WRITE_BUDGET,
    )


def _has_timer(node: Node, now: float) -> bool:
    try:
        return parse_time(node.annotations[keys.UNNEEDED_SINCE]) <= now + 60
    except (KeyError, ValueError):
        return False
