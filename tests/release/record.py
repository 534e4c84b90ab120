"""Records what a release stores and offers. It made the folder 0.1.0, from the commit 0c0055d:

    cd CHECKOUT_OF_THE_RELEASE && PYTHONPATH=. python THIS_FILE FOLDER

Only FOLDER/every-key.yaml is typed. Never record a folder again with later code: it stands for what users have.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from random import Random

import msgspec
import surface

from poolctl.actuator import ledger
from poolctl.config.load import load_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.snapshot import snapshot_document
from poolctl.model import keys
from poolctl.model.groups import GroupStatus, Machine, MachineTemplate, Order, Pause
from poolctl.model.taints import Taint
from poolctl.testing import a_pod, a_service, a_topology_policy
from tests.cli.running import run
from tests.cli.samples import NOW, mixed_cluster, mixed_config
from tests.controller.rig import EVICT, Rig, a_group
from tests.support.control_plane import ControlPlane
from tests.support.installed import NAMESPACE
from tests.support.kubelet import STUCK
from tests.support.processes import wait_for

FOLDER = Path(sys.argv[1])


def write(name, data):
    (FOLDER / name).write_text(json.dumps(data, indent=1) + "\n")


def as_manifest(found):
    kept = ("name", "namespace", "labels", "annotations", "ownerReferences")
    return found | {"metadata": {key: found["metadata"][key] for key in kept if key in found["metadata"]}}


def record_a_controller(rig):
    """It is stopped with one node in mid-drain, one cooling down, two machines on order and two pauses."""
    rig.configure(
        a_group(),
        a_group("slow", zone="b", steered=True, bootTime="2400h"),
        a_group("resting", "dear", zone="c"),
        scaleDownAfter="1h",
        capacity_groups=[{"name": "pay", "pool": "main", "count": 1, "resources": {"cpu": "100m"}}],
    )
    rig.install()
    rig.add_nodes("busy", "idle", "spare")
    rig.add_nodes("draining", labels={keys.REMOVABLE[0]: ""})
    rig.api.create(a_pod("web", node="busy", cpu=3), a_pod("slow-to-end", node="draining", annotations={STUCK: ""}))
    rig.add_waiting(2, nodeSelector={keys.ZONE: "b"})
    rig.succeed("pause", "--group", "resting")
    rig.succeed("pause", "--zone", "c", "--only", "removals")
    replica = rig.run()
    wait_for(lambda: rig.proxy.sent(EVICT) and rig.stored().get("orders"))
    replica.wait_for_cycles(4)
    write("metrics.json", surface.series(replica.get("/metrics").data.decode()))
    replica.stop()
    stored = [each for each in rig.api.list("ConfigMap", NAMESPACE) if each["metadata"]["name"].startswith("poolctl-")]
    objects = [as_manifest(each) for each in (*rig.api.list("Node"), *rig.pods(), *stored)]
    write(
        "controller.json", {"stoppedAt": time.time(), "config": json.loads(rig.config.read_text()), "objects": objects}
    )


def every_record():
    penalty = ledger.Penalty(NOW + 60, 2, "it failed")
    return ledger.Ledger(
        orders=[Order("b", NOW - 30, {"f1": 2}, "n1", True), Order("b", NOW - 30, {"f1": 2}, "", True)],
        known_nodes={"b": ["n3"]},
        purchases={"b": ledger.Purchase(3, 4, NOW - 30)},
        endings={"n9": ledger.Ending("a", "test://n9", NOW - 20, "uid-9", True)},
        first_seen={"test://new": NOW - 10},
        replacing={"n5": NOW - 30},
        group_backoffs={"g": penalty},
        class_backoffs={"f2": penalty},
        drain_backoffs={"n2": penalty},
    )


def record_a_snapshot():
    template = MachineTemplate({"cpu": 4000}, {"team": "shop"}, (Taint("soft", "yes", "PreferNoSchedule"),), {"ebs": 9})
    machines = (Machine("test://new", "creating", NOW - 10), Machine("test://n9", "deleting"))
    groups = [
        GroupStatus("b", 4, None, 1, 20, template, rolling="a rollout", warnings=("a warning",)),
        GroupStatus("g", 1, machines, out_of_stock="no capacity"),
        GroupStatus("big", error="it was not found"),
    ]
    more = [a_service("web", {"app": "web"}), a_topology_policy("web", {"app": "web"}, {"z1": 2}, strategy="Balance")]
    memory = every_record().memory((Pause("zone", "z9", only_removals=True),), NOW)
    state = msgspec.structs.replace(
        cluster_from_objects([*mixed_cluster(Random(0)), *more]), groups=groups, memory=memory
    )
    write("snapshot.json", snapshot_document(state, NOW))
    write("snapshot-config.json", mixed_config())
    plan = run(
        "plan", "--from", FOLDER / "snapshot.json", "--config", FOLDER / "snapshot-config.json", "-o", "json"
    ).json
    write("snapshot-unplaced.json", {each["pod"]: each["reason"] for each in plan["unplaced"]})


(FOLDER / "state.json").write_text(ledger.encode(every_record()) + "\n")
write("every-key.json", load_config(FOLDER / "every-key.yaml").to_mapping())
write("words.json", surface.words())
names = (f" {json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(surface.python_names().items()))
(FOLDER / "python.json").write_text("{\n" + ",\n".join(names) + "\n}\n")
record_a_snapshot()
with ControlPlane() as plane, tempfile.TemporaryDirectory() as scratch:
    rig = Rig(plane, Path(scratch))
    try:
        record_a_controller(rig)
    finally:
        rig.close()
