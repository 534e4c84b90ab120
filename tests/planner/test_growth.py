import pytest

from poolctl.model import keys
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Machine, MachineTemplate, Order, Pause
from poolctl.testing import (
    a_claim,
    a_daemon_set,
    a_node,
    a_pod,
    a_spread,
    a_taint,
    a_term,
    a_volume,
    queued_pods,
    with_pools,
)
from tests.planner.plans import MINUTE, NOW, a_config, a_group, added, member, placed, planned, unplaced

BOTH = a_group("small"), a_group("large")
ZONAL = [a_group(f"small-{zone}", "small", zone) for zone in "abc"]
WEB = {"app": "web"}


@pytest.mark.parametrize(
    ("objects", "config", "expected"),
    [
        pytest.param([a_pod(cpu=1)], a_config(*BOTH), {"small": 1}, id="the-cheapest-that-fits"),
        pytest.param([a_pod(cpu=5)], a_config(*BOTH), {"large": 1}, id="a-larger-one-if-it-must"),
        pytest.param(queued_pods(18, cpu=1), a_config(*BOTH), {"large": 1, "small": 1}, id="a-mix-of-groups"),
        pytest.param([member("n"), a_pod(cpu=4)], a_config(), {}, id="existing-room-first"),
        pytest.param([a_node("outsider"), a_pod(cpu=4)], a_config(), {}, id="a-node-outside-every-group-is-room"),
        pytest.param([a_daemon_set(cpu=1), *queued_pods(4, cpu=1)], a_config(), {"small": 2}, id="daemons-take-room"),
        pytest.param(queued_pods(31), a_config(), {"small": 2}, id="pod-count"),
        pytest.param([a_pod(cpu=1, deleting=True)], a_config(), {}, id="a-deleted-pod-does-not-wait"),
        pytest.param(
            [a_pod(cpu=1)],
            a_config(a_group("small"), a_group("large", priority=1)),
            {"large": 1},
            id="priority-beats-price",
        ),
        pytest.param(
            queued_pods(5, cpu=4),
            a_config(a_group("small"), a_group("large", priority=1, maxSize=1)),
            {"large": 1, "small": 1},
            id="then-the-next-priority",
        ),
        pytest.param(
            [a_pod(cpu=1)],
            a_config(a_group("small"), a_group("large", pricePerHour=0.1)),
            {"large": 1},
            id="a-groups-own-price",
        ),
        pytest.param(
            [a_pod(cpu=1)],
            a_config(a_group("a-spot", "small", capacityType="spot"), a_group("small")),
            {"small": 1},
            id="on-demand-before-spot-at-one-price",
        ),
        pytest.param([], a_config(a_group("small", minSize=2)), {"small": 2}, id="group-minimum"),
        pytest.param([], a_config(*BOTH, minSize=2), {"small": 2}, id="pool-minimum-at-least-cost"),
        pytest.param([a_pod(cpu=5)], a_config(*BOTH, minSize=1), {"large": 1}, id="pods-count-towards-the-minimum"),
        pytest.param([a_pod(cpu=1)], a_config(minimumScaleUpStep=3), {"small": 3}, id="scale-up-step"),
        pytest.param([], a_config(minimumScaleUpStep=3), {}, id="no-step-without-need"),
        pytest.param(
            [member("n", group="small-a"), a_pod("full", cpu=4, node="n"), *queued_pods(2, cpu=4)],
            a_config(*ZONAL),
            {"small-b": 1, "small-c": 1},
            id="equal-prices-go-to-the-emptiest-zone",
        ),
        pytest.param(
            queued_pods(2, cpu=4),
            a_config(a_group("small"), a_group("dear", "small", "b", pricePerHour=1), zoneBalance=True),
            {"small": 1, "dear": 1},
            id="zone-balance-even-where-it-costs-more",
        ),
        pytest.param(queued_pods(3, labels=WEB, apart=[a_term(WEB)]), a_config(*BOTH), {"small": 3}, id="apart"),
        pytest.param(
            queued_pods(3, labels=WEB, spread=[a_spread(WEB, minDomains=3)]),
            a_config(*ZONAL),
            {"small-a": 1, "small-b": 1, "small-c": 1},
            id="spread-from-zero",
        ),
        pytest.param(
            queued_pods(3, cpu=3, labels=WEB, near=[a_term(WEB)]), a_config(*BOTH), {"large": 1}, id="one-host"
        ),
        pytest.param(
            [*queued_pods(3, "other", cpu=1), *queued_pods(3, cpu=1, labels=WEB, near=[a_term(WEB)])],
            a_config(),
            {"small": 2},
            id="one-host-that-others-do-not-fill",
        ),
        pytest.param(
            [*queued_pods(2, "web", cpu="500m", labels=WEB), *queued_pods(2, cpu=3, near=[a_term(WEB)])],
            a_config(),
            {"small": 2},
            id="a-mate-for-each-host",
        ),
        pytest.param(
            [a_pod(claims=["data"]), a_claim("data", volume="v"), a_volume("v", zone="c", claim="default/data")],
            a_config(*ZONAL),
            {"small-c": 1},
            id="the-zone-of-its-volume",
        ),
    ],
)
def test_buys(objects, config, expected):
    plan = planned(objects, config)
    assert (added(plan), unplaced(plan)) == (expected, {})


