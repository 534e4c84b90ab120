"""Buying machines, and giving up on orders that will not be filled."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import structlog

from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Purchase, back_off, is_backed_off
from poolctl.actuator.observation import Observation
from poolctl.actuator.orders import note_known_nodes
from poolctl.actuator.pauses import growth_pause
from poolctl.model.groups import GroupStatus, Order, Pause
from poolctl.model.times import format_duration
from poolctl.planner.result import NewNode, Plan
from poolctl.providers.base import SETTLE_TIME, NotNow, OutcomeUnknown, ProviderError
from poolctl.providers.provider_set import ProviderSet

FIRST_WAIT_AFTER_ERROR = 15.0
FIRST_WAIT_AFTER_SHORTAGE = 60.0
# These take an absolute size, so a call that may still land can be repeated at once. Others may take a delta.
_ABSOLUTE_PROVIDERS = ("simulated", "aws", "clusterapi")

log = structlog.get_logger()


class Growth:
    def __init__(self, env: Environment, journal: Journal, *, defers: bool) -> None:
        """A process that runs only one cycle must not defer, since no later one would order the rest."""
        self._store, self._workers, self._journal, self._defers = env.store, env.workers, journal, defers

    def buy(self, view: Observation, plan: Plan, providers: ProviderSet, pauses: Sequence[Pause]) -> set[str]:
        """Record the plan's new nodes as orders, then grow their groups. Returns those that were ordered, or may be."""
        ledger = self._store.ledger
        wanted: dict[str, list[NewNode]] = defaultdict(list)
        for node in plan.new_nodes:
            if not (node.deferred and self._defers) and self._may_grow(node.node_group, view, pauses):
                wanted[node.node_group].append(node)
        for group, nodes in wanted.items():
            seen = view.statuses[group].target_size
            ledger.purchases[group] = Purchase(seen, seen + len(nodes), view.now)
            ledger.orders += [Order(group, view.now, node.pattern, surge=plan.surge) for node in nodes]
        note_known_nodes(ledger, view)
        ordered = {node.name for nodes in wanted.values() for node in nodes}
        for removal in plan.remove_nodes:
            if ordered.intersection(removal.waits_for):
                ledger.replacing.setdefault(removal.name, view.now)
        self._store.save()

        refused: set[str] = set()

        def grow(group: str) -> None:
            if not self._grow(group, wanted[group], providers, view.now):
                refused.add(group)

        self._workers.write_each(grow, wanted)
        ledger.orders = [order for order in ledger.orders if order.group not in refused or order.at != view.now]
        missing = {node.name for node in plan.new_nodes if node.name not in ordered or node.node_group in refused}
        for removal in plan.remove_nodes:
            if missing.intersection(removal.waits_for):
                ledger.replacing.pop(removal.name, None)
        self._store.save()
        return ordered - missing

    def _may_grow(self, group: str, view: Observation, pauses: Sequence[Pause]) -> bool:
        if group not in view.statuses:
            log.warning("cannot grow a group that has no working provider", group=group)
            return False
        return group not in self._store.ledger.purchases and not growth_pause(pauses, *view.groups[group])

    def _grow(self, group: str, nodes: list[NewNode], providers: ProviderSet, now: float) -> bool:
        purchases = self._store.ledger.purchases
        purchase = purchases[group]
        try:
            providers.grow(group, purchase.seen, purchase.target)
        except OutcomeUnknown as error:
            self._journal.record(Action.ORDER_FAILED, group, f"the order may or may not have been placed: {error}")
            return True
        except ProviderError as error:
            del purchases[group]
            if isinstance(error, NotNow):
                log.info("growth is put off to the next cycle", group=group, cause=str(error))
            else:
                self._back_off(group, now, FIRST_WAIT_AFTER_ERROR, f"could not grow: {error}")
            return False
        del purchases[group]
        reasons = ", ".join(f"{count} for {why}" for why, count in Counter(node.reason for node in nodes).items())
        self._record_order(group, purchase, reasons)
        return True

    def settle(self, view: Observation, providers: ProviderSet, pauses: Sequence[Pause]) -> bool:
        """Resolve purchases that a timeout or a crash left in doubt. `view` has the sizes as the providers give them.

        Returns whether a size may have changed.
        """
        purchases, repeat = self._store.ledger.purchases, []
        for group, purchase in list(purchases.items()):
            status = view.statuses.get(group)
            if group not in view.groups or (status and status.target_size != purchase.seen):
                del purchases[group]
            elif status and view.now > purchase.at + SETTLE_TIME:
                del purchases[group]
                self._back_off(group, view.now, FIRST_WAIT_AFTER_ERROR, "the order never landed")
            elif status and _can_repeat(group, view) and not growth_pause(pauses, *view.groups[group]):
                repeat.append(group)
        self._workers.write_each(lambda group: self._repeat(group, providers), repeat)
        return bool(repeat)

    def _repeat(self, group: str, providers: ProviderSet) -> None:
        purchase = self._store.ledger.purchases[group]
        try:
            providers.grow(group, purchase.seen, purchase.target)
        except (ProviderError, OutcomeUnknown) as error:
            log.warning("could not repeat an unanswered order", group=group, error=str(error))
        else:
            del self._store.ledger.purchases[group]
            self._record_order(group, purchase, "finishing an earlier order")

    def _record_order(self, group: str, purchase: Purchase, why: str) -> None:
        with structlog.contextvars.bound_contextvars(added=purchase.target - purchase.seen):
            self._journal.record(Action.ORDERED, group, f"grew from {purchase.seen} to {purchase.target}: {why}")

    def cancel_failed(self, view: Observation, providers: ProviderSet, pauses: Sequence[Pause]) -> bool:
        """Back off from groups that are out of stock or late, and cancel what they owe. Returns whether any was."""
        ledger, timeout = self._store.ledger, view.config.settings.provision_timeout
        late = Counter(order.group for order in ledger.orders if not order.node and view.now >= order.at + timeout)
        changed = False
        for group, status in view.statuses.items():
            owed = view.in_flight(group) if status.out_of_stock else late[group]
            if not owed or status.rolling or group in ledger.purchases:
                continue
            cause = f"{owed} machines did not register within {format_duration(timeout)}"
            if status.out_of_stock:
                cause = f"out of stock: {status.out_of_stock}"
            self._back_off(group, view.now, FIRST_WAIT_AFTER_SHORTAGE, cause)
            if _has_unfilled(status) and not growth_pause(pauses, *view.groups[group]):
                self._store.save()
                changed |= self._cancel(status, owed, providers)
        return changed

    def _cancel(self, status: GroupStatus, count: int, providers: ProviderSet) -> bool:
        group, seen = status.name, status.target_size
        try:
            left = providers.cancel(group, seen, seen - count)
        except (ProviderError, OutcomeUnknown) as error:
            log.warning("could not cancel an order", group=group, error=str(error))
            return isinstance(error, OutcomeUnknown)
        if left >= seen:
            return False
        if not status.out_of_stock:
            # The late orders are the oldest; left to itself, matching would drop the newest.
            orders = self._store.ledger.orders
            for order in [order for order in orders if order.group == group and not order.node][: seen - left]:
                orders.remove(order)
        self._journal.record(Action.ORDER_CANCELLED, group, f"cancelled {seen - left} machines that never came")
        return True

    def _back_off(self, group: str, now: float, first_wait: float, cause: str) -> None:
        backoffs = self._store.ledger.group_backoffs
        if not is_backed_off(backoffs, group, now):
            wait = back_off(backoffs, group, now, first_wait, cause)
            self._journal.record(
                Action.ORDER_FAILED, group, f"{cause}; other groups are used for {format_duration(wait)}"
            )


def _can_repeat(group: str, view: Observation) -> bool:
    provider = view.groups[group][1].provider
    return provider is not None and provider.type in _ABSOLUTE_PROVIDERS


def _has_unfilled(status: GroupStatus) -> bool:
    return status.machines is None or status.target_size > sum(m.state != "deleting" for m in status.machines)
