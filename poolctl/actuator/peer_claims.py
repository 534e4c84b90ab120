"""Keeping instances of poolctl that run different pools from both buying for a pod that could use either.

An instance lists the pod classes that it is buying for on its Lease, and then reads the others' lists. As each writes
before it reads, at least one of two that want the same class sees the other, and stands back. If both do, the one whose
namespace sorts first keeps its claim and the other drops its own, so that the first buys in its next cycle. A claim
lasts until its nodes have booted, when every instance sees their room. Whatever still waits is then anyone's.
"""

from collections.abc import Collection

import structlog

from poolctl.actuator.interfaces import Peers
from poolctl.actuator.observation import Observation
from poolctl.kube.errors import ApiError
from poolctl.model.groups import Backoff, Order
from poolctl.planner.result import Plan

log = structlog.get_logger()


class PeerClaims:
    def __init__(self, peers: Peers | None, namespace: str) -> None:
        self._peers, self._namespace = peers, namespace
        self._own: set[str] | None = None  # unknown at the start of a term
        self._keeping: set[str] = set()
        self.yielded: tuple[Backoff, ...] = ()  # the classes that are left to another instance

    def refresh(self, now: float) -> None:
        if self.yielded:
            self._yield({each.name for each in self.yielded}, now)

    def stake(self, observed: Observation, plan: Plan) -> bool:
        """Claim the pods that the plan buys for. Returns False if some turn out to be another instance's."""
        wanted = {name for each in plan.notes.bought_for.values() for name in each.pattern}.intersection(
            plan.notes.fingerprints.values()
        )
        if not wanted:
            return True
        self._publish(wanted.union(self._own or ()), observed)
        self._yield(wanted.union(each.name for each in self.yielded), observed.now)
        return wanted.isdisjoint(each.name for each in self.yielded)

    def release(self, observed: Observation, plan: Plan, orders: Collection[Order]) -> None:
        """Drop the claims whose nodes have booted."""
        coming = (order for order in orders if not (order.node in observed.group_of and observed.is_open(order.node)))
        needed = {name for order in coming for name in order.pattern} | self._keeping
        kept = needed.intersection(plan.notes.fingerprints.values() if self._own is None else self._own)
        if kept != self._own:
            self._publish(kept, observed)

    def _publish(self, classes: Collection[str], observed: Observation) -> None:
        try:
            if self._peers:
                self._peers.publish(classes, observed.now + observed.config.settings.provision_timeout)
        except ApiError as error:
            log.warning("could not tell other instances of poolctl what this one is buying for", error=str(error))
        self._own = set(classes)

    def _yield(self, classes: set[str], now: float) -> None:
        try:
            others = [each for each in self._peers.claims() if now < each.until] if self._peers else []
        except ApiError as error:
            # Buying twice is better than not at all.
            log.warning("could not see what other instances of poolctl are buying for", error=str(error))
            others = []
        holders = {name: each for each in sorted(others, reverse=True) for name in classes.intersection(each.classes)}
        self._keeping = {name for name, holder in holders.items() if self._namespace < holder.namespace}
        self.yielded = tuple(
            Backoff(name, holder.until, f"the poolctl in namespace {holder.namespace} is buying for pods like it")
            for name, holder in sorted(holders.items())
        )
