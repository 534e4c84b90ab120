"""What all builders share."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from poolctl.model.resources import Quantity
from poolctl.model.times import format_time

Manifest = dict[str, Any]
Strings = Mapping[str, str]
Instant = float | str  # seconds since the epoch, or RFC 3339


def given(**fields: Any) -> Manifest:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def manifest(api_version: str, kind: str, metadata: Manifest, **body: Any) -> Manifest:
    """A copy throughout, so that it shares nothing with the builder's arguments."""
    return deepcopy({"apiVersion": api_version, "kind": kind, "metadata": given(**metadata), **given(**body)})


def timestamp(instant: Instant | None) -> str | None:
    return instant if instant is None or isinstance(instant, str) else format_time(instant)


def quantities(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}


def ready_condition(ready: bool, since: Instant | None = None) -> Manifest:
    return given(type="Ready", status=str(ready), lastTransitionTime=timestamp(since))
