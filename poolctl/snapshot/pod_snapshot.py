"""Pods at one moment, indexed by state and by pool."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from poolctl.model.pod import Pod
from poolctl.model.resources import Resources
from poolctl.snapshot.pod_facts import (
    PodState,
    accepts_machine_type,
    has_gpus,
    held_resources,
    pod_state,
    primary_pool,
)


class PodPools(NamedTuple):
    primary: str | None  # the pool that grows for it
    assigned: tuple[str, ...]  # those that it may use; empty means any
    used: str | None  # that of the node it is bound to


def summed_requests(pods: Iterable[Pod]) -> Resources:
    # Replicas share their requests, so count the distinct ones first.
    return Resources.total(requests * number for requests, number in Counter(map(held_resources, pods)).items())


class PodSnapshot:
    """An unchanging set of pods, keyed by `namespace/name`. Each filter returns another snapshot."""

    def __init__(
        self, pods: Iterable[Pod], now: float, young_threshold: float, node_pools: Mapping[str, str] | None = None
    ) -> None:
        self._now = now
        self._young_threshold = young_threshold
        self._node_pools = node_pools or {}
        self._pods = {pod.key: pod for pod in pods}

    def __len__(self) -> int:
        return len(self._pods)

    def __iter__(self) -> Iterator[Pod]:
        return iter(self._pods.values())

    def __getitem__(self, key: str) -> Pod:
        return self._pods[key]

    def names(self) -> list[str]:
        return sorted(self._pods)

    def requests(self) -> Resources:
        return summed_requests(self)

    def state_of(self, pod: Pod) -> PodState | None:
        return pod_state(pod, self._now, self._young_threshold)

    def pools_of(self, pod: Pod) -> PodPools:
        return PodPools(primary_pool(pod), pod.pools, self._node_pools.get(pod.node_name))

    def split(self, wanted: Callable[[Pod], bool]) -> tuple["PodSnapshot", "PodSnapshot"]:
        """The pods that are wanted, and the leftovers."""
        kept: list[Pod] = []
        left: list[Pod] = []
        for pod in self:
            (kept if wanted(pod) else left).append(pod)
        return self._of(kept), self._of(left)

    def where(self, wanted: Callable[[Pod], bool]) -> "PodSnapshot":
        return self._of(filter(wanted, self))

    def joined(self, pods: Iterable[Pod]) -> "PodSnapshot":
        return self._of((*self, *pods))

    def in_state(self, *states: PodState) -> "PodSnapshot":
        return self.where(lambda pod: self.state_of(pod) in states)

    def with_primary_pool(self, pool: str) -> "PodSnapshot":
        return self.where(lambda pod: primary_pool(pod) == pool)

    def accepting(self, machine_types: Collection[str]) -> "PodSnapshot":
        """Those that can run on one of the machine types on offer. An empty offer suits no pod."""
        return self.where(lambda pod: any(accepts_machine_type(pod, name) for name in machine_types))

    def for_pool(self, pool: str, *, gpus: bool) -> tuple["PodSnapshot", "PodSnapshot"]:
        """Those that list the pool or no pool, less GPU pods if it has no GPUs; and the leftovers."""
        return self.split(lambda pod: pool in (pod.pools or (pool,)) and (gpus or not has_gpus(pod.spec.requests)))

    def not_bound_outside(self, pool: str) -> tuple["PodSnapshot", "PodSnapshot"]:
        """Those that are unbound or on the pool's nodes; and the leftovers."""
        return self.split(lambda pod: not pod.node_name or self._node_pools.get(pod.node_name) == pool)

    def _of(self, pods: Iterable[Pod]) -> "PodSnapshot":
        return PodSnapshot(pods, self._now, self._young_threshold, self._node_pools)
