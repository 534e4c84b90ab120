"""`poolctl init` from dumps."""

import re
from pathlib import Path

import pytest
import yaml
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from poolctl.model.keys import INSTANCE_TYPE
from poolctl.testing import a_csi_node, a_node, a_pod, a_taint
from poolctl.testing.devices import GPU_DRIVER, a_device, a_slice
from tests.cli.running import dump, run
from tests.migration.clusters import Written, a_config_map, an_autoscaler, an_eks_node, init, pod_of

UUID = "0ac3f1d2-7b1e-4c55-9d0e-5f2a6b7c8d9e"
DEPLOYMENT = "cluster.x-k8s.io/deployment-name"
AWS = "--cloud-provider=aws"
BY_TAG = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled"


def test_the_demo_gives_a_file_that_validates_and_plans(tmp_path):
    path = tmp_path / "pools.yaml"
    assert run("init", "--demo", "--config", path)[:2] == (0, "")
    assert run("validate", path).code == 0
    assert run("plan", "--demo", "--config", path, "-o", "json").json["placements"]


def test_a_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "pools.yaml").write_text("mine")
    result = run("init", "--demo", "--config", path)
    assert (result.code, "exists already" in result.err, path.read_text()) == (2, True, "mine")


def test_json_holds_the_same_config():
    assert run("init", "--demo", "-o", "json").json == Written(run("init", "--demo")).document


def test_a_driver_with_no_real_limit_gives_a_valid_config():
    [machine] = init(an_eks_node("a", "web"), a_csi_node("a", {"nfs": 2**31 - 1, "ebs": 25})).config.machine_types
    assert machine.volume_limits == {"nfs": 1_000_000, "ebs": 25}


