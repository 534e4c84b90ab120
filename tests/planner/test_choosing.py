from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.model.catalogue import Catalogue, ListedType, ListedZone, Shortage, type_labels
from poolctl.model.frozen import Labels
from poolctl.model.groups import Backoff, ControllerState, GroupStatus, Machine, Order, Pause
from poolctl.model.offerings import OfferingKey
from poolctl.model.resources import Resources
from poolctl.planner.cycle import Cycle
from poolctl.testing import a_claim, a_daemon_set, a_pod, a_spread, a_taint, a_term, a_volume
from tests.planner.catalogues import GPU, TYPES, ZONES, A, B, C, bought, choosing, chosen, replicas, requires
from tests.planner.plans import NOW, a_config, a_reservation, planned, removed, state_of, unplaced

FAMILY = keys.INSTANCE_PREFIX + "family"
BOTH = ["on-demand", "spot"]


@pytest.mark.parametrize(
    ("choose", "pod", "expected"),
    [
        pytest.param({}, {}, "c6i.xlarge", id="the-cheapest-but-no-arm"),
        pytest.param({}, {"memory": "20Gi"}, "r6i.xlarge", id="memory"),
        pytest.param({}, {"requests": {GPU: 1}}, "g5.xlarge", id="gpu"),
        pytest.param({"machineTypes": ["m*", "r*"]}, {}, "m6i.xlarge", id="globs"),
        pytest.param({"machineTypes": ["c*"]}, {}, "c6i.xlarge", id="a-wide-glob-asks-for-no-arm"),
        pytest.param({"machineTypes": ["c6i.*", "c7g.*"]}, {}, "c7g.xlarge", id="a-glob-of-only-arm-does"),
        pytest.param({"requirements": requires(keys.ARCH, "In", "amd64", "arm64")}, {}, "c7g.xlarge", id="arm-allowed"),
        pytest.param(
            {"requirements": requires(keys.ARCH, "Exists")},
            {"nodeSelector": {keys.ARCH: "amd64"}},
            "c6i.xlarge",
            id="pod-refuses-arm",
        ),
        pytest.param({}, {"nodeSelector": {keys.ARCH: "arm64"}}, None, id="a-pod-cannot-ask-for-arm"),
        pytest.param(
            {"requirements": requires(keys.INSTANCE_PREFIX + "cpu", "Gt", "4")}, {}, "c6i.4xlarge", id="cores"
        ),
        pytest.param({"requirements": requires(FAMILY, "NotIn", "c6i")}, {}, "c5.xlarge", id="not-in"),
        pytest.param({}, {"nodeSelector": {keys.INSTANCE_TYPE: "c5.xlarge"}}, "c5.xlarge", id="an-outclassed-type"),
        pytest.param({}, {"nodeSelector": {keys.INSTANCE_TYPES[1]: "c5.xlarge"}}, "c5.xlarge", id="by-its-old-key"),
        pytest.param({}, {"nodeSelector": {FAMILY: "r6i"}}, "r6i.xlarge", id="a-family"),
        pytest.param({}, {"nodeSelector": {keys.CAPACITY_TYPE: "spot"}}, None, id="no-spot-by-default"),
        pytest.param({}, {"cpu": 17}, None, id="too-large"),
        pytest.param({"machineTypes": ["z*"]}, {}, None, id="nothing-matches"),
    ],
)
def test_a_pod_gets_the_cheapest_type_that_suits_it(choose, pod, expected):
    plan = planned(replicas(1, **pod), choosing(**choose))
    assert bought(plan) == ({expected: 1} if expected else {})
    assert len(plan.unplaced) == (not expected)
    for node in plan.new_nodes:
        assert plan.notes.bought_for[node.name].offering == (expected, node.zone, "on-demand")
        assert node.price_per_hour == TYPES[expected][2] == plan.cost.added_lower_bound_per_hour


