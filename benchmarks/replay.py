"""`poolctl simulate`: how long the whole trace takes, and how close a replay comes to the real control plane."""

import csv
import json
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import median, quantiles
from typing import NamedTuple

import urllib3

from benchmarks.churn import CONFIG, churning_cluster
from benchmarks.planned import POOLCTL
from benchmarks.recorded import changing_load, record_live, replayed
from benchmarks.rows import Result, Row, Table
from benchmarks.speed.timing import timed
from benchmarks.workloads import CPU_TYPES, TRACE, Workload, machines, trace
from poolctl.model.times import parse_time
from poolctl.report.simulation_rows import period
from poolctl.testing import a_deployment

_TRACE_CONFIG = Path(__file__).parents[1] / "config" / "gpu-trace.yaml"
_DAY, _BUSY_DAY = 86400, 120
_LENGTH = 480
_SEEDS = 5
_RECORDED = 600
_TOLERANCE = 0.05
_PRICES = {each["name"]: each["pricePerHour"] for each in CONFIG["machineTypes"]}


class Service(NamedTuple):
    name: str
    start: int
    end: int
    count: int
    cpu: str
    memory: str


class Figures(NamedTuple):
    cost: float
    bought: int
    evictions: int
    median_wait: float
    long_wait: float


def _whole_trace(options):
    return _trace(options.data / TRACE)


def _busy_day(options):
    """The pods that the trace creates on one day."""
    path, times = options.scratch / "day.csv", ("creation_time", "deletion_time", "scheduled_time")
    with open(options.data / TRACE) as whole, open(path, "w") as day:
        reader = csv.DictReader(whole)
        writer = csv.DictWriter(day, reader.fieldnames)
        writer.writeheader()
        for row in reader:
            if int(row["creation_time"]) // _DAY == _BUSY_DAY:
                writer.writerow(row | {name: int(row[name]) - _BUSY_DAY * _DAY for name in times if row[name]})
    return _trace(path, "--for", "24h")


def _day_of_services(options):
    """The day whose bill `day` measures, with boots within 90 s."""
    config = options.scratch / "services.json"
    config.write_text(json.dumps(Workload([], machines(options.data, CPU_TYPES)).config(boot_seconds=90)))
    return _trace(options.data / "day.csv", config=config)


def _surge(options):
    """The reference workload, with each pod a Job of its own."""
    workload, path, config = trace(options.data), options.scratch / "surge.csv", options.scratch / "surge.json"
    rows = ("{},0,1h,{}m,{}Mi,{}".format(pod.name, *pod.requests[:3]) for pod in workload.pods)
    path.write_text("\n".join(["name,start,duration,cpu,memory,gpu", *rows]))
    config.write_text(json.dumps(workload.config(boot_seconds=15)))
    return _trace(path, "--for", "20m", config=config)


def _trace(path, *flags, config=_TRACE_CONFIG):
    run = timed(POOLCTL, "simulate", path, "--config", config, *flags, "-o", "json")
    simulation = json.loads(run.output)
    (result,) = simulation["runs"]
    allowed = {"InsufficientResource", *["StillWaiting"] * bool(flags)}
    assert {each["reason"] for each in result["neverRan"]} <= allowed, result["neverRan"]
    work = f"{result['pods']['arrived']:,} pods over {period(simulation['seconds'])}"
    return Result([work, f"{result['plans']:,}", f"{run.cpu_seconds:.0f} s", f"{run.mebibytes:.0f} MiB"])


def _services():
    random = Random(1)
    shapes = [("500m", "1Gi"), ("1", "2Gi"), ("1", "7Gi"), ("2", "4Gi"), ("3", "4Gi")]
    starts = sorted(random.randrange(240) for _ in range(16))
    return [
        Service(f"service-{n}", start, start + random.randint(60, 160), random.randint(4, 20), *random.choice(shapes))
        for n, start in enumerate(starts)
    ]


def _replayed(services, folder, seed):
    arrivals, config = folder / "arrivals.csv", folder / "replay.json"
    arrivals.write_text("\n".join(",".join(map(str, row)) for row in (Service._fields, *services)))
    config.write_text(json.dumps(CONFIG))
    flags = ("--for", f"{_LENGTH}s", "--stop-time", "0s", "--seed", seed, "-o", "json")
    (run,) = json.loads(timed(POOLCTL, "simulate", arrivals, "--config", config, *flags).output)["runs"]
    waits = run["waits"]
    return Figures(
        run["cost"]["total"], run["nodes"]["bought"], run["evictions"]["drained"], waits["p50"], waits["p90"]
    )


