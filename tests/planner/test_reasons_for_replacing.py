"""A node that several causes or holds apply to is reported under the one that decides its fate."""

import pytest

from poolctl.model import keys
from poolctl.model.groups import ControllerState, Succession
from poolctl.testing import a_budget, a_pod
from tests.planner.plans import NOW, a_config, kept, member, planned, removed

WEB = {"app": "web"}


@pytest.mark.parametrize(
    ("ordered_for", "reason"), [(None, "Replaced"), ("Unhealthy", "Replaced"), ("Expired", "Expired")]
)
def test_only_its_own_successors_let_a_node_expire_outside_the_window(ordered_for, reason):
    successions = (Succession("old", NOW - 60, {}, 1, successors=("new",), reason=ordered_for),) if ordered_for else ()
    objects = [member("old", "large"), member("new", created=NOW - 50), a_pod(cpu=3, node="old")]
    config = a_config(maxNodeAge="12h", drainsByCause={"expired": 0})
    config["pools"][0]["nodeGroups"].append({"name": "large", "machineType": "large", "zone": "a"})
    plan = planned(objects, config, memory=ControllerState(replacing=("old",), successions=successions))
    assert removed(plan) == {"old": reason}


def test_a_succession_records_its_cause():
    plan = planned([member("old"), a_pod(cpu=3, node="old")], a_config(maxNodeAge="12h"))
    assert [(each.node, each.reason) for each in plan.notes.successions] == [("old", "Expired")]


@pytest.mark.parametrize(("labels", "reason"), [({keys.REMOVABLE[0]: "true"}, "DisruptionBudget"), ({}, "MinSize")])
def test_a_minimum_that_a_successor_would_meet_does_not_hide_a_budget(labels, reason):
    objects = [member("n", labels=labels), a_pod(cpu=1, node="n", labels=WEB), a_budget("b", WEB, allowed=0)]
    assert kept(planned(objects, a_config(minSize=1))) == {"n": reason}
