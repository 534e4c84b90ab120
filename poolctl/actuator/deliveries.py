"""Orders whose node has registered: closing them, and noticing when a purchase did its pods no good."""

from collections import defaultdict

from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Ledger, back_off, is_backed_off
from poolctl.actuator.observation import Observation, is_leaving
from poolctl.model.groups import Order
from poolctl.model.pod import Pod
from poolctl.model.times import format_duration
from poolctl.planner.result import Plan

# How long the scheduler gets to use a new node, counted from when it last bound a pod that was bought for.
PATIENCE = 30.0
LONGEST_PATIENCE = 300.0
FIRST_WAIT = 120.0
FIRST_WAIT_AFTER_BAD_BOOT = 60.0


class Deliveries:
    """A purchase was futile if its node stands empty while the pods that it was bought for still wait.

    Pods that lost their node to other pods, as is normal in an unsteered surge, leave it occupied and are topped up.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open_since: dict[str, float] = {}
        self._awaited: set[str] = set()
        self._last_progress = 0.0

    def review(self, ledger: Ledger, view: Observation, plan: Plan) -> bool:
        """Drop the orders that are served. Returns whether anything was backed off, which outdates the plan."""
        delivered = [order for order in ledger.orders if order.node in view.group_of]
        if not delivered or view.state.stale:
            return False
        self._open_since = {
            order.node: self._open_since.get(order.node, view.now) for order in delivered if view.is_open(order.node)
        }
        waiting = self._still_waiting(ledger.orders, view, plan)
        occupied = {
            pod.node_name for pod in view.state.pods if pod.node_name in self._open_since and not pod.stays_with_node
        }
        # Pods that must spread may be unable to bind until the last of their nodes is there.
        incomplete = {name for order in ledger.orders if order.node not in self._open_since for name in order.pattern}
        planned_on = {placement.node for placement in plan.placements}
        rebought = {name for node in plan.new_nodes for name in node.pattern}

        closed, backed_off = set(), False
        for order in delivered:
            if order.node not in self._open_since:
                if view.now >= view.nodes[order.node].created + view.config.settings.provision_timeout:
                    closed.add(order.node)
                    backed_off |= self._never_booted(order, ledger, view)
                continue
            if not is_backed_off(ledger.group_backoffs, order.group, view.now):
                ledger.group_backoffs.pop(order.group, None)
            left = {name for name in order.pattern if any(pod.created <= order.at for pod in waiting[name])}
            empty = order.node not in occupied and not is_leaving(view.nodes[order.node])
            # The planner itself sees that they do not fit, so the node is not what its template promised.
            misfits = left & rebought if empty and order.node not in planned_on else set()
            if left and not misfits and not self._out_of_patience(order.node, view.now, bool(left & incomplete)):
                continue
            closed.add(order.node)
            for name in sorted(misfits or (left if empty else ())):
                backed_off |= self._futile(name, waiting[name], order, ledger, view)
        ledger.orders = [order for order in ledger.orders if order.node not in closed]
        return backed_off

    def _still_waiting(self, orders: list[Order], view: Observation, plan: Plan) -> dict[str, list[Pod]]:
        """By class: the waiting pods that any order may have been for."""
        classes, newest = {name for order in orders for name in order.pattern}, max(order.at for order in orders)
        waiting: dict[str, list[Pod]] = defaultdict(list)
        for pod in view.state.pods:
            if not pod.node_name and pod.created <= newest and (name := plan.fingerprints.get(pod.key)) in classes:
                waiting[name].append(pod)
        awaited = {pod.uid for pods in waiting.values() for pod in pods}
        if self._awaited - awaited:
            self._last_progress = view.now
        self._awaited = awaited
        return waiting

    def _out_of_patience(self, node: str, now: float, more_to_come: bool) -> bool:
        since = self._open_since[node]
        if more_to_come:
            self._open_since[node] = now
            return False
        return now >= min(max(since, self._last_progress) + PATIENCE, since + LONGEST_PATIENCE)

    def _never_booted(self, order: Order, ledger: Ledger, view: Observation) -> bool:
        if is_backed_off(ledger.group_backoffs, order.group, view.now):
            return False
        cause = f"{order.node} did not become ready within {format_duration(view.config.settings.provision_timeout)}"
        wait = back_off(ledger.group_backoffs, order.group, view.now, FIRST_WAIT_AFTER_BAD_BOOT, cause)
        message = f"{cause}; other groups are used for {format_duration(wait)}"
        self._journal.record(Action.ORDER_FAILED, order.group, message, view.nodes[order.node])
        return True

    def _futile(self, fingerprint: str, pods: list[Pod], order: Order, ledger: Ledger, view: Observation) -> bool:
        if is_backed_off(ledger.class_backoffs, fingerprint, view.now):
            return False
        cause = f"{order.node} was bought for pods like {pods[0].key} and stands empty while they wait"
        wait = back_off(ledger.class_backoffs, fingerprint, view.now, FIRST_WAIT, cause)
        message = f"{cause}; nothing more is bought for them for {format_duration(wait)}"
        self._journal.record(Action.CLASS_BACKOFF, order.group, message, view.nodes[order.node])
        for pod in pods:
            self._journal.events.send(pod, Action.CLASS_BACKOFF.value, message, warning=True)
        return True