def test_devices_are_kept_without_what_names_each():
    gpus = [
        a_device(f"gpu-{n}", {"memory": "80Gi"}, uuid=f"GPU-{n}", numa=n // 2, cuda={"version": "9.0.0"})
        for n in range(3)
    ]
    [machine] = init(an_eks_node("a", "web"), a_slice("a", gpus)).document["machineTypes"]
    assert machine["devices"] == [
        {
            "driver": GPU_DRIVER,
            "count": count,
            "attributes": {"cuda": {"version": "9.0.0"}, "numa": numa},
            "capacity": {"memory": "80Gi"},
        }
        for numa, count in enumerate((2, 1))
    ]


def test_what_no_config_can_hold_is_named():
    result = run("init", "--from", "-", stdin=dump(an_eks_node("a", "web"), a_csi_node("a", {"": 1})))
    assert (result.code, result.out, "volumeLimits" in result.err) == (2, "", True)


def test_a_machines_bad_time_is_named():
    metadata = {"name": "m", "creationTimestamp": "yesterday"}
    machine = {"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata}
    result = run("init", "--from", "-", stdin=dump(a_node(), machine))
    assert (result.code, "Machine default/m" in result.err, "creationTimestamp" in result.err) == (2, True, True)


@pytest.mark.parametrize("pattern", ["(", "a{99999999999}"])
def test_a_priority_that_is_no_pattern_is_a_note(pattern):
    priorities = a_config_map("cluster-autoscaler-priority-expander", priorities=f"10: ['{pattern}']")
    assert "Set `priority` on the node groups" in init(an_autoscaler(AWS, "--expander=priority"), priorities).notes


def test_a_group_can_grow_again_from_the_config_alone_once_its_nodes_have_gone(tmp_path):
    fields = {"allocatable": {"nvidia.com/gpu": 1}, "taints": [a_taint("gpu", "yes")]}
    nodes = [an_eks_node(name, "gpu", {"team": "ml"}, **fields) for name in ("a", "b")]
    (path := tmp_path / "pools.yaml").write_text(init(*nodes).text)
    waiting = a_pod("train", nodeSelector={"team": "ml"}, tolerations=[{"operator": "Exists"}])
    waiting["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": "1"}}
    plan = run("plan", "--config", path, "--from", "-", "-o", "json", stdin=dump(waiting, a_pod("web"))).json
    assert [each["nodeGroup"] for each in plan["newNodes"]] == ["gpu"]
    assert [each["pod"] for each in plan["unplaced"]] == ["default/web"]


def test_only_lasting_labels_and_taints_are_kept():
    labels = {"team": "shop", "k8s.io/cloud-provider-aws": "f00", "topology.ebs.csi.aws.com/zone": "us-east-1a"}
    keys = ("own", "ToBeDeletedByClusterAutoscaler", "node.kubernetes.io/unschedulable", "booting")
    node = an_eks_node("a", "web", labels, taints=[a_taint(key) for key in keys])
    written = init(node, an_autoscaler("--startup-taint=booting"))
    [pool] = written.pools.values()
    assert (pool["labels"], pool["startupTaints"]) == ({"team": "shop"}, ["booting"])
    assert pool["taints"] == [{"key": "own", "effect": "NoSchedule"}]
    assert "labels" not in written.groups["web"]
    assert "copied from the one node of web" in written.notes


def test_a_machine_type_gets_only_what_its_nodes_agree_on():
    written = init(an_eks_node("a", "web", pods=58), an_eks_node("b", "dense", pods=110, memory="16300Mi"))
    assert written.document["machineTypes"] == [{"name": "m6i.2xlarge", "allocatable": {"cpu": 4, "memory": "16300Mi"}}]


def test_groups_that_take_the_same_pods_share_a_pool():
    zones = [an_eks_node(z, f"web-us-east-1{z}", zone=f"us-east-1{z}") for z in "ab"]
    spot = an_eks_node("c", "batch", {"eks.amazonaws.com/capacityType": "SPOT"}, taints=[a_taint("batch")])
    written = init(*zones, spot, an_autoscaler("--balance-similar-node-groups"))
    assert {name: len(pool["nodeGroups"]) for name, pool in written.pools.items()} == {"batch": 1, "web": 2}
    assert (written.pools["web"]["zoneBalance"], written.groups["batch"]["capacityType"]) == (True, "spot")


def test_what_is_unknown_is_listed_in_the_file_and_on_standard_error():
    written = init(an_eks_node("a", "web"), a_node("b", labels={"karpenter.sh/nodepool": "general"}))
    for gap in ("Prices are unknown", "Providers are unknown", "Size limits are unknown", "Karpenter starts"):
        assert (gap in written.notes, f"# - {gap}" in written.text) == (True, True)


def test_a_cluster_with_no_telling_label_gets_an_example():
    assert "workers is an example" in init(a_node()).notes


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--scan-interval=30s", {"interval": "30s"}),
        ("--scan-interval 1m --scan_interval 2m", {"interval": "2m"}),
        ("--new-pod-scale-up-delay=0s", {"youngPodThreshold": "0s"}),
        ("--max-node-provision-time=25m0s", {"provisionTimeout": "25m0s"}),
        ("--scale-down-unready-time=1h", {"unreadyAfter": "1h"}),
        ("--scale-down-unneeded-time=5m", {"scaleDownAfter": "5m"}),
        ("--scale-down-enabled=false", {"scaleDown": "never"}),
        ("--scale-down-enabled --v=4", {}),
        ("--max-drain-parallelism=3", {"maxConcurrentDrains": 3}),
        ("--expendable-pods-priority-cutoff -5", {"trough": {"belowPriority": -5}}),
        ("--max-nodes-total=80", {"limits": {"nodes": 80}}),
        ("--max-nodes-total=0 --cores-total=0:320000", {}),
        ("--cores-total=0:64 --memory-total=0:256", {"limits": {"resources": {"cpu": 64, "memory": "256Gi"}}}),
        ("--skip-nodes-with-local-storage=false", {"evictableLocalVolumes": ["*"]}),
        ("--skip-nodes-with-system-pods=false", {"evictSystemPods": True}),
        ("--skip-nodes-with-local-storage --skip-nodes-with-custom-controller-pods=false", {}),
        ("--skip-nodes-with-system-pods=true --leader-elect=false", {}),
    ],
)
def test_flags_become_settings(flags, expected):
    written = init(an_autoscaler(*flags.split()))
    assert written.document["settings"] == {"scaleDown": "underused", **expected}
    assert "Not carried over" not in written.notes


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--scale-down-utilization-threshold=0.6", "--scale-down-utilization-threshold=0.6: A node goes"),
        ("--skip-nodes-with-local-storage=no", "must be true or false"),
        ("--expander=least-waste", "--expander=least-waste: poolctl buys"),
        ("--expander=priority", "priority-expander: it was not found"),
        ("--cores-total=8:64", "The minimum of --cores-total"),
        ("--gpu-total=t4:0:8", "one limit over all GPUs"),
        ("--cloud-provider=gce", "external gRPC"),
        ("--scan-interval=soon", "is not a duration"),
        ("--scan-interval=$(FROM_A_SECRET)", "comes from a variable"),
        ("--api-token=hunter2", "--api-token: poolctl has no such setting"),
        (f"{BY_TAG},", "has an empty tag"),
    ],
)
def test_no_flag_is_dropped_in_silence(flag, said):
    written = init(an_autoscaler(flag))
    assert said in written.notes
    assert "hunter2" not in written.text + written.notes


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"command": [], "args": [AWS, "--nodes", "1:9:web"]}, id="args"),
        pytest.param(
            {"args": [AWS, "--nodes=1:9:$(GROUP)"], "env": [{"name": "GROUP", "value": "web"}]}, id="variable"
        ),
        pytest.param(
            {"command": ["/bin/sh", "-c", f"exec ./cluster-autoscaler {AWS} \\\n '--nodes=1:9:web' 2>&1"]}, id="shell"
        ),
        pytest.param({"image": "mirror.example/ca:1", "args": [AWS, "--nodes=1:9:web"]}, id="renamed-image"),
    ],
)
def test_command_lines_are_read_as_they_are_written(fields):
    group = init(an_autoscaler(**fields)).groups["web"]
    assert (group["minSize"], group["maxSize"], group["provider"]["autoScalingGroup"]) == (1, 9, "web")


