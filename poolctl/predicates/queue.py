"""The order in which the scheduler tries waiting pods."""

from collections.abc import Iterable
from operator import attrgetter

from poolctl.model.pod import Pod
from poolctl.snapshot.classes import PodClasses


def queue_order(pods: Iterable[Pod], classes: PodClasses) -> list[Pod]:
    """Highest priority first, then the longest waiting."""
    by_age, priority = sorted(pods, key=attrgetter("created", "namespace", "name")), classes.priorities.priority
    return sorted(by_age, key=lambda pod: -priority(pod.spec))
