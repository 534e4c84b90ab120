"""Charging pods to capacity groups: to their own reservation, else to the pool's buffer, else to elastic room."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from poolctl.config.schema import CapacityGroup, Config
from poolctl.model.resources import Resources
from poolctl.snapshot.classes import PodClass


@dataclass
class Account:
    """Only the resources that the group's shape names are counted."""

    group: CapacityGroup
    left: dict[str, int]
    in_buffer: list[Resources] = field(default_factory=list)
    in_elastic: list[Resources] = field(default_factory=list)

    @property
    def reserved(self) -> Resources:
        return self.group.resources * self.group.count

    @property
    def unused(self) -> Resources:
        return Resources(self.left)

    @property
    def unused_slots(self) -> int:
        return min(self.left[name] // amount for name, amount in self.group.resources.items() if amount)

    def admits(self, pod: PodClass) -> bool:
        return not self.group.namespaces or pod.namespace in self.group.namespaces

    def charge(self, requests: Resources) -> bool:
        """A pod is charged whole or not at all."""
        if not all(requests[name] <= left for name, left in self.left.items()):
            return False
        self.left = {name: left - requests[name] for name, left in self.left.items()}
        return True


class Charges:
    def __init__(self, config: Config, pods: Iterable[PodClass]) -> None:
        """`pods` are charged in the order given."""
        self.accounts = {
            each.name: Account(each, {name: amount * each.count for name, amount in each.resources.items() if amount})
            for each in config.capacity_groups
        }
        # With no `buffer: true` in a pool, the name that Titus gives its buffer does as well.
        buffers = {each.group.pool: each for name, each in self.accounts.items() if name == f"{each.group.pool}buffer"}
        buffers |= {each.group.pool: each for each in self.accounts.values() if each.group.buffer}
        self.buffers = {each.group.name for each in buffers.values()}
        for pod_class in pods:
            account, requests = self.accounts.get(pod_class.capacity_group), pod_class.requests
            if account is None or pod_class.trough or not account.admits(pod_class):
                continue
            buffer = buffers.get(account.group.pool)
            if account.charge(requests):
                continue
            if buffer and buffer is not account and buffer.admits(pod_class) and buffer.charge(requests):
                account.in_buffer.append(requests)
            else:
                account.in_elastic.append(requests)
