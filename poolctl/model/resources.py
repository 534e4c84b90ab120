"""Exact resource amounts: cpu in millicores, everything else in whole units."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

from poolctl.model.frozen import FrozenMap

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"

KUBELET_DEFAULT_PODS = 110

# One exbibyte: far above any machine, and low enough to be held in the planner's 64-bit arrays.
MAX_AMOUNT = 2**60

Quantity = str | int | float

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]?))"
)


@lru_cache(maxsize=16384, typed=True)
def parse_thousandths(quantity: Quantity) -> int:
    """A Kubernetes quantity in thousandths, rounded up as the API server stores it."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{str(quantity)[:60]!r} is not a quantity; write it like 2, 500m or 4Gi, and not below zero")
    number, exponent, suffix = match.groups()
    scale = _BINARY.get(suffix) or Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])
    return math.ceil(Fraction(number) * scale * 1000)


def _rounded_up(name: str, thousandths: int) -> int:
    return thousandths if name == CPU else -(-thousandths // 1000)


def from_thousandths(name: str, thousandths: int) -> int:
    """Round up to the resource's unit. The scheduler does this once per pod, after summing its containers."""
    amount = _rounded_up(name, thousandths)
    if amount > MAX_AMOUNT:
        raise ValueError(f"the amount of {name} is above the limit of 1Ei")
    return amount


def parse_amount(name: str, quantity: Quantity) -> int:
    return from_thousandths(name, parse_thousandths(quantity))


def _is_bytes(name: str) -> bool:
    return name in (MEMORY, EPHEMERAL_STORAGE, "storage") or name.startswith("hugepages-")


def to_quantity(name: str, amount: int) -> str:
    """The exact quantity, which parses back to `amount`."""
    if name == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and _is_bytes(name):
        for suffix, unit in reversed(_BINARY.items()):
            if amount % unit == 0:
                return f"{amount // unit}{suffix}"
    return str(amount)


def format_amount(name: str, amount: int) -> str:
    """A short amount for people, such as 7.91 or 28.63Gi."""
    if name == CPU:
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if _is_bytes(name):
        for suffix, unit in reversed(_BINARY.items()):
            if abs(amount) >= unit:
                return f"{amount / unit:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


class Resources(FrozenMap[int]):
    """Amounts by resource name. A name that is absent reads as 0."""

    __slots__ = ()

    def __missing__(self, name: str) -> int:
        return 0

    @classmethod
    def from_quantities(cls, quantities: Mapping[str, Quantity]) -> "Resources":
        return cls((name, parse_amount(name, quantities[name])) for name in sorted(quantities))

    @classmethod
    def from_sums(cls, quantities: Mapping[str, str]) -> "Resources":
        """Read back what `to_quantities` wrote. A sum may be above the limit that input has."""
        return cls((name, _rounded_up(name, parse_thousandths(quantities[name]))) for name in sorted(quantities))

    @classmethod
    def total(cls, parts: Iterable["Resources"]) -> "Resources":
        sums: dict[str, int] = {}
        for part in parts:
            for name, amount in part.items():
                sums[name] = sums.get(name, 0) + amount
        return cls(sorted(sums.items()))

    def to_quantities(self) -> dict[str, str]:
        return {name: to_quantity(name, amount) for name, amount in sorted(self.items())}

    def __add__(self, other: "Resources") -> "Resources":
        return Resources.total((self, other))

    def __sub__(self, other: "Resources") -> "Resources":
        """What is left of these resources; never below zero."""
        return Resources((name, max(0, amount - other[name])) for name, amount in self.items())

    def __mul__(self, times: int) -> "Resources":
        return Resources((name, amount * times) for name, amount in self.items())

    def maximum(self, other: "Resources") -> "Resources":
        return Resources((name, max(self[name], other[name])) for name in sorted({*self, *other}))

    def covers(self, other: "Resources") -> bool:
        return all(self[name] >= amount for name, amount in other.items())

    def __str__(self) -> str:
        parts = [f"{format_amount(name, amount)} {name}" for name, amount in sorted(self.items()) if amount]
        return ", ".join(parts) or "nothing"


NO_RESOURCES = Resources()
