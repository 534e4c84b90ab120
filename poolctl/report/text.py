"""Words and numbers for people."""

from collections.abc import Mapping, Sequence

from poolctl.model.resources import CPU, MEMORY, PODS, Resources, format_amount

HOURS_A_MONTH = 730


def printable(text: str) -> str:
    """Text from a cluster or a file, with anything that a terminal would obey written as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int | None = 3) -> str:
    """Such as `a, b, c and 12 more`. `most=None` lists all."""
    if most is None or len(names) <= most + 1:
        return ", ".join(names)
    return f"{', '.join(names[:most])} and {len(names) - most:,} more"


def amounts(quantities: Mapping[str, str]) -> str:
    """Such as `4 cpu, 8Gi, 1 nvidia.com/gpu`; `-` for nothing."""
    resources = Resources.from_sums(quantities)
    names = sorted((name for name in resources if resources[name]), key=lambda name: (name not in (CPU, MEMORY), name))
    parts = [
        format_amount(name, resources[name]) + ("" if name == MEMORY else f" {name}") for name in names if name != PODS
    ]
    return ", ".join(parts) or "-"


def money(amount: float | None, *, signed: bool = False) -> str:
    """Dollars, keeping the third and fourth decimals that small hourly prices have. None is `unknown`."""
    if amount is None:
        return "unknown"
    digits = f"{abs(amount):,.4f}" if abs(amount) < 100 else f"{abs(amount):,.2f}00"
    digits = digits[:-2] + digits[-2:].rstrip("0")
    sign = "" if digits == "0.00" else "-" if amount < 0 else "+" if signed else ""
    return f"{sign}${digits}"


def hourly(amount: float | None) -> str:
    return "unknown" if amount is None else f"{money(amount)}/h"


def monthly(per_hour: float) -> str:
    return f"${per_hour * HOURS_A_MONTH:,.0f}"
