"""A new node is planned as the cluster's working nodes show it, whatever the config says."""

from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.model.groups import GroupStatus, MachineTemplate
from poolctl.planner.state.configured import config_digest
from poolctl.planner.state.planning_state import PlanningState
from poolctl.testing import (
    a_claim,
    a_csi_node,
    a_daemon_set,
    a_node,
    a_pod,
    a_storage_class,
    a_taint,
    a_volume,
    queued_pods,
)
from poolctl.testing.storage import DRIVER
from tests.planner.plans import (
    LONG_AGO,
    MINUTE,
    NOW,
    a_config,
    a_group,
    added,
    member,
    planned,
    removed,
    state_of,
    unplaced,
)

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb"
EBS_ZONE, LVM_NODE = "topology.ebs.csi.aws.com/zone", "topology.topolvm.io/node"
THREE = a_group("small"), a_group("lean"), a_group("large")


def template(objects, config=None, group="small", **fields):
    return (
        PlanningState(state_of(objects, **fields), parse_config(config or a_config(*THREE)), NOW).groups[group].template
    )


def filled(name, machine="small", **options):
    """A node, and a pod that takes all its cpu."""
    node = member(name, machine, **options)
    return [node, a_pod(f"on-{name}", node=name, cpu=node["status"]["allocatable"]["cpu"], owner=None)]


def with_gpu(*groups):
    config = a_config(*groups)
    config["machineTypes"][0]["allocatable"][GPU] = 1
    return config


def aged(*options):
    """Nodes of the small group, oldest first."""
    return [member(f"n-{n}", **{"created": LONG_AGO + n, **each}) for n, each in enumerate(options)]


@pytest.mark.parametrize(
    ("nodes", "cpu"),
    [
        pytest.param([], 4000, id="the-config-while-there-is-no-node"),
        pytest.param(aged({"cpu": 3}), 3000, id="less"),
        pytest.param(aged({"cpu": 5}), 5000, id="more"),
        pytest.param([member("n", cpu=3, created=NOW - 5)], 3000, id="a-node-that-has-just-come"),
        pytest.param(aged({}, {}, {"cpu": 3}), 4000, id="one-odd-node-is-outvoted"),
        pytest.param(aged(*[{}] * 30, {"cpu": 3}, {"cpu": 3}), 3000, id="two-in-a-row-are-believed"),
        pytest.param([member("n", cpu=3, group="lean")], 3000, id="the-same-type-in-another-group"),
        pytest.param([member("n", "large", group="small")], 4000, id="not-another-type-in-the-group"),
        pytest.param([member("n", cpu=3, group="lean", labels={keys.OS: "windows"})], 4000, id="not-another-system"),
        pytest.param([member("n", cpu=3, ready=False)], 4000, id="not-a-broken-node"),
    ],
)
def test_allocatable(nodes, cpu):
    assert template(nodes).allocatable["cpu"] == cpu


@pytest.mark.parametrize(
    ("options", "devices"),
    [
        pytest.param({"allocatable": {GPU: 4}}, {GPU: 4}, id="shared"),
        pytest.param({"allocatable": {f"{GPU}.shared": 4}}, {f"{GPU}.shared": 4}, id="shared-under-another-name"),
        pytest.param({"allocatable": {GPU: 0, MIG: 7}}, {MIG: 7}, id="partitioned"),
        pytest.param({"allocatable": {MIG: 7}, "created": NOW - MINUTE}, {MIG: 7}, id="partitioned-and-new"),
        pytest.param({"allocatable": {GPU: 0}}, {GPU: 1}, id="its-plug-in-is-down"),
        pytest.param({"created": NOW - MINUTE}, {GPU: 1}, id="not-advertised-yet"),
        pytest.param({}, {}, id="never-advertised"),
        pytest.param({"allocatable": {GPU: 4}, "group": "lean"}, {GPU: 1}, id="shared-in-another-group"),
    ],
)
def test_gpus(options, devices):
    offered = template([member("n", **options)], with_gpu(*THREE)).allocatable
    assert {name: amount for name, amount in offered.items() if "/" in name} == devices


