"""The bill once the real kube-scheduler has bound every pod, with `poolctl run` buying simulated nodes."""

import json
import time
from dataclasses import dataclass
from functools import partial

from benchmarks import workloads
from benchmarks.cost import BEST_KNOWN, WORKLOADS, Target
from benchmarks.linear_bound import linear_bound
from benchmarks.rows import Result, Row, Table
from poolctl.model import keys
from tests.support.control_plane import ControlPlane
from tests.support.installed import Replica, grant_chart_rights

STOCK_QPS = 50
FAST_QPS = 5000
_YOUNG = 10.0
_PATIENCE = 900.0


@dataclass(frozen=True)
class Outcome:
    price: float  # of every machine ordered, whether or not it has booted or is used
    first_price: float | None  # of the first order
    seconds: float  # from the first order until the last pod was bound


def run_live(workload, folder, *, steered, boot_seconds, qps):
    """All pods wait before poolctl starts. Every setting is the default, but that no node is removed."""
    config = folder / "live.json"
    settings = {"settings": {"scaleDown": "never"}}
    config.write_text(json.dumps(workload.config(steered=steered, boot_seconds=boot_seconds) | settings))
    with ControlPlane() as plane:
        kubeconfig = grant_chart_rights(plane)
        plane.start_scheduler(qps)
        plane.api.create(*workload.manifests())
        time.sleep(_YOUNG + 1)
        replica = Replica("live", folder, config, kubeconfig, "--allow-simulated")
        try:
            replica.wait_until(lambda: replica.logged(action="Ordered"))
            start = time.monotonic()
            while plane.api.list("Pod", fieldSelector="spec.nodeName=", limit=1):
                assert time.monotonic() < start + boot_seconds + _PATIENCE, "some pods were never bound"
                time.sleep(2)
            seconds = time.monotonic() - start
            replica.wait_for_cycles(2)
            orders = replica.logged(action="Ordered")
            sizes = {name: replica.metric("poolctl_group_size", group=name, kind="current") for name in workload.groups}
            if workload.chooses:
                # Its machines have no one price, so each must register to be counted.
                replica.wait_until(lambda: len(plane.api.list("Node")) >= sum(sizes.values()))
                types = (each["metadata"]["labels"][keys.INSTANCE_TYPE] for each in plane.api.list("Node"))
                return Outcome(sum(workload.by_name[each].price for each in types), None, seconds)
        finally:
            replica.stop()
        for name, size in sizes.items():
            assert len(plane.api.list("Node", labelSelector=f"{keys.NODE_GROUP}={name}")) <= size
    first = {each["group"]: each["added"] for each in orders if each["cycle"] == orders[0]["cycle"]}
    price = partial(_price, workload)
    return Outcome(price(sizes), price(first), seconds)


def _price(workload, sizes):
    return sum(workload.groups[name][0].price * size for name, size in sizes.items())


def _measure(make, target, options, *, steered, boot_seconds=15, qps=STOCK_QPS):
    """Of several runs, the dearest."""
    workload = make(options.data)
    run = partial(run_live, workload, options.scratch, steered=steered, boot_seconds=boot_seconds, qps=qps)
    worst = max((run() for _ in range(options.runs)), key=lambda outcome: outcome.price)
    bound, most = linear_bound(workload), target and target.dollars(workload)
    cells = [f"${worst.first_price:.2f}", f"${worst.price:.2f}", f"${bound:.2f}", f"{worst.price / bound - 1:.1%}"]
    return Result(
        [*cells, f"${most:.2f}" if most else "none", f"{worst.seconds:.0f} s"], worst.price <= most if most else None
    )


def _rows(mode, reference, trace, services):
    targets = {"reference": reference, "trace": trace, "services": services}
    measure = partial(_measure, steered=mode == "steered")
    return [
        *(
            Row(f"live-{mode}-{name}", partial(measure, make, targets[name.partition("-")[0]]))
            for name, make in WORKLOADS.items()
        ),
        Row(f"live-{mode}-fast-scheduler", partial(measure, workloads.trace, reference, qps=FAST_QPS)),
    ]


_COLUMNS = ["first order", "an hour", "linear bound", "over it", "target", "all bound after"]
_CONSTRAINED = partial(workloads.services, seed=1, rules=workloads.RULES, zones=workloads.ZONES)
_STEERED = [
    *_rows("steered", Target(0.04, BEST_KNOWN), Target(0.045), Target(0.045)),
    Row("live-steered-slow-boots", partial(_measure, workloads.trace, None, steered=True, boot_seconds=180)),
    Row("live-steered-constrained", partial(_measure, _CONSTRAINED, None, steered=True)),
]
TABLES = [
    Table("Steered, live", _COLUMNS, _STEERED),
    Table("Unsteered, live", _COLUMNS, _rows("unsteered", Target(0, 905.0), Target(0.12), Target(0.08))),
]
