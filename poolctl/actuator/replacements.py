"""Giving up on a replacement whose successors are not coming."""

from poolctl.actuator.drain_backoffs import FIRST_WAIT_AFTER_UNDO, spare_workload
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Ledger, back_off
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.model.evictions import must_move, workload_of
from poolctl.planner.result import Plan

# Each try buys machines, so one that keeps failing is repeated only a few times a day.
_LONGEST_WAIT = 6 * 3600.0


def review_replacements(ledger: Ledger, observed: Observation, plan: Plan, journal: Journal) -> None:
    """Keep in `ledger.replacing` only the nodes that the plan still means to replace."""
    if not ledger.replacing or observed.state.stale:
        return
    under_way = {kept.name for kept in plan.kept_nodes if kept.reason == "AwaitingReplacement"} | plan.notes.unneeded
    under_way.update(removal.name for removal in plan.remove_nodes if not removal.waits_for)
    mispredicted = {kept.name: kept.message for kept in plan.kept_nodes if kept.reason == "ArrivalOrder"}
    for name, since in list(ledger.replacing.items()):
        node = observed.nodes.get(name)
        if node is None or is_leaving(node):
            del ledger.replacing[name]
        elif name not in under_way or observed.now > since + observed.config.settings.provision_timeout:
            del ledger.replacing[name]
            message = "its replacement was given up: the new nodes failed, came too late or were needed for other pods"
            back_off(ledger.drain_backoffs, name, observed.now, FIRST_WAIT_AFTER_UNDO, message, _LONGEST_WAIT)
            journal.record(Action.DRAIN_UNDONE, observed.group_of.get(name, ""), message, node)
            # The successors came and will not do. The same ones would be bought again, whichever node the pods are on.
            # In a rollout they serve the next node, and this one's own back-off bounds the tries.
            for pod in observed.state.pods if name in mispredicted and name not in ledger.successions else ():
                if pod.node_name == name and pod.owner and must_move(pod):
                    spare_workload(
                        ledger, workload_of(pod), f"a replacement failed: {mispredicted[name]}", observed.now
                    )
