"""Orders whose node has registered: closing them, and backing off what a purchase did no good.

Every order is a prediction: its node boots, is the offering that was hoped for, and takes the pods or slots that it was
bought for. Whatever the cause of a failure, buying the same again would fail the same way, so each has a bound.

| what is seen                                                        | what is backed off | when                   |
|---------------------------------------------------------------------|--------------------|------------------------|
| The node does not boot in time                                      | Its group          | At once                |
| It goes, or is marked to go, before it is ever in service           | Its group          | The third in a row     |
| The cloud picked another zone or machine type                       | That offering      | See `_missed`          |
| It could not hold the pods or slots even if it were empty           | Their class        | At once                |
| The scheduler leaves them waiting, although there is room           | Their class        | After `PATIENCE`       |
| Other pods took their room, or keep them off by a topology rule     | Their class        | The third in a row     |
"""

from collections import defaultdict

from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Ledger, Penalty, Setbacks, back_off, is_backed_off
from poolctl.actuator.observation import Observation
from poolctl.actuator.orders import back_off_type, drop_orders, forget_purpose
from poolctl.config.policy import pool_policy
from poolctl.model.groups import Order
from poolctl.model.pod import Pod
from poolctl.model.times import format_duration
from poolctl.planner.result import Delivery, Plan, Shortfall
from poolctl.planner.state.live_nodes import SETTLING_TIME
from poolctl.snapshot.node_states import node_state

# How long the scheduler gets to use a new node, counted from when it last bound a pod that was bought for.
PATIENCE = 30.0
LONGEST_PATIENCE = 300.0  # by then the scheduler has retried every waiting pod, with or without a change
FIRST_WAIT = 120.0  # about one boot, so that futile purchases do not overlap
FIRST_WAIT_AFTER_BAD_BOOT = 60.0  # short, since the failure has cost a whole provisionTimeout already
# On top of `scaleDownAfter`, so that the machines that missed have gone before more are bought.
FIRST_WAIT_AFTER_MISSES = 300.0
# Once is ordinary and twice is bad luck.
MOST_IN_A_ROW = 3
_MOST_NOTED = 50  # of one kind; it keeps the ledger small

_NOTHING_KNOWN = Delivery(bound=set(), has_room_for=set(), is_for_slots=False, shortfalls=[])


