"""Every change to the orders, which keep in step with what providers and the cluster show. Nothing here does I/O.

A group's target size is the truth about how many machines are on their way. Orders add only when, and what for.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from poolctl.actuator.ledger import LONGEST_BACKOFF, Ledger, back_off
from poolctl.actuator.observation import Observation, is_held
from poolctl.model.groups import GroupStatus, Machine, Order
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.model.times import CLOCK_SKEW
from poolctl.providers.base import LISTING_LAG


def with_intent(statuses: Sequence[GroupStatus], ledger: Ledger) -> list[GroupStatus]:
    """Count a purchase that may yet land as made, so that its pods are not bought for in another group.

    Count a machine that was ended as going, whatever it is listed as, or its Node would pass for one on order.
    """
    if ended := {each.provider_id for each in ledger.endings.values() if each.accepted}:
        statuses = [_with_deleting(status, ended) for status in statuses]
    return [
        replace(status, target_size=purchase.target)
        if (purchase := ledger.purchases.get(status.name))
        # Launches can land in part, and their purchase stays until all of them are accounted for.
        and (status.target_size < purchase.target if purchase.token else status.target_size == purchase.seen)
        else status
        for status in statuses
    ]


def with_launched(statuses: Sequence[GroupStatus], ledger: Ledger, now: float) -> list[GroupStatus]:
    """Count the machines that were just launched but are not listed, or a new process would buy them again."""
    if not ledger.launched:
        return list(statuses)
    going = {each.provider_id for status in statuses for each in status.machines or () if each.state == "deleting"}
    ledger.launched = {
        group: recent
        for group, machines in ledger.launched.items()
        if (recent := {name: at for name, at in machines.items() if now < at + LISTING_LAG and name not in going})
    }

    def completed(status: GroupStatus) -> GroupStatus:
        if status.machines is None or not (recent := ledger.launched.get(status.name)):
            return status
        listed = {each.provider_id for each in status.machines}
        missing = [Machine(name, "creating", at) for name, at in recent.items() if name not in listed]
        return replace(status, target_size=status.target_size + len(missing), machines=(*status.machines, *missing))

    return list(map(completed, statuses))


def _with_deleting(status: GroupStatus, ended: set[str]) -> GroupStatus:
    if not status.machines:
        return status
    machines = (replace(each, state="deleting") if each.provider_id in ended else each for each in status.machines)
    return replace(status, machines=tuple(machines))


def with_first_seen(
    statuses: Sequence[GroupStatus], nodes: Sequence[Node], ledger: Ledger, now: float
) -> list[GroupStatus]:
    """Give a time to each unregistered machine that has none, so that it can time out."""
    registered = {node.provider_id for node in nodes}
    seen = {
        machine.provider_id: ledger.first_seen.get(machine.provider_id, now)
        for status in statuses
        for machine in status.machines or ()
        if machine.created is None and machine.provider_id not in registered
    }
    # An unreadable group's machines are unknown, not gone.
    ledger.first_seen = ledger.first_seen | seen if any(status.error for status in statuses) else seen
    return [
        replace(status, machines=tuple(replace(m, created=seen.get(m.provider_id, m.created)) for m in status.machines))
        if seen and status.machines
        else status
        for status in statuses
    ]


def add_orders(ledger: Ledger, orders: Iterable[Order], observed: Observation) -> None:
    ledger.orders += orders
    _note_known_nodes(ledger, observed)


def back_off_type(ledger: Ledger, order: Order, now: float, cause: str) -> None:
    """A group that chooses would pick the same machine type again, though its image may be unable to boot that one."""
    if order.capacity_type:
        name = OfferingKey(order.machine_type).stored_name(order.group)
        back_off(ledger.offering_backoffs, name, now, LONGEST_BACKOFF, f"{order.machine_type} did not boot: {cause}")


def drop_orders(ledger: Ledger, orders: Iterable[Order]) -> None:
    """These very ones, and not others that equal them."""
    dropped = set(map(id, orders))
    ledger.orders = [order for order in ledger.orders if id(order) not in dropped]


def drop_oldest_unfilled(ledger: Ledger, group: str, count: int) -> None:
    drop_orders(ledger, [order for order in ledger.orders if order.group == group and not order.node][:count])


def leave_to_cloud(ledger: Ledger, orders: Iterable[Order]) -> None:
    """Let the cloud pick the machines of these orders, since their offerings could not be named in a launch."""
    unnamed = set(map(id, orders))
    ledger.orders = [replace(order, named=False) if id(order) in unnamed else order for order in ledger.orders]


def record_offerings(ledger: Ledger, launched: Iterable[tuple[Order, OfferingKey]]) -> None:
    """What was launched for these orders, which may be a fallback."""
    became = {id(order): offering._asdict() for order, offering in launched}
    ledger.orders = [replace(order, **became[id(order)]) if id(order) in became else order for order in ledger.orders]


def forget_purpose(ledger: Ledger, order: Order, keeping: Collection[str]) -> None:
    """Keep only these classes in an order whose node is not the offering that was planned."""
    pattern = {name: count for name, count in order.pattern.items() if name in keeping}
    plain = Order(order.group, order.at, pattern, order.node, order.surge)
    ledger.orders = [plain if each is order else each for each in ledger.orders]


def match_orders(ledger: Ledger, observed: Observation) -> None:
    """Give each newly registered node an order, and keep one open order for each machine still in flight."""
    by_group: dict[str, list[Order]] = defaultdict(list)
    for order in ledger.orders:
        by_group[order.group].append(order)
    orders: list[Order] = []
    for group in observed.groups:
        orders += _matched(group, by_group[group], ledger, observed) if group in observed.statuses else by_group[group]
    ledger.orders = sorted(orders, key=lambda order: order.at)
    _note_known_nodes(ledger, observed)


def _matched(group: str, orders: list[Order], ledger: Ledger, observed: Observation) -> list[Order]:
    nodes = {node.name: node for node in observed.registered[group]}
    assigned = [order for order in orders if order.node in nodes]
    unfilled = [order for order in orders if not order.node]
    arrivals: list[Node] = []
    if unfilled:
        taken = {*ledger.known_nodes.get(group, ()), *(order.node for order in assigned)}
        arrivals = [node for node in _young(group, unfilled[0].at, observed) if node.name not in taken]
        arrivals.sort(key=lambda node: (not is_held(node), node.created, node.name))
        assigned += [replace(order, node=node.name) for order, node in zip(unfilled, arrivals, strict=False)]
        unfilled = unfilled[len(arrivals) :]
    if any(any(order.offering) for order in orders):
        assigned, unfilled = _by_offering([*assigned, *unfilled], nodes, {node.name for node in arrivals})
    in_flight = observed.in_flight(group)
    # Machines that someone else ordered get an order too, so that they can time out.
    return assigned + unfilled[:in_flight] + [Order(group, observed.now) for _ in range(in_flight - len(unfilled))]


def _by_offering(orders: list[Order], nodes: dict[str, Node], arrivals: set[str]) -> tuple[list[Order], list[Order]]:
    """Swap nodes between orders, so that as many as possible get the offering that they need.

    Machines register in any order, and may get their zone label some time later. Returns the filled and the unfilled.
    """
    names = [order.node for order in orders]

    def suits(order: Order, name: str, needed: bool) -> bool:
        return any(order.offering) == needed and order.offering.covers(nodes[name])

    def settled(index: int) -> bool:
        return bool(names[index]) and suits(orders[index], names[index], True)

    for needed in (True, False):
        for name in list(filter(None, names)):
            mine = names.index(name)
            if settled(mine) or suits(orders[mine], name, needed):
                continue
            for other, order in enumerate(orders):
                # A node that was there before an order was made cannot be what it brings.
                is_due = order.at == orders[mine].at or (
                    name in arrivals and (not names[other] or names[other] in arrivals)
                )
                is_free = not settled(other) if needed else not names[other]
                if is_due and is_free and suits(order, name, needed):
                    names[mine], names[other] = names[other], name
                    break
    dealt = [replace(order, node=name) for order, name in zip(orders, names, strict=True)]
    return [order for order in dealt if order.node], sorted((o for o in dealt if not o.node), key=lambda o: o.at)


def _note_known_nodes(ledger: Ledger, observed: Observation) -> None:
    oldest = {order.group: order.at for order in reversed(ledger.orders) if not order.node}
    ledger.known_nodes = {
        group: sorted(node.name for node in _young(group, at, observed))
        if group in observed.statuses
        else ledger.known_nodes.get(group, [])
        for group, at in sorted(oldest.items())
    }


def _young(group: str, ordered_at: float, observed: Observation) -> list[Node]:
    return [node for node in observed.registered[group] if node.created >= ordered_at - CLOCK_SKEW]
