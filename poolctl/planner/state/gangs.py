"""Gangs: pods that get all of their nodes or none.

A PodGroup and a ProvisioningRequest both become a `Gang`, and the rest of the planner knows only that. Pods that do not
exist yet enter as stand-ins, so they pass the same predicates as real ones.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from poolctl.model.gangs import Condition, GangAttempt, ProvisioningRequest
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.snapshot.gang_members import GangName, Members


class Asks(Enum):
    NODES = auto()  # room for all of it, which may be bought
    CHECK = auto()  # whether Ready nodes have room for all of it
    BOOKING = auto()  # that the room which it was promised is kept; nothing is bought
    NOTHING = auto()


@dataclass(eq=False)
class Gang:
    name: GangName
    created: float
    size: int  # how many of its pods must have a node
    members: Members
    asks: Asks = Asks.NOTHING
    needed: int = 0  # how many of those lack one, stand-ins included
    stand_ins: list[tuple[Pod, int]] = field(default_factory=list)
    refusal: Obstacle | None = None  # why it may ask for nothing
    attempt: GangAttempt | None = None
    queue: str = ""  # Volcano's, if its stand-ins are only a guess from minResources
    request: ProvisioningRequest | None = None
    ending: Condition | None = None  # what now ends its request, or its booking

    @property
    def runs_together(self) -> bool:
        """Whether its running pods are of no use without each other."""
        return max(self.size, len(self.members.bound) * (self.request is not None)) > 1