def test_a_gpu_that_a_resource_driver_hands_out_is_still_offered():
    assert template([member("n"), a_pod(node="n", requests={GPU: 1})], with_gpu()).allocatable[GPU] == 1


def test_a_new_partitioned_node_is_not_awaited_for_a_whole_gpu():
    node = member("n", allocatable={MIG: 7}, created=NOW - MINUTE)
    plan = planned([node, a_pod("whole", requests={GPU: 1}), *queued_pods(8, requests={MIG: 1})], with_gpu())
    assert (added(plan), list(unplaced(plan))) == ({"small": 1}, ["whole"])


def labelled(*values, key="disk"):
    return aged(*({"labels": {key: value} if value else {}} for value in values))


@pytest.mark.parametrize(
    ("nodes", "said", "expected"),
    [
        pytest.param(labelled("hdd"), "ssd", "hdd", id="another-value"),
        pytest.param(labelled("ssd", "ssd", "hdd", "hdd"), "ssd", "hdd", id="another-value-of-late"),
        pytest.param(labelled("ssd", "ssd", "hdd"), "ssd", "ssd", id="one-relabelled-node"),
        pytest.param(labelled(None), "ssd", "ssd", id="the-controller-adds-a-missing-one"),
        pytest.param(labelled("ssd", "ssd"), None, "ssd", id="one-that-the-config-omits"),
        pytest.param(labelled("ssd", None), None, None, id="one-nodes-own"),
        pytest.param([*labelled("ssd"), member("new", created=NOW - 5)], None, "ssd", id="late-on-the-newest"),
        pytest.param([member("n", labels={"disk": "i-1"}, providerID="aws:///a/i-1")], None, None, id="an-instance-id"),
        pytest.param([member("n", "lean", labels={"disk": "ssd"})], None, None, id="another-groups"),
        pytest.param(
            [member(name, name, labels={"disk": "ssd"}) for name in ("lean", "large")], None, "ssd", id="every-groups"
        ),
        pytest.param(
            [*labelled("7"), *(member(f"lean-{n}", "lean", labels={"disk": str(n)}) for n in range(3))],
            None,
            None,
            id="a-serial-number",
        ),
    ],
)
def test_labels(nodes, said, expected):
    config = a_config(a_group("small", labels={"disk": said} if said else {}), *THREE[1:])
    assert template(nodes, config).labels.get("disk") == expected


def test_an_edited_config_counts_until_a_node_has_booted_under_it():
    def booted_under(config, name, **options):
        parsed = parse_config(config)
        return member(name, annotations={keys.BOOTED_AS: config_digest(parsed, *parsed.node_groups[0])}, **options)

    def next_node(nodes, config):
        node = template(nodes, config)
        return node.labels["image"], node.labels["cni"], node.allocatable["cpu"]

    before, after = (a_config(a_group("small", labels={"image": image})) for image in ("v1", "v2"))
    old = [booted_under(before, f"old-{n}", cpu=3, labels={"image": "v1", "cni": "up"}) for n in range(5)]
    new = booted_under(after, "new", cpu=2, labels={"image": "v3", "cni": "up"}, created=NOW - 10 * MINUTE)
    assert next_node(old, before) == ("v1", "up", 3000)
    assert next_node(old, after) == ("v2", "up", 4000)
    assert next_node([*old, new], after) == ("v3", "up", 2000)


def test_the_only_node_in_a_zone_does_not_pass_on_its_own_label():
    nodes = [member("in-a", labels={"role": "db"}), member("in-b", zone="b")]
    variants = template(nodes, a_config(a_group("small", zone=["a", "b"]))).alternatives
    assert [(variant.zone, variant.labels.get("role")) for variant in variants] == [("a", None), ("b", None)]


def test_nodes_that_turn_up_in_another_zone_are_believed():
    assert template([member("n", zone="b")]).zone == "b"


