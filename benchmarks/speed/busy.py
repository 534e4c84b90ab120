"""The leader's cycles on a large cluster in a real API server, while pods keep coming and going."""

import itertools
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple

from benchmarks.speed.manifests import NOW, objects, pod_template
from benchmarks.speed.quiet import load, next_cycles, peak_mebibytes, simulated_config
from poolctl.model import keys
from tests.support.installed import Replica

# Each is a pod that is deleted, its successor's creation, and the binding of that a second later: 51 changes a second.
_REPLACED_EACH_SECOND = 17
_FIRST_CYCLES, _CYCLES = 3, 9


class Busy(NamedTuple):
    cpu_seconds: float  # of the whole process for each cycle, so with its watches and the time between cycles
    seconds: float  # the median cycle, by the clock
    mebibytes: float
    changes_each_second: float


def load_booted(api, cluster):
    """The nodes are recorded as booted already, which would otherwise take the first cycles."""

    def booted(node):
        return {**node, "metadata": {**node["metadata"], "annotations": {keys.BOOTED: NOW}}}

    load(api, cluster, (booted(each) if each["kind"] == "Node" else each for each in objects(cluster)))


def busy_cycles(api, kubeconfig, cluster, folder):
    """`api` has the cluster loaded. The interval is the default one, so some 500 pods change between two cycles."""
    (folder / "busy.json").write_text(json.dumps(simulated_config(cluster, scaleDownAfter="1h")))
    leader = Replica("busy", folder, folder / "busy.json", kubeconfig, "--allow-simulated")
    try:
        next_cycles(leader, 1)
        with _changing(api, cluster) as changes:
            next_cycles(leader, _FIRST_CYCLES)
            began, cpu, before = time.monotonic(), _cpu_seconds(leader), len(changes)
            seconds = next_cycles(leader, _CYCLES)
            cpu, rate = _cpu_seconds(leader) - cpu, (len(changes) - before) / (time.monotonic() - began)
        assert leader.metric("poolctl_group_size", kind="target") == len(cluster.nodes), "the cluster was resized"
        return Busy(cpu / len(seconds), median(seconds), peak_mebibytes(leader), rate)
    finally:
        leader.stop()


def _cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _changing(api, cluster):
    """Replaces random pods on their nodes. Gives a list that grows by one with each change."""
    changes, stop = [], threading.Event()
    replicas = iter(Random(0).sample(cluster.pods, len(cluster.pods)))

    def replace(replica):
        namespace, successor = replica.service.namespace, f"{replica.name}-next"
        api.delete("Pod", replica.name, namespace, gracePeriodSeconds=0)
        pod = pod_template(replica._replace(node=""))
        api.create({**pod, "metadata": {**pod["metadata"], "name": successor, "uid": None}, "status": None})
        changes.extend([replica] * 2)
        time.sleep(1)
        binding = {"kind": "Binding", "metadata": {"name": successor}, "target": {"name": replica.node}}
        api.request("POST", f"{api.path('Pod', successor, namespace)}/binding", binding)
        changes.append(replica)

    def keep_replacing():
        with ThreadPoolExecutor(4 * _REPLACED_EACH_SECOND) as pool:
            began, steps = time.monotonic(), []
            for number in itertools.count():
                if stop.wait(began + number / _REPLACED_EACH_SECOND - time.monotonic()):
                    break
                steps.append(pool.submit(replace, next(replicas)))
        for step in steps:
            step.result()

    with ThreadPoolExecutor(1) as background:
        replacing = background.submit(keep_replacing)
        try:
            yield changes
        finally:
            stop.set()
        replacing.result()
