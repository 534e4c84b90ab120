"""Avoiding the spot markets that keep interrupting. It is a preference, so it never leaves a pod without a node."""

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model.cluster import ClusterState
from poolctl.planner.cycle import Cycle
from poolctl.predicates.registry import Registry
from poolctl.snapshot.pod_index import PodIndex


def avoiding_markets(
    state: ClusterState, config: Config, now: float, registry: Registry | None = None, index: PodIndex | None = None
) -> ClusterState:
    """The state to plan on: with those markets closed, unless more would be left unmet that way."""
    if not state.memory.avoided_markets:
        return state

    def unmet(given: ClusterState) -> int:
        cycle = Cycle(given, config, now, registry, index)
        cycle.grow()
        return _unmet(cycle)

    closed = _with_markets_closed(state)
    without = unmet(closed)
    return state if without and unmet(state) < without else closed


def _with_markets_closed(state: ClusterState) -> ClusterState:
    """An avoided market is a whole group or, if its name has a slash, some of a group's offerings."""
    memory = state.memory
    groups = tuple(each for each in memory.avoided_markets if "/" not in each.name)
    offerings = tuple(each for each in memory.avoided_markets if "/" in each.name)
    closed = replace(
        memory, group_backoffs=memory.group_backoffs + groups, offering_backoffs=memory.offering_backoffs + offerings
    )
    return replace(state, memory=closed)


def _unmet(cycle: Cycle) -> int:
    """The pods, slots and nodes under a minSize that the cycle has left without."""
    groups, sizes = cycle.planning.groups, cycle.sizes
    return (
        sum(each.missing for each in (*cycle.waiting.buyers, *cycle.moves, *cycle.slots.required))
        + sum(each.gang.needed for each in cycle.waiting.gangs if not each.is_whole)
        + sum(max(0, group.min_size - sizes.of_group(group)) for group in groups.values())
        + sum(max(0, policy.min_size - sizes.of_pool(pool)) for pool, policy in groups.policies.items())
    )
