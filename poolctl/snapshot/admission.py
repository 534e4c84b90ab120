"""Which CapacityGroup resources are in force.

A namespace's reservations share its ceiling in each pool, and each counts at its peak, so that no schedule can change
who is in. What was accepted before, as its status says, has the first claim. Then come new reservations and edits, the
oldest object first. So an edit never pushes another reservation out, and one that is refused leaves the earlier spec in
force. A status only decides the order: what it names must pass the same checks as a spec.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from poolctl.config.reservations import ReservationSpec
from poolctl.config.schema import Config
from poolctl.config.team_spec import read_spec
from poolctl.config.values import near_match
from poolctl.model.groups import MAX_SLOTS
from poolctl.model.reasons import Obstacle
from poolctl.model.reservations import TeamReservation
from poolctl.model.resources import PODS, Resources, format_amount

# These hold whatever the ceiling, so that one namespace cannot slow every plan, or use up MAX_SLOTS.
MAX_PER_NAMESPACE = 1_000
MAX_SLOTS_PER_NAMESPACE = 10_000

UNKNOWN_POOL = "UnknownPool"
_OVER_CEILING = "OverCeiling"


class Verdict(NamedTuple):
    reservation: TeamReservation
    accepted: str  # the spec that is in force, if any
    refusal: Obstacle | None  # of its present spec

    @property
    def is_foreign(self) -> bool:
        """Its pool is not in this config, and another instance of poolctl has answered for it."""
        status = self.reservation.status
        return (
            self.refusal is not None
            and self.refusal.reason == UNKNOWN_POOL
            and status.reason not in ("", UNKNOWN_POOL)
            and status.observed_generation == self.reservation.generation
        )

    @property
    def message(self) -> str:
        """Why it is refused."""
        assert self.refusal
        return self.refusal.message + ("; the spec that was last accepted stays in force" if self.accepted else "")


def admit(reservations: Iterable[TeamReservation], config: Config) -> list[Verdict]:
    """The oldest first. Those that are being deleted are left out."""
    living = (each for each in reservations if not each.deleting)
    ordered = sorted(living, key=lambda each: (each.created, each.revision, each.key))
    grants = _Grants(config)
    for each in ordered:
        refusal = grants.grant(each, each.status.accepted) if each.status.accepted else None
        if refusal and refusal.reason == _OVER_CEILING:
            grants.grant(each, each.spec)  # the ceiling was lowered, and the team may have followed
    refusals = [grants.grant(each, each.spec) for each in ordered]
    # A later edit may have made room.
    refusals = [refusal and grants.grant(each, each.spec) for each, refusal in zip(ordered, refusals, strict=True)]
    return [Verdict(each, grants.specs.get(each.key, ""), why) for each, why in zip(ordered, refusals, strict=True)]


class _Grants:
    def __init__(self, config: Config) -> None:
        self.specs: dict[str, str] = {}  # by the reservation's key
        self._pools = {pool.name: pool.team_reservations for pool in config.pools}
        self._taken_names = {each.name for each in config.capacity_groups}
        self._amounts: Counter[tuple[str, str, str]] = Counter()  # by namespace, pool and resource
        self._slots: Counter[str] = Counter()  # by namespace
        self._objects: Counter[str] = Counter()
        self._all_slots = 0

    def grant(self, reservation: TeamReservation, text: str) -> Obstacle | None:
        """Put this spec in place of the one that the reservation has, or say why not and change nothing."""
        key, namespace = reservation.key, reservation.namespace
        before = self.specs.get(key)
        if text == before:
            return None
        try:
            spec = read_spec(text)
        except (ValueError, RecursionError) as error:
            return Obstacle("Invalid", reservation.problem or str(error))
        if key in self._taken_names:
            return Obstacle("NameTaken", f"the config has a capacity group named {key}")
        if before:
            self._count(namespace, read_spec(before), -1)
        refusal = self._refusal(namespace, spec)
        if kept := before if refusal else text:
            self.specs[key] = kept
            self._count(namespace, read_spec(kept), 1)
        return refusal

    def _count(self, namespace: str, spec: ReservationSpec, sign: int) -> None:
        for name, amount in _at_peak(spec).items():
            self._amounts[namespace, spec.pool, name] += sign * amount
        self._slots[namespace] += sign * spec.peak_count
        self._all_slots += sign * spec.peak_count
        self._objects[namespace] += sign

    def _refusal(self, namespace: str, spec: ReservationSpec) -> Obstacle | None:
        if spec.pool not in self._pools:
            hint = near_match(spec.pool, (name for name, terms in self._pools.items() if terms))
            return Obstacle(UNKNOWN_POOL, f"{spec.pool!r} is not a pool that takes reservations{hint}")
        if (terms := self._pools[spec.pool]) is None:
            return Obstacle("NotAllowed", f"the pool {spec.pool} has no teamReservations in poolctl's config")
        asked = _at_peak(spec)
        for name, most in terms.max_per_namespace.items():
            if (held := self._amounts[namespace, spec.pool, name]) + asked[name] > most:
                wanted, limit, others = (format_amount(name, each) for each in (asked[name], most, held))
                return Obstacle(
                    _OVER_CEILING,
                    f"it asks for {wanted} {name}{' at its peak' if spec.peak_count > spec.count else ''}, "
                    f"and a namespace may reserve {limit} in the pool {spec.pool}"
                    + (f", of which its other reservations hold {others}" if held else ""),
                )
        for total, most, what in (
            (self._objects[namespace] + 1, MAX_PER_NAMESPACE, "reservations in one namespace"),
            (self._slots[namespace] + spec.peak_count, MAX_SLOTS_PER_NAMESPACE, "slots in one namespace"),
            (self._all_slots + spec.peak_count, MAX_SLOTS, "slots in all namespaces"),
        ):
            if total > most:
                return Obstacle(_OVER_CEILING, f"it would pass poolctl's limit of {most:,} {what}")
        return None


def _at_peak(spec: ReservationSpec) -> Resources:
    """A slot takes one of its node's pods."""
    return Resources({**spec.resources, PODS: 1}) * spec.peak_count
