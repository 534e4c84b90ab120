"""Finding groups at run time, at each provider."""

import json
import threading

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolctl.config.load import parse_config
from poolctl.config.resolving import with_discovered
from poolctl.config.values import is_name
from poolctl.model.groups import GroupStatus
from poolctl.providers.aws.templates import TAG_PREFIX
from poolctl.providers.discoverer import Discoverer, discover_once
from poolctl.providers.discovery import DiscoveredGroup, group_names
from poolctl.testing import a_namespace, a_node, a_pod, queued_pods
from tests.cli.running import run
from tests.deploy.chart import template
from tests.providers.configs import node_of
from tests.providers.stand_ins.eks import ENABLED, TAGS, ZONES, asg
from tests.providers.stand_ins.grpc_server import encode, encode_node
from tests.support.installed import Replica, grant_chart_rights
from tests.support.processes import wait_for

BY_TAG = {"type": "aws", "tags": TAGS}
LISTING = "Action=DescribeAutoScalingGroups.*Filters"


def document(*entries, **keys):
    return {"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig", "discovery": list(entries), **keys}


def entry_of(block):
    return {key: value for key, value in block.items() if key not in ("id", "kind", "name")}


def names(findings):
    return [each.name for each in findings.groups]


class Watched:
    """A Discoverer that is asked as often as a loop would ask it."""

    def __init__(self, config, client=None, nodes=(), patience=60):
        self.config, self.nodes = parse_config(config), nodes
        self._discoverer = Discoverer(client, patience)
        self.close = self._discoverer.close

    def now(self):
        return self._discoverer.findings(self.config, self.nodes)

    def until(self, condition):
        return wait_for(lambda: condition(found := self.now()) and [found])[0]


def test_a_running_controller_follows_tags_maximums_and_deletions(control_plane, eks, tmp_path):
    (path := tmp_path / "pools.json").write_text(
        json.dumps(document(BY_TAG, settings={"interval": "300ms", "youngPodThreshold": "0s"}))
    )
    eks.add_managed("late", tagged=False, maximum=2)
    control_plane.api.create(*queued_pods(3, cpu=6))
    replica = Replica("replica", tmp_path, path, grant_chart_rights(control_plane, "verbose"))
    try:
        replica.wait_for_cycles(3)
        assert eks.size(asg("late")) == 0
        eks.tag(asg("late"), dict.fromkeys(TAGS, "true"))
        wait_for(lambda: eks.size(asg("late")) == 2, "the tagged group to grow")

        eks.refused[LISTING] = 403, "AccessDenied"
        wait_for(lambda: replica.metric("poolctl_discovery_errors"), "the failure to show")
        eks.autoscaling.update_auto_scaling_group(AutoScalingGroupName=asg("late"), MaxSize=5)
        wait_for(lambda: eks.size(asg("late")) == 3, "the new maximum to be used")

        eks.refused.clear()
        eks.autoscaling.delete_auto_scaling_group(AutoScalingGroupName=asg("late"), ForceDelete=True)
        wait_for(lambda: replica.logged(event="dropped node groups", groups=["late"]), "the group to be dropped")
        replica.wait_for_cycles(1)
        assert "late" not in replica.get("/metrics").data.decode().partition("poolctl_group_size")[2]
        events = [each["event"] for each in replica.logged()]
        assert [sum(text in each for each in events) for text in ("AZRebalance", "Listing discovery[0]")] == [1, 1]
        assert replica.logged(level="error") == []
    finally:
        replica.stop()


def test_a_servers_groups_come_and_go(grpc_server, keep):
    watched = keep(Watched(document(entry_of(grpc_server.add_group("zones/a/web")))))
    assert names(watched.now()) == ["web"]
    grpc_server.add_group("jobs", options=encode((8, encode((1, 120))), (5, encode((1, 3600 * 10**9)))))
    config = with_discovered(watched.config, watched.until(lambda found: names(found) == ["jobs", "web"]))
    assert {pool.name: pool.scale_down_after for pool in config.pools} == {"jobs": 120, "web": None}
    assert (config.settings.provision_timeout, config.settings.unready_after) == (3600, 1200)
    del grpc_server.groups["zones/a/web"]
    watched.until(lambda found: names(found) == ["jobs"])
    assert grpc_server.calls.count("NodeGroupGetOptions") == 2


def test_one_empty_listing_drops_nothing(grpc_server, keep):
    watched = keep(Watched(document(entry_of(grpc_server.add_group("web")))))
    watched.now()
    answers, whole = [b""], grpc_server.NodeGroups
    grpc_server.NodeGroups = lambda *call: answers.pop() if answers else whole(*call)
    seen = []
    watched.until(lambda found: seen.append(names(found)) or grpc_server.calls.count("NodeGroups") > 4)
    assert (answers, {*map(tuple, seen)}) == ([], {("web",)})


