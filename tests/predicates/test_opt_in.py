"""The predicates that today's scheduler lacks. None of them acts until it is enabled."""

import pytest

from poolctl import Cluster
from poolctl.model.keys import TOPOLOGY_POLICY, ZONE
from poolctl.testing import a_claim, a_node, a_pod, a_service, a_topology_policy, a_volume, queued_pods
from tests.predicates.tables import a_cluster, a_config, refusals, table

WEB = {"app": "web"}
NODES = [a_node("a", zone="a"), a_node("b", zone="b")]


def once_enabled(pod, objects, name, **args):
    assert refusals(pod, objects) == {}
    return refusals(pod, objects, enable=[{"name": name, "args": args}])


def on(node, name="other", **options):
    return a_pod(name, node=node, **options)


def images(*names):
    return {"containers": [{"name": name, "image": name} for name in names]}


@table(
    same_owner_and_images=(a_pod(), [*NODES, on("a")], {"a": "DuplicatePod"}),
    images_in_any_order=(a_pod(**images("x", "y")), [*NODES, on("a", **images("y", "x"))], {"a": "DuplicatePod"}),
    other_image=(a_pod(**images("x")), [*NODES, on("a")], {}),
    other_owner=(a_pod(owner="ReplicaSet/b"), [*NODES, on("a")], {}),
    other_namespace=(a_pod(namespace="b"), [*NODES, on("a")], {}),
    terminating=(a_pod(), [*NODES, on("a", deleting=True)], {}),
    ownerless=(a_pod(owner=None), [*NODES, on("a", owner=None)], {}),
)
def test_duplicates(pod, objects, expected):
    assert once_enabled(pod, objects, "PodIsADuplicate") == expected


MEMBER = a_pod(labels=WEB | {TOPOLOGY_POLICY: "zones"})
THREE = [*NODES, a_node("c", zone="c")]
POLICY = a_topology_policy("zones", WEB, {"a": 1, "b": 2})
MET = "TopologyQuotaMet"


def members(**counts):
    return [on(node, f"{node}-{n}", labels=WEB) for node, count in counts.items() for n in range(count)]


@table(
    unlisted_domain=(MEMBER, [*THREE, POLICY], {"c": MET}),
    full_domain=(MEMBER, [*THREE, POLICY, *members(a=1)], {"a": MET, "c": MET}),
    any_domain_once_all_are_met=(MEMBER, [*THREE, POLICY, *members(a=1, b=2)], {}),
    terminating_pods_do_not_count=(MEMBER, [*NODES, POLICY, on("a", labels=WEB, deleting=True)], {}),
    other_namespaces_do_not_count=(MEMBER, [*NODES, POLICY, on("a", labels=WEB, namespace="b")], {}),
    node_without_the_key=(MEMBER, [a_node("x"), POLICY], {"x": "MissingTopologyKey"}),
    missing_policy=(MEMBER, NODES[:1], {"a": "TopologyPolicyMissing"}),
    outside_the_selector=(a_pod(labels={TOPOLOGY_POLICY: "zones"}), [NODES[0], POLICY], {"a": "OutsideTopologyPolicy"}),
    pod_that_names_no_policy=(a_pod(labels=WEB), [*THREE, POLICY], {}),
)
def test_topology_policy(pod, objects, expected):
    assert once_enabled(pod, objects, "TopologyScheduling") == expected


@pytest.mark.parametrize(
    ("strategy", "counts", "expected"),
    [
        ("Balance", {"a": 1, "b": 3}, {"a": 75, "b": 25}),
        ("Fill", {"a": 1, "b": 3}, {"a": 25, "b": 75}),
        (None, {"a": 1, "b": 3}, {"a": 0, "b": 0}),
        ("Balance", {"a": 5, "b": 4}, {"a": 0, "b": 0, "c": 0}),
        ("Fill", {"a": 5, "b": 4}, {"a": 0, "b": 0, "c": 0}),
    ],
)
def test_topology_policy_scores(strategy, counts, expected):
    policy = a_topology_policy("zones", WEB, {"a": 4, "b": 4}, strategy=strategy)
    objects, others = [MEMBER, *THREE, policy, *members(**counts)], ["LeastAllocated", "PreferredSpread"]
    assert a_cluster(objects, enable=["TopologyScheduling"], disable=others).scores("pod") == expected