@pytest.mark.parametrize(
    "status",
    [
        pytest.param(
            yaml.safe_dump({"nodeGroups": [{"name": f"eks-web-{UUID}", "health": {"minSize": 2, "maxSize": 7}}]}),
            id="yaml",
        ),
        pytest.param(
            f"NodeGroups:\n  Name:   eks-web-{UUID}\n  Health: Healthy (ready=1 target=1 (minSize=2, maxSize=7))\n",
            id="report",
        ),
    ],
)
def test_chosen_groups_come_from_the_status_and_are_matched_to_their_nodes(status):
    autoscaler = an_autoscaler(AWS, BY_TAG, "--expander=priority", env=[{"name": "AWS_REGION", "value": "us-east-1"}])
    written = init(
        autoscaler,
        a_config_map("cluster-autoscaler-status", status=status),
        a_config_map("cluster-autoscaler-priority-expander", priorities="10: ['.*']\n50: ['^eks-web']\n90: [gpu]"),
        an_eks_node("a", "web"),
        an_eks_node("b", "fixed"),
        options=("--group", "w*"),
    )
    assert written.discovery == []
    assert list(written.groups.values()) == [
        {
            "name": "web",
            "machineType": "m6i.2xlarge",
            "zone": "us-east-1a",
            "priority": 50,
            "nodeSelector": {"eks.amazonaws.com/nodegroup": "web"},
            "provider": {"type": "aws", "autoScalingGroup": f"eks-web-{UUID}", "region": "us-east-1"},
        }
    ]
    assert "1 node not matched to a group: b" in written.notes


def test_auto_discovery_becomes_discovery_and_only_named_groups_are_listed():
    written = init(
        an_autoscaler(
            f"{BY_TAG},team=shop",
            "--nodes=1:3:legacy",
            "--balance-similar-node-groups",
            "--startup-taint=booting",
            "--expander=priority",
        ),
        a_config_map("cluster-autoscaler-priority-expander", priorities="50: ['^eks-web']"),
        an_eks_node("a", "web"),
    )
    assert written.discovery == [
        {
            "type": "aws",
            "tags": {"k8s.io/cluster-autoscaler/enabled": "", "team": "shop"},
            "balanceSimilarGroups": True,
            "startupTaints": ["booting"],
            "priorities": {50: ["^eks-web"]},
        }
    ]
    assert {name: (each["minSize"], each["maxSize"]) for name, each in written.groups.items()} == {"legacy": (1, 3)}