def test_pods_select_zones_and_capacity_types():
    pods = [
        *replicas(1, "safe", nodeSelector={keys.ZONE: C, keys.CAPACITY_TYPE: "on-demand"}),
        *replicas(1, "cheap", nodeSelector={keys.ZONE: B, keys.CAPACITY_TYPE: "spot"}),
    ]
    plan = planned(pods, choosing(capacityTypes=BOTH))
    assert {(each.zone, each.capacity_type) for each in plan.new_nodes} == {(C, "on-demand"), (B, "spot")}


@pytest.mark.parametrize(
    ("key", "field", "expected"),
    [(keys.ZONE, "zone", dict.fromkeys(ZONES, 2)), (keys.CAPACITY_TYPE, "capacity_type", dict.fromkeys(BOTH, 3))],
)
def test_pods_spread(key, field, expected):
    config = choosing(capacityTypes=BOTH, machineTypes=["*.xlarge"])
    assert bought(planned(replicas(6, spread=[a_spread({"app": "web"}, key)]), config), field) == expected


def test_requirements_may_give_the_zone_and_the_capacity_type():
    config = choosing(requirements=[*requires(keys.ZONE, "In", B), *requires(keys.CAPACITY_TYPE, "In", "spot")])
    del config["pools"][0]["nodeGroups"][0]["choose"]["zones"]
    assert [each.machine for each in planned(replicas(1), config).new_nodes] == [f"spot c6i.xlarge in {B}"]


def test_a_daemon_counts_only_on_the_types_that_it_selects():
    agent = a_daemon_set(cpu=2, nodeSelector={FAMILY: "c6i"})
    assert bought(planned([agent, *replicas(1)], choosing())) == {"c5.xlarge": 1}


def test_live_nodes_correct_their_own_type_and_no_other():
    objects = [chosen("n", "c6i.xlarge", cpu="2900m"), *replicas(1)]
    assert bought(planned(objects, choosing(settings={"scaleDown": "never"}))) == {"c5.xlarge": 1}


def test_a_live_node_lends_no_device_capacity_type_or_zone_to_the_next():
    labels = {"eks.amazonaws.com/capacityType": "SPOT", "nvidia.com/gpu.present": "true", FAMILY: "g5"}
    node = chosen("n", "g5.xlarge", A, "spot", labels, allocatable={GPU: 1, "ephemeral-storage": "50Gi"})
    cycle = Cycle(state_of([node]), parse_config(choosing(capacityTypes=BOTH)), NOW)
    group = cycle.planning.groups["any"]
    other, same = (group.choice(OfferingKey(name, B, "on-demand")).template for name in ("m6i.xlarge", "g5.xlarge"))
    assert (other.allocatable[GPU], other.allocatable["ephemeral-storage"]) == (0, 50 * 2**30)
    assert ("nvidia.com/gpu.present" in other.labels, other.labels[FAMILY]) == (False, "m6i")
    assert same.labels["nvidia.com/gpu.present"] == "true"
    for each in (other, same):
        assert (each.zone, each.labels["eks.amazonaws.com/capacityType"]) == (B, "ON_DEMAND")


def test_the_taint_of_gpu_nodes_is_expected_only_on_their_type():
    nodes = [chosen(name, "g5.xlarge", allocatable={GPU: 1}, taints=[a_taint(GPU)]) for name in "ab"]
    plan = planned(
        [*nodes, *replicas(1), *replicas(1, "gpu", requests={GPU: 1})], choosing(settings={"scaleDown": "never"})
    )
    assert (bought(plan), unplaced(plan)) == ({"c6i.xlarge": 1}, {"gpu-0": "UntoleratedTaint"})


def test_a_volume_decides_the_zone_and_attach_limits_the_type():
    config = choosing()
    for each in config["machineTypes"]:
        each["volumeLimits"] = {"disks": 2 if each["name"] == "m6i.xlarge" else 1}
    storage = [each for name in "ab" for each in (a_claim(name, volume=name), a_volume(name, driver="disks", zone=C))]
    plan = planned([*storage, *replicas(1, claims=["a", "b"])], config)
    assert [each.machine for each in plan.new_nodes] == [f"on-demand m6i.xlarge in {C}"]


