"""Dead nodes keep their zone looking full, so the cloud would launch a lone probe elsewhere."""

import pytest

from poolctl.model import keys
from poolctl.model.groups import ControllerState, GroupStatus, Pause
from poolctl.testing import a_pod
from tests.planner.plans import MINUTE, NOW, a_config, a_group, member, planned, removed

NEEDS_A = a_pod(cpu=3, nodeSelector={keys.ZONE: "a"})


def plan_for(*, minutes=41, in_b=2, in_c=2, max_size=40, pod=NEEDS_A, **fields):
    dead = [member(f"down-{n}", ready=False, ready_changed=NOW - minutes * MINUTE) for n in range(3)]
    others = [member(f"{zone}-{n}", zone=zone) for zone, count in (("b", in_b), ("c", in_c)) for n in range(count)]
    config = a_config(a_group("small", zone=["a", "b", "c"], maxSize=max_size), scaleDownAfter="10m")
    return planned([*dead, *others, pod], config, **fields)


@pytest.mark.parametrize(
    ("options", "machines"),
    [
        pytest.param({}, 5, id="until-no-other-zone-is-as-empty"),
        pytest.param({"in_b": 3, "in_c": 3}, 3, id="a-tie-is-not-left-to-chance"),
        pytest.param({"in_b": 4, "in_c": 4}, 1, id="it-is-the-emptiest"),
        pytest.param({"max_size": 11}, 3, id="room-only-for-a-tie"),
        pytest.param({"max_size": 9}, 0, id="no-room-to-reach-it"),
        pytest.param({"minutes": 30}, 0, id="between-turns"),
        pytest.param({"groups": [GroupStatus("small", 12)]}, 0, id="already-ordered"),
        pytest.param({"memory": ControllerState(pauses=(Pause(),))}, 0, id="paused"),
        pytest.param({"pod": a_pod(cpu=64, nodeSelector={keys.ZONE: "a"})}, 0, id="it-would-not-hold-the-pod"),
        pytest.param({"pod": a_pod(cpu=3)}, 0, id="another-zone-serves-the-pod"),
    ],
)
def test_a_probe_is_bought_with_the_machines_that_come_first(options, machines):
    plan = plan_for(**options)
    assert ([each.reason for each in plan.new_nodes], removed(plan)) == (["OutageProbe"] * machines, {})
