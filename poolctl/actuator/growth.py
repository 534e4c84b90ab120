"""Buying machines, and giving up on orders that will not be filled."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import structlog

from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.launches import (
    FIRST_WAIT_AFTER_SHORTAGE,
    batches,
    orders_of,
    rest_refused,
    store_launches,
    stored_launches,
)
from poolctl.actuator.ledger import Purchase, back_off, is_backed_off
from poolctl.actuator.observation import Observation
from poolctl.actuator.orders import (
    add_orders,
    back_off_type,
    drop_oldest_unfilled,
    drop_orders,
    leave_to_cloud,
    record_offerings,
)
from poolctl.actuator.pauses import growth_pause
from poolctl.model.group_warnings import named
from poolctl.model.groups import GroupStatus, Order, Pause
from poolctl.model.offerings import OfferingKey
from poolctl.model.times import format_duration
from poolctl.planner.result import ActuatorNotes, NewNode, Plan
from poolctl.providers.base import (
    LISTING_LAG,
    SETTLE_TIME,
    CannotLaunch,
    Launch,
    Launched,
    NotNow,
    OutcomeUnknown,
    ProviderError,
)
from poolctl.providers.provider_set import ProviderSet
from poolctl.snapshot.workload_names import workload_key

FIRST_WAIT_AFTER_ERROR = 15.0

log = structlog.get_logger()


class _Basket:
    """What one cycle buys in one group, and how far that has got. Nodes go by their names in the plan."""

    def __init__(
        self, status: GroupStatus, nodes: Sequence[NewNode], now: float, notes: ActuatorNotes, token: str
    ) -> None:
        """`token` is empty unless the group's provider repeats launches."""

        def order(node: NewNode) -> Order:
            wanted = notes.bought_for[node.name]
            named = bool(token) or (any(wanted.offering) and wanted.offering.can_be_named(status.launch_by))
            return Order(status.name, now, wanted.pattern, "", notes.surge, *wanted.offering, named=named)

        self.group, self.nodes = status.name, nodes
        orders = {node.name: order(node) for node in nodes}
        named = batches(
            {name: (each.offering, *notes.bought_for[name].fallbacks) for name, each in orders.items() if each.named}
        )
        self.batches = [names for _, names in named]
        self.launches = [Launch("", offerings, len(names)) for offerings, names in named]
        # In the order in which they are placed, since after a crash the first are taken to have been.
        self.orders = {name: orders[name] for batch in self.batches for name in batch} | orders
        self.purchase = Purchase(status.target_size, status.target_size + len(nodes), now, bool(named))
        if token:
            store_launches(self.purchase, token, self.launches)
            self.launches = stored_launches(self.purchase)
        self.to_place = list(self.orders)
        self.results: list[Launched] = []
        self.became: dict[str, OfferingKey] = {}
        self.refused: list[str] = []
        self.unnamed: list[str] = []