@pytest.mark.parametrize(
    ("pod", "config", "reason", "says"),
    [
        (a_pod(cpu=96), a_config(*BOTH), "InsufficientResource", "needs 96 cpu; the largest machine has 16"),
        (a_pod(requests={"nvidia.com/gpu": 1}), a_config(), "InsufficientResource", "no machine type offers any"),
        (a_pod(), a_config(taints=[a_taint("team")]), "UntoleratedTaint", "team"),
        (a_pod(), a_config(a_group("small", maxSize=0)), "MaxSize", "node group small is at its maxSize of 0"),
        (a_pod(), a_config(maxSize=0), "MaxSize", "pool main"),
        (a_pod(), a_config(settings={"limits": {"costPerHour": 0.1}}), "LimitReached", "costPerHour of 0.1"),
        (a_pod(), a_config(settings={"limits": {"resources": {"cpu": 3}}}), "LimitReached", "resources[cpu] of 3"),
        (a_pod(), a_config(autoScalingEnabled=False), "ScalingDisabled", "autoScalingEnabled"),
        (a_pod(created=NOW - 9), a_config(), "Young", "10s"),
        (a_pod(created=NOW - 60, annotations={keys.POD_SCALE_UP_DELAY: "5m"}), a_config(), "Young", "5m"),
        (a_pod(priority=-11), a_config(), "Trough", "borrow"),
        (with_pools(a_pod(), "mian"), a_config(), "UnknownPool", "main"),
    ],
)
def test_says_why_a_pod_stays_unplaced(pod, config, reason, says):
    plan = planned([pod], config)
    (found,) = plan.unplaced
    assert (added(plan), found.reason) == ({}, reason)
    assert says in found.message


def test_a_pod_is_old_at_the_threshold():
    assert added(planned([a_pod(created=NOW - 10)])) == {"small": 1}


def test_when_not_all_fit_the_higher_priority_is_served():
    pods = [a_pod("a-low", cpu=3), a_pod("b-high", cpu=3, priority=10)]
    assert unplaced(planned(pods, a_config(maxSize=1))) == {"a-low": "MaxSize"}


def test_a_spread_counts_the_zones_that_other_pods_bring():
    pods = [*queued_pods(2, "web", cpu=1, labels=WEB, spread=[a_spread(WEB)]), a_pod(nodeSelector={keys.ZONE: "b"})]
    plan = planned(pods, a_config(a_group("small", minSize=1), ZONAL[1]))
    assert {placed(plan)["web-0"], placed(plan)["web-1"]} == {"new-small-1", "new-small-b-1"}


def test_a_group_whose_cloud_picks_is_not_bought_in_the_hope_of_a_large_machine():
    config = a_config({"name": "any", "machineType": ["small", "large"], "zone": ["a", "b"]})
    pods = [a_pod("fits", cpu=4), a_pod("big", cpu=5), a_pod("zonal", nodeSelector={keys.ZONE: "a"})]
    plan = planned(pods, config)
    assert (added(plan), unplaced(plan).keys(), plan.cost.added_per_hour) == ({"any": 1}, {"big"}, 0.7)


def test_what_the_config_leaves_unsaid_is_learnt_from_the_groups_nodes():
    node = member("n", labels={"disk": "ssd"}, allocatable={"example.com/fpga": 1}, taints=[a_taint("team")])
    wants = {"nodeSelector": {"disk": "ssd"}, "requests": {"example.com/fpga": 1}}
    plan = planned([node, *queued_pods(2, tolerates=["team"], **wants), a_pod("intolerant")])
    assert (added(plan), unplaced(plan)) == ({"small": 1}, {"intolerant": "UntoleratedTaint"})