def test_a_listing_that_hangs_drops_nothing_and_holds_up_no_other(grpc_server, grpc_mutual_tls, keep):
    hanging, healthy = (entry_of(each.add_group(name)) for each, name in ((grpc_server, "a"), (grpc_mutual_tls, "b")))
    watched = keep(Watched(document(hanging | {"timeout": "5m"}, healthy), patience=0.2))
    watched.until(lambda found: names(found) == ["a", "b"])
    release, entered = threading.Event(), threading.Event()
    grpc_server.Refresh = lambda *_: entered.set() or (release.wait() and None)
    try:
        watched.until(lambda _: entered.is_set())
        grpc_mutual_tls.add_group("c")
        found = watched.until(lambda found: len(found.errors) == 1 and "c" in names(found))
        assert (names(found), "groups last found are kept: there was no answer" in found.errors[0]) == (
            ["a", "b", "c"],
            True,
        )
    finally:
        release.set()
    watched.until(lambda found: not found.errors)


def test_cluster_api_groups_come_and_go_and_other_clusters_are_left_out(management, client, keep):
    management.add_group("web", 1)
    management.add_group("foreign", 1)
    management.api.patch("MachineDeployment", "foreign", {"spec": {"clusterName": "another"}})
    watched = keep(Watched(document({"type": "clusterapi"}), client, [*map(node_of, management.machines("web"))]))
    found = watched.now()
    assert (names(found), "also selects groups of default/another" in found.warnings[0]) == (["web"], True)
    management.add_group("jobs")
    management.api.delete("MachineDeployment", "web")
    watched.nodes = ()
    config = with_discovered(watched.config, watched.until(lambda found: names(found) == ["jobs"]))
    assert config.node_groups[0][1].provider.target[3:] == ("MachineDeployment", "default", "jobs")


def test_the_charts_rights_are_enough_to_discover_and_grow_in_any_namespace(control_plane, management, tmp_path):
    management.add_group("web", minimum=2)
    (path := tmp_path / "pools.json").write_text(json.dumps(document({"type": "clusterapi"})))
    control_plane.api.create(a_namespace("poolctl"))
    control_plane.kubectl("apply", "-f", "-", stdin=template(f"--set-file=config={path}"))
    sizes = {
        f"capacity.cluster-autoscaler.kubernetes.io/{key}": size for key, size in (("cpu", "4"), ("memory", "8Gi"))
    }
    management.api.patch("MachineDeployment", "web", {"metadata": {"annotations": sizes}})
    kubeconfig = control_plane.service_account_kubeconfig("poolctl", "poolctl")
    result = run("apply", "--config", path, "--kubeconfig", kubeconfig, "--namespace", "poolctl")
    assert (result.code, management.size("web")) == (0, 2), result.err


def test_cluster_api_that_is_not_installed_is_an_error_and_not_an_empty_list(client):
    [error] = discover_once(parse_config(document({"type": "clusterapi"})), client, ()).errors
    assert "serves no MachineDeployment" in error


def test_a_group_is_never_doubled_and_a_taken_name_is_not_reused(eks):
    named = [{"name": "mine", "provider": eks.add_managed("web")}, {"name": "jobs", "provider": eks.block("other")}]
    eks.add_managed("jobs")
    again = {"type": "aws", "tags": {ENABLED: "true"}}
    config = parse_config(
        document(BY_TAG | {"region": "us-east-1"}, again, pools=[{"name": "main", "nodeGroups": named}])
    )
    [found] = discover_once(config, None, ()).groups
    assert (found.id, found.name[:5], len(found.name)) == (asg("jobs"), "jobs-", 11)


def test_a_tag_that_other_clusters_share_does_not_take_their_groups_and_one_that_none_has_is_warned_of(eks):
    eks.add_managed("ours", 1, tags={f"{TAG_PREFIX}taint/poolctl.io/hold": ":NoSchedule"})
    eks.add_group("theirs", 1)
    eks.tag("theirs", {ENABLED: "true", "kubernetes.io/cluster/staging": "owned"})
    config = parse_config(document({"type": "aws", "tags": {ENABLED: ""}}, {"type": "aws", "tags": {"typo": ""}}))
    config = with_discovered(config, discover_once(config, None, [*map(node_of, eks.machines(asg("ours")))]))
    assert [(group.name, group.steered) for _, group in config.node_groups] == [("ours", True)]
    strangers, nothing = config.discovery_warnings
    assert ("groups of staging" in strangers, nothing) == (True, "discovery[1] (aws) selects no node group.")


