"""`run --dry-run`: plan beside another autoscaler, and write nothing."""

import time

import structlog
from msgspec.structs import replace

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.actuator.plans import Plans
from poolctl.actuator.store import read_memory
from poolctl.actuator.unneeded_timers import unneeded_nodes
from poolctl.config.schema import Config
from poolctl.controller.comparison import Comparison
from poolctl.kube.cache import ClusterCache
from poolctl.kube.client import KubeClient
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.times import format_time
from poolctl.planner.result import Plan
from poolctl.providers.provider_set import ProviderSet

log = structlog.get_logger()


class Shadow:
    def __init__(self, client: KubeClient, cache: ClusterCache, namespace: str) -> None:
        self._client, self._cache, self._namespace = client, cache, namespace
        self._plans = Plans(bound=True)
        self.comparison = Comparison()
        # Kept here instead of on the nodes, or no removal would ever come due.
        self._timers: dict[str, str] = {}
        self._said: set[tuple[str, str, str]] = set()
        self._warned: set[str] = set()

    def cycle(self, config: Config, providers: ProviderSet) -> Cycle:
        groups, memory = providers.read(), read_memory(self._client, self._namespace)
        version, state = self._cache.version, self._cache.state()
        state = replace(state, nodes=[self._timed(node) for node in state.nodes], groups=groups, memory=memory)
        observed = Observation(config, state, time.time())
        plan = self._plans.plan(observed, (version, self._timers))
        started = format_time(observed.now)
        self._timers = {name: self._timers.get(name, started) for name in unneeded_nodes(plan)}
        self._say(plan)
        cycle = Cycle(observed, plan)
        self.comparison.follow(cycle)
        return cycle

    def _timed(self, node: Node) -> Node:
        if node.name not in self._timers:
            return node
        return replace(node, annotations=Labels({keys.UNNEEDED_SINCE: self._timers[node.name], **node.annotations}))

    def _say(self, plan: Plan) -> None:
        """Log each intention and warning once, since nothing comes of it and the next cycle has it again."""
        intentions = {
            ("would remove a node", each.node_group, f"{each.name}: {each.reason}") for each in plan.remove_nodes
        }
        growing = {node.node_group for node in plan.new_nodes}
        intentions.update(
            ("would grow a group", each.name, f"from {each.current} to {each.target}")
            for each in plan.node_groups
            if each.name in growing
        )
        for event, group, detail in sorted(intentions - self._said):
            log.info(event, group=group, detail=detail)
        for warning in sorted(set(plan.warnings) - self._warned):
            log.warning(warning)
        self._said, self._warned = intentions, set(plan.warnings)
