"""The value types of the config file: how each is read from what people type, and written back."""

import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.groups import MAX_COUNT
from poolctl.model.resources import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources, parse_amount
from poolctl.model.taints import Taint, Toleration
from poolctl.model.times import format_duration, parse_duration

T = TypeVar("T")

_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")
_PERCENT = re.compile(r"([0-9]{1,3}(?:\.[0-9]{1,6})?) ?%")
_WORD_RULE = "up to 63 letters, digits, '-', '_' or '.', beginning and ending with a letter or digit"
_NATIVE_RESOURCES = (CPU, MEMORY, PODS, EPHEMERAL_STORAGE)


def quoted(value: object) -> str:
    return repr(value if len(str(value)) <= 70 else str(value)[:70] + "...")


def near_match(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else some to choose from."""
    by_lower = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(word[:100].lower(), by_lower, n=1):
        return f"; did you mean {by_lower[close[0]]!r}?"
    names = sorted(by_lower.values())
    return f"; known: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}" if names else "; there are none"


class Section(BaseModel):
    """A mapping in the config file."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or None not in data.values():
            return data
        known = {*cls.model_fields, *(field.alias for field in cls.model_fields.values())}
        return {key: value for key, value in data.items() if value is not None or key not in known}


def _stored_as(written: Any, read: Callable[[Any], Any], write: Callable[[Any], Any]) -> GetPydanticSchema:
    """A field that is checked as the type `written`, and kept as what `read` makes of that."""
    return GetPydanticSchema(
        lambda _, handler: core_schema.no_info_after_validator_function(
            read,
            handler.generate_schema(written),
            serialization=core_schema.plain_serializer_function_ser_schema(write),
        )
    )


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, int):
        return str(value).lower()
    if value is None:
        return ""
    raise ValueError("must be text in quotes" if isinstance(value, float) else "must be a single value")


