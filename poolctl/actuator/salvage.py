"""Making do with a ledger that is damaged, or too large to store.

Sizes come from the providers and drains are written on the nodes, so a lost record costs a wait or some money.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from poolctl.actuator import ledger as ledger_format
from poolctl.actuator.ledger import FORMAT_VERSION, MAX_BYTES, Ledger

UNREADABLE = (ValueError, RecursionError)  # msgspec's errors are ValueErrors
# Calls whose outcome is still open. Without these records a call could be made twice.
_INTENTS = ("purchases", "endings", "moves")


def salvaged(text: str) -> Ledger:
    """The records of a damaged document that can still be read."""
    kept: dict[str, Any] = {}
    with suppress(*UNREADABLE):
        for key, records in msgspec.json.decode(text, type=dict[str, Any]).items():
            if isinstance(records, dict):
                kept[key] = {name: each for name, each in records.items() if _is_sound(key, {name: each})}
            elif isinstance(records, list):
                kept[key] = [each for each in records if _is_sound(key, [each])]
        return _decode({key: records for key, records in kept.items() if records})
    return Ledger()


def _is_sound(key: str, records: object) -> bool:
    with suppress(*UNREADABLE):
        _decode({key: records})
        return True
    return False


def _decode(fields: dict[str, Any]) -> Ledger:
    return ledger_format.decode(msgspec.json.encode(fields | {"version": FORMAT_VERSION}).decode())


def fitted(ledger: Ledger) -> str:
    """The ledger's text, without its oldest records if a ConfigMap has no room for all. They stay in memory."""
    while len((text := ledger_format.encode(ledger)).encode()) > MAX_BYTES:
        _, _, name = max(_bulk(ledger))
        records = getattr(ledger, name)
        half = (len(records) + 1) // 2  # the older half
        newer = dict(islice(records.items(), half, None)) if isinstance(records, dict) else records[half:]
        ledger = replace(ledger, **{name: newer})
    return text


def _bulk(ledger: Ledger) -> Iterator[tuple[bool, int, str]]:
    """A sort key for dropping records: large ones go first, and records of calls in flight last."""
    for name, records in asdict(ledger).items():
        if records and isinstance(records, dict | list):
            size = len(msgspec.json.encode(records))
            yield name not in _INTENTS and size > MAX_BYTES // 100, size, name
