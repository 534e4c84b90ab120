"""What the Lease holder remembers between cycles, and its stored form. docs/architecture.md has the format."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct

from poolctl.model.gangs import GangAttempt
from poolctl.model.groups import MAX_COUNT, Backoff, ControllerState, Order, Pause, RecentEvictions, Succession, Verdict
from poolctl.model.notices import Notice
from poolctl.model.offerings import OfferingKey
from poolctl.model.pod import Owner
from poolctl.model.times import Instant

FORMAT_VERSION = 1
# A ConfigMap holds 1 MiB.
MAX_BYTES = 1_000_000
LONGEST_BACKOFF = 1800.0  # as long as Cluster Autoscaler's, which operators are used to
# Failures further apart than this are unrelated, so the wait starts short again.
FORGIVE_AFTER = 3600.0
# Halving a fleet twice over moves each replica once or twice. More than this in an hour is churn.
EVICTIONS_PER_REPLICA = 3
EVICTION_WINDOW = 3600.0
# At about 100 bytes each, these take a fifth of the ConfigMap.
_MOST_COUNTED_WORKLOADS = 2_000


class _Stored(Struct, rename="camel", omit_defaults=True):
    pass


class StoredLaunch(_Stored):
    machines: int
    offerings: list[int]  # places in its purchase's


class Purchase(_Stored):
    """A call to grow a group, recorded before it is made and dropped once its outcome is known."""

    seen: int
    target: int
    at: float
    launching: bool = False  # by calls that name an offering, which cannot be repeated without a token
    token: str = ""
    launches: list[StoredLaunch] = []
    offerings: list[OfferingKey] = []

    def __post_init__(self) -> None:
        places = range(len(self.offerings))
        if not all(each.offerings and all(at in places for at in each.offerings) for each in self.launches):
            raise ValueError("a launch names an offering that its purchase lacks")


class Ending(_Stored):
    """A call to end a machine, recorded before it is made and dropped once the machine and its Node have gone."""

    group: str
    provider_id: str
    at: float
    node_uid: str = ""  # empty for a machine that never registered
    accepted: bool = False


class Move(_Stored):
    """Evictions of one workload's pods, recorded before they are made and dropped once the successors are bound."""

    at: float
    namespace: str
    owner: Owner
    pods: dict[str, str]  # their nodes, by uid
    # The workload's pods just before: how many were bound, how many waited, and when the newest was created.
    bound: int
    waiting: int
    newest: float
    expendable: bool = False  # nobody expects its successors to find a node


class EvictionCount(_Stored):
    since: float
    count: int = 0
    replicas: int = 1  # the most that it has had since then
    last: float = 0.0  # 0 in what 0.1.0 stored


class Penalty(_Stored):
    until: Instant
    failures: int
    message: str


class Setbacks(_Stored):
    """Purchases in a row that did not do what they were for, but are too few to back off yet."""

    at: float  # of the last
    items: list[str]  # what tells them apart: their nodes, or their times


class _Batch(_Stored):
    """Orders that differ only in their node."""

    group: str
    at: Instant
    pattern: dict[str, int] = {}
    surge: bool = False
    unregistered: int = 0
    nodes: list[str] = []
    machine_type: str = ""
    zone: str = ""
    capacity_type: str = ""
    named: bool = False

    @property
    def offering(self) -> OfferingKey:
        return OfferingKey(self.machine_type, self.zone, self.capacity_type)


class _Facts(_Stored):
    # By group: young nodes that no open order can be for, since they had registered already.
    known_nodes: dict[str, list[str]] = {}
    purchases: dict[str, Purchase] = {}  # by group
    launched: dict[str, dict[str, float]] = {}  # by group and provider id: when, while a listing may still lack it
    endings: dict[str, Ending] = {}  # by node name, or by provider id where there is no node
    first_seen: dict[str, float] = {}  # by provider id: unregistered machines whose provider gives no time
    replacing: dict[str, float] = {}  # by node name: when its successors were ordered
    group_backoffs: dict[str, Penalty] = {}
    class_backoffs: dict[str, Penalty] = {}
    drain_backoffs: dict[str, Penalty] = {}
    offering_backoffs: dict[str, Penalty] = {}
    setbacks: dict[str, Setbacks] = {}  # by class or offering, or boots/GROUP
    notices: dict[str, Notice] = {}  # by provider id
    avoided_markets: dict[str, Penalty] = {}  # by group or offering
    # By workload.
    moves: dict[str, Move] = {}
    eviction_counts: dict[str, EvictionCount] = {}
    eviction_backoffs: dict[str, Penalty] = {}
    successions: dict[str, Succession] = {}  # by the name of the node that is replaced
    verdicts: dict[str, Verdict] = {}  # by group
    unfit: dict[str, str] = {}  # by node name
    gangs: dict[str, GangAttempt] = {}  # by API group, namespace and name


class _Document(_Facts, kw_only=True):
    version: int
    orders: list[_Batch] = []


