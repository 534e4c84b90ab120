"""Groups whose cloud picks the zone or the machine type."""

import random
from collections import Counter

import pytest

from poolctl.config.load import parse_config
from poolctl.explain.pods import explain_pod
from poolctl.model import keys
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Order
from poolctl.planner.inference import infer
from poolctl.planner.planning import plan as make_plan
from poolctl.testing import a_claim, a_daemon_set, a_node, a_pod, a_spread, a_term, a_volume, node_affinity
from tests.planner.plans import (
    NOW,
    a_config,
    a_group,
    a_reservation,
    added,
    kept,
    member,
    placed,
    planned,
    removed,
    state_of,
    unplaced,
)

WEB = {"app": "web"}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def wide(name="small", **fields):
    return a_group(name, "small", ["a", "b", "c"], **fields)


def full(zones):
    """A full node of the wide group in each of these zones."""
    nodes = [member(f"{zone}{n}", zone=zone) for n, zone in enumerate(zones)]
    names = [node["metadata"]["name"] for node in nodes]
    return [*nodes, *(a_pod(f"on-{name}", cpu=4, node=name, owner=None) for name in names)]


def needing(zone, name="zonal", cpu=3):
    return a_pod(name, cpu=cpu, nodeSelector={keys.ZONE: zone})


def spread(count, cpu=2, prefix="web", **options):
    rule = [a_spread(WEB, keys.ZONE)]
    return [
        a_pod(f"{prefix}-{n}", cpu=cpu, labels=WEB, topologySpreadConstraints=rule, **options) for n in range(count)
    ]


def with_volume(zone, **options):
    mount = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    volume = a_volume("pv", zone=zone, claim="default/data")
    return [a_pod("db", cpu=3, volumes=mount, **options), a_claim("data", volume="pv"), volume]


def apart(count):
    rule = {"podAntiAffinity": {REQUIRED: [a_term(WEB, keys.ZONE)]}}
    return [a_pod(f"web-{n}", cpu=1, labels=WEB, affinity=rule) for n in range(count)]


def together(count):
    rule = {"podAffinity": {REQUIRED: [a_term(WEB, keys.ZONE)]}}
    return [a_pod(f"web-{n}", cpu=3, labels=WEB, affinity=rule) for n in range(count)]


@pytest.mark.parametrize(
    ("zones", "pods", "bought"),
    [
        pytest.param("ac", [needing("b")], 1, id="the-emptiest-zone"),
        pytest.param("ac", with_volume("b"), 1, id="a-volume"),
        pytest.param("", [needing("c")], 1, id="a-tie-is-hoped-for"),
        pytest.param("abbc", [needing("b")], 3, id="emptier-zones-come-first"),
        pytest.param("abc", [needing("b", "one"), needing("b", "two")], 4, id="twice-in-one-zone"),
        pytest.param("abbc", [needing("b"), a_pod("x", cpu=3), a_pod("y", cpu=3)], 3, id="others-use-the-misses"),
        pytest.param("ac", [needing("b", cpu=1), a_pod("x", cpu=1)], 1, id="others-share-the-node"),
        pytest.param("aab", [a_pod("x", cpu=3, affinity=node_affinity(keys.ZONE, "NotIn", "c"))], 2, id="not-in"),
        pytest.param("abc", spread(24), 12, id="spread"),
        pytest.param("", spread(24), 12, id="spread-from-zero"),
        pytest.param("abc", spread(96), 48, id="spread-surge"),
        pytest.param("abc", apart(3), 3, id="anti-affinity"),
        pytest.param("abc", together(2), 4, id="affinity"),
    ],
)
def test_it_buys_what_the_cloud_must_launch_and_no_more(zones, pods, bought):
    plan = planned([*full(zones), *pods], a_config(wide()))
    assert (added(plan), unplaced(plan)) == ({"small": bought}, {})
    assert {(node.machine_type, node.zone, node.price_per_hour) for node in plan.new_nodes} == {("small", None, 0.2)}
    assert 0 < plan.cost.added_lower_bound_per_hour <= plan.cost.added_per_hour


def test_a_provider_that_names_zones_buys_no_machine_that_misses():
    plan = planned(
        [*full("abbbc"), needing("b")], a_config(wide()), groups=[GroupStatus("small", 5, launch_by=("zone",))]
    )
    assert [(node.zone, node.capacity_type) for node in plan.new_nodes] == [("b", "on-demand")]


