import random

import pytest

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.planner.inference import infer
from poolctl.testing import a_node

EKS = "eks.amazonaws.com/nodegroup"


def members(inference):
    """The nodes that each group's selector picks."""
    return {
        (pool.name, group.name): sorted(
            node.name for node in inference.state.nodes if group.node_selector.items() <= node.labels.items()
        )
        for pool, group in inference.config.node_groups
    }


def inferred(*nodes, **options):
    return infer(cluster_from_objects(nodes), **options)


@pytest.mark.parametrize(
    ("key", "manager"),
    [
        (EKS, "EKS"),
        ("alpha.eksctl.io/nodegroup-name", "eksctl"),
        ("cloud.google.com/gke-nodepool", "GKE"),
        ("kubernetes.azure.com/agentpool", "AKS"),
        ("agentpool", "AKS"),
        ("karpenter.sh/nodepool", "Karpenter"),
        ("cluster.x-k8s.io/deployment-name", "Cluster API"),
        ("scaler.titus.netflix.com/resource-pool", "Titus"),
    ],
)
def test_each_managers_label_names_a_pool_and_a_group(key, manager):
    result = inferred(a_node("n", machine_type="m", zone="z", labels={key: "workers"}))
    ((_, group),) = result.config.node_groups
    assert members(result) == {("workers", "workers"): ["n"]}
    assert group.node_selector[key] == "workers"
    assert (group.machine_types, group.zones, group.provider) == (("m",), ("z",), None)
    assert result.config.machine_type("m").price_per_hour is None
    assert manager in result.notes[0]


def test_cluster_api_nodes_with_only_an_owner_annotation():
    result = inferred(a_node("n", annotations={"cluster.x-k8s.io/owner-name": "md-0-x7k2p"}), a_node("other"))
    assert members(result) == {("md-0-x7k2p", "md-0-x7k2p"): ["n"]}


MIXED = [
    a_node("a", machine_type="m", zone="za", labels={EKS: "ng"}),
    a_node("b", machine_type="m", zone="zb", labels={EKS: "ng"}),
    a_node("c", machine_type="m", zone="zb", labels={EKS: "ng"}),
]


def test_karpenters_nodes_are_split_by_what_it_can_choose():
    nodes = [a_node(zone, machine_type="m", zone=zone, labels={"karpenter.sh/nodepool": "k"}) for zone in "ab"]
    assert members(inferred(*nodes)) == {("k", "k-a"): ["a"], ("k", "k-b"): ["b"]}


def test_a_clouds_group_is_kept_whole():
    result = inferred(*MIXED)
    assert members(result) == {("ng", "ng"): ["a", "b", "c"]}
    assert result.config.pools[0].node_groups[0].zones == ("za", "zb")


def test_spot_is_a_group_of_its_own():
    kinds = ("spot", "on-demand")
    labels = [{"karpenter.sh/nodepool": "k", "karpenter.sh/capacity-type": kind} for kind in kinds]
    result = inferred(*(a_node(kind, machine_type="m", labels=each) for kind, each in zip(kinds, labels, strict=True)))
    assert {group.name: group.capacity_type for _, group in result.config.node_groups} == {
        "k": "on-demand",
        "k-spot": "spot",
    }


def test_poolctls_own_labels_win():
    result = inferred(a_node("n", machine_type="m", pool="main", group="mine", labels={EKS: "theirs"}))
    assert members(result) == {("main", "mine"): ["n"]}


def test_control_plane_and_virtual_nodes_are_in_no_group_even_with_a_workers_machine_type():
    result = inferred(
        a_node("worker", machine_type="m"),
        a_node("master", machine_type="m", labels={"node-role.kubernetes.io/control-plane": ""}),
        a_node("fargate", machine_type="m", labels={"eks.amazonaws.com/compute-type": "fargate"}),
        a_node("aci", labels={"type": "virtual-kubelet", "agentpool": "v"}),
        a_node("bare"),
    )
    assert members(result) == {("default", "m"): ["worker"]}
    assert result.notes[-1].endswith("1 control-plane, 1 unlabelled, 2 virtual.")


def test_an_empty_cluster_says_that_nothing_can_grow():
    result = inferred()
    assert result.config.pools == ()
    assert "nothing to grow" in result.notes[0]


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_every_labelled_node_is_in_exactly_one_group_whatever_the_order(seed, split):
    rng = random.Random(seed)
    keys = [EKS, "agentpool", "karpenter.sh/nodepool", "poolctl.io/pool", "poolctl.io/node-group"]
    names = ["a", "a-m", "m", "x" * 63, "not a name"]
    nodes = [
        a_node(
            f"n{number}",
            machine_type=rng.choice(["m", "l"]),
            zone=rng.choice(["za", "zb", None]),
            labels={key: rng.choice(names) for key in rng.sample(keys, rng.randint(0, 2))},
        )
        for number in range(rng.randint(1, 25))
    ]
    result = inferred(*nodes, split=split)
    assert sorted(name for each in members(result).values() for name in each) == sorted(
        f"n{n}" for n in range(len(nodes))
    )
    assert parse_config(result.config.to_mapping()) == result.config
    assert inferred(*rng.sample(nodes, len(nodes)), split=split).config == result.config
