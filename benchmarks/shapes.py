"""`poolctl plan` on clusters of many shapes, beside an earlier version. The shapes' generator is given as an option."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from benchmarks.planned import POOLCTL
from benchmarks.rows import Result, Row, Table
from benchmarks.speed.timing import timed

GENERATOR = "shapes.py"
_NOW = "2026-01-02T00:00:00Z"  # the generator's
# The search finds another fleet after any change to it, so only a clearly dearer one counts as worse.
_DEARER = 1.02

# Each with its size, and how many times faster than 0.1.0 it should be.
_SHAPES = [
    ("capacity", 30, 6),
    ("jobs_single", 50_000, 4),
    ("jobs_capped", 50_000, 4),
    ("types", 700, 2),
    ("busy", 1_500, 1),
    ("classes", 3_000, 1),
    ("classes_cold", 1_000, 1),
    ("classes_soft", 1_500, 1),
    ("classes_surge", 1_500, 1),
    ("groups", 300, 1),
    ("jobs", 50_000, 1),
    ("min_size", 2_000, 1),
    ("stateful", 10_000, 1),
    ("stateful_surge", 4_000, 1),
    ("teams", 150, 1),
    ("types_running", 100, 1),
]
_CAPACITY_GROUPS = (15, 30, 60, 120)
_OURS = [POOLCTL]


def _planned(options, shape, size, commands):
    """For each command, its median CPU time and its plan. They run at once on one core, to meet the same load."""
    folder = options.scratch / f"{shape}-{size}"
    if not folder.exists():
        subprocess.run([sys.executable, options.shapes, "write", shape, str(size), folder], check=True)
    arguments = "plan", "--config", folder / "config.json", "--from", folder / "dump.json", "--now", _NOW, "-o", "json"
    core = {max(os.sched_getaffinity(0))}
    with ThreadPoolExecutor(len(commands), initializer=os.sched_setaffinity, initargs=(0, core)) as pool:
        rounds = [list(pool.map(lambda command: timed(*command, *arguments), commands)) for _ in range(options.runs)]
    return [
        (median(each.cpu_seconds for each in runs), json.loads(runs[0].output)) for runs in zip(*rounds, strict=True)
    ]


def _outcome(plan):
    return plan["cost"]["addedPerHour"], len(plan["removeNodes"]), len(plan["unplaced"])


def _beside_baseline(shape, size, faster, options):
    commands = [_OURS, *([shlex.split(options.baseline)] if options.baseline else [])]
    (seconds, plan), *baseline = _planned(options, shape, size, commands)
    added, removed, unplaced = _outcome(plan)
    if not baseline:
        return Result([f"{size:,}", f"{seconds:.1f} s", "", "", "", f"${added:.2f}", str(removed)])
    before, earlier_plan = baseline[0]
    added_before, removed_before, unplaced_before = _outcome(earlier_plan)
    as_good = added <= _DEARER * added_before and removed >= removed_before and unplaced <= unplaced_before
    cells = [f"{size:,}", f"{seconds:.1f} s", f"{before:.1f} s", f"{before / seconds:.1f} x", f"{faster} x"]
    cells += [f"${added:.2f} / ${added_before:.2f}", f"{removed} / {removed_before}"]
    return Result(cells, as_good and before >= faster * seconds)


def _growth(options):
    seconds = [_planned(options, "capacity", size, [_OURS])[0][0] for size in _CAPACITY_GROUPS]
    in_step = all(
        each / size <= seconds[0] / _CAPACITY_GROUPS[0] for each, size in zip(seconds, _CAPACITY_GROUPS, strict=True)
    )
    return Result([f"{each:.1f} s" for each in seconds], in_step)


TABLES = [
    Table(
        "Shapes",
        ["size", "CPU", "baseline", "faster", "target", "added an hour", "nodes removed"],
        [Row(f"shape-{each[0].replace('_', '-')}", partial(_beside_baseline, *each)) for each in _SHAPES],
    ),
    Table(
        "More capacity groups",
        [f"{size} groups" for size in _CAPACITY_GROUPS],
        [Row("shape-capacity-growth", _growth)],
    ),
]