def test_a_plan_buys_each_zone_its_quota():
    config = a_config(
        settings={"predicates": {"enable": ["TopologyScheduling"]}},
        machineTypes=[{"name": "m", "allocatable": {"cpu": 4, "memory": "8Gi"}, "pricePerHour": 1}],
        pools=[{"name": "p", "nodeGroups": [{"name": z, "machineType": "m", "zone": z, "maxSize": 9} for z in "abc"]}],
    )
    pods = queued_pods(6, cpu=2, labels=MEMBER["metadata"]["labels"])
    plan = Cluster.from_objects([a_topology_policy("zones", WEB, {"b": 2, "c": 4}), *pods], config=config).plan()
    assert (sorted(node.node_group for node in plan.new_nodes), plan.unplaced) == (["b", "c", "c"], [])


@pytest.mark.parametrize(("presence", "refused"), [(True, ["one", "none"]), (False, ["both", "one"])])
def test_label_presence(presence, refused):
    nodes = [a_node("both", labels={"x": "", "y": ""}), a_node("one", labels={"x": ""}), a_node("none")]
    found = once_enabled(a_pod(), nodes, "CheckNodeLabelPresence", labels=["x", "y"], presence=presence)
    assert found == dict.fromkeys(refused, "NodeLabelPresenceViolated")


SERVED = [*NODES, a_service("web", WEB)]


@table(
    first_pod_goes_anywhere=(a_pod(labels=WEB), SERVED, {}),
    follows_a_peer=(a_pod(labels=WEB), [*SERVED, on("b", labels=WEB)], {"a": "ServiceAffinityViolated"}),
    peer_in_another_namespace=(a_pod(labels=WEB), [*SERVED, on("b", labels=WEB, namespace="b")], {}),
    no_service=(a_pod(labels=WEB), [*NODES, on("b", labels=WEB)], {}),
)
def test_service_affinity(pod, objects, expected):
    assert once_enabled(pod, objects, "CheckServiceAffinity", labels=[ZONE]) == expected


def test_a_node_selector_overrules_a_services_peers():
    enable = [{"name": "CheckServiceAffinity", "args": {"labels": [ZONE]}}]
    found = refusals(a_pod(labels=WEB, nodeSelector={ZONE: "a"}), [*SERVED, on("b", labels=WEB)], enable=enable)
    assert list(found) == ["b"]


def disks(kind, field, count, first=0):
    return [{"name": f"d{n}", kind: {field: f"d{n}", "readOnly": True}} for n in range(first, first + count)]


@pytest.mark.parametrize(
    ("kind", "field", "args", "limit"),
    [
        ("awsElasticBlockStore", "volumeID", {}, 39),
        ("gcePersistentDisk", "pdName", {}, 16),
        ("gcePersistentDisk", "pdName", {"gcePd": 3}, 3),
    ],
)
def test_max_volume_count(kind, field, args, limit):
    users = [on("a", volumes=disks(kind, field, limit)), on("b", "b", volumes=disks(kind, field, limit - 1, 100))]
    pod = a_pod(volumes=disks(kind, field, 1, 200))
    assert once_enabled(pod, [*NODES, *users], "MaxVolumeCount", **args) == {"a": "TooManyVolumes"}


def test_max_volume_count_sees_claims_and_counts_a_disk_once():
    claimed = [a_claim("c", volume="v"), a_volume("v", csi=None, gcePersistentDisk={"pdName": "d0"})]
    users = [on(node, node, volumes=disks("gcePersistentDisk", "pdName", 1, n)) for n, node in enumerate("ab")]
    found = once_enabled(a_pod(claims=["c"]), [*NODES, *claimed, *users], "MaxVolumeCount", gcePd=1)
    assert found == {"b": "TooManyVolumes"}


@pytest.mark.parametrize(
    ("name", "pod", "refused"),
    [
        ("NodeUnderMemoryPressure", a_pod(), ["memory"]),
        ("NodeUnderMemoryPressure", a_pod(cpu=1), []),
        ("NodeUnderDiskPressure", a_pod(), ["disk"]),
        ("NodeUnderDiskPressure", a_pod(cpu=1), ["disk"]),
    ],
)
def test_pressure(name, pod, refused):
    nodes = [a_node("memory", pressures=["MemoryPressure"]), a_node("disk", pressures=["DiskPressure"]), a_node()]
    assert once_enabled(pod, nodes, name) == dict.fromkeys(refused, "NodeUnderPressure")