def test_with_no_zone_named_it_takes_the_clusters_or_none():
    config = choosing(settings={"scaleDown": "never"})
    config["pools"][0]["nodeGroups"][0]["choose"] = {}
    assert [each.machine for each in planned(replicas(1), config).new_nodes] == ["on-demand c6i.xlarge"]
    assert bought(planned([chosen("n", "c6i.large", B), *replicas(1)], config), "zone") == {B: 1}


def test_it_competes_with_other_groups_by_priority_and_then_by_price():
    fixed = {"name": "fixed", "machineType": "m6i.xlarge", "zone": A}
    assert bought(planned(replicas(1), choosing(fixed)), "node_group") == {"any": 1}
    assert bought(planned(replicas(2), choosing(fixed | {"priority": 1, "maxSize": 1})), "node_group") == {
        "any": 1,
        "fixed": 1,
    }


def test_a_gpu_is_awaited_only_on_a_type_that_has_one():
    old = chosen("old", "g5.xlarge", allocatable={GPU: 1})
    young = [chosen(name, name, created=NOW - 30) for name in ("g5.xlarge", "c6i.xlarge")]
    snapshot = Cycle(state_of([old, *young]), parse_config(choosing()), NOW).planning.snapshot
    states = {node.name: snapshot.state_of(node).name for node in snapshot}
    assert states == {"old": "ACTIVE", "g5.xlarge": "BOOTSTRAPPING", "c6i.xlarge": "ACTIVE"}


def a_catalogue(*names, zones=(A,), complete=True):
    listed = (
        ListedType(name, Resources(cpu=4000, memory=2**33, pods=30), type_labels(name, arch), zones)
        for name, arch in names
    )
    return Catalogue(tuple(listed), (ListedZone(A, Labels({"topology.k8s.aws/zone-id": "use1-az4"})),), complete)


@pytest.mark.parametrize(
    ("catalogue", "expected"),
    [
        pytest.param(a_catalogue(("c5.xlarge", "amd64")), "c5.xlarge", id="complete"),
        pytest.param(a_catalogue(("c5.xlarge", "amd64"), complete=False), "c6i.xlarge", id="joins-the-config"),
        pytest.param(a_catalogue(("c7g.xlarge", "arm64")), "c7g.xlarge", id="an-arm-image"),
        pytest.param(a_catalogue(("c9.xlarge", "amd64"), ("m6i.xlarge", "amd64")), "m6i.xlarge", id="priced-first"),
    ],
)
def test_the_provider_lists_types(catalogue, expected):
    pods = replicas(1, nodeSelector={"topology.k8s.aws/zone-id": "use1-az4"})
    plan = planned(pods, choosing(), groups=[GroupStatus("any", catalogue=catalogue)])
    assert [each.machine for each in plan.new_nodes] == [f"on-demand {expected} in {A}"]


def test_a_type_with_no_price_is_bought_when_no_other_will_do():
    config = choosing(types={**TYPES, "x2.xlarge": (4, 128, None)})
    assert bought(planned(replicas(1, memory="100Gi"), config)) == {"x2.xlarge": 1}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"memory": ControllerState(offering_backoffs=(Backoff(f"any/c6i.xlarge/{A}/on-demand", NOW + 9),))},
            "c5.xlarge",
        ),
        ({"memory": ControllerState(offering_backoffs=(Backoff(f"any/c6i.xlarge/{A}/on-demand", NOW),))}, "c6i.xlarge"),
        (
            {"groups": [GroupStatus("any", shortages=(Shortage("quota", "quota", families=("c5", "c6i")),))]},
            "m6i.xlarge",
        ),
        ({"groups": [GroupStatus("any", shortages=(Shortage("the subnet is full", "subnet", zone=A),))]}, None),
        ({"memory": ControllerState(pauses=(Pause("zone", A),))}, None),
    ],
)
def test_what_cannot_be_had_is_passed_over(fields, expected):
    plan = planned(
        [*replicas(1, nodeSelector={keys.ZONE: A}), *replicas(1, "b", nodeSelector={keys.ZONE: B})],
        choosing(),
        **fields,
    )
    assert [each.machine_type for each in plan.new_nodes if each.zone == A] == [expected] * bool(expected)
    assert bought(plan, "zone")[B] == 1
    assert unplaced(plan) == ({} if expected else {"web-0": "OfferingUnavailable"})