def test_a_group_that_is_sure_to_help_is_preferred_at_a_higher_price():
    config = a_config(wide(priority=10), a_group("sure", "large", "b"))
    assert added(planned([*full("ac"), needing("b")], config)) == {"sure": 1}


def test_a_group_is_sure_if_every_zone_would_do():
    config = a_config(wide(), a_group("dear", "large", "b"))
    assert added(planned([*full("abc"), *spread(1)], config)) == {"small": 1}


def test_of_two_wide_groups_the_one_with_fewer_misses_is_cheaper():
    config = a_config(wide(), a_group("lean", "lean", ["a", "b", "c"]))
    assert added(planned([*full("bb"), needing("b")], config)) == {"lean": 1}


@pytest.mark.parametrize(
    ("zones", "fields", "reason"),
    [
        pytest.param("b" * 8, {}, "CloudPicks", id="too-many-come-first"),
        pytest.param("abbc", {"maxSize": 6}, "CloudPicks", id="no-room-for-the-misses"),
        pytest.param("ac", {"maxSize": 2}, "MaxSize", id="no-room-at-all"),
    ],
)
def test_it_buys_nothing_if_the_zone_is_out_of_reach(zones, fields, reason):
    plan = planned([*full(zones), needing("b")], a_config(wide(**fields)))
    assert (added(plan), unplaced(plan)) == ({}, {"zonal": reason})


def test_a_pod_that_no_zone_would_help_is_told_its_real_lack():
    plan = planned([needing("b", cpu=5), *spread(1, cpu=5), needing("z", "far")], a_config(wide()))
    lacks = {"zonal": "InsufficientResource", "web-0": "InsufficientResource", "far": "NodeSelectorMismatch"}
    assert (added(plan), unplaced(plan)) == ({}, lacks)


def test_a_zone_that_is_backed_off_is_neither_bought_for_nor_predicted():
    memory = ControllerState(offering_backoffs=(Backoff("small//b", NOW + 60, "the cloud picked otherwise"),))
    plan = planned([*full("ac"), needing("b"), needing("c", "other")], a_config(wide()), memory=memory)
    assert (added(plan), unplaced(plan)) == ({"small": 1}, {"zonal": "OfferingUnavailable"})


@pytest.mark.parametrize("zone", "abc")
@pytest.mark.parametrize("remembered", [True, False])
def test_a_machine_in_flight_is_not_bought_again(zone, remembered):
    memory = ControllerState(orders=(Order("small", NOW - 5, zone=zone),) * remembered)
    plan = planned([needing(zone)], a_config(wide()), groups=[GroupStatus("small", 1)], memory=memory)
    assert (added(plan), placed(plan)) == ({}, {"zonal": "ordered-small-1"})


@pytest.mark.parametrize(("provider_id", "order_zone"), [("aws:///b/i-1", ""), ("other://1", "b")])
def test_nor_is_a_node_whose_zone_label_has_yet_to_come(provider_id, order_zone):
    node = member("new", zone=None, created=NOW - 5, ready=False, providerID=provider_id)
    memory = ControllerState(orders=(Order("small", NOW - 60, node="new", zone=order_zone),))
    assert placed(planned([node, needing("b")], a_config(wide()), memory=memory)) == {"zonal": "new"}


def test_machines_that_missed_stay_until_the_pod_is_served():
    missed = [member("a1", zone="a"), member("c1", zone="c")]
    for size in (2, 3):
        plan = planned([*missed, needing("b")], a_config(wide()), groups=[GroupStatus("small", size)])
        assert kept(plan) == {"a1": "AwaitingZone", "c1": "AwaitingZone"}
    plan = planned([*missed, member("b1", zone="b"), needing("b")], a_config(wide()))
    assert removed(plan) == {"a1": "Empty", "c1": "Empty"}


def test_a_balanced_reservation_gets_each_zone():
    plan = planned(full("aa"), a_config(wide(), reservations=[a_reservation(count=3, cpu=3, zoneBalance=True)]))
    assert (added(plan), plan.capacity_groups[0].missing_slots) == ({"small": 5}, 0)
    assert {node.reason for node in plan.new_nodes} == {"Reservation"}


def test_the_nodes_of_a_minimum_size_serve_zonal_pods():
    plan = planned([needing("c")], a_config(wide(minSize=3)))
    assert (added(plan), unplaced(plan)) == ({"small": 3}, {})