def _live(services, folder):
    steps = sorted([(each.start, True, each) for each in services] + [(each.end, False, each) for each in services])
    with churning_cluster(folder) as (api, replica):
        created, bound = defaultdict(dict), {}
        threading.Thread(target=_watch_pods, args=(api, created, bound), daemon=True).start()
        origin = time.time()
        for at, arrives, service in steps:
            time.sleep(max(0, origin + at - time.time()))
            if arrives:
                api.create(a_deployment(service.name, service.count, cpu=service.cpu, memory=service.memory))
            else:
                api.patch("Deployment", service.name, {"spec": {"replicas": 0}})
        time.sleep(origin + _LENGTH - time.time())

    def rest_of_run(entry):
        return _PRICES[entry["group"]] * (origin + _LENGTH - parse_time(entry["time"])) / 3600

    orders, removals = replica.logged(action="Ordered"), replica.logged(action="Removed")
    # Later pods of a service are the successors of evicted ones.
    waits = [bound[pod] - at for each in services for pod, at in list(created[each.name].items())[: each.count]]
    return Figures(
        sum(each["added"] * rest_of_run(each) for each in orders) - sum(map(rest_of_run, removals)),
        sum(each["added"] for each in orders),
        len(replica.logged(action="Evicted")),
        median(waits),
        quantiles(waits, n=10)[-1],
    )


def _watch_pods(api, created, bound):
    with suppress(urllib3.exceptions.HTTPError):  # the API server has been stopped
        for event in map(json.loads, api.watch("Pod", idle=_LENGTH, resourceVersion="0")):
            pod = event["object"]
            created[pod["metadata"]["labels"]["app"]].setdefault(pod["metadata"]["name"], time.time())
            if pod["spec"].get("nodeName"):
                bound.setdefault(pod["metadata"]["name"], time.time())


def _recorded_and_replayed(options):
    path, replica = record_live(options.scratch, _RECORDED, changing_load(_RECORDED))
    return compare(path, replica.config)


def compare(recording, config):
    """The target is for the default seed. The others show how much is chance."""
    pairs = [replayed(recording, config, seed) for seed in range(_SEEDS)]
    recorded, run = pairs[0]
    assert min(recorded["nodes"]["bought"], sum(recorded["nodes"]["removed"].values())) > 10, "the load was too even"
    assert run["pods"]["arrived"] == recorded["pods"]["arrived"]
    errors = [each["cost"]["total"] / recorded["cost"]["total"] - 1 for _, each in pairs]

    def both(form, section, name):
        return " / ".join(form.format(each[section][name]) for each in (recorded, run))

    cells = [
        both("${:.3f}", "cost", "total"),
        f"{errors[0]:+.1%}",
        f"{min(errors):+.1%} to {max(errors):+.1%}",
        both("{}", "nodes", "bought"),
        both("{}", "evictions", "drained"),
        both("{:.1f} s", "waits", "p90"),
    ]
    return Result(cells, abs(errors[0]) <= _TOLERANCE)


def _cells(*runs):
    forms = ("${:.3f}", "{:.0f}", "{:.0f}", "{:.1f} s", "{:.1f} s")
    return [
        " to ".join(dict.fromkeys(map(form.format, (min(values), max(values)))))
        for form, values in zip(forms, zip(*runs, strict=True), strict=True)
    ]


TABLES = [
    Table(
        "Replays",
        ["work", "plans", "CPU", "peak memory"],
        [
            Row("replay-services", _day_of_services),
            Row("replay-surge", _surge),
            Row("replay-day", _busy_day),
            Row("replay-trace", _whole_trace),
        ],
    ),
    Table(
        "A replay beside the real control plane",
        ["cost", "nodes bought", "evictions", "median wait", "90th percentile"],
        [
            Row(
                "replay-check-virtual",
                lambda options: Result(_cells(*(_replayed(_services(), options.scratch, n) for n in range(_SEEDS)))),
            ),
            Row(
                "replay-check-real",
                lambda options: Result(_cells(*(_live(_services(), options.scratch) for _ in range(options.runs)))),
            ),
        ],
    ),
    Table(
        "Ten recorded minutes / their replay",
        ["cost", "difference", "over five seeds", "nodes bought", "evictions", "90th percentile wait"],
        [Row("replay-recorded", _recorded_and_replayed)],
    ),
]
