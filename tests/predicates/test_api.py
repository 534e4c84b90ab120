"""The Python API, as docs/python.md describes it."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import poolctl
from poolctl import Cluster, InputError
from poolctl.testing import a_budget, a_claim, a_node, a_pod, a_priority_class, a_volume
from tests.cli.running import dump, run

CONFIG = Path(__file__).parents[2] / "examples" / "pools.yaml"
NOW = "2026-01-02T00:00:00Z"
OBJECTS = [
    a_node("b", group="general"),
    a_node("a", group="general"),
    a_pod("db", node="a", cpu=1, memory="10Gi", labels={"app": "db"}, claims=["data"], priorityClassName="high"),
    a_pod("done", node="a", phase="Succeeded", cpu=3),
    a_pod("dns", namespace="kube-system", node="b", priorityClassName="system-cluster-critical"),
    a_pod("large", cpu=6, created=NOW),
    *(a_pod(f"web-{n}", cpu=2, memory="4Gi") for n in range(2)),
    a_pod("cache", cpu=1, memory="4Gi"),
    a_claim("data", volume="disk"),
    a_volume("disk", claim="default/data"),
    a_budget("db", {"app": "db"}),
    a_budget("elsewhere", {"app": "db"}, namespace="other"),
    a_priority_class("high", 100),
]


@pytest.fixture
def cluster():
    return Cluster.from_objects(OBJECTS, config=CONFIG)


def names(things):
    return [each.name for each in things]


def test_importing_the_package_loads_nothing_else():
    code = "import sys, poolctl; print([name for name in sys.modules if name.startswith(('poolctl.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_every_public_name_resolves():
    assert all(getattr(poolctl, name) and name in dir(poolctl) for name in poolctl.__all__)
    assert not hasattr(poolctl, "nothing")


def test_objects_are_found_by_name(cluster):
    assert names(cluster.nodes) == ["a", "b"]
    assert cluster.pod("db") is cluster.pod("default/db")
    assert cluster.volume(cluster.claim("default/data").volume_name).size == 2**30
    assert names(cluster.pods_on("a")) == names(cluster.pods_on(cluster.node("a"))) == ["db"]
    assert cluster.budgets_of("db") == ["db"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda cluster: cluster.pod("dns"), "there is no pod 'default/dns'"),
        (lambda cluster: cluster.fits("web-3", "a"), "did you mean 'default/web-"),
        (lambda cluster: cluster.reasons("db", "c"), "there is no node 'c'"),
        (lambda cluster: cluster.pods_on("c"), "there is no node 'c'"),
        (lambda cluster: cluster.claim("logs"), "there is no claim"),
        (lambda cluster: cluster.volume("logs"), "there is no volume"),
        (lambda cluster: cluster.pods_below("urgent"), "there is no PriorityClass named 'urgent'"),
        (lambda cluster: cluster.pods_below(2_000_000_001), "above the critical priority"),
        (lambda cluster: cluster.plan("tomorrow"), "'tomorrow' is not a time"),
        (lambda cluster: cluster.plan(datetime(2026, 1, 2)), "no time zone"),
        (lambda _: Cluster.from_files(), "at least one file"),
        (lambda _: Cluster.from_files("absent.json"), "absent.json: cannot read"),
        (lambda _: Cluster.from_objects([], config={"pools": 1}), "config: "),
        (lambda _: Cluster.from_objects([a_pod(cpu="lots")]), "Pod default/pod: .*cpu"),
        (lambda _: Cluster.from_objects([object()]), "objects: item 1 is not plain data"),
        (lambda _: Cluster.from_objects("dump.json"), "from_files"),
    ],
)
def test_bad_input_is_named(cluster, ask, message):
    with pytest.raises(InputError, match=message):
        ask(cluster)


def test_pods_below_a_priority(cluster):
    assert set(cluster.pods) - set(cluster.pods_below()) == {cluster.pod("kube-system/dns")}
    assert cluster.pods_below("high") == cluster.pods_below(100)
    assert set(names(cluster.pods)) - set(names(cluster.pods_below(100))) == {"db", "dns"}


def test_asking_changes_nothing(cluster):
    before = cluster.scores("web-0")
    assert all(cluster.fits(pod, "b") for pod in ("db", "web-0", "web-1", "cache"))
    cluster.plan(NOW)
    assert cluster.scores("web-0") == before


def test_pods_are_split_by_what_they_lack(cluster):
    split = cluster.split_by_room(["db", "web-0", "web-1", "cache"], "a")
    assert list(map(names, split)) == [["db", "web-0"], ["web-1"], ["cache"]]


@pytest.mark.parametrize("config", [CONFIG, None])
def test_a_plan_is_the_commands(tmp_path, config):
    path = tmp_path / "dump.json"
    path.write_text(dump(*OBJECTS))
    printed = run("plan", "--from", path, "--now", NOW, "-o", "json", *(["--config", config] if config else [])).json
    printed.pop("inferred", None)
    assert Cluster.from_files(path, config=config).plan(NOW).model_dump(mode="json") == printed
    assert (
        Cluster.from_objects(json.loads(path.read_text()), config=config).plan(NOW).model_dump(mode="json") == printed
    )


def test_the_time_decides_whether_a_pod_is_young():
    cluster = Cluster.from_objects([a_pod(cpu=1, created=NOW)], config=CONFIG)
    assert [each.reason for each in cluster.plan(NOW).unplaced] == ["Young"]
    assert cluster.plan(datetime(2026, 1, 2, 0, 1, tzinfo=UTC)).unplaced == []
