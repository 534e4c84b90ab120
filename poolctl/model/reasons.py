"""Why something is not done, as data."""

from typing import NamedTuple


class Obstacle(NamedTuple):
    """Code decides by `reason` and the objects that are named. The sentences are only ever shown."""

    reason: str  # a stable word from docs/reasons.md, or a predicate plug-in's own
    message: str
    pod: str = ""  # the pod that it is about, as namespace/name
    budget: str = ""  # the disruption budget that refuses, as namespace/name
    remedy: str = ""  # what would lift it, if `explain` cannot tell from `reason`
