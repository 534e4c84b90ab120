"""Charging pods to capacity groups: to their own reservation, else to the pool's buffer, else to elastic room."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from poolctl.config.schema import CapacityGroup
from poolctl.model.pod import Pod
from poolctl.model.resources import Resources
from poolctl.planner.state.planning_state import PlanningState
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

    def charge(self, requests: Resources) -> bool:
        """A pod is charged whole or not at all."""
        if not all(requests[name] <= left for name, left in self.left.items()):
            return False
        self.left = {name: left - requests[name] for name, left in self.left.items()}
        return True


class Charges:
    def __init__(self, planning: PlanningState, members: Iterable[tuple[Pod, PodClass]]) -> None:
        """`members` are charged in the order given."""
        self._planning, groups = planning, planning.capacity_groups
        self.accounts = {
            each.name: Account(each, {name: amount * each.count for name, amount in each.resources.items() if amount})
            for each in groups.by_name.values()
        }
        # With no `buffer: true` in a pool, the name that Titus gives its buffer does as well.
        buffers = {each.group.pool: each for name, each in self.accounts.items() if name == f"{each.group.pool}buffer"}
        buffers |= {each.group.pool: each for each in self.accounts.values() if each.group.buffer}
        self.buffers = {each.group.name for each in buffers.values()}
        for pod, pod_class in members:
            if pod_class.trough:
                continue
            accounts, requests = self._accounts_of(pod, pod_class), pod_class.requests
            if not accounts or any(each.charge(requests) for each in accounts):
                continue
            account = accounts[0]
            buffer = buffers.get(account.group.pool)
            if (
                buffer
                and buffer is not account
                and self._may_overflow(account, buffer, pod)
                and buffer.charge(requests)
            ):
                account.in_buffer.append(requests)
            else:
                account.in_elastic.append(requests)

    def _accounts_of(self, pod: Pod, pod_class: PodClass) -> list[Account]:
        """Of several that select a pod, those of the pool that it runs in come first."""
        accounts = [self.accounts[name] for name in pod_class.capacity_groups]
        if self._planning.capacity_groups.named_by(pod):
            return accounts
        row = self._planning.trial.rows.get(pod.node_name)
        pool = None if row is None else self._planning.cluster.info(row).pool
        # A selector also catches pods that belong in other pools, which must not use up slots that they cannot take.
        accounts = [each for each in accounts if each.group.pool == pool or self._suits(pod_class, each.group.pool)]
        if len(accounts) < 2:
            return accounts
        # A reservation of GPUs alone has room for any number of other pods, and would keep them from the next.
        counted = [each for each in accounts if any(pod_class.requests[name] for name in each.left)]
        return sorted(counted or accounts, key=lambda each: each.group.pool != pool)

    def _suits(self, pod: PodClass, pool: str) -> bool:
        """Whether some empty node of the pool might take it. What is not known counts as a yes."""
        planning = self._planning

        def find() -> bool:
            backed = planning.classes.devices.backed
            requests = Resources((name, amount) for name, amount in pod.requests.items() if name not in backed)
            if any(
                group.spec.choose or (pod.spec.suits(node) and node.allocatable.covers(requests))
                for group in planning.groups.of_pool(pool)
                for node in group.variants
            ):
                return True
            # Nodes may have labels that their group's next one will lack.
            nodes = planning.cluster.nodes
            allowed = (planning.fit.static(pod) & planning.cluster.in_pools((pool,)))[: len(nodes)]
            return any(nodes[row].allocatable.covers(requests) for row in allowed.nonzero()[0].tolist())

        return planning.trial.cached((Charges, pod, pool), find)

    def _may_overflow(self, account: Account, buffer: Account, pod: Pod) -> bool:
        """A team cannot let itself into the buffer by making a reservation: the buffer must list its namespace."""
        if account.group.name in self._planning.capacity_groups.of_teams:
            return pod.namespace in buffer.group.namespaces
        return buffer.group.admits(pod.namespace)