@pytest.mark.parametrize(
    ("kind", "domain", "nodes", "zone"),
    [
        pytest.param("Azure", "1", [], None, id="azure-with-no-node"),
        pytest.param("Azure", "1", [a_node("a", zone="eastus-1", labels={DEPLOYMENT: "web"})], "eastus-1", id="azure"),
        pytest.param("AWS", "us-east-1a", [], "us-east-1a", id="aws"),
    ],
)
def test_a_failure_domain_is_a_zone_only_as_nodes_spell_it(kind, domain, nodes, zone):
    machine = {"failureDomain": domain, "infrastructureRef": {"kind": f"{kind}MachineTemplate"}}
    annotations = {f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size": "1" for end in ("min", "max")}
    deployment = {
        "apiVersion": "cluster.x-k8s.io/v1beta1",
        "kind": "MachineDeployment",
        "metadata": {"name": "web", "annotations": annotations},
        "spec": {"clusterName": "shop", "replicas": 1, "template": {"spec": machine}},
    }
    assert init(deployment, *nodes).groups["web"].get("zone") == zone


def test_cluster_api_groups_come_from_their_annotations():
    annotations = {
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "0",
        "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "6",
        "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime": "2m",
        "cluster.x-k8s.io/autoscaling-options-scaledownutilizationthreshold": "0.7",
        "capacity.cluster-autoscaler.kubernetes.io/taints": "gpu=yes:NoSchedule",
    }
    deployment = {
        "apiVersion": "cluster.x-k8s.io/v1beta1",
        "kind": "MachineDeployment",
        "metadata": {"name": "gpu", "namespace": "fleet", "annotations": annotations, "creationTimestamp": None},
        "spec": {"clusterName": "shop", "replicas": 0},
    }
    written = init(deployment)
    assert written.groups["gpu"]["provider"] == {
        "type": "clusterapi",
        "kind": "MachineDeployment",
        "namespace": "fleet",
        "name": "gpu",
    }
    pool = written.pools["gpu"]
    assert ("maxSize" in written.groups["gpu"], pool["scaleDownAfter"], pool["taints"][0]["key"]) == (
        False,
        "2m",
        "gpu",
    )
    assert "gpu: no pool setting matches the option scaledownutilizationthreshold=0.7" in written.notes
    written = init(deployment, an_autoscaler("--cloud-provider=clusterapi"))
    assert (written.discovery, written.pools) == (
        [{"type": "clusterapi", "namespace": "fleet", "clusterName": "shop"}],
        {},
    )


def test_a_dump_calls_no_provider_unless_asked(grpc_server, tmp_path):
    grpc_server.add_group("web")
    (path := tmp_path / "cloud").write_text(f"address: {grpc_server.address}\ngrpc_timeout: 30s\n")
    flags = ("--", "--cloud-provider=externalgrpc", f"--cloud-config={path}")
    assert "was not asked" in init(options=flags).notes
    assert grpc_server.calls == []
    written = init(options=("--ask-providers", *flags))
    assert written.discovery == [{"type": "externalgrpc", "address": grpc_server.address, "timeout": "30s"}]
    assert "selects these node groups now: web." in written.notes


def test_a_deployment_speaks_for_its_pods_and_a_pod_alone_is_enough():
    older = pod_of(an_autoscaler("--scan-interval=1s"), "cluster-autoscaler-5d9f7b6c4-x2x7q")
    assert init(older, an_autoscaler("--scan-interval=2s")).config.settings.interval == 2
    assert init(older).config.settings.interval == 1


def test_several_autoscalers_need_a_choice():
    both = an_autoscaler("--scan-interval=1s", name="one"), an_autoscaler("--scan-interval=2s", name="two")
    result = run("init", "--from", "-", stdin=dump(*both))
    assert (result.code, "kube-system/one, kube-system/two" in result.err) == (2, True)
    assert init(*both, options=("--autoscaler", "kube-system/two")).config.settings.interval == 2
    assert "settings" not in init(*both, options=("--autoscaler", "none")).document


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--autoscaler", "typo"], "'typo' is not a Cluster Autoscaler"),
        (["pools.yaml"], "not one of Cluster Autoscaler's flags"),
        (["--group", "typo"], "no node group that was found matches 'typo'"),
        (["--", "--nodes=9:1:web"], "MIN:MAX:NAME"),
        (["--", "--cloud-provider=externalgrpc", "--cloud-config=/absent"], "cannot read the file"),
    ],
)
def test_bad_options_are_named(options, message):
    result = run("init", "--demo", *options)
    assert (result.code, result.out, message in result.err) == (2, "", True)


def test_text_from_the_cluster_stays_in_its_comment():
    written = init(an_autoscaler("--status-taint=a\npools: []\x1b[2J\u2028kind: x"))
    assert "\x1b" not in written.text + written.notes
    assert written.text.count("\npools:") == 1


_WORDS = st.sampled_from(["a", "b", "a-b", "true", "1.10", "null", "x" * 63])
_KEYS = st.sampled_from(
    [
        *("eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool", "agentpool", "team", "kubernetes.io/arch"),
        *("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type", "topology.kubernetes.io/zone"),
        *("poolctl.io/pool", "poolctl.io/node-group", "alpha.eksctl.io/nodegroup-name"),
    ]
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None, phases=[Phase.explicit, Phase.generate])
@example([{INSTANCE_TYPE: "a"}, {"agentpool": "b", "beta.kubernetes.io/instance-type": "a"}], [])
@given(st.lists(st.dictionaries(_KEYS, _WORDS, max_size=4), max_size=6), st.lists(_WORDS | st.just("a b: #c")))
def test_any_cluster_gives_a_valid_config_whatever_its_order(label_sets, named):
    nodes = [a_node(f"node-{i}", labels=labels) for i, labels in enumerate(label_sets)]
    autoscaler = an_autoscaler(AWS, *(f"--nodes=0:5:{name}" for name in named))
    written = init(*nodes, autoscaler)
    assert written.text == init(autoscaler, *reversed(nodes)).text
    assert len(written.groups) >= len(set(named))


def test_init_knows_every_flag_in_the_manual():
    tables = (Path(__file__).parents[2] / "docs/migration.md").read_text().partition("## Flags and settings")[2]
    names = re.findall(r"`(--[-a-z]+)", tables.partition("\n## ")[0])
    assert len(names) > 30
    assert "no such setting" not in init(an_autoscaler(*(f"{name}=1" for name in names))).notes
