"""A shadow's comparison with the autoscaler in charge."""

import pytest

from poolctl.controller.comparison import Comparison, OtherPurchase, Purchase
from poolctl.model.groups import GroupStatus, Machine
from poolctl.testing import a_node, a_pod, a_taint
from tests.controller.rig import a_config, a_group
from tests.pages.serving import a_cycle

NOW = 1_767_312_000.0
CONFIG = a_config(a_group("cheap"), a_group("dear", "dear"), youngPodThreshold="10s", scaleDownAfter="10m")
NOTHING = Purchase({}, 0)


def seen(*objects, cheap=0, dear=0, **state):
    return objects, {"groups": [GroupStatus("cheap", cheap), GroupStatus("dear", dear)], **state}


def findings(*cycles):
    comparison = Comparison()
    for number, (objects, state) in enumerate(cycles):
        comparison.follow(a_cycle(*objects, config=CONFIG, now=NOW + 10 * number, **state))
    return comparison.findings


def pods(count, **options):
    return [a_pod(f"web-{n}", cpu=3, **options) for n in range(count)]


def test_machines_that_were_ordered_before_the_shadow_saw_their_pods_are_no_difference():
    found = findings(seen(), seen(*pods(2, created=NOW + 9), cheap=2))
    assert (found.agreed, found.differences) == (1, ())


def test_a_purchase_in_two_steps_is_no_difference():
    found = findings(seen(*pods(3)), seen(*pods(3), cheap=1), seen(*pods(3), cheap=3))
    assert (found.agreed, found.differences, found.would_grow) == (2, (), {})


@pytest.mark.parametrize(
    ("after", "theirs"),
    [
        pytest.param(seen(*pods(1), dear=1), Purchase({"dear": 1}, 0.5), id="a-dearer-group"),
        pytest.param(seen(*pods(1), cheap=2), Purchase({"cheap": 2}, 0.4), id="too-many"),
        pytest.param(
            seen(a_node("new", group="dear"), *pods(1, node="new"), dear=1),
            Purchase({"dear": 1}, 0.5),
            id="it-has-its-pod-already",
        ),
        pytest.param(seen(a_node("new"), *pods(1, node="new")), Purchase({"": 1}, None), id="in-no-group"),
        pytest.param(
            seen(*pods(1), groups=[GroupStatus("cheap"), GroupStatus("dear", 1, (Machine("x://1", "creating"),))]),
            Purchase({"dear": 1}, 0.5),
            id="a-listed-machine",
        ),
    ],
)
def test_another_purchase_is_shown_with_both_prices(after, theirs):
    assert findings(seen(), after).differences == (
        OtherPurchase(NOW + 10, theirs, NOTHING, Purchase({"cheap": 1}, 0.2)),
    )


def test_the_arrival_of_an_earlier_order_is_no_purchase():
    found = findings(seen(*pods(1), dear=1), seen(*pods(1), a_node("new", group="dear"), dear=1))
    assert (found.agreed, found.differed) == (0, 0)


def test_a_group_that_can_be_read_again_has_not_grown():
    unread = seen(groups=[GroupStatus("cheap", error="throttled"), GroupStatus("dear")])
    assert findings(seen(cheap=2), unread, seen(cheap=2)).differed == 0


def test_a_removal_differs_once_and_only_if_poolctl_needed_the_node():
    def nodes(**options):
        return [a_node(name, group="cheap", **options) for name in ("held", "empty")]

    bare, draining = a_pod("bare", node="held", owner=None), [a_taint("ToBeDeletedByClusterAutoscaler")]
    found = findings(seen(*nodes(), bare, cheap=2), seen(*nodes(taints=draining), bare, cheap=2), seen())
    assert [(each.node, each.reason) for each in found.differences] == [("held", "BarePod")]
    assert found.agreed == 1


def test_a_partial_view_of_the_cluster_is_not_taken_for_removals():
    whole = seen(a_node("held", group="cheap"), a_pod(node="held", owner=None), cheap=1)
    assert findings(whole, seen(stale="nodes have not been listed"), whole).differed == 0


def test_what_is_not_done_is_dated_from_when_poolctl_first_wanted_it():
    assert findings(seen(), seen(*pods(1)), seen(*pods(2))).would_grow == {"cheap": NOW + 10}
