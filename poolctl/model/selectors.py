"""Label selectors and node selector terms."""

import re
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")

NODE_NAME_FIELD = "metadata.name"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def _int64(text: str | None) -> int | None:
    if text is None or not _INTEGER.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None


class Requirement(Struct, frozen=True, order=True, cache_hash=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        """An expression that the scheduler cannot parse matches nothing."""
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return bool(self.values) and value not in self.values
            case "Exists":
                return not self.values and value is not None
            case "DoesNotExist":
                return not self.values and value is None
            case "Gt" | "Lt" if len(self.values) == 1:
                have, bound = _int64(value), _int64(self.values[0])
                if have is None or bound is None:
                    return False
                return have > bound if self.operator == "Gt" else have < bound
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator}" + (f" ({', '.join(self.values)})" if self.values else "")


class LabelSelector(Struct, frozen=True, cache_hash=True):
    """All of its requirements. The empty selector matches everything; a null selector is `None`."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str], expressions: Iterable[Requirement] = ()) -> "LabelSelector":
        """The canonical form, so that selectors that differ only in order are equal."""
        exact = {Requirement(key, "In", (value,)) for key, value in labels.items()}
        rest = {Requirement(each.key, each.operator, tuple(sorted(set(each.values)))) for each in expressions}
        return cls(tuple(sorted(exact | rest)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - a generator takes twice as long
            if not requirement.matches(labels):
                return False
        return True

    @property
    def anchor(self) -> Requirement | None:
        """An `In` requirement that every match meets, by which matches can be looked up."""
        return next((each for each in self.requirements if each.operator == "In"), None)

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements)) or "any labels"


class SelectorIndex(Generic[T]):
    """Finds the selectors that match some labels without trying them all."""

    def __init__(self, entries: Iterable[tuple[LabelSelector, T]]) -> None:
        self._entries = list(entries)
        self._by_label: dict[tuple[str, str] | None, list[int]] = {}
        for position, (selector, _) in enumerate(self._entries):
            anchor = selector.anchor
            for label in {(anchor.key, value) for value in anchor.values} if anchor else (None,):
                self._by_label.setdefault(label, []).append(position)

    def matching(self, labels: Mapping[str, str]) -> list[T]:
        """In the order in which they were given."""
        found = sorted(position for label in (None, *labels.items()) for position in self._by_label.get(label, ()))
        return [item for selector, item in map(self._entries.__getitem__, found) if selector.matches(labels)]


class NodeSelectorTerm(Struct, frozen=True, cache_hash=True):
    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        if not self.expressions and not self.fields:
            return False
        return all(each.matches(labels) for each in self.expressions) and all(
            each.operator in ("In", "NotIn") and len(each.values) == 1 and each.matches({NODE_NAME_FIELD: name})
            for each in self.fields
        )

    def __str__(self) -> str:
        return " and ".join(map(str, (*self.expressions, *self.fields))) or "an empty term"
