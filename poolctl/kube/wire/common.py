"""The parts that all kinds share: metadata, labels, times, quantities and selectors."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Raw, Struct

from poolctl.model.frozen import NO_LABELS, Labels
from poolctl.model.resources import Resources, from_thousandths, parse_thousandths
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from poolctl.model.times import format_time, parse_time

T = TypeVar("T")

# Entries in each cache of shared values. Past it, equal values stay equal but may no longer be one object.
CACHE_SIZE = 16384

_Yes = Literal["true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"]
_No = Literal["false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"]
Flag = bool | _Yes | _No | None
YES = frozenset({True, *get_args(_Yes)})
NO = frozenset({False, *get_args(_No)})

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Strings = dict[str, str | None] | None
Quantities = dict[str, Any] | None  # checked one by one, so that an error can name the resource


class FieldError(ValueError):
    def __init__(self, field: str, problem: object) -> None:
        super().__init__(f"{field.lstrip('.')}: {problem}")


def describe_error(error: Exception, within: str = "") -> str:
    """msgspec's complaint, turned round to name the field first."""
    problem, _, path = str(error).partition(" - at `$")
    path = (within + path.rstrip("`")).lstrip(".").replace("[...]", "")
    problem = re.sub(r"^Object missing required field", "lacks the field", problem).replace(" | null`", "`")
    return f"{path}: {problem[:1].lower()}{problem[1:300]}" if path else problem[:600]


class Wire(Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class OwnerReference(Struct, frozen=True, gc=False):
    kind: str | None = None
    name: str | None = None
    uid: str | None = None
    controller: Flag = None


class Meta(Wire):
    name: Name
    namespace: str | None = None
    uid: str | None = None
    resource_version: str | int | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: Raw = Raw()
    owner_references: tuple[OwnerReference, ...] | None = None


class AnnotatedMeta(Meta):
    annotations: Strings = None

    def annotation(self, key: str) -> str | None:
        return (self.annotations or {}).get(key)


class Object(Wire, kw_only=True):
    metadata: Meta
    api_version: str | None = None
    kind: str | None = None


def namespace_of(meta: Meta) -> str:
    return meta.namespace or "default"


def controller_of(references: Iterable[OwnerReference] | None) -> OwnerReference | None:
    for each in references or ():
        if each.controller in YES:
            return each
    return None


@lru_cache(maxsize=2 * CACHE_SIZE, typed=True)
def _first_equal(value: object) -> Any:
    return value


def shared(value: T) -> T:
    """The one object that stands for all values equal to this one."""
    first: T = _first_equal(value)
    return first


def to_labels(strings: Strings) -> Labels:
    if not strings:
        return NO_LABELS
    if None in strings.values():
        strings = {key: value or "" for key, value in strings.items()}
    return Labels(sorted(strings.items()))  # type: ignore[arg-type]


_decode_strings = msgspec.json.Decoder(Strings).decode


def parse_labels(text: bytes) -> Labels:
    try:
        return to_labels(_decode_strings(text) if text else None)
    except msgspec.ValidationError as error:
        raise ValueError(f"{describe_error(error, 'metadata.labels')}; quote the value") from error


def labels_of(meta: Meta) -> Labels:
    return parse_labels(bytes(meta.labels))


@lru_cache(maxsize=1024)
def to_time(text: str | None, field: str = "metadata.creationTimestamp") -> float:
    try:
        return parse_time(text) if text else 0.0
    except (ValueError, OverflowError):
        raise FieldError(field, f"{str(text)[:60]!r} is not a time; write it like 2026-01-02T15:04:05Z") from None


def to_thousandths(quantities: Quantities, field: str) -> dict[str, int]:
    amounts = {}
    for name, quantity in (quantities or {}).items():
        try:
            amounts[name] = 0 if quantity is None else parse_thousandths(str(quantity))
            from_thousandths(name, amounts[name])
        except ValueError as error:
            raise FieldError(f"{field}.{name}", error) from None
    return amounts


def rounded(thousandths: dict[str, int]) -> Resources:
    return Resources((name, from_thousandths(name, thousandths[name])) for name in sorted(thousandths))


def to_resources(quantities: Quantities, field: str) -> Resources:
    return rounded(to_thousandths(quantities, field))


class Condition(Wire):
    type: str | None = None
    status: bool | str | None = None
    reason: str | None = None


class TimedCondition(Condition):
    last_transition_time: str | None = None
    message: str | None = None


def condition_document(type: str, status: str, reason: str, message: str, since: float) -> dict[str, Any]:
    """One entry of `status.conditions`, as it is written."""
    return {
        "type": type,
        "status": status,
        "reason": reason,
        "message": message,
        "lastTransitionTime": format_time(since),
    }


class Reference(Wire):
    name: str
    kind: str = ""


class Expression(Wire):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] = "In"
    values: tuple[str, ...] | None = None


def to_requirements(expressions: Iterable[Expression] | None) -> tuple[Requirement, ...]:
    return tuple(Requirement(each.key, each.operator, each.values or ()) for each in expressions or ())


class Selector(Wire):
    match_labels: Strings = None
    match_expressions: list[Expression] | None = None


def to_selector(selector: Selector | None) -> LabelSelector | None:
    if selector is None:
        return None
    return LabelSelector.of(to_labels(selector.match_labels), to_requirements(selector.match_expressions))


class NodeTerm(Wire):
    match_expressions: list[Expression] | None = None
    match_fields: list[Expression] | None = None


class NodeSelector(Wire):
    node_selector_terms: list[NodeTerm] | None = None


def to_node_term(term: NodeTerm) -> NodeSelectorTerm:
    return NodeSelectorTerm(to_requirements(term.match_expressions), to_requirements(term.match_fields))


def to_node_terms(selector: NodeSelector | None) -> tuple[NodeSelectorTerm, ...] | None:
    return None if selector is None else tuple(map(to_node_term, selector.node_selector_terms or ()))
