"""One group that chooses from a whole catalogue: what its fleets cost, and how long they take to plan."""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, partial
from random import Random

from benchmarks import workloads
from benchmarks.cost import BEST_KNOWN
from benchmarks.linear_bound import linear_bound
from benchmarks.live import STOCK_QPS, run_live
from benchmarks.planned import POOLCTL, check, write_inputs
from benchmarks.rows import Result, Row, Table
from benchmarks.speed.timing import middle, timed
from benchmarks.workloads import MACHINE_LIST, RULES, ZONES, Workload
from poolctl.model import keys

X86 = r"[cmr][5-8][ia]?\..*"  # 258 types
EVERY = ".*"  # 1,345
_SECONDS, _MEBIBYTES = 5.0, 500


@dataclass(frozen=True)
class Choosing(Workload):
    arm: frozenset[str] = frozenset()
    spot: bool = False
    chooses = True

    def config(self, *, steered=False, boot_seconds=0):
        choose = {
            "zones": self.zones,
            "capacityTypes": ["on-demand", "spot"][: 1 + self.spot],
            "requirements": [{"key": keys.ARCH, "operator": "In", "values": ["amd64", "arm64"]}],
        }
        provider = {"type": "simulated", "bootTime": f"{boot_seconds}s"}
        group = {"name": "any", "choose": choose, "maxSize": 5000, "steered": steered, "provider": provider}
        types = [
            each.as_config() | {"labels": {keys.ARCH: "arm64" if each.name in self.arm else "amd64"}}
            for each in self.machines
        ]
        pools = [{"name": "main", "nodeGroups": [group]}]
        return {"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig", "machineTypes": types, "pools": pools}

    @property
    def groups(self):
        return {"any": None}

    def machine_of(self, node):
        machine = self.by_name[node["machineType"]]
        if node["capacityType"] == "spot":
            machine = replace(machine, price=spot_price(machine, node["zone"]))
        return machine, node["zone"]

    @cached_property
    def by_name(self):
        return {each.name: each for each in self.machines}

    def at_best_prices(self):
        best = (
            min(spot_price(each, zone) for zone in self.zones) if self.spot else each.price for each in self.machines
        )
        return replace(self, machines=[replace(m, price=price) for m, price in zip(self.machines, best, strict=True)])


def spot_price(machine, zone):
    """Made up: between 25% and 60% of the on-demand price, differently in each market."""
    return round(machine.price * Random(f"{machine.name} {zone}").uniform(0.25, 0.6), 5)


def choosing(data, make, pattern, *, spot=False):
    with open(data / MACHINE_LIST, newline="") as file:
        arch = {row["name"]: row["arch"] for row in csv.DictReader(file) if re.fullmatch(pattern, row["name"])}
    arm = frozenset(name for name in arch if arch[name] == "arm64")
    return Choosing(make(data).pods, workloads.machines(data, arch), ZONES, arm, spot)


def plan_command(workload, folder):
    command = [POOLCTL, "plan", *write_inputs(workload, folder, steered=True), "-o", "json"]
    if workload.spot:
        rows = (f"{m.name},{spot_price(m, zone)},spot,{zone}\n" for m in workload.machines for zone in workload.zones)
        (folder / "spot.csv").write_text("name,usd_per_hour,capacity_type,zone\n" + "".join(rows))
        command += ["--prices", folder / "spot.csv"]
    return command


def _planned(make, pattern, over, options, *, spot=False):
    workload = choosing(options.data, make, pattern, spot=spot)
    run = middle(partial(timed, *plan_command(workload, options.scratch)), options.runs)
    plan = json.loads(run.output)
    check(workload, plan)
    price, reported = plan["cost"]["addedPerHour"], plan["cost"]["addedLowerBoundPerHour"]
    bound = linear_bound(workload.at_best_prices())
    cores = Counter()
    for node in plan["newNodes"]:
        cores[node["machineType"], node["zone"], node["capacityType"]] += workload.machine_of(node)[0].room[0]
    fullest = max((each for key, each in cores.items() if key[2] == "spot"), default=0) / cores.total()
    cells = [f"{len(workload.machines):,}", f"${price:.2f}", f"${bound:.2f}", f"{price / bound - 1:.1%}"]
    cells += [f"${reported:.2f}", f"{fullest:.0%}" if spot else "", f"{run.seconds:.1f} s", f"{run.cpu_seconds:.1f} s"]
    cheap = over is None or price <= (1 + over) * bound
    if make is workloads.trace:
        cheap &= price < BEST_KNOWN
    quick = run.seconds <= _SECONDS and run.mebibytes <= _MEBIBYTES
    return Result([*cells, f"{run.mebibytes:.0f} MiB"], cheap and quick and reported <= price)


def _live(make, options):
    workload = choosing(options.data, make, X86)
    run = partial(run_live, workload, options.scratch, steered=True, boot_seconds=15, qps=STOCK_QPS)
    worst, bound = max((run() for _ in range(options.runs)), key=lambda each: each.price), linear_bound(workload)
    cells = [f"${worst.price:.2f}", f"${bound:.2f}", f"{worst.price / bound - 1:.1%}", f"{worst.seconds:.0f} s"]
    return Result(cells, worst.price <= 1.05 * bound)


SERVICES = {
    **{f"services-{seed}": partial(workloads.services, seed=seed) for seed in (1, 2)},
    "interleaved-1": partial(workloads.interleaved, seed=1),
}
_CONSTRAINED = partial(workloads.services, seed=1, rules=RULES, zones=ZONES)
TABLES = [
    Table(
        "Choosing, as planned",
        ["types", "an hour", "linear bound", "over it", "reported bound", "fullest market", "time", "CPU", "memory"],
        [
            *(Row(f"choose-{name}", partial(_planned, make, X86, 0.03)) for name, make in SERVICES.items()),
            Row("choose-constrained", partial(_planned, _CONSTRAINED, X86, None)),
            Row("choose-reference", partial(_planned, workloads.trace, EVERY, None)),
            Row("choose-spot-services-1", partial(_planned, SERVICES["services-1"], X86, None, spot=True)),
            Row("choose-spot-reference", partial(_planned, workloads.trace, EVERY, None, spot=True)),
        ],
    ),
    Table(
        "Choosing, live",
        ["an hour", "linear bound", "over it", "all bound after"],
        [Row(f"live-choose-{name}", partial(_live, make)) for name, make in SERVICES.items()],
    ),
]
