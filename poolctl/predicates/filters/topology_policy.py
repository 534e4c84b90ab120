"""TopologyScheduling: a TopologySchedulingPolicy's quota of replicas for each domain."""

from collections.abc import Sequence

import numpy as np

from poolctl.model import keys
from poolctl.model.selectors import LabelSelector
from poolctl.model.workloads import TopologyPolicy
from poolctl.predicates.base import Constraint, Reason, TopologyRule
from poolctl.predicates.filters.admission import PodRule
from poolctl.predicates.filters.node_affinity import NODE_SELECTOR
from poolctl.predicates.filters.spread import MissingTopologyKey
from poolctl.predicates.static import verdicts
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Tally, Trial


class TopologyPolicyMissing(Reason, frozen=True):
    anywhere = True
    policy: str

    def __str__(self) -> str:
        return f"names the TopologySchedulingPolicy {self.policy}, which is not in its namespace"


class OutsideTopologyPolicy(Reason, frozen=True):
    anywhere = True
    policy: str

    def __str__(self) -> str:
        return f"names the TopologySchedulingPolicy {self.policy}, whose selector does not match it"


class TopologyQuotaMet(Reason, frozen=True):
    policy: str
    domain: str
    count: int
    quota: int

    def __str__(self) -> str:
        return f"the policy {self.policy} allows {self.quota} replicas in {self.domain}, which has {self.count}"


def _policy_of(pod: PodClass, trial: Trial) -> TopologyPolicy | Reason | None:
    name = pod.labels.get(keys.TOPOLOGY_POLICY)
    if not name:
        return None
    known = trial.cached(
        TopologyPolicy, lambda: {(one.namespace, one.name): one for one in trial.state.topology_policies}
    )
    policy = known.get((pod.namespace, name))
    if policy is None:
        return TopologyPolicyMissing(name)
    return policy if policy.selector and policy.selector.matches(pod.labels) else OutsideTopologyPolicy(name)


class Quotas(Constraint):
    counted: Tally

    def __init__(self, pod: PodClass, policy: TopologyPolicy, trial: Trial) -> None:
        selector = policy.selector or LabelSelector()
        self.key = policy.topology_key
        self.counted = trial.tally(
            policy,
            lambda each: each.namespace == policy.namespace and not each.deleting and selector.matches(each.labels),
            lambda: trial.classes.selected_by(selector),
        )
        self._policy, self._trial, self._quotas = policy, trial, dict(policy.quotas)
        self._domains = trial.domains(self.key)
        self._affinity = verdicts(NODE_SELECTOR, pod, trial)

    def _counts(self) -> dict[str, int]:
        """For each listed domain. One with no node that the pod could use counts as empty."""
        ids, index = self._domains.ids, self._domains.index
        usable = np.bincount(ids[self._affinity.mask()] if self._affinity else ids, minlength=len(index)) > 0
        counts = np.bincount(ids, self.counted.values, len(index)) * usable
        return {domain: int(counts[index[domain]]) if domain in index else 0 for domain in self._quotas}

    def _open(self) -> dict[str, int]:
        return {domain: count for domain, count in self._counts().items() if count < self._quotas[domain]}

    def allows(self) -> Mask:
        unfilled = self._open()
        return self._domains.among(unfilled) if unfilled else self._domains.ids > 0

    def reason(self, row: int) -> Reason:
        domain = self._trial.nodes[row].labels.get(self.key)
        if domain is None:
            return MissingTopologyKey(self.key)
        return TopologyQuotaMet(self._policy.name, domain, self._counts().get(domain, 0), self._quotas.get(domain, 0))

    def scores(self, rows: Counts) -> Counts | None:
        if self._policy.strategy not in ("Balance", "Fill"):
            return None
        scores = np.zeros(len(rows), np.int64)
        for domain, count in self._open().items():
            quota = self._quotas[domain]
            share = count if self._policy.strategy == "Fill" else quota - count
            scores[self._domains.among([domain])[rows]] = 100 * share // quota
        return scores


class TopologyScheduling(PodRule, TopologyRule):
    name = "TopologyScheduling"

    def wants(self, pod: PodClass, trial: Trial) -> Reason | None:
        found = _policy_of(pod, trial)
        return found if isinstance(found, Reason) else None

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Quotas]:
        found = _policy_of(pod, trial)
        return [Quotas(pod, found, trial)] if isinstance(found, TopologyPolicy) else []

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        quotas = trial.cached((self.name, pod), lambda: self.constraints(pod, trial))
        return quotas[0].scores(rows) if quotas else None
