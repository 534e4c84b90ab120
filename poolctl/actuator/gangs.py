"""Seeing a gang's purchase through, and answering ProvisioningRequests.

The planner buys for a gang only if it can be whole, but a cloud may deliver part of an order. The planner then buys the
rest elsewhere if it can. If the gang is still short a few minutes later, the attempt is given up: its empty nodes
leave with no cool-down, and the groups that fell short are left alone for a time that doubles with each failure.
"""

from collections.abc import Iterator

import structlog
from msgspec.structs import replace

from poolctl.actuator.interfaces import WRITE_BUDGET, Environment
from poolctl.actuator.journal import Action, Journal
from poolctl.actuator.observation import Observation
from poolctl.config.policy import pool_policy
from poolctl.kube.kinds import PROVISIONING_REQUEST
from poolctl.kube.wire.gangs import status_document
from poolctl.model.gangs import Condition, GangAttempt, ProvisioningRequest
from poolctl.model.groups import Order
from poolctl.model.times import format_duration
from poolctl.planner.result import GangNote, Plan

# A group that is out of stock is asked again after a minute, so this allows it one or two more tries.
LONGEST_STALL = 180.0
# Volcano looks at its queues every second, so a job that has no pods by then is held back for another reason.
WAIT_FOR_PODS = 300.0
# Each failure has cost machines, so these are far longer than a group's back-off: eight tries in the first day.
FIRST_WAIT = 600.0
LONGEST_WAIT = 86400.0
# Other pods may take each node as it boots. A judgement: by then more purchases would only feed them.
_MOST_TOP_UPS = 8

log = structlog.get_logger()


