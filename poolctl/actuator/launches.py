"""Launches that name their offerings: their stored form, and what their results mean. Nothing here does I/O."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from poolctl.actuator.ledger import Ledger, Purchase, StoredLaunch, back_off
from poolctl.model.groups import Order
from poolctl.model.offerings import OfferingKey
from poolctl.model.times import format_duration
from poolctl.providers.base import MOST_FALLBACKS, MOST_PER_LAUNCH, Launch, Launched

FIRST_WAIT_AFTER_SHORTAGE = 60.0
# A ConfigMap holds 1 MiB. A stored fallback takes 4 to 40 bytes, and a back-off about 200.
_MOST_STORED_FALLBACKS = 5_000
_MOST_OFFERING_BACKOFFS = 1_000


def batches(wanted: Mapping[str, tuple[OfferingKey, ...]]) -> list[tuple[tuple[OfferingKey, ...], list[str]]]:
    """The offerings of each launch, with the nodes that it is for. `wanted` has each node's, best first."""
    alike = defaultdict(list)
    for name, offerings in wanted.items():
        alike[offerings].append(name)
    most = min(MOST_FALLBACKS, _MOST_STORED_FALLBACKS // max(len(alike), 1))
    return [
        (tuple(dict.fromkeys(offerings[: 1 + most])), names[first : first + MOST_PER_LAUNCH])
        for offerings, names in alike.items()
        for first in range(0, len(names), MOST_PER_LAUNCH)
    ]


def store_launches(purchase: Purchase, token: str, launches: Sequence[Launch]) -> None:
    places: dict[OfferingKey, int] = {}
    purchase.launches = [
        StoredLaunch(each.machines, [places.setdefault(key, len(places)) for key in each.offerings])
        for each in launches
    ]
    purchase.token, purchase.offerings = token, list(places)


def stored_launches(purchase: Purchase) -> list[Launch]:
    return [
        Launch(f"{purchase.token}-{number}", tuple(purchase.offerings[at] for at in each.offerings), each.machines)
        for number, each in enumerate(purchase.launches)
    ]


def orders_of(ledger: Ledger, group: str, purchase: Purchase) -> list[list[Order]]:
    """For each of its stored launches, those that are still open."""
    by_offering = defaultdict(list)
    for order in ledger.orders:
        if (order.group, order.at) == (group, purchase.at):
            by_offering[order.offering].append(order)
    found = []
    for launch in stored_launches(purchase):
        rest = by_offering[launch.offerings[0]]
        found.append(rest[: launch.machines])
        del rest[: launch.machines]
    return found


def rest_refused(ledger: Ledger, group: str, results: Sequence[Launched], now: float) -> str:
    """Back off from each offering that was refused. Returns a sentence on that, if there were any."""
    refused = {offering: cause for each in results for offering, cause in each.refused.items()}
    backoffs = ledger.offering_backoffs
    waits = [
        back_off(backoffs, offering.stored_name(group), now, FIRST_WAIT_AFTER_SHORTAGE, cause)
        for offering, cause in refused.items()
    ]
    for name in sorted(backoffs, key=lambda name: backoffs[name].until)[:-_MOST_OFFERING_BACKOFFS]:
        del backoffs[name]
    if not waits:
        return ""
    others = f", and {len(waits) - 1} other offerings were refused too" if len(waits) > 1 else ""
    return f"{next(iter(refused.values()))}; it is not tried for {format_duration(waits[0])}{others}"
