"""The controller's drains, replayed: taint, wait, recheck, evict, and end the machine once it is empty."""

from collections import Counter
from collections.abc import Callable

from poolctl.actuator.drains import FIRST_WAIT_AFTER_UNDO, SETTLE
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Ledger, back_off, is_backed_off
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.config.policy import pool_policy
from poolctl.model import keys
from poolctl.model.evictions import in_eviction_order
from poolctl.model.taints import Taint
from poolctl.model.times import format_duration
from poolctl.planner import planning
from poolctl.planner.result import Plan, Removal
from poolctl.simulation.clock import Clock
from poolctl.simulation.cloud import Cloud
from poolctl.simulation.cluster import Cluster


class Drains:
    def __init__(
        self,
        clock: Clock,
        cluster: Cluster,
        cloud: Cloud,
        ledger: Ledger,
        journal: Journal,
        observe: Callable[[], Observation],
    ) -> None:
        self._clock, self._cluster, self._cloud = clock, cluster, cloud
        self._ledger, self._journal, self._observe = ledger, journal, observe
        self._emptying: dict[str, Removal] = {}
        self.removed: Counter[str] = Counter()  # by reason

    def start(self, view: Observation, plan: Plan) -> None:
        chosen = [
            each
            for each in plan.remove_nodes
            if not (each.waits_for or is_leaving(view.nodes[each.name]))
            and not is_backed_off(self._ledger.drain_backoffs, each.name, view.now)
        ]
        for each in chosen:
            self._cluster.taint(each.name, Taint(keys.SCALING_DOWN[0], str(int(view.now))))
            self._journal.record(
                Action.DRAIN_STARTED, each.node_group, f"draining it: {each.message}", view.nodes[each.name]
            )
        if chosen:
            self._clock.after(SETTLE, lambda: self._evict(chosen))

    def end_empty(self) -> None:
        for name in [name for name in self._emptying if not self._cluster.residents[name]]:
            removal = self._emptying.pop(name)
            self._journal.record(Action.REMOVED, removal.node_group, f"ended {name}", self._cluster.nodes[name])
            self.removed[removal.reason] += 1
            self._cloud.end(name)

    def _evict(self, removals: list[Removal]) -> None:
        view, pods = self._observe(), []
        staying = planning.recheck(view.state, view.config, view.now, [each.name for each in removals])
        for each in removals:
            if kept := staying.get(each.name):
                self._undo(each, f"it is needed after all: {kept.message}")
                continue
            self._emptying[each.name] = each
            pods += [pod for pod in self._cluster.residents[each.name].values() if not pod.deleting]
            self._give_up_after(each, pool_policy(view.config, view.groups[each.node_group][0], view.now).drain_timeout)
        for pod in in_eviction_order(pods):
            group = view.group_of[pod.node_name]
            self._journal.record(Action.EVICTED, group, f"evicted {pod.key}", view.nodes[pod.node_name])
            self._cluster.evict(pod.key, "Drain")

    def _give_up_after(self, removal: Removal, timeout: float) -> None:
        def give_up() -> None:
            if self._emptying.get(removal.name) is removal and self._cluster.residents[removal.name]:
                del self._emptying[removal.name]
                self._undo(removal, f"it did not finish within {format_duration(timeout)}")

        self._clock.after(timeout, give_up)

    def _undo(self, removal: Removal, cause: str) -> None:
        name = removal.name
        back_off(self._ledger.drain_backoffs, name, self._clock.now, FIRST_WAIT_AFTER_UNDO, cause)
        self._cluster.untaint(name, keys.SCALING_DOWN[0])
        self._cluster.set_timer(name, running=False)
        self._journal.record(Action.DRAIN_UNDONE, removal.node_group, f"keeping it: {cause}", self._cluster.nodes[name])