@pytest.mark.parametrize(
    ("machine", "others", "expected"),
    [
        ("m5.large", [], "amd64"),
        ("g4dn.xlarge", [], "amd64"),
        ("m7gd.large", [], "arm64"),
        ("t2a-standard-4", [], "arm64"),
        ("Standard_D4ps_v5", [], "arm64"),
        ("box", [], "amd64"),
        ("box", [member("n", "lean", labels={keys.ARCH: "arm64"})], "arm64"),
        ("m5.large", [member("n", "lean", labels={keys.ARCH: "arm64"})], "amd64"),
        ("m5.large", [member("n", "lean", group="small", labels={keys.ARCH: "arm64"})], "amd64"),
    ],
)
def test_a_node_always_has_an_architecture(machine, others, expected):
    config = a_config(a_group("small", machine), a_group("lean"))
    config["machineTypes"][0]["name"] = machine
    assert template(others, config).labels[keys.ARCH] == expected


def test_old_and_new_keys_agree():
    labels = template([], a_config(a_group("small", labels={f"beta.{keys.OS}": "windows"}))).labels
    assert (labels[keys.OS], labels[f"beta.{keys.ARCH}"], labels[keys.ZONES[1]]) == ("windows", "amd64", "a")


@pytest.mark.parametrize(
    ("seen", "capacity_type", "key", "expected"),
    [
        ({"eks.amazonaws.com/capacityType": "ON_DEMAND"}, "spot", "eks.amazonaws.com/capacityType", "SPOT"),
        ({"eks.amazonaws.com/capacityType": "SPOT"}, "on-demand", "eks.amazonaws.com/capacityType", "ON_DEMAND"),
        ({"karpenter.sh/capacity-type": "on-demand"}, "spot", "karpenter.sh/capacity-type", "spot"),
        ({"cloud.google.com/gke-nodepool": "x"}, "spot", "cloud.google.com/gke-spot", "true"),
        ({"cloud.google.com/gke-spot": "true"}, "on-demand", "cloud.google.com/gke-spot", None),
        ({"kubernetes.azure.com/mode": "user"}, "spot", "kubernetes.azure.com/scalesetpriority", "spot"),
        ({}, "spot", "eks.amazonaws.com/capacityType", None),
    ],
)
def test_capacity_type_labels(seen, capacity_type, key, expected):
    config = a_config(a_group("small", capacityType=capacity_type), *THREE[1:])
    nodes = [member(name, name, labels=seen) for name in ("lean", "large")]
    assert template(nodes, config).labels.get(key) == expected


def reach(key, value):
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "values": [value]}]}]}}


def pod_with_volume(key, value):
    volume = a_volume("pv", claim="default/data", nodeAffinity=reach(key, value))
    return [volume, a_claim("data", volume="pv"), a_pod(cpu=1, claims=["data"])]


FARGATE = a_node("fargate", cpu="250m", zone="a", labels={"eks.amazonaws.com/compute-type": "fargate"})


@pytest.mark.parametrize(
    ("nodes", "key", "value", "bought"),
    [
        pytest.param([], EBS_ZONE, "a", 1, id="no-node"),
        pytest.param([FARGATE], EBS_ZONE, "a", 1, id="only-a-node-with-no-driver"),
        pytest.param([FARGATE], EBS_ZONE, "b", 0, id="another-zone"),
        pytest.param(filled("n", "lean", zone="b", labels={EBS_ZONE: "b"}), EBS_ZONE, "a", 1, id="repeats-the-zone"),
        pytest.param(filled("n", "lean", labels={"csi/info": "x"}), "csi/info", "x", 1, id="a-neighbours"),
        pytest.param(filled("n", "lean", zone="b", labels={"csi/info": "x"}), "csi/info", "x", 0, id="far-away"),
        pytest.param(filled("n"), EBS_ZONE, "a", 0, id="the-driver-skips-this-group"),
        pytest.param(filled("n", labels={LVM_NODE: "n"}), LVM_NODE, "n", 0, id="one-nodes-disk"),
    ],
)
def test_drivers_keys(nodes, key, value, bought):
    plan = planned([*nodes, *pod_with_volume(key, value)], a_config(a_group("small"), a_group("lean", maxSize=0)))
    assert len(plan.new_nodes) == bought


