"""A cause for leaving, or a hold, is one entry in its list."""

from typing import get_args

import pytest

from poolctl.config.load import parse_config
from poolctl.explain.nodes import NodeExplainer
from poolctl.model import keys
from poolctl.model.reasons import Obstacle
from poolctl.planner.planning import recheck
from poolctl.planner.result import WhyRemoved
from poolctl.planner.scale_down import causes, holds
from poolctl.planner.scale_down.causes import CAUSES, Buying, Cause, Proposal, Waiver, cause_named
from poolctl.testing import a_pod
from tests.planner.plans import LONG_AGO, NOW, a_config, member, planned, state_of

FULL_NODE = [member("old"), a_pod("web", cpu=4, node="old", owner="ReplicaSet/web", created=LONG_AGO)]


def explained(objects, config=None):
    return NodeExplainer(state_of(objects), parse_config(config or a_config()), NOW).explain("old")


def test_each_word_of_the_plan_has_one_cause():
    assert sorted(cause.reason for cause in CAUSES) == sorted(get_args(WhyRemoved))


@pytest.mark.parametrize("word", [None, "FromALaterVersion"])
def test_an_unknown_word_on_a_node_overrules_no_hold(word):
    assert (cause_named(word).waives, cause_named(word).buying) == (Waiver.NONE, Buying.IF_CHEAPER)


@pytest.mark.parametrize(("buying", "waits_for"), [(Buying.FIRST, ["new-small-1"]), (Buying.ALONGSIDE, [])])
def test_a_new_cause_replaces_the_node_that_it_proposes(monkeypatch, buying, waits_for):
    assert not planned(FULL_NODE).remove_nodes
    monkeypatch.setattr(causes, "CAUSES", (Cause("Removable", buying, lambda *_: Proposal("it is old")), *CAUSES))
    plan = planned(FULL_NODE)
    assert [(each.name, each.reason, each.waits_for) for each in plan.remove_nodes] == [("old", "Removable", waits_for)]
    assert [(each.pod, each.node) for each in plan.placements] == [("default/web", "new-small-1")]


def test_a_new_hold_reaches_the_plan_the_drain_and_explain(monkeypatch):
    objects = [member("old")]
    assert planned(objects).remove_nodes
    rule = holds.Rule(lambda it: [Obstacle("Window", "it is not the hour", remedy="wait")])
    monkeypatch.setattr(holds, "HOLDS", (*holds.HOLDS, rule))
    assert [each.reason for each in planned(objects).kept_nodes] == ["Window"]
    assert recheck(state_of(objects), parse_config(a_config()), NOW, ["old"])["old"].reason == "Window"
    assert [(each.reason, each.change) for each in explained(objects).holds] == [("Window", "wait")]


def test_explain_lists_each_of_the_nodes_own_holds():
    node = member("old", annotations={keys.SCALE_DOWN_DISABLED: "true"})
    found = explained([node], a_config(settings={"scaleDown": "never"})).holds
    assert [each.reason for each in found] == ["ScaleDownOff", "NodeOptedOut"]
