"""The quick answers to whether idle slots fit, against the full search."""

from random import Random

from poolctl.config.load import parse_config
from poolctl.planner.reservations.slots import Slots
from poolctl.planner.state.planning_state import PlanningState
from poolctl.testing import a_pod
from tests.planner.plans import NOW, a_config, a_group, a_reservation, member, planned, state_of

ZONES = "abc"
GROUPS = [a_group(zone, "small", zone) for zone in ZONES]


def test_the_sum_refuses_only_slots_that_no_packing_holds():
    answers = set()
    for seed in range(40):
        rng = Random(seed)
        nodes = [member(f"n{n}", zone=ZONES[n % 3], group=ZONES[n % 3]) for n in range(6)]
        pods = [a_pod(f"p{n}", cpu=rng.choice([0.1, 0.5, 1.3, 2]), node=f"n{n}") for n in range(6)]
        wanted = [
            a_reservation(f"g{n}", rng.randint(2, 6), rng.choice([0.5, 1, 1.5, 2]), zoneBalance=rng.random() < 0.5)
            for n in range(3)
        ]
        planning = PlanningState(state_of([*nodes, *pods]), parse_config(a_config(*GROUPS, reservations=wanted)), NOW)
        slots, room = Slots(planning), planning.cluster.open_rows()
        slots.charge(())
        refused = slots.cannot_fit({each: len(each.pods) for each in slots.required}, room)
        slots.place(room)
        answers.add((refused, not any(each.missing for each in slots.required)))
    assert (True, True) not in answers
    assert {(True, False), (False, True)} <= answers


def test_slots_are_placed_where_resources_are_not_checked():
    wanted = [a_reservation(name, 3, 1, zoneBalance=True) for name in ("one", "two")]
    config = a_config(*GROUPS, reservations=wanted, settings={"predicates": {"disable": ["PodFitsResources"]}})
    plan = planned([member("n", group="a")], config)
    assert {each.node_group for each in plan.new_nodes} == {"b", "c"}