@pytest.mark.parametrize(("age", "bought"), [(30, {}), (6 * MINUTE, {"lean": 1})])
def test_a_late_label_is_awaited_for_a_while(age, bought):
    objects = [*filled("old", "lean", labels={EBS_ZONE: "a"}), member("new", created=NOW - age)]
    assert added(planned([*objects, *pod_with_volume(EBS_ZONE, "a")], a_config(*THREE))) == bought


@pytest.mark.parametrize(
    ("options", "learnt"),
    [
        ({"taints": [a_taint("dedicated")]}, True),
        ({"taints": [a_taint("my-own-drainer")], "unschedulable": True}, False),
        ({"taints": [a_taint("aws-node-termination-handler/rebalance-recommendation")]}, False),
        ({"taints": [a_taint("aws-node-termination-handler/spot-itn", effect="NoExecute")]}, False),
        ({"taints": [a_taint("cloud.google.com/impending-node-termination")]}, False),
        ({"taints": [a_taint("remediator.kubernetes.azure.com/unschedulable")]}, False),
        ({"taints": [a_taint("eks.amazonaws.com/nodegroup", "unschedulable")]}, False),
        ({"taints": [a_taint("karpenter.sh/disrupted")]}, False),
    ],
)
def test_only_lasting_taints_are_learnt(options, learnt):
    assert bool(template(aged(options, options)).taints) == learnt


def test_the_providers_taints_stand_while_every_node_is_cordoned():
    taints = template([member("n", taints=[a_taint("gpu")])]).taints
    told = GroupStatus("small", 1, template=MachineTemplate(taints=taints))
    assert template([member("n", unschedulable=True)], groups=[told]).taints == taints != ()


def test_attach_limits_come_from_the_nearest_nodes():
    config = a_config(*THREE)
    config["machineTypes"][0]["volumeLimits"] = {"ebs": 39}
    other = [member("other", "lean"), a_csi_node("other", {"ebs": 9, "nfs": 5})]
    assert template(other, config).volume_limits == {"ebs": 39, "nfs": 5}
    assert template([*other, member("n"), a_csi_node("n", {"ebs": 25})], config).volume_limits["ebs"] == 25


def test_a_young_node_has_its_groups_attach_limit_before_its_driver_registers():
    objects = [*filled("old"), a_csi_node("old", {DRIVER: 1}), member("new", created=NOW - 5), a_csi_node("new", {})]
    for name in "ab":
        objects += [
            a_volume(name, claim=f"default/{name}"),
            a_claim(name, volume=name),
            a_pod(name, cpu=1, claims=[name]),
        ]
    assert added(planned(objects)) == {"small": 1}


def local_disks(free, used, wanted):
    storage = {"apiVersion": "storage.k8s.io/v1", "metadata": {"name": "topolvm.io"}}
    topology = {"matchLabels": {LVM_NODE: "n"}}
    return [
        *filled("n", labels={LVM_NODE: "n"}),
        storage | {"kind": "CSIDriver", "spec": {"storageCapacity": True}},
        storage | {"kind": "CSIStorageCapacity", "storageClassName": "lvm", "capacity": free, "nodeTopology": topology},
        a_storage_class("lvm", provisioner="topolvm.io"),
        a_volume("made", claim="default/other", storage_class="lvm", size=used, nodeAffinity=reach(LVM_NODE, "n")),
        a_claim("new", storage_class="lvm", size=wanted),
        a_pod(cpu=1, claims=["new"]),
    ]


@pytest.mark.parametrize(
    ("objects", "bought"),
    [
        pytest.param(local_disks("99Gi", "1Gi", "10Gi"), 1, id="room"),
        pytest.param(local_disks("0", "100Gi", "60Gi"), 1, id="the-live-nodes-disk-is-full"),
        pytest.param(local_disks("50Gi", "50Gi", "101Gi"), 0, id="larger-than-any-disk"),
        pytest.param([*local_disks("99Gi", "1Gi", "10Gi"), member("new", created=NOW - 5)], 0, id="not-reported-yet"),
    ],
)
def test_per_node_storage(objects, bought):
    assert len(planned(objects).new_nodes) == bought


