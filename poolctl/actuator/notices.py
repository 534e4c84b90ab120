"""Storing the notices that a queue delivers and that Nodes show, and avoiding the markets that send too many.

A notice is stored under its machine, and a message is deleted only after that. So a message that comes twice finds
its notice there already, and one that a crash loses is delivered again.
"""

from collections.abc import Sequence
from functools import partial

import structlog

from poolctl.actuator.aws_events import Malformed, read_event
from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.ledger import Setbacks, back_off, is_backed_off
from poolctl.actuator.observation import Observation
from poolctl.config.schema import Config
from poolctl.model.node import Node
from poolctl.model.notices import LATE_AFTER, STOP, Message, Notice, gravest
from poolctl.model.offerings import OfferingKey
from poolctl.model.times import CLOCK_SKEW, format_duration
from poolctl.snapshot.notices import is_drained_for_notice, machine_of, shown_by

# A recommendation has no deadline, and is never withdrawn.
RECOMMENDED_FOR = 6 * 3600.0
# A message about an unknown machine is left this long for another cluster, or for its machine to be listed.
LEFT_FOR_OTHERS = 300.0
# Judgements: one or two notices are ordinary, and spot shortages last for hours more often than for minutes.
MACHINES_IN_A_ROW = 3
_FIRST_WAIT_FOR_MARKET, _LONGEST_WAIT_FOR_MARKET = 1800.0, 4 * 3600.0
# At about 130 bytes each, these take a third of the state ConfigMap.
_MOST_NOTICES = 2_500

log = structlog.get_logger()


class Notices:
    def __init__(self, env: Environment, journal: Journal) -> None:
        self._queue, self._watch, self._store, self._workers = env.queue, env.watch, env.store, env.workers
        self._journal = journal
        self._shown: tuple[int, frozenset[tuple[str, str]]] = (-1, frozenset())  # at one version of the watch
        self._read: frozenset[tuple[str, str]] = frozenset()

    def follow(self, config: Config) -> None:
        if self._queue:
            self._queue.follow(config.settings.interruption_queue)

    @property
    def unread(self) -> bool:
        return bool(self._queue and self._queue.has_messages) or not self._shown_now() <= self._read

    def _shown_now(self) -> frozenset[tuple[str, str]]:
        if self._shown[0] != (version := self._watch.version):
            found = ((node.uid, notice.kind) for node in self._watch.nodes() if (notice := shown_by(node, 0.0)))
            self._shown = version, frozenset(found)
        return self._shown[1]

    def read(self, observed: Observation) -> bool:
        """Returns whether any notice is new."""
        shown = {node.name: notice for node in observed.state.nodes if (notice := shown_by(node, observed.now))}
        messages = self._queue.take() if self._queue else []
        self._forget(observed, shown)
        before = dict(self._store.ledger.notices)
        for name, notice in shown.items():
            if name in observed.group_of:
                node = observed.nodes[name]
                self._note(machine_of(node), observed.group_of[name], node, notice, observed)
        done = self._read_messages(messages, observed) if messages else []
        news = self._store.ledger.notices != before
        if news or done:
            self._store.save()
        self._read = frozenset((observed.nodes[name].uid, notice.kind) for name, notice in shown.items())
        if done and self._queue:
            self._workers.submit("interruption queue", partial(self._queue.delete, done))
        return news

    def _read_messages(self, messages: Sequence[Message], observed: Observation) -> list[Message]:
        """Returns those that nobody needs any more."""
        ours, done = _machines_by_instance(observed), []
        for message in messages:
            try:
                event = read_event(message.body, message.sent, observed.now)
            except Malformed as error:
                log.warning("dropped a message of the interruption queue", cause=str(error))
                done.append(message)
                continue
            for machine, group, node in (ours[each] for each in event.instances if each in ours) if event else ():
                if event and event.notice and not _is_late(event.notice, node, observed.now):
                    self._note(machine, group, node, event.notice, observed)
            if (event and ours.keys() >= set(event.instances)) or observed.now > message.sent + LEFT_FOR_OTHERS:
                done.append(message)
        return done

    def _note(self, machine: str, group: str, node: Node | None, notice: Notice, observed: Observation) -> None:
        ledger = self._store.ledger
        known = ledger.notices.get(machine)
        if (
            gravest(known, notice) is known
            or (node and node.name in ledger.endings)
            or (not known and len(ledger.notices) >= _MOST_NOTICES)
        ):
            return
        ledger.notices[machine] = notice
        self._journal.record(Action.INTERRUPTED, group, f"{node.name if node else machine}: {notice}", node)
        if notice.meaning.of_market:
            self._count_against_market(machine, group, node, observed)

    def _count_against_market(self, machine: str, group: str, node: Node | None, observed: Observation) -> None:
        ledger, now = self._store.ledger, observed.now
        key = _market(group, node, observed)
        name = key.stored_name(group) if any(key) else group
        if is_backed_off(ledger.avoided_markets, name, now):
            return
        strikes = ledger.setbacks.setdefault(f"interruptions/{name}", Setbacks(now, []))
        strikes.at, strikes.items = now, sorted({*strikes.items, machine})
        if len(strikes.items) >= MACHINES_IN_A_ROW:
            del ledger.setbacks[f"interruptions/{name}"]
            cause = f"{len(strikes.items)} machines of {group}{f' ({key})' * any(key)} were interrupted in a row"
            wait = back_off(ledger.avoided_markets, name, now, _FIRST_WAIT_FOR_MARKET, cause, _LONGEST_WAIT_FOR_MARKET)
            message = f"{cause}; for {format_duration(wait)}, such machines are bought only if no other will do"
            self._journal.record(Action.MARKET_AVOIDED, group, message)

    def _forget(self, observed: Observation, shown: dict[str, Notice]) -> None:
        stored = self._store.ledger.notices
        nodes = {machine_of(node): node for node in observed.state.nodes} if stored else {}
        for machine, notice in () if observed.state.stale else list(stored.items()):
            node = nodes.get(machine)
            if node is None:
                over = not notice.from_queue or _has_expired(notice, observed.now)
            elif is_drained_for_notice(node):
                over = node.ready and node.name not in shown and _has_expired(notice, observed.now)
            elif notice.from_queue:
                over = _has_expired(notice, observed.now)
            else:
                over = node.name not in shown or shown[node.name].kind != notice.kind
            if over:
                del stored[machine]


