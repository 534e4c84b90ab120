"""Which changes a pause stops. The planner honours pauses too; these checks catch one set after it planned."""

from collections.abc import Iterable

from poolctl.config.schema import NodeGroup, Pool
from poolctl.model.groups import Pause


def growth_pause(pauses: Iterable[Pause], pool: Pool, group: NodeGroup) -> Pause | None:
    return removal_pause((pause for pause in pauses if not pause.only_removals), pool, group)


def removal_pause(pauses: Iterable[Pause], pool: Pool, group: NodeGroup, zone: str = "") -> Pause | None:
    """`zone` is the machine's own, where that is known."""
    names = {"all": ("",), "pool": (pool.name,), "group": (group.name,), "zone": (zone,) if zone else group.zones}
    return next((pause for pause in pauses if pause.name in names[pause.scope]), None)


def describe(pause: Pause) -> str:
    where = "everywhere" if pause.scope == "all" else f"in {pause.scope} {pause.name}"
    return f"{'removals' if pause.only_removals else 'all changes'} {where}"