def static(node, cpu=1, name="proxy"):
    return a_pod(f"{name}-{node}", node=node, cpu=cpu, owner=f"Node/{node}", annotations={keys.MIRROR: "x"})


def agent(node, cpu=1, owner="DaemonSet/agent", **options):
    return a_pod(f"agent-{node}", node=node, cpu=cpu, owner=owner, **options)


MARKED = {"owner": "AgentSet/agent", "annotations": {keys.DAEMON_POD: "true"}}
CONTROL_PLANE = a_node("cp", cpu=2, labels={"node-role.kubernetes.io/control-plane": ""})


@pytest.mark.parametrize(
    ("objects", "takes_room"),
    [
        pytest.param([static("a"), static("b")], True, id="static-everywhere"),
        pytest.param([static("a")], False, id="static-on-one-node"),
        pytest.param([CONTROL_PLANE, static("cp", name="etcd")], False, id="static-on-the-control-plane"),
        pytest.param([agent("a", **MARKED), agent("b", **MARKED)], True, id="annotated"),
        pytest.param([agent(n, owner="ExtendedDaemonSetReplicaSet/dd") for n in "ab"], True, id="custom-controller"),
        pytest.param([agent(n, owner="AgentSet/agent") for n in "ab"], False, id="not-a-daemon"),
        pytest.param([a_daemon_set(), agent("a")], True, id="enlarged-by-admission"),
        pytest.param([a_daemon_set(cpu=1), agent("a", cpu="0")], True, id="its-template-has-grown"),
        pytest.param([a_daemon_set(nodeSelector={"x": "y"}), agent("a")], False, id="enlarged-but-elsewhere"),
    ],
)
def test_what_an_empty_groups_node_runs_first(objects, takes_room):
    nodes = [*filled("a", "lean"), *filled("b", "large")]
    assert list(added(planned([*nodes, *objects, a_pod(cpu=4)], a_config(*THREE)))) == [
        "lean" if takes_room else "small"
    ]


def test_a_pinned_custom_daemon_holds_no_node():
    pin = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": pin}}
    assert removed(planned([member("n"), agent("n", affinity=affinity, **MARKED)])) == {"n": "Empty"}
    assert removed(planned([member("n"), agent("n", affinity=affinity, owner=MARKED["owner"])])) == {}


@pytest.mark.parametrize("seed", range(20))
def test_an_undecided_node_has_the_room_of_its_worst_variant(seed):
    random = Random(seed)
    cores = {"small": 4, "lean": 8}
    sizes = {"small": random.randint(1, 30) * 100, "lean": random.randint(1, 70) * 100}
    daemons = [a_daemon_set(name, cpu=f"{sizes[name]}m", nodeSelector={keys.INSTANCE_TYPE: name}) for name in cores]
    daemons.append(a_daemon_set("everywhere", cpu="200m"))
    room = min(cores[name] * 1000 - sizes[name] for name in cores) - 200
    config = a_config(a_group("mixed", list(cores)))
    assert added(planned([*daemons, a_pod(cpu=f"{room}m")], config)) == {"mixed": 1}
    assert added(planned([*daemons, a_pod(cpu=f"{room // 2 + 1}m"), a_pod("b", cpu=f"{room // 2 + 1}m")], config)) == {
        "mixed": 2
    }


def test_a_booting_node_runs_the_daemons_of_its_own_zone():
    daemons = [a_daemon_set(zone, cpu=cpu, nodeSelector={keys.ZONE: zone}) for zone, cpu in (("a", 1), ("b", 3))]
    booting = member("n", ready=False, created=NOW - 5)
    plan = planned([booting, *daemons, a_pod(cpu=3)], a_config(a_group("small", zone=["a", "b"])))
    assert (added(plan), unplaced(plan)) == ({}, {})
