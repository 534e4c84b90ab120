"""Recordings written by hand, as a cluster under another autoscaler would give them."""

import io

from msgspec.structs import replace

from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.kinds import NODE, POD, kind_of
from poolctl.kube.recording import Writer
from poolctl.model.taints import Taint
from poolctl.simulation.workload import DEFAULT_ORIGIN
from poolctl.testing import a_node, a_pod

START = DEFAULT_ORIGIN
LONG_AGO = START - 86400


def a_small_node(name, zone="a", **options):
    """Of the group `small` in replays.a_config, so a second of it costs a tenth of a cent."""
    options = {"group": "small", "pool": "main", "machine_type": "small", "created": LONG_AGO, **options}
    return a_node(name, cpu=4, memory="16Gi", zone=zone, **options)


class Script:
    """Calls may come in any order. Times are in seconds from the start."""

    def __init__(self, *manifests):
        self._events = []
        for each in manifests:
            self.add(0, each)

    def add(self, at, manifest):
        kind = kind_of(manifest["kind"], manifest["apiVersion"])
        (value,) = getattr(cluster_from_objects([manifest]), kind.field)
        if kind in (NODE, POD):
            value = replace(value, uid=f"{value.name}@{at}", created=START + at if at else LONG_AGO)
        self._events.append((at, kind, kind.key(getattr(value, "namespace", None), value.name), lambda _: value))
        return self

    def edit(self, at, kind, key, **fields):
        self._events.append((at, kind, key, lambda value: replace(value, **fields)))
        return self

    def delete(self, at, kind, key):
        self._events.append((at, kind, key, lambda _: None))
        return self

    def pod(self, at, name, node=None, bound=None, **options):
        """It is created at `at`, and runs on `node` from `bound`."""
        options = {"cpu": 1, "memory": "1Gi", **options}
        self.add(at, a_pod(name, node=None if at else node, **options))
        if at and bound:
            self.edit(at, POD, f"default/{name}", unschedulable=True)
        if at and node:
            self.edit(bound or at, POD, f"default/{name}", node_name=node, phase="Running", ready=True)
        return self

    def stop(self, at, name, disruption="", takes=5):
        key = f"default/{name}"
        return self.edit(at, POD, key, deleting=True, ready=False, disruption=disruption).delete(at + takes, POD, key)

    def evict(self, at, name):
        return self.stop(at, name, "EvictionByEvictionAPI")

    def finish(self, at, name):
        return self.edit(at, POD, f"default/{name}", phase="Succeeded", ready=False)

    def drain(self, at, node, gone):
        return self.edit(at, NODE, node, taints=(Taint("ToBeDeletedByClusterAutoscaler"),)).delete(gone, NODE, node)

    def content(self, seconds, groups=(), later=()):
        """`groups` and `later` are what the providers say at the start, and at the end."""
        stream, objects, listed = io.BytesIO(), {}, False
        writer = Writer(stream, START, groups)
        for at, kind, key, change in sorted(self._events, key=lambda each: each[0]):
            if at and not listed:
                writer.mark(0, "listed")
                listed = True
            objects[kind, key] = change(objects.get((kind, key)))
            writer.change(at, kind, key, objects[kind, key])
        writer.mark(0, "listed")
        writer.machines(seconds, later)
        writer.mark(seconds, "end")
        return stream.getvalue()

    def save(self, folder, seconds):
        path = folder / "recording.jsonl"
        path.write_bytes(self.content(seconds))
        return path
