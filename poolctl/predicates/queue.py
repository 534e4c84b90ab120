"""The order in which the scheduler tries waiting pods."""

from collections.abc import Iterable

from poolctl.model.pod import Pod
from poolctl.snapshot.classes import PodClasses


def queue_order(pods: Iterable[Pod], classes: PodClasses) -> list[Pod]:
    """Highest priority first, then the longest waiting."""
    return sorted(pods, key=lambda pod: (-classes.of(pod).priority, pod.created, pod.namespace, pod.name))