class Deliveries:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open_since: dict[str, float] = {}
        self._booting: dict[str, str] = {}  # the group of each delivered node that has yet to be in service
        self._blamed: dict[str, str] = {}  # by class: the node that caused its back-off
        self._news: dict[str, str] = {}  # by class: what its pods have yet to be told
        self._awaited: set[str] = set()
        self._last_progress = 0.0

    def review(self, ledger: Ledger, observed: Observation, plan: Plan) -> bool:
        """Drop the orders that are served. Returns whether a back-off began or ended, which outdates the plan."""
        before = _penalties(ledger)
        delivered = [order for order in ledger.orders if order.node in observed.group_of]
        # Buying goes on while the state is stale, so its bounds must too. Only what counts on time passing waits.
        if not observed.state.stale:
            _forget_returned_misses(ledger, observed)
            self._review_boots(delivered, ledger, observed)
        for order in delivered:
            delivery = plan.notes.deliveries.get(order.node, _NOTHING_KNOWN)
            if not self._missed(order, delivery, ledger, observed):
                self._review_fit(order, delivery, ledger, observed)
        if delivered and not observed.state.stale:
            self._close_served(ledger, observed, plan)
        self._tell_pods(observed, plan)
        return _penalties(ledger) != before

    def _review_boots(self, delivered: list[Order], ledger: Ledger, observed: Observation) -> None:
        timeout = observed.config.settings.provision_timeout
        lost = {name: group for name, group in self._booting.items() if name not in observed.nodes}
        opened, self._open_since, self._booting = self._open_since, {}, {}
        for order in delivered:
            node, group = observed.nodes[order.node], order.group
            if node.name not in opened and node_state(node, observed.expected[group], 0.0).on_the_way_out:
                lost[node.name] = group
                drop_orders(ledger, [order])
            elif observed.is_open(node.name):
                self._open_since[node.name] = opened.get(node.name, observed.now)
                ledger.setbacks.pop(_boots_of(group), None)
                if not is_backed_off(ledger.group_backoffs, group, observed.now):
                    ledger.group_backoffs.pop(group, None)
            elif observed.now < node.created + timeout:
                self._booting[node.name] = group
            else:
                drop_orders(ledger, [order])
                cause = f"{node.name} did not become ready within {format_duration(timeout)}"
                back_off_type(ledger, order, observed.now, cause)
                self._back_off_group(group, node.name, cause, ledger, observed)
        for name, group in lost.items():
            if (count := _note(ledger, _boots_of(group), name, observed.now)) >= MOST_IN_A_ROW:
                cause = f"{count} new nodes in a row left before they were in service, the last of them {name}"
                self._back_off_group(group, name, cause, ledger, observed)

    def _missed(self, order: Order, delivery: Delivery, ledger: Ledger, observed: Observation) -> bool:
        """Whether the cloud picked another offering than the node's pods need.

        Ties between equally empty zones explain one miss for each other zone. Two more, and the cloud is not obliging.
        """
        node, wanted = observed.nodes[order.node], order.offering
        name = wanted.stored_name(order.group)
        if not any(wanted) or wanted.covers(node):
            ledger.setbacks.pop(name, None)
            return False
        if (wanted.zone and not node.zone) or (wanted.machine_type and not node.machine_type):
            return False
        forget_purpose(ledger, order, keeping=delivery.has_room_for)
        pool, group = observed.groups[order.group]
        picks = max(len(group.zones) * bool(wanted.zone), len(group.machine_types) * bool(wanted.machine_type), 3)
        if not delivery.shortfalls or (count := _note(ledger, name, node.name, observed.now)) <= picks:
            return True
        if not is_backed_off(ledger.offering_backoffs, name, observed.now):
            cause = f"{count} machines of {order.group} were bought to get {wanted}, and the cloud picked otherwise"
            first_wait = pool_policy(observed.config, pool, observed.now).scale_down_after + FIRST_WAIT_AFTER_MISSES
            wait = back_off(ledger.offering_backoffs, name, observed.now, first_wait, cause)
            message = f"{cause}; it is not tried again for {format_duration(wait)}"
            self._journal.record(Action.ORDER_FAILED, order.group, message, node)
        return True

    def _review_fit(self, order: Order, delivery: Delivery, ledger: Ledger, observed: Observation) -> None:
        for name in delivery.bound:
            ledger.setbacks.pop(name, None)
            if self._blamed.get(name) == order.node:
                # What kept them off has passed, as the taint of an agent that poolctl does not know will.
                del self._blamed[name]
                ledger.class_backoffs.pop(name, None)
        for each in delivery.shortfalls:
            if outcome := _failure(order, each, ledger, observed):
                cause = f"{order.node} was bought for {each.who}, {outcome}"
                self._back_off_class(each.fingerprint, cause, order, ledger, observed)

    def _close_served(self, ledger: Ledger, observed: Observation, plan: Plan) -> None:
        if not ledger.orders:
            return
        waiting = self._still_waiting(ledger.orders, observed, plan)
        # Pods that must spread may be unable to bind until the last of their nodes is there.
        incomplete = {name for order in ledger.orders if order.node not in self._open_since for name in order.pattern}
        closed = []
        for order in (order for order in ledger.orders if order.node in self._open_since):
            delivery = plan.notes.deliveries.get(order.node, _NOTHING_KNOWN)
            left = {name for name in order.pattern if any(pod.created <= order.at for pod in waiting[name])}
            if left and not self._out_of_patience(order.node, observed.now, bool(left & incomplete)):
                continue
            # No scheduler proves a slot's room. It shows once the node's daemons and labels have arrived.
            settled = max(self._open_since[order.node], observed.nodes[order.node].created + SETTLING_TIME) + PATIENCE
            if delivery.is_for_slots and observed.now < settled:
                continue
            closed.append(order)
            for name in sorted(left & delivery.has_room_for - delivery.bound):
                cause = f"{order.node} was bought for pods like {waiting[name][0].key}, and has room while they wait"
                self._back_off_class(name, cause, order, ledger, observed)
        drop_orders(ledger, closed)

    def _still_waiting(self, orders: list[Order], observed: Observation, plan: Plan) -> dict[str, list[Pod]]:
        """By class: the waiting pods that any order may have been for."""
        classes, newest = {name for order in orders for name in order.pattern}, max(order.at for order in orders)
        waiting: dict[str, list[Pod]] = defaultdict(list)
        for pod in observed.state.pods:
            if (
                not pod.node_name
                and pod.created <= newest
                and (name := plan.notes.fingerprints.get(pod.key)) in classes
            ):
                waiting[name].append(pod)
        awaited = {pod.uid for pods in waiting.values() for pod in pods}
        if self._awaited - awaited:
            self._last_progress = observed.now
        self._awaited = awaited
        return waiting

    def _out_of_patience(self, node: str, now: float, more_to_come: bool) -> bool:
        since = self._open_since[node]
        if more_to_come:
            self._open_since[node] = now
            return False
        return now >= min(max(since, self._last_progress) + PATIENCE, since + LONGEST_PATIENCE)

    def _back_off_group(self, group: str, node: str, cause: str, ledger: Ledger, observed: Observation) -> None:
        if not is_backed_off(ledger.group_backoffs, group, observed.now):
            wait = back_off(ledger.group_backoffs, group, observed.now, FIRST_WAIT_AFTER_BAD_BOOT, cause)
            message = f"{cause}; other groups are used for {format_duration(wait)}"
            self._journal.record(Action.ORDER_FAILED, group, message, observed.nodes.get(node))

    def _back_off_class(self, name: str, cause: str, order: Order, ledger: Ledger, observed: Observation) -> None:
        if not is_backed_off(ledger.class_backoffs, name, observed.now):
            self._blamed = {each: node for each, node in self._blamed.items() if each in ledger.class_backoffs}
            self._blamed[name] = order.node
            wait = back_off(ledger.class_backoffs, name, observed.now, FIRST_WAIT, cause)
            message = f"{cause}; nothing more is bought for them for {format_duration(wait)}"
            self._journal.record(Action.CLASS_BACKOFF, order.group, message, observed.nodes[order.node])
            self._news[name] = message

    def _tell_pods(self, observed: Observation, plan: Plan) -> None:
        for pod in observed.state.pods if self._news else ():
            if not pod.node_name and (message := self._news.get(plan.notes.fingerprints.get(pod.key, ""))):
                self._journal.events.send(pod, Action.CLASS_BACKOFF.value, message, warning=True)
        self._news = {}


