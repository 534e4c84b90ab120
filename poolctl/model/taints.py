"""Taints and tolerations."""

from collections.abc import Iterable

from msgspec import Struct

NO_SCHEDULE = "NoSchedule"
PREFER_NO_SCHEDULE = "PreferNoSchedule"
NO_EXECUTE = "NoExecute"


class Taint(Struct, frozen=True, order=True, cache_hash=True):
    key: str
    value: str = ""
    effect: str = NO_SCHEDULE

    @property
    def blocks_scheduling(self) -> bool:
        return self.effect in (NO_SCHEDULE, NO_EXECUTE)

    def tolerated_by(self, tolerations: Iterable["Toleration"]) -> bool:
        return any(toleration.tolerates(self) for toleration in tolerations)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Struct, frozen=True, order=True, cache_hash=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("Equal", "") and self.value == taint.value)


def first_untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod with these tolerations off a node."""
    return next((taint for taint in taints if taint.blocks_scheduling and not taint.tolerated_by(tolerations)), None)


def tolerations_for(taints: Iterable[Taint]) -> tuple[Toleration, ...]:
    return tuple(Toleration(each.key, "Equal", each.value, each.effect) for each in sorted(taints))
