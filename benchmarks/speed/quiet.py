"""The leader's cycles on a large cluster in a real API server."""

import json
import re
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.speed.manifests import objects
from benchmarks.speed.timing import Run
from poolctl.testing import a_namespace, a_pod
from tests.support.control_plane import ControlPlane
from tests.support.installed import Replica, grant_chart_rights

_CYCLES = 9


def quiet_cycles(cluster, folder):
    """The median cycle while nothing changes, with the process's peak memory; and the seconds of one after a change."""
    config = simulated_config(cluster, interval="3s", scaleDownAfter="1h")
    (folder / "quiet.json").write_text(json.dumps(config))
    with ControlPlane() as plane:
        load(plane.api, cluster, objects(cluster, full=True))
        leader = Replica("quiet", folder, folder / "quiet.json", grant_chart_rights(plane), "--allow-simulated")
        try:
            # The first cycles start the timers of the nodes that are not needed.
            next_cycles(leader, 2 * _CYCLES)
            quiet = median(next_cycles(leader, _CYCLES))
            changed = []
            for number in range(3):
                plane.api.create(a_pod(f"late-{number}", cpu="10m", node=next(iter(cluster.nodes))))
                changed.append(max(next_cycles(leader, 3)))
            mebibytes = peak_mebibytes(leader)
            assert leader.metric("poolctl_group_size", kind="target") == len(cluster.nodes), "the cluster was resized"
        finally:
            leader.stop()
    return Run(quiet, mebibytes, ""), median(changed)


def simulated_config(cluster, **settings):
    config = cluster.config() | {"settings": settings}
    for group in config["pools"][0]["nodeGroups"]:
        group["provider"] = {"type": "simulated"}
    return config


def peak_mebibytes(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def load(api, cluster, manifests):
    api.create(*map(a_namespace, sorted({pod.service.namespace for pod in cluster.pods})))
    # Setting a pod's status would take a second write, and a bound pod holds its room in any phase.
    manifests = ({**each, "status": None} if each["kind"] == "Pod" else each for each in manifests)
    while batch := list(islice(manifests, 5000)):
        api.create(*batch)


def next_cycles(leader, count):
    before = len(leader.logged(event="cycle finished"))
    leader.wait_until(lambda: len(leader.logged(event="cycle finished")) >= before + count, timeout=900)
    return [each["seconds"] for each in leader.logged(event="cycle finished")[before:]]
