"""How long plans take, and how much memory. Every plan is checked."""

import json
import sys
from functools import cache, partial

from benchmarks import workloads
from benchmarks.planned import POOLCTL, check, write_inputs
from benchmarks.rows import Result, Row, Table
from benchmarks.speed import clusters, timing
from benchmarks.speed.busy import busy_cycles, load_booted
from benchmarks.speed.check import faults
from benchmarks.speed.manifests import NOW, write_dump
from benchmarks.speed.quiet import quiet_cycles
from tests.support.control_plane import ControlPlane
from tests.support.installed import grant_chart_rights

CLUSTERS = {
    "surge-500": partial(clusters.surge, nodes=500, waiting=500),
    "surge-1000": partial(clusters.surge, nodes=1000),
    "surge-5000": partial(clusters.surge, nodes=5000),
    "half-empty": partial(clusters.half_empty, nodes=5000),
    "half-empty-at-once": partial(clusters.half_empty, nodes=5000, maxConcurrentDrains="100%"),
    "steady": partial(clusters.steady, nodes=5000),
    "different": partial(clusters.all_different, nodes=50, waiting=5000),
}


@cache
def _inputs(options, name, form):
    cluster = CLUSTERS[name](options.data)
    config, dump = options.scratch / f"{name}.config.json", options.scratch / f"{name}.{form}.json"
    config.write_text(json.dumps(cluster.config()))
    write_dump(cluster, dump, full=form == "full")
    return cluster, config, dump


@cache
def _planned(options, name, form="lean", *, whole=True):
    """`whole` times the command from start to finish; otherwise only the planner is timed."""
    cluster, config, dump = _inputs(options, name, form)
    command = partial(timing.timed, POOLCTL, "plan", "--config", config, "--from", dump, "--now", NOW, "-o", "json")
    run = timing.middle(command if whole else partial(timing.decide, config, dump, NOW), options.runs)
    found = faults(cluster, json.loads(run.output))
    assert not found, found[:5]
    return run


@cache
def _json_load(options, form):
    dump = _inputs(options, "surge-5000", form)[2]
    return timing.middle(partial(timing.json_load, dump), options.runs).seconds


def _result(work, run, seconds=None, mebibytes=None, target=""):
    limits = [f"{round(most, 1)} {unit}" for most, unit in ((seconds, "s"), (mebibytes, "MiB")) if most]
    met = run.seconds <= (seconds or run.seconds) and run.mebibytes <= (mebibytes or run.mebibytes)
    return Result(
        [work, f"{run.seconds:.2f} s", f"{run.mebibytes:.0f} MiB", (", ".join(limits) + target) or "none"],
        met if limits else None,
    )


def _reference(options):
    workload = workloads.trace(options.data)
    arguments = write_inputs(workload, options.scratch, steered=False)
    run = timing.middle(partial(timing.timed, POOLCTL, "plan", *arguments, "-o", "json"), options.runs)
    check(workload, json.loads(run.output))
    return _result("the reference workload, start to finish", run, 5)


def _decide(options):
    return _result("the surge on 1,000 nodes, the planner alone", _planned(options, "surge-1000", whole=False), 2)


def _from_dump(nodes, form, times, mebibytes, options):
    name = f"surge-{nodes}"
    size = _inputs(options, name, form)[2].stat().st_size / 1e6
    work = f"the surge on {nodes:,} nodes, from a {form} dump of {size:.0f} MB"
    seconds = times * _json_load(options, form)
    return _result(work, _planned(options, name, form), seconds, mebibytes, f" ({times} x `json.load`)")


def _removals(name, limit, options):
    run = _planned(options, name, whole=False)
    removed = len(json.loads(run.output)["removeNodes"])
    return _result(f"5,000 half-empty nodes, {limit}: {removed:,} leave", run, 10)


def _tenfold(options):
    small, large = (_planned(options, name, "full") for name in ("surge-500", "surge-5000"))
    seconds, memory = large.seconds / small.seconds, large.mebibytes / small.mebibytes
    cells = [
        "5,000 nodes and their surge, against a tenth of each",
        f"{seconds:.1f} x",
        f"{memory:.1f} x",
        "about 10 x",
    ]
    return Result(cells, max(seconds, memory) <= 12)


def _different(options):
    return _result("5,000 pods that all differ, the planner alone", _planned(options, "different", whole=False))


def _cost(name, options):
    cluster, config, dump = _inputs(options, name, "lean")
    command = POOLCTL, "cost", "--config", config, "--from", dump, "--now", NOW, "-o", "json"
    run = timing.middle(
        partial(timing.timed, *command, "--prices", options.data / "aws-machine-types.csv"), options.runs
    )
    cost = json.loads(run.output)
    total, settled = cost["totalPerHour"], cost["settledPerHour"]
    assert abs(sum(each["perHour"] for each in cost["shares"]) + cost["idlePerHour"] - total) < 1e-3
    assert 0 < cost["lowerBoundPerHour"] <= settled <= total
    work = f"`cost` on 5,000 nodes and {len(cluster.pods):,} pods ({run.cpu_seconds:.1f} s of CPU): "
    work += f"settles at {settled / total:.1%} of the bill{'' if cost['atRest'] else ' or less'}"
    return _result(work, run, 30, 1024)


def _quiet(options):
    quiet, changed = quiet_cycles(clusters.steady(options.data, 5000), options.scratch)
    return _result(
        f"a quiet live cycle, 5,000 nodes and 150,000 pods ({changed:.1f} s after a change)", quiet, 0.5, 700
    )


def _busy(options):
    cluster = clusters.steady(options.data, 5000)
    with ControlPlane() as plane:
        load_booted(plane.api, cluster)
        busy = busy_cycles(plane.api, grant_chart_rights(plane), cluster, options.scratch)
    work = f"a live cycle, 5,000 nodes and 150,000 pods, of which {busy.changes_each_second:.0f} change each second"
    return _result(f"{work} (CPU)", timing.Run(busy.cpu_seconds, busy.mebibytes, ""), 1, 700)


def _pages(options):
    _, config, dump = _inputs(options, "surge-5000", "lean")
    run = timing.timed(sys.executable, "-m", "benchmarks.speed.pages", config, dump, NOW)
    pages = json.loads(run.output)
    each = ", ".join(
        f"{name} {page['seconds']:.1f} s and {page['bytes'] / 1e3:,.0f} kB" for name, page in pages.items()
    )
    slowest = max(page["seconds"] for name, page in pages.items() if name != "file")
    return _result(f"the pages of the surge on 5,000 nodes (CPU): {each}", run._replace(seconds=slowest))


TABLES = [
    Table(
        "Speed",
        ["work", "time", "peak memory", "target"],
        [
            Row("speed-reference", _reference),
            Row("speed-decide", _decide),
            *(Row(f"speed-1000-{form}", partial(_from_dump, 1000, form, 1.5, None)) for form in ("full", "lean")),
            *(Row(f"speed-5000-{form}", partial(_from_dump, 5000, form, 3, 1024)) for form in ("full", "lean")),
            Row("speed-removals", partial(_removals, "half-empty", "default drain limit")),
            Row("speed-removals-at-once", partial(_removals, "half-empty-at-once", "no drain limit")),
            Row("speed-tenfold", _tenfold),
            Row("speed-different", _different),
            *(Row(f"cost-{name}", partial(_cost, name)) for name in ("steady", "half-empty")),
            Row("pages", _pages),
            Row("quiet-cycle", _quiet),
            Row("busy-cycle", _busy),
        ],
    )
]
