"""Writing the status of each team's CapacityGroup."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from poolctl.actuator.interfaces import Environment
from poolctl.actuator.observation import Observation
from poolctl.kube.kinds import CAPACITY_GROUP
from poolctl.kube.wire.reservations import status_document
from poolctl.model.reservations import ReservationStatus, TeamReservation
from poolctl.planner.result import Plan
from poolctl.snapshot.admission import UNKNOWN_POOL

# Figures move with every pod, so a busy team's are written at most this often. So is a write that is not seen to land.
_QUIET_TIME = 30.0
_WRITE_BUDGET = 2.0  # seconds of a cycle; the rest wait for the next


class _Write(NamedTuple):
    at: float
    before: ReservationStatus
    after: ReservationStatus


class ReservationStatuses:
    def __init__(self, env: Environment, namespace: str) -> None:
        self._env, self._namespace = env, namespace
        self._last: dict[tuple[str, str], _Write] = {}  # by key and uid, within the quiet time
        self.due = math.inf  # when a write that was put off can be made

    def write(self, observed: Observation, plan: Plan) -> None:
        now, wanted = observed.now, plan.notes.team_statuses
        self._last = {key: last for key, last in self._last.items() if now < last.at + _QUIET_TIME}
        self.due = math.inf
        writes = []
        for each in observed.state.team_reservations if wanted and not observed.state.stale else ():
            if each.key not in wanted or (status := self._to_write(each, wanted[each.key], now)) == each.status:
                continue
            last = self._last.get((each.key, each.uid))
            # A verdict that the object lacks is news, unless it was written and the watch has yet to show that.
            unseen = last and last.before == each.status and _verdict(last.after) == _verdict(status)
            if last and (unseen or _verdict(status) == _verdict(each.status)):
                self.due = min(self.due, last.at + _QUIET_TIME)
            else:
                writes.append((each, status))

        def write(entry: tuple[TeamReservation, ReservationStatus]) -> None:
            target, status = entry
            self._last[target.key, target.uid] = _Write(now, target.status, status)
            self._env.cluster.write_status(CAPACITY_GROUP, target, status_document(status))

        writes.sort(key=lambda entry: _verdict(entry[0].status) == _verdict(entry[1]))
        if writes and not self._env.workers.write_each(write, writes, budget=_WRITE_BUDGET):
            self.due = now

    def _to_write(self, reservation: TeamReservation, status: ReservationStatus, now: float) -> ReservationStatus:
        present = reservation.status
        if status.reason in (UNKNOWN_POOL, "Invalid") and present.controller not in ("", self._namespace):
            # Another instance of poolctl has answered for it, and may run its pool.
            answered = present.observed_generation == reservation.generation
            if not status.accepted and (answered or present.accepted):
                return present
        unchanged = present.reason and present.ready == status.ready
        return replace(status, controller=self._namespace, since=present.since if unchanged else float(int(now)))


def _verdict(status: ReservationStatus) -> tuple[object, ...]:
    return status.observed_generation, status.accepted, status.reason, status.reserved