def _machines_by_instance(observed: Observation) -> dict[str, tuple[str, str, Node | None]]:
    """Each machine of a group, as its provider id, its group and its Node. The id ends with EC2's own."""
    found: dict[str, tuple[str, Node | None]] = {
        machine.provider_id: (group, None)
        for group, each in observed.statuses.items()
        for machine in each.machines or ()
    }
    found |= {
        observed.nodes[name].provider_id: (group, observed.nodes[name]) for name, group in observed.group_of.items()
    }
    return {machine.rpartition("/")[2]: (machine, *rest) for machine, rest in found.items() if machine}


def _has_expired(notice: Notice, now: float) -> bool:
    return now > (notice.at + RECOMMENDED_FOR if notice.deadline is None else notice.deadline + LATE_AFTER)


def _is_late(notice: Notice, node: Node | None, now: float) -> bool:
    """Whether the notice has expired, or the machine has been stopped and started again since."""
    if node and node.ready and notice.kind == STOP and (node.ready_changed or 0.0) > notice.at + CLOCK_SKEW / 2:
        return True
    return _has_expired(notice, now)


def _market(group: str, node: Node | None, observed: Observation) -> OfferingKey:
    """As much of the node's offering as an order could avoid. The empty key stands for the whole group."""
    spec, status = observed.groups[group][1], observed.statuses.get(group)
    if node and spec.choose:
        return OfferingKey(node.machine_type, node.zone, "spot")
    if node and status and "zone" in status.launch_by and len({each.zone for each in observed.registered[group]}) > 1:
        return OfferingKey(zone=node.zone)
    return OfferingKey()
