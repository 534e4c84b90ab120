"""A cloud's word that it will take a machine away, or may."""

from typing import NamedTuple

from msgspec import Struct

from poolctl.model.times import Instant, format_time


class Meaning(NamedTuple):
    says: str
    lead: float | None  # from the notice to its deadline, unless it names one. None: it has no deadline
    final: bool = False  # the machine will not come back, so nothing on it can be saved by keeping it
    of_market: bool = False  # spot capacity of its kind is scarce


SPOT, PREEMPTION, REBALANCE = "Spot", "Preemption", "Rebalance"
RESERVATION, TERMINATION, STOP = "CapacityReservation", "Termination", "Stop"
MAINTENANCE, REBOOT = "Maintenance", "Reboot"

# The leads are those that the clouds promise. Where a notice does not say, it gets that of a spot notice.
MEANINGS = {
    SPOT: Meaning("its spot capacity is being reclaimed", 120.0, final=True, of_market=True),
    PREEMPTION: Meaning("it is being preempted", 30.0, final=True, of_market=True),
    RESERVATION: Meaning("its capacity reservation is being reclaimed", 120.0, final=True),
    TERMINATION: Meaning("its machine is being terminated", 120.0, final=True),
    STOP: Meaning("its machine is being stopped", 0.0),
    MAINTENANCE: Meaning("its machine is due for maintenance", 120.0),
    REBALANCE: Meaning("its spot capacity is likely to be reclaimed", None, of_market=True),
    REBOOT: Meaning("its machine is due for a reboot", None),
}
_UNKNOWN = Meaning("its cloud has given notice", None)
# Until then a replacement may take its time. It is the default provisionTimeout and drainTimeout together.
URGENT_WITHIN = 1800.0
# A machine that outlives its deadline by this long was spared. If it was not, its Node has turned unready by then.
LATE_AFTER = 300.0


class Notice(Struct, frozen=True, rename="camel", omit_defaults=True):
    kind: str  # a key of MEANINGS
    at: Instant
    deadline: Instant | None = None
    from_queue: bool = False  # otherwise its Node shows it, and may withdraw it

    @classmethod
    def given(cls, kind: str, at: float, deadline: float | None = None, *, from_queue: bool = False) -> "Notice":
        lead = MEANINGS[kind].lead
        return cls(kind, at, None if lead is None else at + lead if deadline is None else deadline, from_queue)

    @property
    def meaning(self) -> Meaning:
        return MEANINGS.get(self.kind, _UNKNOWN)

    @property
    def urgent_from(self) -> float:
        return float("inf") if self.deadline is None else self.deadline - URGENT_WITHIN

    def __str__(self) -> str:
        return self.meaning.says + ("" if self.deadline is None else f" (deadline {format_time(self.deadline)})")


def gravest(*notices: Notice | None) -> Notice | None:
    """A final notice beats any other, and then the earlier deadline does. Of equals, the first."""
    return min(filter(None, notices), key=lambda each: (not each.meaning.final, each.urgent_from), default=None)


class Message(NamedTuple):
    """One delivery from a queue of notices."""

    body: str
    sent: float
    receipt: str
