"""poolctl against a real kube-scheduler that is configured to pack."""

from collections import Counter

import pytest

from poolctl.config.schema import Settings
from poolctl.testing import a_deployment, a_node, a_pod, queued_pods
from tests.planner.plans import a_config, placed, planned
from tests.predicates.differential.comparison import disagreements
from tests.predicates.differential.scheduler import schedule
from tests.support.processes import wait_for

PLUGINS = [
    {
        "name": "NodeResourcesFit",
        "args": {"scoringStrategy": {"type": "MostAllocated"}},
    },
    {"name": "PodTopologySpread", "args": {"defaultingType": "List"}},
]
PACKS = {"scoringStrategy": "MostAllocated", "defaultSpread": False}


def test_every_score_agrees(control_plane):
    outcomes = schedule(control_plane, range(25), PLUGINS)

    def agrees(scheduler):
        settings = Settings.model_validate({"scheduler": scheduler})
        return not any(any(disagreements(outcome, settings=settings)) for outcome in outcomes)

    assert agrees(PACKS)
    assert not agrees(PACKS | {"scoringStrategy": "LeastAllocated"})


@pytest.mark.parametrize(
    ("count", "spread"),
    [
        pytest.param(120, False, id="by-resources-alone"),
        pytest.param(12, False, id="packed"),
        pytest.param(12, True, id="spread"),
    ],
)
def test_replicas_go_where_the_plan_says(control_plane, count, spread):
    api = control_plane.api
    owner = a_deployment("new", 0) | {"kind": "ReplicaSet"}
    objects = [a_node(f"n-{n}") for n in range(6)]
    objects += [a_pod(f"old-{n}", node=f"n-{n}", cpu=f"{n * 400}m", memory=f"{n * 1600}Mi") for n in range(6)]
    objects += queued_pods(count, "new", cpu="50m", memory="200Mi", labels={"app": "new"})
    api.create(owner, *objects)
    control_plane.start_scheduler(profiles=[{"pluginConfig": PLUGINS[: 1 if spread else 2]}])
    wait_for(lambda: not api.list("Pod", fieldSelector="spec.nodeName="), "every pod to be bound")
    real = Counter(pod["spec"]["nodeName"] for pod in api.list("Pod", labelSelector="app=new"))
    predicted = placed(planned(objects, a_config(settings={"scheduler": PACKS | {"defaultSpread": spread}})))
    assert Counter(predicted.values()) == real
    assert (len(real) == 6) == spread
