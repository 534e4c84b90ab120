"""What the fleets cost: as planned, and once the real scheduler has bound every pod."""

from dataclasses import dataclass
from functools import partial

from benchmarks import workloads
from benchmarks.linear_bound import linear_bound
from benchmarks.planned import planned
from benchmarks.rows import Result, Row, Table

BEST_KNOWN = 828.96  # the cheapest fleet known for the reference workload


@dataclass(frozen=True)
class Target:
    """At most `over` more than `base`, which is the workload's linear bound unless given."""

    over: float
    base: float | None = None

    def dollars(self, workload):
        return (1 + self.over) * (self.base or linear_bound(workload))


WORKLOADS = {
    "reference": workloads.trace,
    **{f"trace-{start}": partial(workloads.trace, start=start) for start in (2000, 4000, 6000)},
    **{f"services-{seed}": partial(workloads.services, seed=seed) for seed in (1, 2)},
    **{f"services-interleaved-{seed}": partial(workloads.interleaved, seed=seed) for seed in (1, 2)},
}


def _planned(name, target, options):
    workload = WORKLOADS[name](options.data)
    plan, _ = planned(workload, options.scratch, steered=True)
    price, reported = plan["cost"]["addedPerHour"], plan["cost"]["addedLowerBoundPerHour"]
    bound, most = linear_bound(workload), target.dollars(workload)
    cells = [f"${price:.2f}", f"${bound:.2f}", f"{price / bound - 1:.1%}", f"${most:.2f}", f"${reported:.2f}"]
    return Result(cells, price <= most and 0.9 * price <= reported <= price)


TABLES = [
    Table(
        "Steered, as planned",
        ["an hour", "linear bound", "over it", "target", "reported bound"],
        [
            Row(
                f"planned-{name}",
                partial(_planned, name, Target(0.02, BEST_KNOWN) if name == "reference" else Target(0.025)),
            )
            for name in WORKLOADS
        ],
    ),
]
