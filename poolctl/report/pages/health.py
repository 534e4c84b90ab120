"""Whether anybody is scaling, and what is wrong: the badge and the notices at the top of every page of the dashboard.

It reads nothing that the loop must be running to keep true, since the loop may be waiting for an API server that has
frozen.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from poolctl.controller.lease import Holder
from poolctl.controller.status import LEASE, Status
from poolctl.model.groups import Pause
from poolctl.model.times import format_duration

# A plan is late once two cycles have been missed, and half a minute beyond: a surge on 5,000 nodes takes some seconds.
_LATE_AFTER_INTERVALS, _LATE_AFTER_SECONDS = 2, 30.0


class Notice(NamedTuple):
    tone: str  # bad and warn stay in view; info scrolls away
    lead: str
    detail: str = ""


class Health(NamedTuple):
    badge: str
    tone: str
    notices: list[Notice]


def pause_notices(pauses: Iterable[Pause]) -> list[Notice]:
    return [Notice("warn", f"An operator paused {pause}.") for pause in pauses]


def is_planning(status: Status, holder: Holder) -> bool:
    return status.dry_run or (holder.is_us and holder.is_live)


def health(status: Status, holder: Holder, now: float, relay_failure: str = "") -> Health:
    planning = is_planning(status, holder)
    of_role = _of_planner(status, now) if planning else _of_standby(status, holder, relay_failure)
    notices = [*of_role, *_of_process(status, holder)]
    if status.dry_run and status.synced:
        notices.append(Notice("info", "", "This is what poolctl would do. A shadow changes nothing."))
    worst = next((tone for tone in ("bad", "warn") if any(each.tone == tone for each in notices)), "")
    if planning:
        role, tone = ("shadow", "info") if status.dry_run else ("leader", "good")
        return Health(role, worst or tone, notices)
    return Health("standby" if holder.is_live else "no leader" if status.synced else "starting", worst, notices)


def _of_planner(status: Status, now: float) -> Iterator[Notice]:
    latest = status.latest
    age = max(0.0, now - latest.observed.now) if latest else 0.0
    if status.cycle_error:
        old = f", so this plan is {format_duration(age)} old" if latest else ""
        yield Notice("bad", f"The last cycle failed{old}.", status.cycle_error)
    elif not latest and status.synced:
        yield Notice("info", "", "The first plan is being made.")
    elif latest and age > _LATE_AFTER_INTERVALS * latest.observed.config.settings.interval + _LATE_AFTER_SECONDS:
        detail = "No cycle has finished since. The API server or a provider may not be answering."
        yield Notice("bad", f"This plan is {format_duration(age)} old.", detail)
    if latest:
        if stale := latest.observed.state.stale:
            yield Notice("warn", "The state is in doubt, so nothing is removed.", stale)
        yield from pause_notices(latest.observed.state.memory.pauses)


def _of_standby(status: Status, holder: Holder, relay_failure: str) -> Iterator[Notice]:
    if holder.is_live:
        lead = f"This replica stands by, and cannot show the pages of the leader, {holder.host}:"
        yield Notice("warn", lead, f"{relay_failure}.")
    elif status.synced:
        if not holder.identity:
            detail = "No replica holds the Lease."
        elif holder.is_us:
            detail = "This replica led, but cannot renew its Lease. No other is known to have taken over."
        else:
            detail = f"The last leader, {holder.host}, has not been seen to renew its Lease."
        yield Notice("bad", "Nobody is scaling.", detail)


def _of_process(status: Status, holder: Holder) -> Iterator[Notice]:
    if status.stuck:
        yield Notice("bad", "The loop is stuck.", "Its log shows where it stopped.")
    problems = status.problems | {LEASE: holder.failure and f"The Lease cannot be read or renewed: {holder.failure}"}
    yield from (Notice("bad", "Degraded.", problem) for problem in problems.values() if problem)
    if status.config_error:
        yield Notice("bad", "The changed config is refused, and the last good one runs.", status.config_error)
    if not status.synced:
        yield Notice("info", "", "Reading the cluster. If this lasts, the log says what cannot be read.")
