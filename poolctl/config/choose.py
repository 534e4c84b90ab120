"""The `choose` block of a node group: what poolctl may pick from, for each machine."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, model_validator

from poolctl.config.values import LabelKey, LabelValue, Name, OneOrMore, Section, Share, Text, at_most, quoted
from poolctl.model import keys
from poolctl.model.prices import CapacityType
from poolctl.model.selectors import Requirement

T = TypeVar("T")

MAX_ENTRIES = 5_000  # EC2 has about 1,400 machine types
# Karpenter's two further operators, as Kubernetes' own and what to add to the bound.
_INCLUSIVE = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}


def _glob(text: str) -> str:
    if not re.fullmatch(r"(?:[-A-Za-z0-9_.*?]|\[!?[-A-Za-z0-9_.]+\])+", text) or len(text) > 100:
        raise ValueError(f"{quoted(text)} is neither a machine type nor a glob, like m6i.large, 'm6i.*' or '[cmr]7*'")
    return text


def _some(values: tuple[T, ...]) -> tuple[T, ...]:
    if not values:
        raise ValueError("an empty list would allow nothing; name some, or leave it out")
    return tuple(dict.fromkeys(at_most(MAX_ENTRIES)(values)))


def _above_nothing(share: float) -> float:
    if not share:
        raise ValueError("must be above 0%; to buy no spot, leave it out of capacityTypes")
    return share


Some = Annotated[OneOrMore[T], AfterValidator(_some)]


class RequirementSection(Section):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: Annotated[OneOrMore[LabelValue], AfterValidator(at_most(MAX_ENTRIES))] = ()

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if self.operator in ("In", "NotIn"):
            if not self.values:
                raise ValueError(f"the operator {self.operator} needs values")
        elif self.operator in ("Exists", "DoesNotExist"):
            if self.values:
                raise ValueError(f"the operator {self.operator} takes no values")
        elif len(self.values) != 1 or not re.fullmatch("[0-9]{1,18}", self.values[0]):
            raise ValueError(f"the operator {self.operator} takes one whole number, like values: ['4']")
        return self

    @cached_property
    def requirement(self) -> Requirement:
        if self.operator in _INCLUSIVE:
            operator, step = _INCLUSIVE[self.operator]
            return Requirement(self.key, operator, (str(int(self.values[0]) + step),))
        return Requirement(self.key, self.operator, self.values)


class Choose(Section):
    machine_types: Some[Annotated[Text, AfterValidator(_glob)]] = ("*",)
    requirements: Annotated[tuple[RequirementSection, ...], AfterValidator(at_most(MAX_ENTRIES))] = ()
    zones: Some[Name] = ()  # empty: all that the provider offers
    capacity_types: Some[CapacityType] = ("on-demand",)
    max_spot_share: Annotated[Share, AfterValidator(_above_nothing)] = 0.2  # of its pool's cpu, in one type and zone

    def names(self, machine_type: str) -> bool:
        return any(fnmatchcase(machine_type, glob) for glob in self.machine_types)

    @property
    def allowed_capacity_types(self) -> tuple[CapacityType, ...]:
        """A requirement on Karpenter's label may stand in for `capacityTypes`."""
        left_to_requirement = "capacity_types" not in self.model_fields_set and self.mentions(keys.CAPACITY_TYPE)
        return get_args(CapacityType) if left_to_requirement else self.capacity_types

    def mentions(self, label: str) -> bool:
        return any(each.key == label for each in self.requirements)

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        """`labels` are a whole node's, since a requirement may be about its zone or capacity type."""
        return all(each.requirement.matches(labels) for each in self.requirements)
