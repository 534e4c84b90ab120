"""What a capacity group asks for. The config's `capacityGroups` and the CapacityGroup resource share these keys."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from poolctl.config.cron import Window
from poolctl.config.values import (
    Amounts,
    Count,
    LabelKey,
    LabelMap,
    LabelValue,
    Name,
    Section,
    Shape,
    TolerationEntry,
    at_most,
)
from poolctl.model.frozen import Labels
from poolctl.model.resources import Resources
from poolctl.model.selectors import LabelSelector, Requirement

MAX_SCHEDULES = 32  # every plan looks up each one's next start


class LabelRequirement(Section):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[LabelValue, ...] = ()

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"the operator {self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class PodSelector(Section):
    match_labels: LabelMap = Field(default_factory=Labels)
    match_expressions: tuple[LabelRequirement, ...] = ()

    @cached_property
    def selector(self) -> LabelSelector:
        expressions = (Requirement(each.key, each.operator, each.values) for each in self.match_expressions)
        return LabelSelector.of(self.match_labels, expressions)


class ScheduledCount(Window):
    count: Count


class ReservationSpec(Section):
    pool: Name
    count: Count
    resources: Shape
    pod_selector: PodSelector | None = None  # None selects no pod, and the empty selector every one
    node_selector: LabelMap = Field(default_factory=Labels)
    tolerations: tuple[TolerationEntry, ...] = ()
    zone_balance: bool = False
    schedules: Annotated[tuple[ScheduledCount, ...], AfterValidator(at_most(MAX_SCHEDULES))] = ()

    @property
    def peak_count(self) -> int:
        return max([self.count, *(each.count for each in self.schedules)])


class TeamReservations(Section):
    """A pool that has this takes CapacityGroup resources. A resource that the ceiling does not name has no limit."""

    max_per_namespace: Amounts = Field(default_factory=Resources)
