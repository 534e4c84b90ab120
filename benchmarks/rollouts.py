"""About 30 nodes with budgets, zone spread and a reservation roll to a new image, under the real scheduler."""

from contextlib import closing

from benchmarks.rows import Result, Row, Table
from tests.controller.rig import Rig
from tests.controller.rolling import SLOTS, Fleet
from tests.support.control_plane import ControlPlane

MOST_EVICTIONS = 1.3


def _measure(options):
    with ControlPlane() as plane, closing(Rig(plane, options.scratch)) as rig:
        with closing(Fleet(rig, services=11, replicas=9, interval="1s")) as fleet:
            roll = fleet.roll("v2", timeout=1200)
        rig.check()
    each = roll.evictions / roll.pods
    cells = [
        roll.nodes_before,
        roll.nodes_after,
        roll.pods,
        f"{each:.2f}",
        roll.most_down,
        f"{roll.fewest_slots} of {SLOTS}",
    ]
    safe = roll.most_down <= 1 and roll.fewest_slots == SLOTS
    return Result(
        [*map(str, cells), f"{roll.seconds:.0f} s"],
        safe and each <= MOST_EVICTIONS and roll.nodes_after <= roll.nodes_before,
    )


_COLUMNS = ["nodes before", "after", "pods", "evictions a pod", "most replicas down", "fewest slots free", "time"]
TABLES = [Table("Rollouts", _COLUMNS, [Row("rollout-30", _measure)])]