def _not_blank(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("must be printable text on one line" if text else "must not be empty")
    return text


def is_name(text: str) -> bool:
    """Names become label values, so they follow the same rule."""
    return bool(_WORD.fullmatch(text))


def as_name(text: str) -> str:
    """The nearest valid name."""
    return re.sub(r"[^-A-Za-z0-9_.]", "-", text)[:63].strip("-_.") or "unnamed"


def _label_value(text: str) -> str:
    if text and not is_name(text):
        raise ValueError(f"{quoted(text)} cannot be the value of a label; use {_WORD_RULE}")
    return text


def _label_key(text: str) -> str:
    prefix, slash, name = text.rpartition("/")
    if not _WORD.fullmatch(name) or (slash and not _DOMAIN.fullmatch(prefix)):
        raise ValueError(f"{quoted(text)} is not a valid key; use an optional lower-case domain/ and then {_WORD_RULE}")
    return text


def _resource_name(name: str) -> str:
    if "/" in name or name in _NATIVE_RESOURCES or name.startswith(("hugepages-", "attachable-volumes-")):
        return _label_key(name)
    raise ValueError(f"unknown resource {quoted(name)}{near_match(name, (*_NATIVE_RESOURCES, 'nvidia.com/gpu'))}")


def _resources(quantities: Mapping[str, str]) -> Resources:
    amounts, problems = {}, []
    for name, quantity in sorted(quantities.items()):
        try:
            amounts[name] = parse_amount(name, quantity)
            if name in (MEMORY, EPHEMERAL_STORAGE) and re.fullmatch(r"[1-9][0-9]{0,5}m", quantity):
                raise ValueError(f"{quantity!r} is in thousandths of a byte; did you mean {quantity[:-1]}Mi?")
        except ValueError as error:
            problems.append(f"{name}: {error}")
    if problems:
        raise ValueError("; ".join(problems))
    return Resources(amounts)


def _something(resources: Resources) -> Resources:
    if not any(resources.values()):
        raise ValueError("must ask for some resource, like {cpu: 2, memory: 4Gi}")
    return resources


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _seconds(value: object) -> float:
    """To the millisecond, as it is written back."""
    # Only Python callers can pass a float: files are read as text.
    return round(value if isinstance(value, float) and 0 <= value < 1e12 else parse_duration(_text(value)), 3)


def _write_seconds(seconds: float) -> str:
    return format_duration(seconds) if seconds == round(seconds) else f"{seconds:.3f}s"


def _above_zero(seconds: float) -> float:
    if not seconds:
        raise ValueError("must be longer than 0s")
    return seconds


def _share(value: object) -> Fraction:
    match = _PERCENT.fullmatch("0%" if str(value) == "0" else str(value).strip())
    if not match or Fraction(match[1]) > 100:
        raise ValueError(f"{quoted(value)} is not a share; write it with a percent sign, from 0% to 100%")
    return Fraction(match[1]) / 100


@dataclass(frozen=True, slots=True)
class DrainLimit:
    """How many nodes may be leaving a pool at once: the lower of a share of the pool, rounded up, and a count."""

    share: Fraction | None = None
    count: int | None = None

    @classmethod
    def parse(cls, value: object) -> Self:
        text = str(value).strip()
        if re.fullmatch(r"[0-9]{1,7}", text):
            return cls(count=int(text))
        if not text.endswith("%"):
            raise ValueError(f"{quoted(value)} is neither a count of nodes, like 3, nor a share, like 10%")
        return cls(share=_share(text))

    def of(self, pool_size: int) -> int:
        bounds = (self.count, None if self.share is None else math.ceil(self.share * pool_size))
        return min(bound for bound in bounds if bound is not None)

    def written(self) -> int | str | None:
        return self.count if self.share is None else f"{float(self.share * 100):g}%"


def _struct_fields(value: object) -> object:
    return msgspec.structs.asdict(value) if isinstance(value, Taint | Toleration) else value


def _write_struct(value: msgspec.Struct) -> dict[str, str]:
    return {name: text for name, text in msgspec.structs.asdict(value).items() if text}


AnyText = Annotated[str, BeforeValidator(_text)]
Text = Annotated[AnyText, AfterValidator(_not_blank)]
LabelKey = Annotated[str, BeforeValidator(_text), AfterValidator(_label_key)]
LabelValue = Annotated[str, BeforeValidator(_text), AfterValidator(_label_value)]
Name = Annotated[LabelValue, AfterValidator(_not_blank)]
OneOrMore = Annotated[
    tuple[T, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
Integer = Annotated[int, Field(ge=-(2**31), le=2**31 - 1), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, le=MAX_COUNT), BeforeValidator(_not_boolean)]
Step = Annotated[int, Field(ge=1, le=MAX_COUNT), BeforeValidator(_not_boolean)]
Price = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False), BeforeValidator(_not_boolean)]
Duration = Annotated[float, _stored_as(Any, _seconds, _write_seconds)]
PositiveDuration = Annotated[Duration, AfterValidator(_above_zero)]
Share = Annotated[float, _stored_as(Any, lambda value: float(_share(value)), lambda share: f"{share * 100:g}%")]
Drains = Annotated[DrainLimit, _stored_as(Any, DrainLimit.parse, DrainLimit.written)]
LabelMap = Annotated[Labels, _stored_as(dict[LabelKey, LabelValue], Labels, dict)]
CountMap = Annotated[FrozenMap[int], _stored_as(dict[Text, Count], FrozenMap, dict)]

_Quantity = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, float) else _text(value))]
_Quantities = Annotated[
    dict[Annotated[str, AfterValidator(_resource_name)], _Quantity],
    BeforeValidator(lambda value: value.to_quantities() if isinstance(value, Resources) else value),
]
Amounts = Annotated[Resources, _stored_as(_Quantities, _resources, Resources.to_quantities)]
Shape = Annotated[Amounts, AfterValidator(_something)]


class TaintSection(Section):
    key: LabelKey
    value: LabelValue = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = "NoSchedule"


class TolerationSection(Section):
    key: AnyText = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    # Accepted so that a pod's tolerations can be pasted in. Like the scheduler, placement does not read it.
    toleration_seconds: Integer | None = None

    def toleration(self) -> Toleration:
        if self.operator == "Exists" and self.value:
            raise ValueError("the operator Exists takes no value")
        if self.operator == "Equal" and not self.key:
            raise ValueError("needs a key, or the operator Exists")
        return Toleration(self.key and _label_key(self.key), self.operator, self.value, self.effect)


TaintEntry = Annotated[
    Taint,
    _stored_as(TaintSection, lambda taint: Taint(taint.key, taint.value, taint.effect), _write_struct),
    BeforeValidator(_struct_fields),
]
TolerationEntry = Annotated[
    Toleration,
    _stored_as(TolerationSection, TolerationSection.toleration, _write_struct),
    BeforeValidator(_struct_fields),
]


def at_most(limit: int) -> Callable[[tuple[T, ...]], tuple[T, ...]]:
    """A validator for the length of a list."""

    def check(entries: tuple[T, ...]) -> tuple[T, ...]:
        if len(entries) > limit:
            raise ValueError(f"has more entries than the limit of {limit:,}")
        return entries

    return check
