"""Saying a thing once, however many node groups it is true of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

# Enough for every group of an ordinary cluster, and still one line.
_MOST_NAMES = 12


def by_message(warnings: Iterable[tuple[str, str]]) -> Iterator[tuple[str, list[str]]]:
    """From pairs of a group's name and a message, to each message with its groups, in the order of first mention."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for name, message in warnings:
        found[message][name] = None
    return ((message, list(names)) for message, names in found.items())


def named(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def once_each(warnings: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Lines such as `Node groups a, b: MESSAGE`. A message must not hold its group's name, or none would repeat."""
    for message, names in by_message(warnings):
        yield f"Node group{'s' * (len(names) > 1)} {named(names)}: {message}"


def left_alone(faults: Iterable[tuple[str, str]]) -> Iterator[str]:
    for message, names in by_message(faults):
        subject = f"Node groups {named(names)} are" if len(names) > 1 else f"Node group {names[0]} is"
        yield f"{subject} left alone: {message}"