@pytest.mark.parametrize(
    "fields",
    [
        {
            "groups": [GroupStatus("any", 1)],
            "memory": ControllerState(orders=(Order("any", NOW, {}, "", False, "r6i.xlarge", B, "on-demand", True),)),
        },
        {"groups": [GroupStatus("any", 1, (Machine("i-1", "creating", NOW, "r6i.xlarge", B, "on-demand"),))]},
    ],
    ids=["by-its-order", "by-its-provider"],
)
def test_a_machine_on_its_way_is_planned_as_what_it_is(fields):
    plan = planned(replicas(1, memory="20Gi", nodeSelector={keys.ZONE: B}), choosing(), **fields)
    assert (bought(plan), unplaced(plan), plan.cost.current_per_hour) == ({}, {}, 0.25)


def test_max_size_leads_to_larger_machines():
    plan = planned(replicas(5, cpu=4), choosing(group={"maxSize": 2}))
    assert (bought(plan), unplaced(plan)) == ({"c6i.4xlarge": 1, "c6i.xlarge": 1}, {})


@pytest.mark.parametrize("limits", [{"costPerHour": 0.55}, {"resources": {"cpu": 13}}, {"nodes": 1}])
def test_limits_count_each_machine_as_what_it_is(limits):
    objects = [chosen("n", "m6i.xlarge"), a_pod("there", cpu=4, node="n"), *replicas(6, cpu=4)]
    plan = planned(objects, choosing(settings={"limits": limits}))
    assert bought(plan) == ({} if "nodes" in limits else {"c6i.xlarge": 2})
    assert set(unplaced(plan).values()) == {"LimitReached"}


def test_a_minimum_is_met_across_zones_with_the_cheapest_machine_that_its_daemons_fit():
    config = choosing(group={"minSize": 3})
    assert bought(planned([], config)) == {"c6i.large": 3}
    plan = planned([a_daemon_set(cpu=2, memory="1Gi")], config)
    assert (bought(plan), bought(plan, "zone")) == ({"c6i.xlarge": 3}, dict.fromkeys(ZONES, 1))


def test_the_machines_of_a_minimum_are_chosen_for_the_pods_that_wait():
    assert bought(planned(replicas(1), choosing(group={"minSize": 1}))) == {"c6i.xlarge": 1}


def test_a_scale_up_step_buys_more_of_the_same():
    assert bought(planned(replicas(1, memory="20Gi"), choosing(pool={"minimumScaleUpStep": 2}))) == {"r6i.xlarge": 2}


def test_reservations_and_headroom_choose_too():
    pool = {"reservations": [a_reservation(count=3, cpu=4, zoneBalance=True)]}
    plan = planned([], choosing(pool=pool))
    assert (bought(plan), bought(plan, "zone")) == ({"c6i.xlarge": 3}, dict.fromkeys(ZONES, 1))
    plan = planned([], choosing(pool={"headroom": {"resources": {"cpu": 1, "memory": "30Gi"}, "min": 1}}))
    assert (bought(plan), bought(plan, "reason")) == ({"r6i.xlarge": 1}, {"Headroom": 1})