def test_a_machine_type_selector_buys_in_hope_and_only_once():
    config = a_config(a_group("mixed", ["small", "large"]))
    pod = a_pod("picky", cpu=6, nodeSelector={keys.INSTANCE_TYPE: "large"})
    plan = planned([pod], config)
    (node,) = plan.new_nodes
    assert (node.machine_type, node.price_per_hour, plan.notes.bought_for[node.name].offering.machine_type) == (
        None,
        None,
        "large",
    )
    memory = ControllerState(orders=(Order("mixed", NOW - 5, machine_type="large"),))
    assert added(planned([pod], config, groups=[GroupStatus("mixed", 1)], memory=memory)) == {}


def test_a_daemon_of_one_zone_takes_no_room_in_another():
    agent = a_daemon_set("agent", cpu=2, nodeSelector={keys.ZONE: "a"})
    assert unplaced(planned([agent, needing("a", "beside"), needing("b")], a_config(wide()))).keys() == {"beside"}


@pytest.mark.parametrize(("launch_by", "bought"), [((), 3), (("zone",), 1)])
def test_a_marked_node_is_replaced_in_its_zone_for_certain(launch_by, bought):
    marked = member("old", zone="b", labels={keys.REMOVABLE[0]: ""})
    objects = [*full("ac"), marked, *with_volume("b", node="old")]
    plan = planned(objects, a_config(wide()), groups=[GroupStatus("small", 3, launch_by=launch_by)])
    assert (added(plan), removed(plan)) == ({"small": bought}, {"old": "Removable"})
    assert [each.offering.zone for each in plan.notes.bought_for.values() if each.pattern] == ["b"]


def test_explain_says_what_the_cloud_must_do():
    state = state_of([*full("abbc"), needing("b")])
    pod = next(each for each in state.pods if each.name == "zonal")
    message = explain_pod(state, parse_config(a_config(wide())), NOW, pod).message
    assert "if the cloud launches a machine in b" in message
    assert "2 more are bought" in message


def test_a_plan_with_no_config_buys_as_the_real_group_must():
    labels = {"eks.amazonaws.com/nodegroup": "ng"}
    nodes = [a_node(f"n{n}", cpu=4, machine_type="m", zone=zone, labels=labels) for n, zone in enumerate("abbc")]
    found = infer(state_of([*nodes, *(a_pod(f"p{n}", cpu=4, node=f"n{n}") for n in range(4)), needing("b")]))
    assert added(make_plan(found.state, found.config, NOW)) == {"ng": 3}


@pytest.mark.parametrize("seed", range(25))
def test_however_ties_fall_the_pods_are_served_in_a_few_rounds(seed):
    dice = random.Random(seed)
    zones = dice.choices("abc", k=dice.randrange(5))
    pods = [needing(dice.choice("abc"), f"zonal-{n}", dice.choice([1, 3])) for n in range(dice.randrange(4))]
    pods += [*spread(dice.randrange(7)), *(a_pod(f"plain-{n}", cpu=2) for n in range(dice.randrange(3)))]
    objects, config, counts = [*full(zones), *pods], a_config(wide()), Counter(zones)
    for _ in range(5):
        plan = planned(objects, config)
        assert unplaced(plan) == {}
        if not plan.new_nodes:
            return
        orders = tuple(
            Order("small", NOW, each.pattern, zone=each.offering.zone) for each in plan.notes.bought_for.values()
        )
        status = GroupStatus("small", counts.total() + len(orders))
        assert added(planned(objects, config, groups=[status], memory=ControllerState(orders=orders))) == {}
        for _ in orders:
            zone = min(dice.sample("abc", 3), key=counts.__getitem__)
            counts[zone] += 1
            objects.append(member(f"new-{counts.total()}", zone=zone))
    pytest.fail("it is still buying")


def test_explain_does_not_make_a_pod_depend_on_a_zone_when_any_would_do():
    state = state_of([*full("abc"), *spread(1)])
    pod = next(each for each in state.pods if each.name == "web-0")
    assert "whichever zone" in explain_pod(state, parse_config(a_config(wide())), NOW, pod).message


def test_a_pod_that_is_too_large_for_some_types_buys_only_one_that_the_cloud_has_launched():
    config, big = a_config(a_group("mixed", ["small", "large"])), a_pod("big", cpu=6)
    assert "the smallest has 4" in planned([big], config).unplaced[0].message
    seen = [member("old", "large", group="mixed"), a_pod("full", cpu=16, node="old")]
    assert added(planned([*seen, big], config)) == {"mixed": 1}
