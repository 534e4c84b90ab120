"""The controller under pod churn: whether its memory grows, and whether it flaps."""

import math
import statistics
import time
from contextlib import suppress
from random import Random

from benchmarks.churn import churning_cluster
from benchmarks.rows import Result, Row, Table
from poolctl.model.times import parse_time
from poolctl.testing import a_budget, a_deployment
from tests.support.api import ApiError

LENGTH = 900
# Demand rises and falls once in this time. Between steps, pods are replaced but their number holds.
PERIOD, STEP = 300, 50
SERVICES = {"web": ("500m", "1Gi", 60), "api": ("1", "2Gi", 30), "cache": ("1", "7Gi", 12), "batch": ("3", "4Gi", 10)}
MOST_GROWTH = 1.05


def _soak(options):
    with churning_cluster(options.scratch) as (api, replica):
        memory, replaced, rises = _churn(api, replica)
        failed = int(replica.metric("poolctl_cycles_total", result="failed"))
    sizes = [statistics.median(size for at, size in memory if at // PERIOD == n) for n in range(LENGTH // PERIOD)]
    orders, removals = replica.logged(action="Ordered"), replica.logged(action="Removed")
    flaps = _flaps(orders, removals, rises)
    cells = [
        f"{len(replica.logged(event='cycle finished'))} ({failed} failed)",
        f"{replaced:,}",
        str(sum(order["added"] for order in orders)),
        str(len(removals)),
        str(len(replica.logged(action="DrainUndone"))),
        str(flaps),
        ", ".join(f"{size:.1f}" for size in sizes),
    ]
    # The first period includes warming up.
    return Result(cells, not flaps and not failed and sizes[-1] <= MOST_GROWTH * sizes[1])


def _churn(api, replica):
    """Returns the samples of resident memory, how many pods were replaced, and when demand rose."""
    random = Random(1)
    api.create(*(a_deployment(name, 0, cpu=cpu, memory=memory) for name, (cpu, memory, _) in SERVICES.items()))
    api.create(a_budget("web", {"app": "web"}, maxUnavailable="25%"))
    start, level, memory, replaced, rises = time.time(), 0.0, [], 0, []
    while (elapsed := time.time() - start) < LENGTH:
        wanted = round(1 - 0.6 * math.cos(2 * math.pi * (elapsed // STEP * STEP) / PERIOD), 2)
        if wanted != level:
            rises += [time.time()] * (wanted > level)
            level = wanted
            for name, (_, _, replicas) in SERVICES.items():
                api.patch("Deployment", name, {"spec": {"replicas": round(replicas * level)}})
        running = api.list("Pod", fieldSelector="status.phase=Running")
        for pod in random.sample(running, min(2, len(running))):
            with suppress(ApiError):  # it has just gone
                api.delete("Pod", pod["metadata"]["name"])
                replaced += 1
        memory.append((elapsed, replica.metric("process_resident_memory_bytes") / 2**20))
        time.sleep(1)
    return memory, replaced, rises


def _flaps(orders, removals, rises):
    """The nodes bought after a removal, with no rise in demand to account for them."""
    flaps = 0
    for order in orders:
        at = parse_time(order["time"])
        last_rise = max(rise for rise in rises if rise <= at)
        flaps += order["added"] * any(last_rise + STEP / 2 < parse_time(each["time"]) < at for each in removals)
    return flaps


_COLUMNS = ["cycles", "pods replaced", "nodes bought", "removed", "drains undone", "bought back", "MiB, by 5 minutes"]
TABLES = [Table("Soak", _COLUMNS, [Row("soak", _soak)])]