class Growth:
    def __init__(self, env: Environment, journal: Journal, *, defers: bool) -> None:
        """A process that runs only one cycle must not defer, since no later one would order the rest."""
        self._store, self._workers, self._journal, self._defers = env.store, env.workers, journal, defers

    def buy(self, observed: Observation, plan: Plan, providers: ProviderSet, pauses: Sequence[Pause]) -> set[str]:
        """Record the plan's new nodes as orders, then grow their groups. Returns those that were ordered, or may be."""
        ledger = self._store.ledger
        wanted: dict[str, list[NewNode]] = defaultdict(list)
        # A group that chooses has no zones of its own, so each of its nodes is checked.
        paused = {each.name for each in pauses if each.scope == "zone" and not each.only_removals}
        for node in plan.new_nodes:
            if node.zone in paused or any(each.zone in paused for each in plan.notes.bought_for[node.name].fallbacks):
                continue
            if not (node.deferred and self._defers) and self._may_grow(node.node_group, observed, pauses):
                wanted[node.node_group].append(node)
        baskets = [
            _Basket(observed.statuses[group], nodes, observed.now, plan.notes, _token(group, providers))
            for group, nodes in wanted.items()
        ]
        for basket in baskets:
            ledger.purchases[basket.group] = basket.purchase
        add_orders(ledger, (order for basket in baskets for order in basket.orders.values()), observed)
        ordered = {node.name for nodes in wanted.values() for node in nodes}
        for removal in plan.remove_nodes:
            if ordered.intersection(removal.waits_for):
                ledger.replacing.setdefault(removal.name, observed.now)
        self._store.save()

        self._workers.write_each(lambda basket: self._place(basket, providers), baskets)
        served = _workloads_by_node(observed, plan) if baskets else {}
        for basket in baskets:
            drop_orders(ledger, (basket.orders[name] for name in basket.refused))
            leave_to_cloud(ledger, (basket.orders[name] for name in basket.unnamed))
            record_offerings(ledger, ((basket.orders[name], offering) for name, offering in basket.became.items()))
            self._note_results(basket.group, basket.purchase, basket.results, observed.now)
            if basket.group not in ledger.purchases:
                self._record_basket(basket, observed.statuses[basket.group].target_size, plan, served)
            ordered.difference_update(basket.refused)
        missing = {node.name for node in plan.new_nodes} - ordered
        for removal in plan.remove_nodes:
            if missing.intersection(removal.waits_for):
                ledger.replacing.pop(removal.name, None)
        self._store.save()
        return ordered

    def _may_grow(self, group: str, observed: Observation, pauses: Sequence[Pause]) -> bool:
        if group not in observed.statuses:
            log.warning("cannot grow a group that has no working provider", group=group)
            return False
        return group not in self._store.ledger.purchases and not growth_pause(pauses, *observed.groups[group])

    def _place(self, basket: _Basket, providers: ProviderSet) -> None:
        purchases, group, purchase = self._store.ledger.purchases, basket.group, basket.purchase
        try:
            self._launch_named(basket, providers)
            if purchase.target > purchase.seen:
                providers.grow(group, purchase.seen, purchase.target)
        except OutcomeUnknown as error:
            self._journal.record(Action.ORDER_FAILED, group, f"the order may or may not have been placed: {error}")
            return
        except ProviderError as error:
            basket.refused += basket.to_place
            if isinstance(error, NotNow):
                log.info("growth is put off to the next cycle", group=group, cause=str(error))
            else:
                self._back_off(group, purchase.at, FIRST_WAIT_AFTER_ERROR, f"could not grow: {error}")
        del purchases[group]

    def _record_basket(self, basket: _Basket, before: int, plan: Plan, served: Mapping[str, list[str]]) -> None:
        refused = set(basket.refused)
        nodes = [node for node in basket.nodes if node.name not in refused]
        if reasons := Counter(node.reason for node in nodes):
            why = ", ".join(f"{count} for {why}" for why, count in reasons.items())
            names = {node.name for node in nodes}
            if gangs := [each.name for each in plan.gangs if not names.isdisjoint(each.new_nodes)]:
                why += f" ({named(gangs)})"
            workloads = [each for node in nodes for each in served.get(node.name, ())]
            machines = [str(basket.became.get(node.name, node.machine)) for node in nodes]
            self._record_order(basket.group, before, before + len(nodes), why, workloads, machines)

    def _launch_named(self, basket: _Basket, providers: ProviderSet) -> None:
        """Whatever the provider cannot name after all is left for the size to bring."""
        group, purchase = basket.group, basket.purchase
        results = providers.launch_all(group, purchase.seen, basket.launches) if basket.launches else ()
        for number, result in enumerate(results):
            basket.results.append(result)
            batch = basket.batches[number]
            basket.became |= zip(batch, result.machines.values(), strict=False)
            answered = set(batch[: len(result.machines)] if isinstance(result.error, CannotLaunch) else batch)
            basket.to_place = [name for name in basket.to_place if name not in answered]
            basket.refused += answered.difference(basket.became)
            purchase.seen += len(result.machines)
            purchase.target = purchase.seen + len(basket.to_place)
        error = next((each.error for each in basket.results if each.error), None)
        if isinstance(error, CannotLaunch):
            log.warning("cannot name what is launched, so the cloud picks", group=group, cause=str(error))
            basket.unnamed = [name for name in basket.to_place if basket.orders[name].named]
        elif error:
            raise error
        purchase.launching = False

    def _note_results(self, group: str, purchase: Purchase, results: Sequence[Launched], now: float) -> None:
        ledger = self._store.ledger
        if purchase.token and (machines := [name for each in results for name in each.machines]):
            ledger.launched.setdefault(group, {}).update(dict.fromkeys(machines, now))
        if message := rest_refused(ledger, group, results, now):
            self._journal.record(Action.ORDER_FAILED, group, message)

    def settle(self, observed: Observation, providers: ProviderSet, pauses: Sequence[Pause]) -> bool:
        """Resolve purchases that a timeout or a crash left in doubt. `observed` has the providers' sizes.

        Returns whether a size may have changed.
        """
        purchases, repeat, relaunch = self._store.ledger.purchases, [], []
        for group, purchase in list(purchases.items()):
            status = observed.statuses.get(group)
            # A group that is not in the config may be back in a moment, once its discovery has answered.
            gone = group not in observed.groups and observed.now > purchase.at + SETTLE_TIME
            if status and purchase.token:
                # Later, the machines may no longer be wanted, and the listing has any that were launched.
                if observed.now > purchase.at + LISTING_LAG + SETTLE_TIME:
                    del purchases[group]
                elif observed.now <= purchase.at + LISTING_LAG and not growth_pause(pauses, *observed.groups[group]):
                    relaunch.append(group)
            elif gone or (status and status.target_size != purchase.seen):
                del purchases[group]
            elif status and observed.now > purchase.at + SETTLE_TIME:
                del purchases[group]
                self._back_off(group, observed.now, FIRST_WAIT_AFTER_ERROR, "the order never landed")
            elif status and not purchase.launching and not growth_pause(pauses, *observed.groups[group]):
                repeat += [group] * providers.writes_absolute_size(group)
        self._workers.write_each(lambda group: self._repeat(group, providers), repeat)
        for group in relaunch:
            self._repeat_launches(group, providers, observed.now)
        return bool(repeat or relaunch)

    def _repeat_launches(self, group: str, providers: ProviderSet, now: float) -> None:
        ledger = self._store.ledger
        purchase = ledger.purchases[group]
        try:
            results = list(providers.launch_all(group, None, stored_launches(purchase)))
        except (ProviderError, OutcomeUnknown) as error:
            log.warning("could not repeat an unanswered order", group=group, error=str(error))
            return
        for orders, result in zip(orders_of(ledger, group, purchase), results, strict=True):
            drop_orders(ledger, [order for order in orders[len(result.machines) :] if not order.node])
            record_offerings(ledger, zip(orders, result.machines.values(), strict=False))
        self._note_results(group, purchase, results, now)
        del ledger.purchases[group]
        if added := sum(len(each.machines) for each in results):
            self._record_order(group, purchase.seen, purchase.seen + added, "finishing an earlier order")

    def _repeat(self, group: str, providers: ProviderSet) -> None:
        purchase = self._store.ledger.purchases[group]
        try:
            providers.grow(group, purchase.seen, purchase.target)
        except (ProviderError, OutcomeUnknown) as error:
            log.warning("could not repeat an unanswered order", group=group, error=str(error))
        else:
            del self._store.ledger.purchases[group]
            self._record_order(group, purchase.seen, purchase.target, "finishing an earlier order")

    def _record_order(
        self, group: str, before: int, after: int, why: str, workloads: Sequence[str] = (), machines: Sequence[str] = ()
    ) -> None:
        with structlog.contextvars.bound_contextvars(added=after - before):
            message = f"grew from {before} to {after}: {why}"
            self._journal.record_order(group, message, Counter(workloads), Counter(machines))

    def cancel_failed(self, observed: Observation, providers: ProviderSet, pauses: Sequence[Pause]) -> bool:
        """Back off from groups that are out of stock or late, and cancel what they owe. Returns whether any was."""
        ledger, timeout = self._store.ledger, observed.config.settings.provision_timeout
        overdue = [order for order in ledger.orders if not order.node and observed.now >= order.at + timeout]
        late = Counter(order.group for order in overdue)
        for order in overdue:
            back_off_type(ledger, order, observed.now, f"it did not register within {format_duration(timeout)}")
        changed = False
        for group, status in observed.statuses.items():
            owed = observed.in_flight(group) if status.out_of_stock else late[group]
            if not owed or status.rolling or group in ledger.purchases:
                continue
            cause = f"{owed} machines did not register within {format_duration(timeout)}"
            if status.out_of_stock:
                cause = f"out of stock: {status.out_of_stock}"
            self._back_off(group, observed.now, FIRST_WAIT_AFTER_SHORTAGE, cause)
            if _has_unfilled(status) and not growth_pause(pauses, *observed.groups[group]):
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
            drop_oldest_unfilled(self._store.ledger, group, seen - left)
        self._journal.record(Action.ORDER_CANCELLED, group, f"cancelled {seen - left} machines that never came")
        return True

    def _back_off(self, group: str, now: float, first_wait: float, cause: str) -> None:
        backoffs = self._store.ledger.group_backoffs
        if not is_backed_off(backoffs, group, now):
            wait = back_off(backoffs, group, now, first_wait, cause)
            self._journal.record(
                Action.ORDER_FAILED, group, f"{cause}; other groups are used for {format_duration(wait)}"
            )


def _token(group: str, providers: ProviderSet) -> str:
    return uuid.uuid4().hex if providers.repeats_launches(group) else ""


def _has_unfilled(status: GroupStatus) -> bool:
    return status.machines is None or status.target_size > sum(m.state != "deleting" for m in status.machines)


def _workloads_by_node(observed: Observation, plan: Plan) -> dict[str, list[str]]:
    """The workload of each pod that is planned onto a node."""
    destinations = {each.pod: each.node for each in plan.placements}
    homes = {"", *(each.name for each in plan.remove_nodes)}
    found: dict[str, list[str]] = defaultdict(list)
    for pod in observed.state.pods:
        if pod.node_name in homes and (node := destinations.get(pod.key)):
            found[node].append(workload_key(pod))
    return found