class Gangs:
    def __init__(self, env: Environment, journal: Journal) -> None:
        self._env, self._store, self._journal = env, env.store, journal
        self._unanswered = False

    @property
    def active(self) -> bool:
        return self._unanswered or any(each.ended is None for each in self._store.ledger.gangs.values())

    def begin(self, observed: Observation, plan: Plan) -> None:
        """Call it before the plan's nodes are ordered. The write that stores their orders stores this too."""
        attempts = self._store.ledger.gangs
        for name, note in plan.notes.gangs.items():
            # A guess is timed even in room that exists, or a job that Volcano holds back would keep it for ever.
            if note.groups or (note.guessed and note.report.state in ("Ready", "Provisioning")):
                known = attempts.get(name)
                if known is None or known.created != note.created:
                    known = GangAttempt(note.created, observed.now)
                elif known.ended is not None:
                    known = GangAttempt(
                        note.created, observed.now, failures=known.failures, avoided=known.avoided, retry=known.retry
                    )
                groups, classes = sorted(note.groups.union(known.groups)), sorted(note.classes)
                top_ups = known.top_ups + (known.delivered and bool(note.groups))
                attempts[name] = replace(known, groups=tuple(groups), classes=tuple(classes), top_ups=top_ups)

    def review(self, observed: Observation, plan: Plan) -> bool:
        """Call it before served orders are dropped. Returns whether an attempt was given up: plan again then."""
        attempts, outdated = self._store.ledger.gangs, False
        for name, attempt in list(attempts.items()):
            if attempt.ended is None and any(order.node for order in self._orders_for(attempt)):
                attempt = attempts[name] = replace(attempt, delivered=True)
            note = plan.notes.gangs.get(name)
            if observed.state.stale:
                continue
            if note is None or note.created != attempt.created or _is_served(note):
                del attempts[name]
            elif attempt.ended is None:
                attempts[name] = self._followed(attempt, note, observed)
                outdated |= attempts[name].failures > attempt.failures
        return outdated

    def _followed(self, attempt: GangAttempt, note: GangNote, observed: Observation) -> GangAttempt:
        now, state = observed.now, note.report.state
        if state == "Ready":
            return self._awaiting_pods(attempt, note, now) if note.guessed else attempt
        blocked = state != "Provisioning"
        if blocked and not attempt.delivered and not any(self._orders_for(attempt)):
            return replace(attempt, ended=now, groups=())  # it has cost nothing, so its groups' back-offs are enough
        memory = observed.state.memory
        short = {each.name.partition("/")[0] for each in (*memory.group_backoffs, *memory.offering_backoffs)}
        if attempt.stalled is None and (blocked or not short.isdisjoint(attempt.groups)):
            attempt = replace(attempt, stalled=now)
        pools = (observed.groups[name][0] for name in attempt.groups if name in observed.groups)
        # Any longer, and the nodes would leave by their cool-down, only to be bought again.
        patience = min([LONGEST_STALL, *(pool_policy(observed.config, each, now).scale_down_after for each in pools)])
        # Groups that are short would take turns for ever. One that it has yet to try still gets its chance.
        asks_again = bool(note.groups) and note.groups.issubset(attempt.groups)
        overdue = attempt.stalled is not None and now >= attempt.stalled + patience
        if ((blocked or asks_again) and overdue) or (asks_again and attempt.top_ups >= _MOST_TOP_UPS):
            return self._give_up(attempt, note, now)
        return attempt

    def _awaiting_pods(self, attempt: GangAttempt, note: GangNote, now: float) -> GangAttempt:
        if attempt.ready is None:
            return replace(attempt, ready=now)
        return self._give_up(attempt, note, now) if now >= attempt.ready + WAIT_FOR_PODS else attempt

    def _give_up(self, attempt: GangAttempt, note: GangNote, now: float) -> GangAttempt:
        wait, report = min(FIRST_WAIT * 2 ** min(attempt.failures, 20), LONGEST_WAIT), note.report
        causes = {"Ready": "Volcano has not created its pods", "Provisioning": "the rest did not come"}
        cause = causes.get(report.state, report.message)
        message = f"gave back the nodes of {report.kind} {report.name} for {format_duration(wait)}: {cause}"
        self._journal.record(Action.ORDER_FAILED, next(iter(attempt.groups), ""), message)
        avoided = tuple(sorted({*attempt.groups, *(attempt.avoided if now < attempt.retry else ())}))
        return replace(attempt, ended=now, failures=attempt.failures + 1, avoided=avoided, retry=now + wait)

    def _orders_for(self, attempt: GangAttempt) -> Iterator[Order]:
        for order in self._store.ledger.orders:
            ours = order.at >= attempt.began and order.group in attempt.groups
            if ours and not order.pattern.keys().isdisjoint(attempt.classes):
                yield order

    def answer(self, observed: Observation, plan: Plan) -> None:
        """Write the conditions that have changed. None is written on a view that may be out of date."""
        changes = [
            (note.request, conditions)
            for note in plan.notes.gangs.values()
            if note.request and (conditions := _merged(note.request, note.conditions, observed.now))
        ]
        self._unanswered = bool(changes)
        if changes and not observed.state.stale:
            self._env.workers.write_each(lambda change: self._write(*change), changes, budget=WRITE_BUDGET)

    def _write(self, request: ProvisioningRequest, conditions: list[Condition]) -> None:
        if self._env.cluster.write_status(PROVISIONING_REQUEST, request, status_document(conditions), request.version):
            news = {each.type: each.status for each in conditions if each not in request.conditions}
            log.info("answered a ProvisioningRequest", request=f"{request.namespace}/{request.name}", **news)


def _is_served(note: GangNote) -> bool:
    return note.report.state in ("Running", "Booked", "Ended") or (
        note.report.state == "Ready" and not (note.guessed or note.conditions)
    )


def _merged(request: ProvisioningRequest, wanted: list[Condition], now: float) -> list[Condition]:
    """All of its conditions, or none if nothing has changed."""
    merged = {each.type: each for each in request.conditions}
    for each in wanted:
        before = merged.get(each.type)
        merged[each.type] = replace(each, since=before.since if before and before.status == each.status else now)
    return [] if tuple(merged.values()) == request.conditions else list(merged.values())
