"""The values in force for a pool at one moment: settings, then the pool, then its open schedules in order."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from poolctl.config.cron import next_start
from poolctl.config.schema import Config, Headroom, Overrides, Pool, ScaleDown, Schedule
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
    evictable_local_volumes: tuple[str, ...]
    evict_system_pods: bool
    open_schedules: tuple[Schedule, ...]
    changes_at: float  # when a window next opens or closes

    def drain_limit(self, pool_size: int) -> int:
        """How many nodes may be leaving the pool at once."""
        return (self.max_concurrent_drains or DEFAULT_DRAINS).of(pool_size)


def pool_policy(config: Config, pool: Pool, now: float) -> PoolPolicy:
    open_schedules, changes_at = [], math.inf
    for schedule in pool.schedules:
        start = next_start(schedule.start, schedule.time_zone, now - schedule.duration)
        if start <= now:
            open_schedules.append(schedule)
        changes_at = min(changes_at, start + schedule.duration if start <= now else start)

    values: dict[str, Any] = {name: getattr(config.settings, name, None) for name in Overrides.model_fields}
    for level in (pool, *open_schedules):
        values.update((name, value) for name in Overrides.model_fields if (value := getattr(level, name)) is not None)
    # Validation compares each schedule with its pool, but two open ones may still disagree.
    if (most := values["max_size"]) is not None:
        values["min_size"] = min(values["min_size"], most)
    return PoolPolicy(**values, open_schedules=tuple(open_schedules), changes_at=changes_at)