class Ledger(_Facts):
    orders: list[Order] = []  # oldest first

    def memory(self, pauses: tuple[Pause, ...], now: float) -> ControllerState:
        return ControllerState(
            orders=tuple(self.orders),
            group_backoffs=_in_force(self.group_backoffs, now),
            class_backoffs=_in_force(self.class_backoffs, now),
            drain_backoffs=_in_force(self.drain_backoffs, now),
            eviction_backoffs=_in_force(self.eviction_backoffs, now),
            eviction_limits=tuple(
                Backoff(name, each.since + EVICTION_WINDOW, f"{name} has had {each.count} evictions within an hour")
                for name, each in sorted(self.eviction_counts.items())
                if each.count >= EVICTIONS_PER_REPLICA * each.replicas and now < each.since + EVICTION_WINDOW
            ),
            recent_evictions=tuple(
                RecentEvictions(name, each.count / max(each.replicas, 1), max(each.since, each.last), until)
                for name, each in sorted(self.eviction_counts.items())
                if now < (until := each.since + EVICTION_WINDOW)
            ),
            offering_backoffs=_in_force(self.offering_backoffs, now),
            successions=tuple(each for _, each in sorted(self.successions.items())),
            verdicts=tuple(each for _, each in sorted(self.verdicts.items())),
            unfit=dict(self.unfit),
            gangs=dict(self.gangs),
            notices=dict(self.notices),
            avoided_markets=_in_force(self.avoided_markets, now),
            pauses=pauses,
            replacing=tuple(sorted(self.replacing)),
        )

    def count_evictions(self, workload: str, move: Move) -> None:
        counts = self.eviction_counts
        entry = counts.setdefault(workload, EvictionCount(move.at))
        entry.count, entry.replicas = entry.count + len(move.pods), max(entry.replicas, move.bound)
        entry.last = move.at
        if len(counts) > _MOST_COUNTED_WORKLOADS:
            del counts[min(counts, key=lambda name: (counts[name].count / counts[name].replicas, counts[name].since))]

    def forgive(self, now: float) -> None:
        for name in [name for name, each in self.eviction_counts.items() if now >= each.since + EVICTION_WINDOW]:
            del self.eviction_counts[name]
        self.setbacks = {name: each for name, each in self.setbacks.items() if now <= each.at + FORGIVE_AFTER}
        of_buying = (self.group_backoffs, self.offering_backoffs, self.class_backoffs, self.avoided_markets)
        for penalties in (*of_buying, self.drain_backoffs, self.eviction_backoffs):
            for name in [name for name, penalty in penalties.items() if now > penalty.until + FORGIVE_AFTER]:
                del penalties[name]


def is_backed_off(penalties: dict[str, Penalty], name: str, now: float) -> bool:
    return name in penalties and now < penalties[name].until


def back_off(
    penalties: dict[str, Penalty],
    name: str,
    now: float,
    first_wait: float,
    message: str,
    longest: float = LONGEST_BACKOFF,
) -> float:
    """Start a wait that doubles with each failure, unless one is running. Returns the time left."""
    if not is_backed_off(penalties, name, now):
        failures = penalties[name].failures if name in penalties else 0
        wait = min(first_wait * 2 ** min(failures, 20), longest)
        penalties[name] = Penalty(now + wait, failures + 1, message[:300])
    return penalties[name].until - now


def _in_force(penalties: dict[str, Penalty], now: float) -> tuple[Backoff, ...]:
    return tuple(
        Backoff(name, each.until, each.message) for name, each in sorted(penalties.items()) if now < each.until
    )


def encode(ledger: Ledger) -> str:
    """If it is too large, the newest orders lose their patterns: that can cost money, but never safety."""
    with_pattern = len(ledger.orders)
    while True:
        document = _Document(version=FORMAT_VERSION, orders=_batches(ledger.orders, with_pattern), **_facts(ledger))
        text = msgspec.json.encode(document)
        if len(text) <= MAX_BYTES or not with_pattern:
            return text.decode()
        with_pattern = with_pattern * 3 // 4


def decode(text: str) -> Ledger:
    document = msgspec.json.decode(text, type=_Document)
    if sum(max(batch.unregistered, 0) for batch in document.orders) > MAX_COUNT:
        raise msgspec.ValidationError(f"there are more orders than the limit of {MAX_COUNT:,}")
    orders = [
        Order(batch.group, batch.at, batch.pattern, node, batch.surge, *batch.offering, batch.named)
        for batch in document.orders
        for node in (*batch.nodes, *[""] * batch.unregistered)
    ]
    return Ledger(orders=orders, **_facts(document))


def _facts(facts: _Facts) -> dict[str, Any]:
    return {name: getattr(facts, name) for name in _Facts.__struct_fields__}


def _batches(orders: list[Order], with_pattern: int) -> list[_Batch]:
    nodes: dict[tuple[str, float, tuple[tuple[str, int], ...], bool, OfferingKey, bool], list[str]] = defaultdict(list)
    for index, order in enumerate(orders):
        pattern = tuple(sorted(order.pattern.items())) if index < with_pattern else ()
        nodes[order.group, order.at, pattern, order.surge, order.offering, order.named].append(order.node)
    return [
        _Batch(group, at, dict(pattern), surge, names.count(""), [name for name in names if name], *offering, named)
        for (group, at, pattern, surge, offering, named), names in nodes.items()
    ]
