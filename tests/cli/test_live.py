"""The commands that read, against a real API server."""

import json
import re
from collections import defaultdict
from pathlib import Path
from random import Random

import pytest

from poolctl.actuator import ledger, store
from poolctl.config.load import load_config
from poolctl.kube.cache import ClusterCache
from poolctl.kube.client import KubeClient
from poolctl.kube.live import read_cluster
from poolctl.model.resources import Resources
from poolctl.testing import a_node, a_pod, queued_pods
from tests.cli.running import run
from tests.cli.samples import a_config, a_group, a_pool, mixed_cluster, mixed_config
from tests.support.processes import wait_for

ROOT = Path(__file__).parents[2]
LATER = ("--now", "2100-01-01T00:00:00Z")  # so that every pod is old
ALL_KINDS = re.search(r"kubectl get (\S+) -A", (ROOT / "docs/input.md").read_text())[1]


@pytest.fixture
def configured(tmp_path):
    def write(config):
        (tmp_path / "pools.yaml").write_text(json.dumps(config))
        return "--config", tmp_path / "pools.yaml"

    return write


def test_a_surge_of_several_pages_plans_the_same_live_and_from_kubectl(control_plane):
    """A thousand pods, most with GPUs, over fifteen machine types."""
    random, config = Random(0), ROOT / "config/gpu-trace.yaml"
    pods = {}
    for number in range(40):
        gpus = random.choice((0, 1, 1, 1, 2, 8))
        shape = {"cpu": f"{random.randint(1, 160) * 100}m", "memory": f"{random.randint(1, 60)}Gi"}
        shape |= {"nvidia.com/gpu": gpus} if gpus else {}
        control_plane.api.create(*queued_pods(25, f"job{number}", requests=shape))
        pods |= {f"default/job{number}-{n}": Resources.from_quantities(shape | {"pods": 1}) for n in range(25)}
    plan = ("plan", "--dry-run", "--config", config, *LATER, "-ojson")
    live = run(*plan, "--kubeconfig", control_plane.kubeconfig)
    assert run(*plan, "--from", "-", stdin=control_plane.kubectl("get", "pods,nodes", "-A", "-o", "yaml")) == live

    used = defaultdict(Resources)
    for each in live.json["placements"]:
        used[each["node"]] += pods.pop(each["pod"])
    assert not pods
    offers = {each.name.replace(".", "-"): each.allocatable for each in load_config(config).machine_types}
    assert all(offers[each["nodeGroup"]].covers(used.pop(each["name"])) for each in live.json["newNodes"])
    assert not used


def test_every_kind_reads_the_same_by_every_way(control_plane, configured):
    control_plane.api.create(*mixed_cluster(Random(0)))
    live = ("--kubeconfig", control_plane.kubeconfig)
    given = (*configured(mixed_config()), *LATER)
    dumps = [control_plane.kubectl("get", ALL_KINDS, "-A", "-o", form) for form in ("json", "yaml")]
    dumps.append(run("snapshot", *given, *live).out)
    for command in (["plan", "-ojson"], ["status"], ["explain", "pod", "default/huge"], ["explain", "node", "n0"]):
        expected = run(*command, *given, *live)
        assert expected.code == 0
        assert [run(*command, *given, "--from", "-", stdin=each) for each in dumps] == [expected] * 3


def test_one_labelled_node_is_enough_to_grow_with_no_config(control_plane, monkeypatch):
    node = a_node("n1", machine_type="m6i.xlarge", labels={"eks.amazonaws.com/nodegroup": "web"})
    control_plane.api.create(node, *queued_pods(4, cpu=3))
    monkeypatch.setenv("KUBECONFIG", str(control_plane.kubeconfig))
    [group] = run("plan", "--dry-run", *LATER, "-ojson").json["nodeGroups"]
    assert (group["name"], group["current"], group["target"]) == ("web", 1, 4)


def test_providers_and_memory_are_read_and_kept_in_a_snapshot(control_plane, configured):
    groups = [a_group(name, provider={"type": "simulated"}) for name in ("cheap", "paused")]
    given = configured(a_config(a_pool("main", *groups, a_group("big", "large", provider={"type": "simulated"}))))
    live = ("--kubeconfig", control_plane.kubeconfig)
    memory = ledger.Ledger(group_backoffs={"cheap": ledger.Penalty(5e9, 1, "no stock")})
    orders = {"version": 1, "groups": {"big": {"booting": {"big-1": 5e9}}}}
    control_plane.api.create(
        _config_map(store.STATE, {"state.json": ledger.encode(memory)}),
        _config_map("poolctl-simulated", {"orders.json": json.dumps(orders)}),
        *queued_pods(6, cpu=3),
    )
    assert run("pause", "--group", "paused", *given, *live).code == 0

    plan = run("plan", *given, *live, *LATER, "-ojson")
    assert [(each["current"], each["target"]) for each in plan.json["nodeGroups"]] == [(0, 0), (0, 0), (1, 2)]
    words = run("status", *given, *live, *LATER).words
    assert all(each in words for each in ("no stock", "paused all changes in group paused", "1 not registered yet"))
    snapshot = run("snapshot", *given, *live, *LATER).out
    assert run("plan", *given, "--from", "-", "-ojson", stdin=snapshot) == plan


def _config_map(name, data):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": "kube-system"},
        "data": data,
    }


def test_a_missing_right_is_named(control_plane):
    result = run("plan", "--kubeconfig", control_plane.service_account_kubeconfig("nobody"))
    assert (result.code, result.out) == (1, "")
    assert "poolctl needs the right to list nodes" in result.err


def test_all_missing_rights_are_named_at_once(control_plane, configured):
    kubeconfig = control_plane.service_account_kubeconfig("reader")
    control_plane.kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=pods,nodes")
    control_plane.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    arguments = ("plan", *configured(a_config()), "--kubeconfig", kubeconfig)
    wait_for(lambda: "list nodes" not in run(*arguments).err)
    result = run(*arguments)
    assert result.code == 1
    assert "daemonsets.apps" in result.err
    assert "poddisruptionbudgets.policy" in result.err


def test_the_watch_cache_ends_up_as_a_fresh_list_would(control_plane):
    api, client = control_plane.api, KubeClient.connect(control_plane.kubeconfig)

    def content(state):
        return [sorted(each, key=lambda value: value.name) for each in (state.pods, state.nodes, state.budgets)]

    api.create(a_pod("early"))
    with ClusterCache(client) as cache:
        assert cache.wait_until_synced(120)
        api.create(*mixed_cluster(Random(0)))
        api.delete("Pod", "early", gracePeriodSeconds=0)
        assert cache.wait_until_seen(api.patch("Node", "n1", {"spec": {"unschedulable": True}}), 120)
        assert cache.node("n1").unschedulable
        wait_for(lambda: content(cache.state()) == content(read_cluster(client)))
        assert not cache.stale
