"""The values in force for a pool at one moment: settings, then the pool, then its open schedules in order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from poolctl.config.cron import next_start, open_windows
from poolctl.config.schema import Config, Headroom, Overrides, Pool, ScaleDown, Schedule, Settings
from poolctl.config.values import DrainLimit

DEFAULT_DRAINS = DrainLimit(share=Fraction(1, 10), count=10)


@dataclass(frozen=True, slots=True)
class PoolPolicy:
    min_size: int
    max_size: int | None
    headroom: Headroom | None
    zone_balance: bool
    auto_scaling_enabled: bool
    minimum_scale_up_step: int
    scale_down: ScaleDown
    scale_down_after: float
    max_concurrent_drains: DrainLimit | None
    drain_timeout: float
    minimum_saving: float
    eviction_price: float
    evictable_local_volumes: tuple[str, ...]
    evict_system_pods: bool
    max_node_age: float | None
    replace_drifted: bool
    drains_by_cause: Mapping[str, DrainLimit]  # by the cause's word, such as Drifted
    open_schedules: tuple[Schedule, ...]
    changes_at: float  # when a window next opens or closes

    def drain_limit(self, pool_size: int) -> int:
        """How many nodes may be leaving the pool at once."""
        return (self.max_concurrent_drains or DEFAULT_DRAINS).of(pool_size)

    def suspends(self, cause: str) -> bool:
        """Whether no node may begin to leave for this cause at present."""
        return cause in self.drains_by_cause and self.drains_by_cause[cause].of(1) == 0


def pool_policy(config: Config, pool: Pool, now: float) -> PoolPolicy:
    open_schedules, changes_at = open_windows(pool.schedules, now)
    values: dict[str, Any] = {name: getattr(config.settings, name, None) for name in Overrides.model_fields}
    for level in (pool, *open_schedules):
        values.update((name, value) for name in Overrides.model_fields if (value := getattr(level, name)) is not None)
    values["drains_by_cause"] = _paces(config.settings, pool, *open_schedules)
    # Validation compares each schedule with its pool, but two open ones may still disagree.
    if (most := values["max_size"]) is not None:
        values["min_size"] = min(values["min_size"], most)
    return PoolPolicy(**values, open_schedules=tuple(open_schedules), changes_at=changes_at)


def next_window(pool: Pool, cause: str, now: float) -> float:
    """When a schedule next opens that lets nodes leave for this cause. Infinite if none does."""
    allowing = (each for each in pool.schedules if (pace := _paces(each).get(cause)) and pace.of(1))
    return min((next_start(each.start, each.time_zone, now) for each in allowing), default=math.inf)


def _paces(*levels: Settings | Overrides) -> dict[str, DrainLimit]:
    return {name.title(): pace for level in levels for name, pace in level.drains_by_cause or () if pace is not None}
