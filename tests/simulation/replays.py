"""Small replays, whose right figures can be worked out by hand."""

import csv
import io
from pathlib import Path
from tempfile import TemporaryDirectory

from poolctl.config.load import parse_config
from poolctl.simulation.arrivals.reading import read_arrivals
from poolctl.simulation.cloud import BootTime
from poolctl.simulation.replay import Conditions, Replay

# At these prices a second costs a tenth of a cent, or three tenths.
SMALL = {"name": "small", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 3.6}
LARGE = {"name": "large", "allocatable": {"cpu": 16, "memory": "64Gi"}, "pricePerHour": 10.8}


def a_group(name="small", **options):
    return {"name": name, "machineType": name.partition("-")[0], "zone": "a", **options}


def a_config(*groups, settings=None, reserve=(), machines=(SMALL, LARGE), **pool):
    return {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "settings": settings or {},
        "machineTypes": list(machines),
        "pools": [{"name": "main", "nodeGroups": list(groups or [a_group()]), **pool}],
        "capacityGroups": list(reserve),
    }


def a_row(start=0, cpu=1, **columns):
    return {"start": start, "cpu": cpu, "memory": "1Gi", **columns}


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def read(content, origin=None):
    with TemporaryDirectory() as folder:
        path = Path(folder, "pods.csv")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_arrivals(path, origin)


def a_replay(rows, config=None, **conditions):
    """Machines boot in 60 s, and evicted pods stop in 10 s."""
    conditions.setdefault("boot_time", BootTime(60, 60))
    return Replay(read(as_csv(rows)), parse_config(config or a_config()), Conditions(**conditions))


def replayed(rows, config=None, **conditions):
    return a_replay(rows, config, **conditions).run("test")


def placements(rows, config=None, **conditions):
    """The rows' names on each node, when the replay ends."""
    replay = a_replay(rows, config, **conditions)
    replay.run("test")
    nodes = replay.cluster.residents.values()
    return sorted(sorted(pod.name.rpartition("-")[0] for pod in pods.values()) for pods in nodes)


def bought(run):
    return {group.name: group.bought for group in run.node_groups if group.bought}
