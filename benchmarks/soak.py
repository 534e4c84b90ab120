"""Run the controller under pod churn, and report its memory and whether it flaps. The exit status is 1 if it fails."""

import argparse
import json
import math
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from random import Random

from poolctl.model.times import parse_time
from poolctl.testing import a_budget, a_deployment
from tests.support.api import ApiError
from tests.support.control_plane import ControlPlane
from tests.support.installed import Replica, grant_chart_rights

COOL_DOWN = 30
# Demand rises and falls once in this time. Between steps, pods are replaced but their number holds.
PERIOD, STEP = 300, 50
SERVICES = {"web": ("500m", "1Gi", 60), "api": ("1", "2Gi", 30), "cache": ("1", "7Gi", 12), "batch": ("3", "4Gi", 10)}
MOST_GROWTH = 1.05
CONFIG = {
    "apiVersion": "poolctl.io/v1",
    "kind": "AutoscalerConfig",
    "settings": {"interval": "2s", "youngPodThreshold": "5s", "scaleDownAfter": f"{COOL_DOWN}s"},
    "machineTypes": [
        {"name": "compute", "allocatable": {"cpu": "7910m", "memory": "14Gi"}, "pricePerHour": 0.34},
        {"name": "general", "allocatable": {"cpu": "7910m", "memory": "29Gi"}, "pricePerHour": 0.384},
    ],
    "pools": [
        {
            "name": "main",
            "nodeGroups": [
                {"name": name, "machineType": name, "provider": {"type": "simulated", "bootTime": "10s"}}
                for name in ("compute", "general")
            ],
        }
    ],
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=int, default=15, choices=range(15, 24 * 60), metavar="N")
    parser.add_argument("--log", type=Path, metavar="FILE", help="keep the controller's log here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="poolctl-soak-") as scratch, ControlPlane() as plane:
        config = Path(scratch) / "config.json"
        config.write_text(json.dumps(CONFIG))
        replica = Replica("soak", Path(scratch), config, grant_chart_rights(plane), "--allow-simulated")
        try:
            return _report(replica, *_churn(plane, replica, arguments.minutes * 60))
        finally:
            replica.stop()
            if arguments.log:
                arguments.log.write_bytes(replica.log.read_bytes())


def _churn(plane, replica, seconds):
    """Returns the samples of resident memory, how many pods were replaced, and when demand rose."""
    plane.start_scheduler()
    plane.start_controller_manager()
    plane.start_kubelet()
    api, random = plane.api, Random(1)
    api.create(*(a_deployment(name, 0, cpu=cpu, memory=memory) for name, (cpu, memory, _) in SERVICES.items()))
    api.create(a_budget("web", {"app": "web"}, maxUnavailable="25%"))
    start, level, memory, replaced, rises = time.time(), 0.0, [], 0, []
    while (elapsed := time.time() - start) < seconds:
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


def _report(replica, memory, replaced, rises):
    """A flap is a purchase that follows a removal with no rise in demand to account for it."""
    periods = [[size for at, size in memory if at // PERIOD == n] for n in range(int(memory[-1][0] // PERIOD) + 1)]
    sizes = [statistics.median(each) for each in periods]
    orders, removals = replica.logged(action="Ordered"), replica.logged(action="Removed")
    flaps = 0
    for order in orders:
        at = parse_time(order["time"])
        last_rise = max(rise for rise in rises if rise <= at)
        flaps += order["added"] * any(last_rise + STEP / 2 < parse_time(each["time"]) < at for each in removals)
    failed = replica.metric("poolctl_cycles_total", result="failed")
    figures = {
        "cycles": len(replica.logged(event="cycle finished")),
        "failed cycles": int(failed),
        "pods replaced at random": replaced,
        "nodes bought": sum(order["added"] for order in orders),
        "nodes removed": len(removals),
        "drains undone": len(replica.logged(action="DrainUndone")),
        "nodes bought back with no rise in demand": flaps,
        "median MiB resident, by five minutes": ", ".join(f"{size:.1f}" for size in sizes),
    }
    print("| figure | value |\n|---|---|", *(f"| {name} | {value} |" for name, value in figures.items()), sep="\n")
    return int(bool(flaps or failed or sizes[-1] > MOST_GROWTH * sizes[1]))


if __name__ == "__main__":
    sys.exit(main())