def _failure(order: Order, shortfall: Shortfall, ledger: Ledger, observed: Observation) -> str:
    """What went wrong, once that is enough to stop buying for the class."""
    if shortfall.would_recur:
        return f"but cannot hold them ({shortfall.cause})"
    if order.surge and not shortfall.cause:
        return ""
    if (count := _note(ledger, shortfall.fingerprint, repr(order.at), observed.now)) < MOST_IN_A_ROW:
        return ""
    # Pods that were waiting all along, as in a surge, run out by themselves. Only newer ones can go on for ever.
    began = float(ledger.setbacks[shortfall.fingerprint].items[0])
    newcomers = (pod for pod in observed.state.pods if pod.node_name == order.node and pod.created > began)
    if shortfall.cause or any(not pod.stays_with_node for pod in newcomers):
        return f"and is the last of {count} purchases in a row that took none of them"
    return ""


def _note(ledger: Ledger, name: str, item: str, now: float) -> int:
    """Count a setback once. Returns how many there have been in a row."""
    items = ledger.setbacks[name].items if name in ledger.setbacks else []
    if item not in items:
        ledger.setbacks[name] = Setbacks(now, [*items[: _MOST_NOTED - 1], item])
    return len(ledger.setbacks[name].items)


def _forget_returned_misses(ledger: Ledger, observed: Observation) -> None:
    """While the machines that missed are still there, the next try at their offering gets just one more."""
    for name in ledger.offering_backoffs.keys() & ledger.setbacks.keys():
        if is_backed_off(ledger.offering_backoffs, name, observed.now):
            ledger.setbacks[name].items = [each for each in ledger.setbacks[name].items if each in observed.nodes]


def _boots_of(group: str) -> str:
    return f"boots/{group}"


def _penalties(ledger: Ledger) -> list[dict[str, Penalty]]:
    return [dict(each) for each in (ledger.group_backoffs, ledger.offering_backoffs, ledger.class_backoffs)]