def test_an_increase_in_doubt_is_not_sent_again_after_a_run_whose_discovery_failed(
    control_plane, grpc_server, tmp_path
):
    node = encode((2, encode_node({}, [], {"cpu": "4", "memory": "16Gi"}, {})))
    entry = entry_of(grpc_server.add_group("web", template=node))
    (path := tmp_path / "pools.json").write_text(json.dumps(document(entry, settings={"youngPodThreshold": "0s"})))
    control_plane.api.create(a_pod(cpu=3))
    grpc_server.stall = "before"
    for errors in ({}, {"NodeGroups": grpc.StatusCode.UNKNOWN}, {}):
        grpc_server.errors = errors
        run("apply", "--config", path, "--kubeconfig", control_plane.kubeconfig, "--timeout", "1s")
    assert grpc_server.calls.count("NodeGroupIncreaseSize") == 1


def test_similar_groups_of_one_zone_share_a_balanced_pool(eks):
    for zone in ZONES[:2]:
        eks.add_managed(f"web-{zone[-1]}", zones=[zone])
    eks.add_managed("tainted", zones=ZONES[2:], nodegroup={"taints": [{"key": "a", "effect": "NO_SCHEDULE"}]})
    eks.add_managed("wide")
    eks.add_managed("placed", tags={f"{TAG_PREFIX}label/poolctl.io/pool": "main"})
    config = parse_config(document(BY_TAG | {"balanceSimilarGroups": True}))
    pools = with_discovered(config, discover_once(config, None, ())).pools
    assert {tuple(g.name for g in pool.node_groups): (pool.name[:11], pool.zone_balance) for pool in pools} == {
        ("web-a", "web-b"): ("m6i.2xlarge", True),
        ("tainted",): ("m6i.2xlarge", True),
        ("wide",): ("wide", False),
        ("placed",): ("main", False),
    }


def test_every_command_sees_the_discovered_groups_and_a_snapshot_keeps_them(control_plane, eks, tmp_path):
    (path := tmp_path / "pools.json").write_text(json.dumps(document(BY_TAG, settings={"youngPodThreshold": "0s"})))
    eks.add_managed("web", 1, maximum=2, tags={f"{TAG_PREFIX}taint/poolctl.io/hold": ":NoSchedule"})
    control_plane.api.create(a_node("n", cpu=8, providerID=eks.machines(asg("web"))[0]), *queued_pods(3, cpu=6))
    control_plane.api.create(a_pod("bare", node="n", owner=None))

    def live(*words):
        return run(*words, "--config", path, "--kubeconfig", control_plane.kubeconfig, "-o", "json")

    (snapshot := tmp_path / "snapshot.json").write_text(live("snapshot").out)
    plan, calls = live("plan").json, len(eks.requests)
    assert run("plan", "--config", path, "--from", snapshot, "-o", "json").json["nodeGroups"] == plan["nodeGroups"]
    assert ([(each["name"], each["target"]) for each in plan["nodeGroups"]], len(eks.requests)) == ([("web", 2)], calls)
    assert live("explain", "node", "n").json["nodeGroup"] == "web"
    assert live("cleanup").json["groupsWithHold"] == ["web"]
    assert (live("pause", "--group", "web").code, live("pause", "--group", "typo").code) == (0, 2)

    eks.refused[LISTING] = 403, "AccessDenied"
    assert "Listing discovery[0] (aws) failed, so its groups are unknown" in " ".join(live("plan").json["warnings"])
    assert (live("pause", "--group", "web").code, live("apply").code) == (0, 1)


IDS = st.lists(st.text("ab/-_. é", min_size=1, max_size=4) | st.just("x" * 70) | st.just("x" * 71), unique=True)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(IDS)
def test_names_are_valid_distinct_and_kept_whatever_comes_later(ids):
    groups = [
        DiscoveredGroup({"type": "externalgrpc", "id": each}, GroupStatus(each), created=age)
        for age, each in enumerate(ids)
    ]
    given_names = group_names(groups, {"a"})
    assert (all(map(is_name, given_names)), len({"a", *given_names})) == (True, len(ids) + 1)
    assert group_names(groups[::-1], {"a"})[::-1] == given_names
    assert group_names(groups[:-1], {"a"}) == given_names[:-1]


@pytest.mark.parametrize(
    ("group_id", "name"), [(asg("web"), "web"), ("eksctl-prod-nodegroup-ng-1-NodeGroup-1A2B", "ng-1"), ("a/b/c/", "c")]
)
def test_a_group_has_the_name_that_its_owner_knows(group_id, name):
    assert group_names([DiscoveredGroup({}, GroupStatus(group_id))], ()) == [name]
