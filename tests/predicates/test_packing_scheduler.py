"""poolctl against a real kube-scheduler that is configured to pack."""

from collections import Counter

from poolctl.config.schema import Settings
from poolctl.testing import a_node, a_pod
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


def test_every_score_agrees_and_takes_both_settings_to(control_plane):
    outcomes = schedule(control_plane, range(40), PLUGINS)

    def agrees(scheduler):
        settings = Settings.model_validate({"scheduler": scheduler})
        return not any(any(disagreements(outcome, settings=settings)) for outcome in outcomes)

    assert agrees(PACKS)
    assert not agrees(PACKS | {"defaultSpread": True})
    assert not agrees(PACKS | {"scoringStrategy": "LeastAllocated"})


def test_many_pods_fill_the_nodes_that_the_plan_says(control_plane):
    """So many that they are placed by the short form of the scores."""
    objects = [a_node(f"n-{n}") for n in range(6)]
    objects += [a_pod(f"old-{n}", node=f"n-{n}", cpu=f"{n * 400}m", memory=f"{n * 1600}Mi") for n in range(6)]
    objects += [a_pod(f"new-{n}", cpu="50m", memory="200Mi") for n in range(120)]
    control_plane.api.create(*objects)
    control_plane.start_scheduler(profiles=[{"pluginConfig": PLUGINS}])
    wait_for(lambda: not control_plane.api.list("Pod", fieldSelector="spec.nodeName="), "every pod to be bound")
    pods = [pod for pod in control_plane.api.list("Pod") if pod["metadata"]["name"].startswith("new")]
    predicted = placed(planned(objects, a_config(settings={"scheduler": PACKS})))
    assert Counter(predicted.values()) == Counter(pod["spec"]["nodeName"] for pod in pods)
