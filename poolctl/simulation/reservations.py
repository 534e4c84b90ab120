"""The reserved slots that a member could not have at this moment."""

from msgspec.structs import replace

from poolctl.actuator.observation import is_held
from poolctl.config.schema import Config
from poolctl.model.groups import ControllerState, GroupStatus, Pause
from poolctl.planner import planning
from poolctl.simulation.cluster import Cluster

# Paused, and with no machine on its way, the planner counts only the room that is there now.
_PAUSED = ControllerState(pauses=(Pause(),))


def missing_slots(cluster: Cluster, config: Config, now: float) -> dict[str, int]:
    """By capacity group."""
    if not (config.capacity_groups or cluster.declared.team_reservations):
        return {}
    state = replace(
        cluster.declared,
        pods=[pod for pod in cluster.pods.values() if pod.node_name],
        nodes=[node for node in cluster.nodes.values() if not is_held(node)],
        groups=[GroupStatus(group.name) for _, group in config.node_groups],
        memory=_PAUSED,
    )
    return {each.name: each.missing_slots for each in planning.plan(state, config, now, bound=False).capacity_groups}
