"""A whole day's bill and evictions: in `poolctl simulate`, and in steps under the real scheduler and controllers."""

import json
from collections import Counter
from functools import partial
from statistics import mean

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import days
from benchmarks.planned import POOLCTL
from benchmarks.rows import Result, Row, Table
from benchmarks.speed.timing import timed
from benchmarks.workloads import CPU_TYPES, Workload, machines
from poolctl.model import keys
from poolctl.testing import a_deployment
from tests.support.control_plane import ControlPlane
from tests.support.installed import Replica, grant_chart_rights
from tests.support.processes import wait_for

_SEEDS = 3
_MADE_DAYS = (1, 2, 3)
_PRICES = (0, 0.5, 2)
# The share over the bound, and the evictions.
_SIMULATED_TARGET, _LIVE_TARGET = (0.07, 330), (0.06, 160)
_HOURS = (*range(4, 24, 2), 0, 2)
_SHORT_TIMERS = {"interval": "2s", "youngPodThreshold": "5s", "scaleDownAfter": "4s", "provisionTimeout": "60s"}
_QUIET_CYCLES = 3


def _day(options, made):
    return days.made_day(made) if made else days.read_day(options.data)


def _simulated(options, *, made=None, steered=False, target=None, **settings):
    stays, workload = _day(options, made), Workload([], machines(options.data, CPU_TYPES))
    arrivals, config = options.scratch / "arrivals.csv", options.scratch / "day.json"
    days.write_arrivals(stays, arrivals)
    config.write_text(json.dumps(workload.config(steered=steered) | {"settings": settings}))
    bound, figures = days.bound_over_day(stays, workload.machines), []
    for seed in range(_SEEDS if target else options.runs):
        flags = ("--for", "24h", "--boot-time", "0s-90s", "--seed", seed, "-o", "json")
        (run,) = json.loads(timed(POOLCTL, "simulate", arrivals, "--config", config, *flags).output)["runs"]
        assert not run["neverRan"], run["neverRan"]
        figures.append((run["cost"]["total"] / bound - 1, run["evictions"]["drained"]))
    return _result(len(stays), figures, target)


def _live(options, *, made=None, target=None, **settings):
    stays, workload = _day(options, made), Workload([], machines(options.data, CPU_TYPES))
    config = options.scratch / "day.json"
    config.write_text(json.dumps(workload.config(boot_seconds=1) | {"settings": _SHORT_TIMERS | settings}))
    steps = [Counter(each.app for each in days.present(stays, hour * 3600)) for hour in _HOURS]
    bound = sum(days.bound_at(stays, workload.machines, hour * 3600) for hour in _HOURS)
    runs = (_play(stays, steps, workload, config, options.scratch) for _ in range(options.runs))
    figures = [(sum(prices) / bound - 1, evictions) for prices, evictions in runs]
    started = sum((now - before).total() for before, now in zip([Counter(), *steps], steps, strict=False))
    return _result(started, figures, target)


def _play(stays, steps, workload, config, folder):
    """The fleet's price after each step, and the evictions of the whole day."""
    with ControlPlane() as plane:
        plane.start_scheduler()
        plane.start_controller_manager()
        plane.start_kubelet()
        for each in {each.app: each for each in stays}.values():
            annotations = None if each.evictable else {keys.SAFE_TO_EVICT: "false"}
            size = {"cpu": f"{each.cpu}m", "memory": f"{each.memory}Mi"}
            plane.api.create(a_deployment(each.app, 0, annotations=annotations, **size))
        replica = Replica("day", folder, config, grant_chart_rights(plane), "--allow-simulated")
        prices, before = [], Counter()
        try:
            replica.wait_for_cycles(1)
            for wanted in steps:
                for app in before | wanted:
                    if wanted[app] != before[app]:
                        plane.api.patch("Deployment", app, {"spec": {"replicas": wanted[app]}})
                groups, before = _at_rest(plane.api, replica, wanted), wanted
                prices.append(sum(workload.groups[name][0].price for name in groups.values()))
        finally:
            replica.stop()
        return prices, _evictions(plane)


def _at_rest(api, replica, wanted):
    """The group of each node, once every pod runs and poolctl has had nothing under way for some cycles."""

    def fleet():
        nodes = api.list("Node")
        marks = (key for node in nodes for key in node["metadata"].get("annotations", {}))
        if {keys.UNNEEDED_SINCE, keys.DRAIN_REASON}.intersection(marks):
            return None
        pods = api.list("Pod", "default")
        running = Counter(pod["metadata"]["labels"]["app"] for pod in pods if pod["status"]["phase"] == "Running")
        if running != wanted or len(pods) != wanted.total():
            return None
        return {node["metadata"]["name"]: node["metadata"]["labels"][keys.NODE_GROUP] for node in nodes}

    def rested():
        replica.wait_for_cycles(2)
        if first := fleet():
            replica.wait_for_cycles(_QUIET_CYCLES)
        return first if first and first == fleet() else None

    return wait_for(rested, "the fleet to come to rest", timeout=600)


def _evictions(plane):
    families = text_string_to_metric_families(plane.kubectl("get", "--raw", "/metrics"))
    samples = (each for family in families for each in family.samples if each.name == "apiserver_request_total")
    return int(sum(s.value for s in samples if s.labels["subresource"] == "eviction" and s.labels["code"][0] == "2"))


def _result(pods, figures, target):
    def cell(form, values):
        spread = f" ({form.format(min(values))} to {form.format(max(values))})" if len(values) > 1 else ""
        return form.format(mean(values)) + spread

    overs, evictions = zip(*figures, strict=True)
    goal = f"{target[0]:.0%}, {target[1]}" if target else "none"
    met = not target or (mean(overs) <= target[0] and mean(evictions) <= target[1])
    return Result([f"{pods:,}", cell("{:.1%}", overs), cell("{:.0f}", evictions), goal], met)


def _rows(stem, measure, target):
    return [
        Row(stem, partial(measure, target=target)),
        *(Row(f"{stem}-price-{price}", partial(measure, evictionPrice=price)) for price in _PRICES),
        *(Row(f"{stem}-made-{seed}", partial(measure, made=seed)) for seed in _MADE_DAYS),
    ]


_COLUMNS = ["pods started", "over the bound", "evictions", "target"]
TABLES = [
    Table(
        "A day, simulated",
        _COLUMNS,
        [
            *_rows("day", _simulated, _SIMULATED_TARGET),
            Row("day-steered", partial(_simulated, steered=True)),
            Row("day-short-cool-down", partial(_simulated, scaleDownAfter="2m")),
        ],
    ),
    Table("A day, live", _COLUMNS, _rows("live-day", _live, _LIVE_TARGET)),
]