def test_a_node_gives_way_to_several_cheaper_ones():
    objects = [
        chosen("big", "m6i.4xlarge"),
        *replicas(1, node="big"),
        *replicas(1, "cache", memory="31500Mi", node="big"),
    ]
    plan = planned(objects, choosing())
    assert (removed(plan), bought(plan)) == ({"big": "Replaced"}, {"c6i.xlarge": 1, "r6i.xlarge": 1})
    for node in plan.notes.bought_for.values():
        assert {each.machine_type for each in node.fallbacks} == {node.offering.machine_type}


def test_fallbacks_hold_the_same_pods_and_keep_their_rules():
    pods = replicas(3, memory="10Gi", spread=[a_spread({"app": "web"})])
    for node in planned(pods, choosing()).notes.bought_for.values():
        assert node.fallbacks == (OfferingKey("r6i.xlarge", node.offering.zone, "on-demand"),)
    [node] = planned(replicas(1, memory="10Gi"), choosing(capacityTypes=BOTH)).notes.bought_for.values()
    assert {each.zone for each in node.fallbacks} == set(ZONES)
    assert [each.capacity_type for each in node.fallbacks] == ["spot"] * 5 + ["on-demand"] * 6
    [node] = planned(replicas(1), choosing(settings={"limits": {"costPerHour": 0.19}})).notes.bought_for.values()
    assert {each.machine_type for each in node.fallbacks} == {"c6i.xlarge", "c5.xlarge"}


def a_random_catalogue(random, size):
    shapes = ((random.choice((2, 4, 8, 16, 32)), random.choice((2, 4, 8))) for _ in range(size))
    return {
        f"t{number % 5}.s{number}": (
            cpu,
            cpu * ratio,
            round(cpu * (0.03 + 0.004 * ratio) * random.uniform(0.8, 1.3), 4),
        )
        for number, (cpu, ratio) in enumerate(shapes)
    }


@pytest.mark.parametrize("seed", range(25))
def test_choosing_costs_what_a_group_for_every_offering_would(seed):
    random = Random(seed)
    types, objects = a_random_catalogue(random, 14), []
    for name in "abc":
        rule = random.choice(({}, {}, {"nodeSelector": {keys.ZONE: B}}, {"apart": [a_term({"app": name})]}))
        rule = random.choice((rule, rule, {"nodeSelector": {keys.INSTANCE_TYPE: random.choice(list(types))}}))
        objects += replicas(
            random.randint(1, 3), name, cpu=random.randint(1, 6), memory=f"{random.randint(1, 20)}Gi", **rule
        )
    objects.append(a_daemon_set(cpu="500m", nodeSelector={keys.INSTANCE_TYPE: random.choice(list(types))}))
    config = choosing(types=types, zones=[A, B])
    groups = [{"name": f"{name}-{zone}", "machineType": name, "zone": zone} for name in types for zone in (A, B)]
    ours, theirs = planned(objects, config), planned(objects, config | {"pools": a_config(*groups)["pools"]})
    assert unplaced(ours).keys() == unplaced(theirs).keys()
    assert ours.cost.added_per_hour == theirs.cost.added_per_hour
    assert ours.cost.added_lower_bound_per_hour == pytest.approx(theirs.cost.added_lower_bound_per_hour)


def test_a_surge_on_many_types_stays_near_a_bound_that_holds_for_all_of_them():
    random = Random(1)
    types = {
        f"t{n}.x": (
            cpu := random.randint(4, 64),
            gib := random.randint(cpu, 8 * cpu),
            0.03 * cpu + 0.004 * gib + random.random() / 50,
        )
        for n in range(300)
    }
    pods = [pod for n in range(12) for pod in replicas(25, f"s{n}", cpu=1 + n % 4, memory=f"{2 + n}Gi")]
    plan = planned(pods, choosing(types=types, group={"steered": True}))
    by_rates = sum(25 * (0.03 * (1 + n % 4) + 0.004 * (2 + n)) for n in range(12))
    assert not plan.unplaced
    assert by_rates <= plan.cost.added_lower_bound_per_hour <= plan.cost.added_per_hour <= 1.03 * by_rates
