"""The planner honours pauses; these checks catch one that was set after it planned."""

from collections.abc import Iterable

from poolctl.config.schema import NodeGroup, Pool
from poolctl.model.groups import Pause
from poolctl.planner.state.groups import covering_pause


def growth_pause(pauses: Iterable[Pause], pool: Pool, group: NodeGroup) -> Pause | None:
    return covering_pause((pause for pause in pauses if not pause.only_removals), pool, group, group.zones)


def removal_pause(pauses: Iterable[Pause], pool: Pool, group: NodeGroup, zone: str) -> Pause | None:
    """`zone` is the machine's own, or empty where that is unknown."""
    return covering_pause(pauses, pool, group, (zone,) if zone else group.zones)
