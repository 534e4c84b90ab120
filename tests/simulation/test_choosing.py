import pytest

from poolctl.model.offerings import OfferingKey
from tests.simulation.replays import a_config, a_replay, a_row

ZONES = ["a", "b", "c"]
TYPES = [
    {"name": f"f{number}.large", "allocatable": {"cpu": 4, "memory": "16Gi"}, "pricePerHour": 3.6 + number / 10}
    for number in range(12)
]
CONFIG = a_config({"name": "any", "choose": {"zones": ZONES}}, machines=TYPES)


def types_bought(replay):
    return [each.node.machine_type for each in replay.cloud.bought]


def test_pods_run_as_soon_with_the_cheapest_twenty_one_offerings_out_of_stock():
    replay = a_replay([a_row(cpu=3, count=4, duration=100)], CONFIG)
    replay.cloud.sold_out |= {OfferingKey(each["name"], zone, "on-demand") for each in TYPES[:7] for zone in ZONES}
    run = replay.run("test")
    assert (run.waits.max, types_bought(replay)) == (70, ["f7.large"] * 4)


def test_a_stand_in_gives_way_once_the_cheap_offering_is_back():
    dear = {**TYPES[1], "pricePerHour": 6}
    config = a_config({"name": "any", "choose": {"zones": ["a"]}}, machines=[TYPES[0], dear])
    replay = a_replay([a_row(cpu=3, duration=9000)], config)
    replay.cloud.sold_out.add(OfferingKey("f0.large", "a", "on-demand"))
    replay.clock.after(2000, replay.cloud.sold_out.clear)
    run = replay.run("test")
    assert (types_bought(replay), run.nodes.removed) == (["f1.large", "f0.large"], {"Replaced": 1, "Empty": 1})


def test_a_type_that_never_boots_is_passed_over():
    replay = a_replay([a_row(cpu=3, duration=100)], CONFIG)
    register = replay.cloud.register
    replay.cloud.register = lambda machine: machine.node.machine_type == "f0.large" or register(machine)
    assert (replay.run("test").pods.ran, types_bought(replay)) == (1, ["f0.large", "f1.large"])


def test_prepaid_machines_are_not_billed():
    rows = [a_row(cpu=3, count=2, duration=1000)]

    replay = a_replay(rows, CONFIG | {"prepaid": [{"family": "f9", "cpu": 4}]})
    assert replay.run("test").cost.total == pytest.approx(1.662)  # the other machine, for 1,662 s
    assert sorted(types_bought(replay)) == ["f0.large", "f9.large"]
