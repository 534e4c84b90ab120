"""The `spec` of a CapacityGroup resource, which the model holds as JSON text."""

import json
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from poolctl.config.messages import describe, schema_problems
from poolctl.config.reservations import ReservationSpec

_PROBLEMS_NAMED = 3


def spec_text(document: Any) -> str:
    """The same text for every way of writing one spec. Raises ValueError, naming the fields."""
    written = _parse(document).model_dump(mode="json", exclude_defaults=True)
    return json.dumps(written, sort_keys=True, separators=(",", ":"))


@lru_cache(maxsize=16384)
def read_spec(text: str) -> ReservationSpec:
    """Raises ValueError."""
    return _parse(json.loads(text))


def _parse(document: Any) -> ReservationSpec:
    if not isinstance(document, dict):
        raise ValueError("spec: must be a mapping with pool, count and resources")
    try:
        return ReservationSpec.model_validate(document, by_name=False)
    except ValidationError as error:
        problems = schema_problems(error, document, ReservationSpec)[:_PROBLEMS_NAMED]
        raise ValueError("; ".join(f"spec.{describe(each, document)}" for each in problems)) from None
