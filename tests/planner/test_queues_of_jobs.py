"""The pods of many Jobs share a few classes, and still keep their places in the queue."""

import pytest

from poolctl.config.load import parse_config
from poolctl.planner.state.planning_state import PlanningState
from poolctl.testing import a_pod, a_spread, a_term, with_labels
from tests.planner.plans import LONG_AGO, NOW, a_config, a_group, added, member, placed, planned, state_of

SOFTLY_APART = {"spread": [a_spread({"app": "ci"}) | {"whenUnsatisfiable": "ScheduleAnyway"}], "labels": {"app": "ci"}}


def one_pod_each(count, kind="Job", sizes=(1, 2), **options):
    return [
        a_pod(f"p{n:03}", cpu=sizes[n % len(sizes)], owner=f"{kind}/o{n}", created=LONG_AGO + n, **options)
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("pods", "settings", "classes"),
    [
        pytest.param(one_pod_each(40), {}, 2, id="jobs-share-classes"),
        pytest.param(one_pod_each(40, "Workflow"), {}, 2, id="so-do-other-controllers"),
        pytest.param(one_pod_each(40, "ReplicaSet"), {}, 40, id="the-default-spread-reads-the-owner"),
        pytest.param(one_pod_each(40, "DaemonSet"), {}, 40, id="a-daemon-is-known-by-its-owner"),
        pytest.param(one_pod_each(40, **SOFTLY_APART), {}, 40, id="replicas-that-prefer-to-be-apart"),
        pytest.param(one_pod_each(40), {"predicates": {"enable": ["PodIsADuplicate"]}}, 40, id="a-rule-about-owners"),
    ],
)
def test_an_owner_makes_a_class_only_where_it_affects_placement(pods, settings, classes):
    planning = PlanningState(state_of(pods), parse_config(a_config(settings=settings)), NOW)
    assert len(planning.classes.all) == classes


def test_a_rule_about_one_job_sets_only_that_job_apart():
    jobs = [with_labels(pod, {"job-name": f"o{n}"}) for n, pod in enumerate(one_pod_each(40, sizes=(1,)))]
    shy = a_pod("shy", cpu=1, apart=[a_term({"job-name": "o7"})])
    assert len(PlanningState(state_of([*jobs, shy]), parse_config(a_config()), NOW).classes.all) == 3
    homes = placed(planned([member("n"), *jobs[6:9], shy]))
    assert homes["shy"] != homes["p007"]


@pytest.mark.parametrize("count", [pytest.param(10, id="short-queue"), pytest.param(300, id="long-queue")])
def test_the_oldest_jobs_get_the_room_of_a_full_pool(count):
    plan = planned([member("n", "large"), *one_pod_each(count, sizes=(3, 5))], a_config(a_group("large", maxSize=1)))
    assert sorted(placed(plan)) == ["p000", "p001", "p002", "p003"]


def test_the_oldest_jobs_get_the_nodes_that_may_still_be_bought():
    plan = planned(one_pod_each(300, sizes=(3, 5)), a_config(a_group("large", maxSize=1)))
    assert added(plan) == {"large": 1}
    assert sorted(placed(plan)) == ["p000", "p001", "p002", "p003"]
