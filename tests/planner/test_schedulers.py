"""Other schedulers, schedulers that pack, and the features that nodes declare."""

from dataclasses import replace

import numpy as np
import pytest

from poolctl.model.pod import GKE_PACKING_SCHEDULER
from poolctl.planner.packing import unsteered
from poolctl.planner.packing.problem import Problem
from poolctl.planner.packing.replay import replay
from poolctl.planner.packing.work import Work
from poolctl.testing import a_pod, queued_pods
from tests.planner.plans import a_config, a_group, added, kept, member, placed, planned, removed, unplaced

PACKS = {"scheduler": {"scoringStrategy": "MostAllocated"}}
RESTART_ALL = "RestartAllContainersOnContainerExits"
RESTARTS = {"initContainers": [{"name": "watch", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]}


def marked(pod, reason):
    return pod | {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": reason}]}}


@pytest.mark.parametrize(
    ("pod", "why"),
    [
        pytest.param(a_pod(schedulerName="volcano"), "OtherScheduler", id="not-tried"),
        pytest.param(marked(a_pod(schedulerName="volcano"), "SchedulerError"), "OtherScheduler", id="another-reason"),
        pytest.param(marked(a_pod(schedulerName="volcano"), "Unschedulable"), None, id="unschedulable"),
        pytest.param(a_pod(schedulerName=GKE_PACKING_SCHEDULER), "OtherScheduler", id="gke-not-tried"),
        pytest.param(marked(a_pod(schedulerName=GKE_PACKING_SCHEDULER), "Unschedulable"), None, id="gke"),
    ],
)
def test_another_schedulers_pod_buys_once_it_is_unschedulable(pod, why):
    plan = planned([pod])
    assert (unplaced(plan).get("pod"), added(plan)) == (why, {} if why else {"small": 1})


def test_another_schedulers_pod_can_be_moved():
    pods = [a_pod(name, node=name, cpu=cpu, schedulerName="volcano") for name, cpu in (("a", 1), ("b", 2))]
    assert removed(planned([member("a"), member("b"), *pods])) == {"a": "Underused"}


@pytest.mark.parametrize("count", [1, 120], ids=["every-score", "resources-alone"])
@pytest.mark.parametrize(
    ("settings", "options", "node"),
    [({}, {}, "empty"), (PACKS, {}, "busy"), ({}, {"schedulerName": GKE_PACKING_SCHEDULER}, "busy")],
)
def test_a_scheduler_that_packs_takes_the_fuller_node(count, settings, options, node):
    objects = [member("busy", pods=200), member("empty", pods=200), a_pod(node="busy", cpu=2, memory="8Gi")]
    pods = queued_pods(count, cpu="10m", memory="40Mi", owner="Job/batch", **options)
    assert set(placed(planned([*objects, *pods], a_config(settings=settings, scaleDown="never"))).values()) == {node}


def test_small_pods_strand_a_large_one_only_if_they_are_spread():
    problem = Problem(
        demand=np.array([[1, 1], [4, 4]]),
        count=np.array([4, 1]),
        capacity=np.array([[4, 4]]),
        price=np.ones(1),
        per_node=np.array([[4], [1]]),
        available=np.array([2]),
        queue=np.array([0, 0, 0, 0, 1]),
    )
    for packs in (False, True):
        outcome = replay(replace(problem, scheduler_packs=packs), np.array([[2]]), np.zeros(1), 0, Work(1e6))
        assert outcome.waiting.ravel().tolist() == [0, not packs]


@pytest.mark.parametrize("settings", [{}, PACKS])
def test_fleets_are_replayed_under_the_configured_scheduler(settings, monkeypatch):
    seen = set()
    monkeypatch.setattr(unsteered, "replay", lambda *given: seen.add(given[0].scheduler_packs) or replay(*given))
    pods = [*queued_pods(9, "a", cpu=1), *queued_pods(7, "b", cpu=3)]
    planned(pods, a_config(a_group("small"), a_group("large"), settings=settings))
    assert seen == {bool(settings)}


def declaring(name, machine="small", *features):
    node = member(name, machine)
    node["status"]["declaredFeatures"] = list(features)
    return node


@pytest.mark.parametrize(
    ("spec", "feature"),
    [(RESTARTS, RESTART_ALL), ({"hostNetwork": True, "hostUsers": False}, "UserNamespacesHostNetworkSupport")],
)
def test_a_pod_is_not_moved_to_a_node_without_its_feature(spec, feature):
    objects = [declaring("new", "small", feature), a_pod(node="new", cpu=1, **spec), a_pod("b", node="old", owner=None)]
    assert kept(planned([*objects, member("old")]))["new"] == "NoRoom"
    assert "new" in removed(planned([*objects, declaring("old", "small", feature)]))


def test_only_a_group_that_declares_the_feature_grows_for_it():
    config, pod = a_config(a_group("small"), a_group("lean"), a_group("large")), a_pod(cpu=4, **RESTARTS)
    objects = [declaring("new", "large", RESTART_ALL), a_pod("full", node="new", cpu=16, owner=None), pod]
    assert added(planned([*objects, member("old")], config)) == {"large": 1}
    assert added(planned(objects, config)) == {"small": 1}
    assert unplaced(planned([member("old"), pod], config)) == {"pod": "MissingNodeFeature"}


def test_features_do_not_count_where_the_scheduler_ignores_them():
    running = a_pod("running", node="old", cpu=4, **RESTARTS)
    assert added(planned([member("old"), running, a_pod(cpu=1, **RESTARTS)])) == {"small": 1}
