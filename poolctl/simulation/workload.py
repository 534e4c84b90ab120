"""What is replayed: pods, when they arrive, and how long they stay."""

from collections.abc import Sequence
from dataclasses import dataclass

from poolctl.model.pod import Pod
from poolctl.model.times import parse_time

# A Monday, so that weekday schedules apply to a short replay.
DEFAULT_ORIGIN = parse_time("2026-01-05T00:00:00Z")
LONGEST = 1000 * 86400.0
# Added after the last event, so that the replay pays for the way down too.
TAIL = 3600.0


@dataclass(frozen=True, slots=True)
class Arrival:
    """`count` copies of a pod. With neither `duration` nor `end`, they stay for good."""

    pod: Pod
    start: float
    count: int = 1
    duration: float | None = None  # it finishes after running this long, like a job
    end: float | None = None  # it is deleted at this time whether it ran or not, like a replica
    ready_time: float = 0.0  # from being bound to being Ready
    stop_time: float | None = None  # from its eviction to its end, if not the cluster's usual time
    real: bool = False  # one pod of a real cluster, which keeps its name until it is evicted
    running_as: Pod | None = None  # if it had a node when the replay began


@dataclass(frozen=True)
class Workload:
    name: str
    arrivals: Sequence[Arrival]
    start: float
    notes: tuple[str, ...] = ()
    seconds: float | None = None  # its length, where that does not follow from the arrivals

    @property
    def length(self) -> float:
        """It does not depend on a config, so that two are compared over the same period."""
        if self.seconds:
            return self.seconds
        last = max(each.end or each.start + (each.duration or 0.0) for each in self.arrivals)
        return last - self.start + TAIL
