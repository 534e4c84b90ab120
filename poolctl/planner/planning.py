"""The planner's entry points. They do no I/O, and the same input gives the same answer."""

from collections.abc import Collection

from msgspec.structs import replace

from poolctl.config.schema import Config
from poolctl.model import keys
from poolctl.model.cluster import ClusterState
from poolctl.planner.cycle import Cycle
from poolctl.planner.markets import avoiding_markets
from poolctl.planner.output.teams import team_accounts
from poolctl.planner.output.write_up import write_up
from poolctl.planner.result import KeptNode, Plan
from poolctl.predicates.registry import Registry
from poolctl.snapshot.pod_index import PodIndex


def plan(
    state: ClusterState,
    config: Config,
    now: float,
    *,
    bound: bool = True,
    registry: Registry | None = None,
    index: PodIndex | None = None,
) -> Plan:
    """What one cycle would do. Without `bound`, no time is spent on the lower bound, which then reads 0.

    A caller that plans again and again passes the same `index` each time. That saves time, and changes no plan.
    """
    cycle = Cycle(avoiding_markets(state, config, now, registry, index), config, now, registry, index)
    accounts = team_accounts(cycle.planning)
    cycle.decide(bound=bound)
    return write_up(cycle, accounts)


def recheck(
    state: ClusterState, config: Config, now: float, names: Collection[str], index: PodIndex | None = None
) -> dict[str, KeptNode]:
    """Those of the named nodes, whose drains have begun, that must stay after all."""
    wanted = set(names)
    nodes = [
        replace(node, taints=tuple(each for each in node.taints if each.key != keys.SCALING_DOWN[0]))
        if node.name in wanted
        else node
        for node in state.nodes
    ]
    # The limit on evictions decides which drains begin. Giving one up halfway would only add to them.
    memory = replace(state.memory, eviction_limits=())
    cycle = Cycle(replace(state, nodes=nodes, memory=memory), config, now, index=index)
    rows = {row: name for name in wanted if (row := cycle.planning.trial.rows.get(name)) is not None}
    return {
        rows[row]: KeptNode(name=rows[row], reason=why.reason, message=why.message)
        for row, why in cycle.recheck(sorted(rows)).items()
    }
