"""What counts as a broken node or as an outage, and how an outage ends."""

import pytest

from poolctl.model import keys
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Pause
from poolctl.testing import a_pod, a_taint, queued_pods
from tests.planner.plans import MINUTE, NOW, a_config, a_group, kept, member, planned, removed

BOOTED = {keys.BOOTED: "2026-01-01T23:00:00Z"}
AGENT = [a_taint("node.cilium.io/agent-not-ready")]
WAITING = queued_pods(5, cpu=3)


def down(minutes, **options):
    return [member(f"down-{n}", ready=False, ready_changed=NOW - minutes * MINUTE, **options) for n in range(3)]


def bought(plan):
    return [(each.node_group, each.reason) for each in plan.new_nodes]


@pytest.mark.parametrize(
    ("age", "annotations", "pods", "expected"),
    [
        pytest.param(16, None, [], {"n": "NeverReady"}, id="never-lifted"),
        pytest.param(16, BOOTED, [], {}, id="seen-booted"),
        pytest.param(16, None, [a_pod(node="n")], {}, id="runs-pods"),
        pytest.param(24 * 60, None, [], {}, id="older-than-any-record"),
    ],
)
def test_a_startup_taint_shows_a_failed_boot_only_on_a_node_that_never_booted(age, annotations, pods, expected):
    node = member("n", created=NOW - age * MINUTE, taints=AGENT, annotations=annotations)
    assert removed(planned([node, *pods], a_config(scaleDownAfter="10m"))) == expected


@pytest.mark.parametrize(
    ("nodes", "outage"),
    [
        pytest.param(down(10), True, id="three-that-worked"),
        pytest.param(down(10)[:2], False, id="two"),
        pytest.param([*down(10), *(member(f"up-{n}") for n in range(12))], True, id="a-fifth"),
        pytest.param([*down(10), *(member(f"up-{n}") for n in range(13))], False, id="less"),
        pytest.param(down(30, created=NOW - 30 * MINUTE), False, id="never-ready"),
        pytest.param(down(10, created=NOW - 11 * MINUTE, annotations=BOOTED), True, id="worked-for-a-minute"),
        pytest.param(down(10, group=None), False, id="of-no-group"),
        pytest.param([*down(30), member("back", ready_changed=NOW - 4 * MINUTE)], True, id="others-may-follow"),
        pytest.param([*down(30), member("back", ready_changed=NOW - 5 * MINUTE)], False, id="one-recovered"),
        pytest.param([*down(30), member("new", created=NOW - 5 * MINUTE)], False, id="a-new-one-works"),
        pytest.param([*down(30), member("new", created=NOW - 9 * MINUTE, zone="b")], True, id="in-another-zone"),
        pytest.param([*down(30), member("old", ready_changed=NOW - 31 * MINUTE)], True, id="one-never-failed"),
    ],
)
def test_what_is_an_outage(nodes, outage):
    assert any(each.startswith("Outage") for each in planned(nodes).warnings) == outage


def test_the_dead_are_replaced_once_it_is_over():
    plan = planned([*down(30), member("probe", created=NOW - 6 * MINUTE), *WAITING])
    assert (set(removed(plan).values()), bought(plan)) == ({"Unready"}, [("small", "WaitingPods")] * 4)


@pytest.mark.parametrize(
    ("objects", "fields", "probes"),
    [
        pytest.param([*down(19), *WAITING], {}, 0, id="too-early"),
        pytest.param([*down(21), *WAITING], {}, 1, id="for-waiting-pods"),
        pytest.param([*down(21), a_pod(cpu=64)], {}, 0, id="not-for-one-that-it-cannot-hold"),
        pytest.param([*down(21), *WAITING], {"groups": [GroupStatus("small", 4)]}, 0, id="one-is-ordered"),
        pytest.param([*down(41), member("p", ready=False, created=NOW - 60), *WAITING], {}, 0, id="one-is-booting"),
        pytest.param([*down(41), member("p", created=NOW - 60), *WAITING], {}, 0, id="one-has-just-come"),
        pytest.param([*down(41), *WAITING], {"memory": ControllerState(pauses=(Pause(),))}, 0, id="paused"),
        pytest.param(
            down(41), {"memory": ControllerState(group_backoffs=(Backoff("small", NOW + 1),))}, 0, id="backed-off"
        ),
    ],
)
def test_when_a_probe_is_bought(objects, fields, probes):
    plan = planned(objects, **fields)
    assert (bought(plan), removed(plan)) == ([("small", "OutageProbe")] * probes, {})


def test_with_no_waiting_pod_probes_grow_rarer():
    assert [minutes for minutes in range(1, 400, 2) if planned(down(minutes)).new_nodes] == [41, 81, 161, 321]
    assert planned(down(50)).notes.valid_until == NOW + 30 * MINUTE


def test_a_probe_that_failed_is_removed_and_the_rest_are_kept():
    plan = planned([*down(50), member("probe", ready=False, created=NOW - 16 * MINUTE), *WAITING])
    assert (removed(plan), set(kept(plan).values()), bought(plan)) == ({"probe": "NeverReady"}, {"ZoneOutage"}, [])


@pytest.mark.parametrize(("minutes", "gone"), [(30, 0), (41, 1)])
def test_one_dead_node_makes_way_in_a_full_group(minutes, gone):
    plan = planned([*down(minutes), *WAITING], a_config(a_group("small", maxSize=3)))
    assert (len(removed(plan)), bought(plan)) == (gone, [("small", "OutageProbe")] * gone)


@pytest.mark.parametrize(("elsewhere", "probes"), [(2, 0), (4, 1)])
def test_a_group_that_spans_zones_is_probed_if_the_cloud_would_pick_the_zone(elsewhere, probes):
    others = [member(f"up-{n}", zone="b") for n in range(elsewhere)]
    plan = planned([*down(41), *others], a_config(a_group("small", zone=["a", "b"]), scaleDownAfter="10m"))
    assert len(plan.new_nodes) == probes
