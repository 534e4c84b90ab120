"""Where a pod may go: affinity, spread and tolerations."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field

from poolctl.kube.wire.common import Int32, NodeSelector, NodeTerm, Selector, Wire, to_selector
from poolctl.model.pod import AffinityTerm, SpreadConstraint
from poolctl.model.taints import Toleration

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class WireToleration(Wire):
    key: str | None = None
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] | None = None
    value: str | None = None
    effect: Effect | Literal[""] | None = None


def to_tolerations(tolerations: Iterable[WireToleration] | None) -> set[Toleration]:
    return {
        Toleration(each.key or "", each.operator or "Equal", each.value or "", each.effect or "")
        for each in tolerations or ()
    }


class NodePreference(Wire):
    weight: Int32
    preference: NodeTerm | None = None


class NodeAffinity(Wire):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: list[NodePreference] | None = field(default=None, name=_PREFERRED)


class PodTerm(Wire):
    topology_key: str
    label_selector: Selector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] | None = None
    mismatch_label_keys: tuple[str, ...] | None = None


def _to_term(term: PodTerm) -> AffinityTerm:
    return AffinityTerm(
        to_selector(term.label_selector),
        term.topology_key,
        term.namespaces or (),
        to_selector(term.namespace_selector),
        term.match_label_keys or (),
        term.mismatch_label_keys or (),
    )


class PodPreference(Wire):
    weight: Int32
    pod_affinity_term: PodTerm


class PodAffinity(Wire):
    required: list[PodTerm] | None = field(default=None, name=_REQUIRED)
    preferred: list[PodPreference] | None = field(default=None, name=_PREFERRED)

    def required_terms(self) -> tuple[AffinityTerm, ...]:
        return tuple(map(_to_term, self.required or ()))

    def preferred_terms(self, sign: int) -> tuple[tuple[int, AffinityTerm], ...]:
        return tuple((sign * each.weight, _to_term(each.pod_affinity_term)) for each in self.preferred or ())


class Affinity(Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Wire):
    topology_key: str
    max_skew: Int32 | None = None
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] | None = None
    label_selector: Selector | None = None
    min_domains: Int32 | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: tuple[str, ...] | None = None


def to_spread(spread: Spread) -> SpreadConstraint:
    return SpreadConstraint(
        to_selector(spread.label_selector),
        spread.topology_key,
        max_skew=spread.max_skew or 1,
        required=spread.when_unsatisfiable != "ScheduleAnyway",
        min_domains=spread.min_domains or 1,
        honor_affinity=spread.node_affinity_policy != "Ignore",
        honor_taints=spread.node_taints_policy == "Honor",
        match_label_keys=spread.match_label_keys or (),
    )
