"""The real command, with one node group at each provider, all in one config."""

import json
import re

import pytest

from poolctl.testing import a_node, a_pod, queued_pods
from tests.cli.running import run_process
from tests.providers.configs import MACHINE, config_file
from tests.providers.stand_ins.grpc_server import Certificates, ProviderServer
from tests.support.processes import wait_for

GROUP = "poolctl.io/node-group"
SETTINGS = {"youngPodThreshold": "0s", "scaleDownAfter": "0s", "scaleDown": "underused", "maxConcurrentDrains": "100%"}


@pytest.fixture
def clouds(moto, management, grpc_server, grpc_mutual_tls):
    """By the name of the group that each has."""
    return {"aws": moto, "clusterapi": management, "grpc": grpc_server, "grpc-tls": grpc_mutual_tls}


@pytest.fixture
def apply(control_plane, tmp_path):
    def run(blocks, *options):
        (path := tmp_path / "pools.json").write_text(json.dumps(config_file(blocks, SETTINGS)))
        return run_process("apply", "--config", path, "--kubeconfig", control_plane.kubeconfig, "-ojson", *options)

    return run


def add_groups(clouds, machines=0):
    return {name: cloud.add_group(name, machines) for name, cloud in clouds.items()}


def each_of(clouds, question):
    return {name: getattr(cloud, question)(name) for name, cloud in clouds.items()}


def need_three_nodes(plane, groups):
    for name in groups:
        plane.api.create(*queued_pods(5, name, cpu=2, nodeSelector={GROUP: name}))


def leave_one_node_spare(plane, clouds):
    """Each group gets two nodes that must stay and, on its middle machine, one whose pod fits elsewhere."""
    for name, machines in each_of(clouds, "machines").items():
        for index, machine in enumerate(machines):
            node, spare = f"{name}-{index}", index == 1
            plane.api.create(
                a_node(node, group=name, machine_type=MACHINE["name"], zone="us-east-1a", providerID=machine),
                a_pod(node, cpu=1, node=node, owner="ReplicaSet/app" if spare else None, nodeSelector={GROUP: name}),
            )
    plane.start_kubelet()
    return {name: [first, last] for name, (first, _, last) in each_of(clouds, "machines").items()}


def pods(plane):
    return {each["metadata"]["name"] for each in plane.api.list("Pod")}


def test_two_runs_grow_an_empty_group_once(control_plane, clouds, apply):
    blocks = add_groups(clouds)
    need_three_nodes(control_plane, clouds)
    for new_nodes in (3 * len(clouds), 0):
        assert len(apply(blocks).json["newNodes"]) == new_nodes
        assert each_of(clouds, "size") == dict.fromkeys(clouds, 3)


def test_a_removal_ends_exactly_the_drained_machine(control_plane, clouds, apply):
    blocks = add_groups(clouds, 3)
    kept = leave_one_node_spare(control_plane, clouds)
    assert sorted(each["name"] for each in apply(blocks).json["removeNodes"]) == [f"{name}-1" for name in clouds]
    assert (each_of(clouds, "machines"), each_of(clouds, "size")) == (kept, dict.fromkeys(clouds, 2))
    assert pods(control_plane) == {f"{name}-{index}" for name in clouds for index in (0, 2)}


def test_growth_whose_answer_is_lost_is_not_bought_again(control_plane, clouds, apply):
    blocks = add_groups(clouds)
    need_three_nodes(control_plane, clouds)
    for cloud in clouds.values():
        cloud.lose_next_answer()
    logged = apply(blocks).err.splitlines()
    assert {re.search(r"group=(\S+)", each)[1] for each in logged if "level=" in each and "may or may not" in each} == {
        *clouds
    }
    assert apply(blocks).json["newNodes"] == []
    assert each_of(clouds, "size") == dict.fromkeys(clouds, 3)


def test_a_removal_whose_answer_is_lost_ends_no_second_machine(control_plane, clouds, apply):
    blocks = add_groups(clouds, 3)
    kept = leave_one_node_spare(control_plane, clouds)
    for cloud in clouds.values():
        cloud.lose_next_answer()
    logged = apply(blocks).err
    assert [name for name in clouds if f"{name}-1 may or may not have been ended" not in logged] == []
    assert apply(blocks).code == 0
    assert (each_of(clouds, "machines"), each_of(clouds, "size")) == (kept, dict.fromkeys(clouds, 2))


def test_an_increase_that_lands_after_the_next_run_is_not_sent_twice(control_plane, grpc_server, apply):
    block = grpc_server.add_group("web")
    need_three_nodes(control_plane, ["web"])
    grpc_server.stall = "before"
    for _ in range(2):
        apply({"web": block}, "--timeout", "1s")
    grpc_server.resume.set()
    wait_for(lambda: grpc_server.size("web"))
    assert (grpc_server.size("web"), grpc_server.calls.count("NodeGroupIncreaseSize")) == (3, 1)


def test_a_missing_group_is_named_and_stops_no_other(control_plane, clouds, apply):
    missing = {f"{name}-gone": cloud.block("typo") for name, cloud in clouds.items()}
    need_three_nodes(control_plane, [*clouds, *missing])
    result = apply(add_groups(clouds) | missing)
    errors = dict(line.split(": ", 2)[1:] for line in result.err.splitlines() if line.startswith("error: "))
    assert {name: "typo was not found" in error for name, error in errors.items()} == dict.fromkeys(missing, True)
    assert (result.code, each_of(clouds, "size")) == (1, dict.fromkeys(clouds, 3))


def test_bad_credentials_are_named_and_stop_no_other_group(
    control_plane, fake_aws, management, grpc_server, keep, apply, monkeypatch, tmp_path
):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    stranger = str(control_plane.write_kubeconfig("stranger", "wrong"))
    blocks = {
        "aws": fake_aws.add_group("aws"),
        "clusterapi": management.add_group("clusterapi") | {"kubeconfig": stranger},
        "grpc-tls": keep(ProviderServer(Certificates(tmp_path))).add_group("grpc-tls") | {"tls": None},
        "web": grpc_server.add_group("web"),
    }
    need_three_nodes(control_plane, blocks)
    result = apply(blocks)
    errors = dict(line.split(": ", 2)[1:] for line in result.err.splitlines() if line.startswith("error: "))
    causes = {"aws": "refused the credentials", "clusterapi": "credentials", "grpc-tls": "`tls`"}
    assert {name: causes[name] in error for name, error in errors.items()} == dict.fromkeys(causes, True)
    assert (result.code, grpc_server.size("web"), "Traceback" in result.err) == (1, 3, False)
