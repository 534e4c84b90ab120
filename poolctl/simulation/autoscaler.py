"""The controller's cycle, replayed. The planner and the bookkeeping are the controller's own; only the I/O is not."""

import math
from collections import Counter, defaultdict

from msgspec.structs import replace

from poolctl.actuator.deliveries import Deliveries
from poolctl.actuator.growth import FIRST_WAIT_AFTER_SHORTAGE
from poolctl.actuator.journal import Action
from poolctl.actuator.ledger import Ledger, back_off, is_backed_off
from poolctl.actuator.observation import Observation, is_held, is_leaving
from poolctl.actuator.orders import match_orders, note_known_nodes
from poolctl.actuator.replacements import review_replacements
from poolctl.actuator.unneeded_timers import unneeded_nodes
from poolctl.config.schema import Config
from poolctl.model import keys
from poolctl.model.groups import Order
from poolctl.model.times import format_duration
from poolctl.planner import planning
from poolctl.planner.result import NewNode, Plan
from poolctl.simulation.clock import Clock
from poolctl.simulation.cloud import Cloud
from poolctl.simulation.cluster import Cluster
from poolctl.simulation.decisions import Decisions
from poolctl.simulation.drains import Drains

# A held node gets a cycle of its own, this long after it registers.
_STEERING_TIME = 1.0


class Autoscaler:
    def __init__(self, config: Config, clock: Clock, cluster: Cluster, cloud: Cloud, *, skipping: bool) -> None:
        """Without `skipping` it plans in every cycle, which must come to the same."""
        self._config, self._clock, self._cluster, self._cloud, self._skipping = config, clock, cluster, cloud, skipping
        self._ledger = Ledger()
        self.decisions = Decisions(clock)
        self._deliveries = Deliveries(self.decisions)
        self.drains = Drains(clock, cluster, cloud, self._ledger, self.decisions, self._observe)
        self._steered = any(group.steered for _, group in config.node_groups)
        self._origin, self._last_cycle = clock.now, -math.inf
        self._release_at = math.inf
        self._latest: tuple[object, Plan] | None = None
        self.plans = 0

    def next_cycle(self) -> float:
        """When the next cycle that could change anything is due. Ask after every change."""
        now, ledger, settings = self._clock.now, self._ledger, self._config.settings
        if self._steered and self._release_at == math.inf and any(map(is_held, self._cluster.nodes.values())):
            self._release_at = now + _STEERING_TIME
        due = now
        if (
            self._skipping
            and self._latest
            and self._latest[0] == self._inputs()
            and not any(o.node for o in ledger.orders)
        ):
            timeouts = (
                at + settings.provision_timeout for at in (*ledger.replacing.values(), *(o.at for o in ledger.orders))
            )
            due = max(now, min((self._latest[1].valid_until, *timeouts)))
        if due < math.inf:
            ticks = math.ceil((due - self._origin) / settings.interval - 1e-6)
            due = self._origin + ticks * settings.interval
            due = due if due > self._last_cycle else self._origin + (ticks + 1) * settings.interval
        return max(now, min(due, self._release_at))

    def cycle(self) -> None:
        ledger, self._last_cycle = self._ledger, self._clock.now
        ledger.forgive(self._clock.now)
        view = self._reconciled()
        if self._cancel_failed(view):
            view = self._reconciled()
        view, plan = self._plan(view)
        steered = {order.node for order in ledger.orders if order.pattern}
        if self._deliveries.review(ledger, view, plan):
            view, plan = self._plan(view)
        review_replacements(ledger, view, plan, self.decisions)
        self._buy(view, plan)
        self.drains.start(view, plan)
        self._keep_timers(plan)
        if view.now >= self._release_at:
            self._release(view, plan, steered)

    def _observe(self) -> Observation:
        now = self._clock.now
        state = replace(self._cluster.state(), groups=self._cloud.statuses(), memory=self._ledger.memory((), now))
        return Observation(self._config, state, now)

    def _reconciled(self) -> Observation:
        view = self._observe()
        match_orders(self._ledger, view)
        return view

    def _inputs(self) -> object:
        memory = self._ledger.memory((), self._clock.now)
        if not self._cluster.waiting:
            # An order that has its node says only which waiting pods go there.
            memory = replace(memory, orders=tuple(order for order in memory.orders if not order.node))
        return self._cluster.version, self._cloud.version, memory

    def _plan(self, view: Observation) -> tuple[Observation, Plan]:
        view, inputs, latest = view.with_memory(self._ledger.memory((), view.now)), self._inputs(), self._latest
        if not (self._skipping and latest and latest[0] == inputs and view.now < latest[1].valid_until):
            latest = self._latest = inputs, planning.plan(view.state, self._config, view.now, bound=False)
            self.plans += 1
            reasons = {each.pod: (each.reason, each.message) for each in latest[1].unplaced}
            for key, replica in self._cluster.waiting.items():
                replica.why_waiting = reasons.get(key)
        return view, latest[1]

    def _cancel_failed(self, view: Observation) -> bool:
        ledger, timeout = self._ledger, self._config.settings.provision_timeout
        late = Counter(order.group for order in ledger.orders if not order.node and view.now >= order.at + timeout)
        failed = [status for status in view.state.groups if status.out_of_stock or late[status.name]]
        for status in failed:
            group = status.name
            if not is_backed_off(ledger.group_backoffs, group, view.now):
                cause = (
                    status.out_of_stock or f"{late[group]} machines did not register within {format_duration(timeout)}"
                )
                back_off(ledger.group_backoffs, group, view.now, FIRST_WAIT_AFTER_SHORTAGE, cause)
                self.decisions.record(Action.ORDER_FAILED, group, cause)
            cancelled = self._cloud.cancel(group, late[group])
            if not status.out_of_stock:
                for order in [order for order in ledger.orders if order.group == group and not order.node][:cancelled]:
                    ledger.orders.remove(order)
        return bool(failed)

    def _buy(self, view: Observation, plan: Plan) -> None:
        if not plan.new_nodes:
            return
        ledger = self._ledger
        wanted: dict[str, list[NewNode]] = defaultdict(list)
        for node in plan.new_nodes:
            if not node.deferred:
                wanted[node.node_group].append(node)
        for group, nodes in wanted.items():
            ledger.orders += [Order(group, view.now, node.pattern, surge=plan.surge) for node in nodes]
            self._cloud.grow(group, len(nodes))
            reasons = ", ".join(f"{count} for {why}" for why, count in Counter(node.reason for node in nodes).items())
            self.decisions.record(Action.ORDERED, group, f"ordered {reasons}")
        note_known_nodes(ledger, view)
        for removal in plan.remove_nodes:
            if removal.waits_for:
                ledger.replacing.setdefault(removal.name, view.now)

    def _keep_timers(self, plan: Plan) -> None:
        unneeded = unneeded_nodes(plan)
        for node in list(self._cluster.nodes.values()):
            if (node.name in unneeded) != (keys.UNNEEDED_SINCE in node.annotations) and not is_leaving(node):
                self._cluster.set_timer(node.name, running=node.name in unneeded)

    def _release(self, view: Observation, plan: Plan, steered: set[str]) -> None:
        held = {node.name for node in view.state.nodes if is_held(node)}
        for each in plan.placements:
            if each.node in held and each.node in steered and each.pod in self._cluster.waiting:
                self._cluster.nominate(each.pod, each.node)
        for name in sorted(held):
            self._cluster.untaint(name, keys.HOLD)
        self._release_at = math.inf