def test_or_from_its_provider():
    config = a_config({"name": "bare"})
    told = GroupStatus("bare", template=MachineTemplate({"cpu": 2000, "memory": 2**30}))
    assert added(planned(queued_pods(3, cpu=1), config, groups=[told])) == {"bare": 2}
    assert unplaced(planned([a_pod(cpu=1)], config)) == {"pod": "UnknownMachine"}


def test_an_unknown_price_is_null_with_an_estimate_beside_it():
    cost = planned(
        [member("n", group="bare", machine_type="x"), *queued_pods(2, cpu=4)], a_config({"name": "bare"})
    ).cost
    assert {cost.current_per_hour, cost.target_per_hour, cost.added_per_hour, cost.added_lower_bound_per_hour} == {None}
    assert cost.estimated
    assert cost.estimated_target_per_hour == pytest.approx(2 * (4 * 0.0376 + 16 * 0.00376))


@pytest.mark.parametrize(("age", "expected"), [(14, {}), (16, {"small": 1})])
def test_a_booting_node_is_room_until_the_provision_timeout(age, expected):
    node = member("n", created=NOW - age * MINUTE, ready=False)
    assert added(planned([node, a_pod(cpu=1)])) == expected


@pytest.mark.parametrize(("age", "expected"), [(14, {}), (16, {"small": 1})])
def test_so_is_an_order(age, expected):
    memory = ControllerState(orders=(Order("small", NOW - age * MINUTE),))
    assert added(planned([a_pod(cpu=1)], groups=[GroupStatus("small", 1)], memory=memory)) == expected


@pytest.mark.parametrize("remembered", [True, False])
@pytest.mark.parametrize("steered", [True, False])
def test_pods_that_were_bought_for_are_not_bought_for_again(remembered, steered):
    sizes = [(700, 5000), (1300, 1500), (2300, 9000), (3100, 4000), (5200, 30000), (450, 600), (6100, 7000)]
    pods = [
        pod
        for n, (cpu, memory) in enumerate(sizes)
        for pod in queued_pods(23 + n, f"svc-{n}", cpu=f"{cpu}m", memory=f"{memory}Mi")
    ]
    config = a_config(*(a_group(name, steered=steered) for name in ("small", "large", "lean")))
    first = planned(pods, config)
    orders = tuple(
        Order(each.node_group, NOW, first.notes.bought_for[each.name].pattern) for each in first.new_nodes if remembered
    )
    statuses = [GroupStatus(each.name, each.target) for each in first.node_groups]
    again = planned(pods, config, groups=statuses, memory=ControllerState(orders=orders))
    assert (added(again), unplaced(again)) == ({}, {})


@pytest.mark.parametrize(
    "trouble",
    [
        pytest.param({"groups": [GroupStatus("small", error="access denied")]}, id="error"),
        pytest.param({"groups": [GroupStatus("small", 1, (), out_of_stock="none left")]}, id="out-of-stock"),
        pytest.param({"groups": [GroupStatus("small", max_size=0)]}, id="the-providers-maximum"),
        pytest.param({"memory": ControllerState(group_backoffs=(Backoff("small", NOW + 1),))}, id="backed-off"),
        pytest.param({"memory": ControllerState(pauses=(Pause("group", "small"),))}, id="paused"),
    ],
)
def test_another_group_is_tried(trouble):
    assert added(planned([a_pod(cpu=1)], a_config(*BOTH), **trouble)) == {"large": 1}


def test_pausing_removals_lets_it_grow():
    assert added(planned([a_pod(cpu=1)], memory=ControllerState(pauses=(Pause(only_removals=True),)))) == {"small": 1}


def test_a_class_that_keeps_waiting_is_backed_off():
    (fingerprint,) = planned([a_pod(cpu=1)]).notes.fingerprints.values()
    plan = planned(
        [a_pod(cpu=1)], memory=ControllerState(class_backoffs=(Backoff(fingerprint, NOW + 60, "it kept waiting"),))
    )
    assert (added(plan), unplaced(plan), plan.notes.valid_until) == ({}, {"pod": "PodBackoff"}, NOW + 60)


def test_where_a_provider_lists_machines_the_provider_id_decides():
    node = member("n", providerID="sim://1")
    groups = [GroupStatus("small", 0, ()), GroupStatus("large", 1, (Machine("sim://1"),))]
    plan = planned([node], a_config(*BOTH), groups=groups)
    assert [(each.name, each.node_group) for each in plan.remove_nodes] == [("n", "large")]
