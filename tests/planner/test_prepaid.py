import pytest

from poolctl.config.load import parse_config
from poolctl.cost.analysis import cost_of
from poolctl.model.errors import PoolctlError
from poolctl.model.groups import GroupStatus, Machine
from tests.planner.catalogues import A, B, bought, choosing, chosen, replicas, spot_prices
from tests.planner.plans import LONG_AGO, NOW, a_config, a_group, added, member, planned, removed, state_of

R6I = {"prepaid": [{"family": "r6i", "cpu": 8}]}


def machines(plan):
    return sorted((each.machine_type, each.prepaid, each.price_per_hour) for each in plan.new_nodes)


@pytest.mark.parametrize(
    "entry",
    [{"family": "r6i", "cpu": 8}, {"family": "r6i", "cpu": 11}, {"family": "r6i", "perHour": 0.5}],
)
def test_a_family_is_filled_first_up_to_its_amount(entry):
    plan = planned(replicas(3), choosing(top={"prepaid": [entry]}))
    assert machines(plan) == [("c6i.xlarge", False, 0.17), *[("r6i.xlarge", True, 0.0)] * 2]
    assert plan.cost.added_per_hour == plan.cost.added_lower_bound_per_hour == 0.17


def test_it_comes_before_spot_and_keeps_to_its_zone():
    config = choosing(capacityTypes=["on-demand", "spot"], top={"prepaid": [{"family": "r6i", "zone": B, "cpu": 4}]})
    plan = planned(replicas(2), config, prices=spot_prices())
    assert sorted(each.machine for each in plan.new_nodes) == [f"prepaid r6i.xlarge in {B}", f"spot c6i.xlarge in {A}"]


def test_a_prepaid_group_comes_before_one_of_higher_priority():
    config = a_config(a_group("small", priority=5), a_group("large")) | {
        "prepaid": [{"nodeGroup": "large", "nodes": 1}]
    }
    plan = planned(replicas(5, cpu=4), config)
    assert (added(plan), plan.cost.added_per_hour) == ({"large": 1, "small": 1}, 0.2)


def test_running_and_ordered_machines_use_it_up():
    status = GroupStatus("any", 2, (Machine("i-0"), Machine("i-1", "creating", NOW, "r6i.xlarge", A, "on-demand")))
    plan = planned([chosen("n", "r6i.xlarge", providerID="i-0"), *replicas(3)], choosing(top=R6I), groups=[status])
    assert machines(plan) == [("c6i.xlarge", False, 0.17)]
    assert (plan.cost.current_per_hour, plan.cost.prepaid[0].used) == (0, 8)


def test_it_is_emptied_last_even_when_it_is_empty_already():
    config = a_config(a_group("small"), a_group("large"))
    objects = [member("paid", "large"), member("other"), *replicas(1, node="other")]
    assert removed(planned(objects, config)) == {"paid": "Empty"}
    assert removed(planned(objects, config | {"prepaid": [{"nodeGroup": "large", "nodes": 1}]})) == {
        "other": "Underused"
    }


def test_a_node_gives_way_to_a_prepaid_one_and_never_the_reverse():
    plan = planned([chosen("n", "c6i.xlarge"), *replicas(1, node="n")], choosing(top=R6I))
    assert (removed(plan), machines(plan)) == ({"n": "Replaced"}, [("r6i.xlarge", True, 0.0)])
    assert removed(planned([chosen("n", "r6i.xlarge"), *replicas(1, node="n", cpu=1)], choosing(top=R6I))) == {}


def test_a_minimum_is_met_with_it():
    assert bought(planned([], choosing(group={"minSize": 3}, top=R6I))) == {"r6i.xlarge": 2, "c6i.large": 1}


def test_it_is_bought_at_the_cost_limit():
    plan = planned(replicas(3), choosing(settings={"limits": {"costPerHour": 0.01}}, top=R6I))
    assert (bought(plan), len(plan.unplaced)) == ({"r6i.xlarge": 2}, 1)


def test_the_bill_leaves_out_the_oldest_machines_and_says_so():
    nodes = [chosen(f"n{age}", "r6i.xlarge", created=LONG_AGO - age) for age in range(3)]
    pods = [pod for age in range(3) for pod in replicas(1, f"p{age}", node=f"n{age}", memory="30Gi")]
    cost = cost_of(state_of([*nodes, *pods]), parse_config(choosing(top=R6I)), NOW)
    assert (cost.total_per_hour, cost.settled_per_hour) == (0.25, 0.25)
    assert {each.name for each in cost.shares if each.per_hour} <= {"default"}
    assert {each.source: each.nodes for each in cost.prices} == {"config": 1, "prepaid": 2}
    assert "The bill leaves out what is prepaid r6i: 8 of 8 cpu in use now, worth $0.50/h." in cost.notes


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"cpu": 4}, "needs a nodeGroup or a family"),
        ({"family": "m6i"}, "exactly one of"),
        ({"family": "m6i", "cpu": 4, "perHour": 1}, "exactly one of"),
        ({"family": "m6i", "nodes": 4}, "differ in size"),
        ({"family": "m6i.large", "cpu": 4}, "its family is m6i"),
        ({"nodeGroup": "anny", "perHour": 1}, "there is no node group anny"),
        ({"nodeGroup": "any", "nodes": 1}, "chooses its machines"),
    ],
)
def test_an_entry_that_makes_no_sense_is_refused(entry, message):
    with pytest.raises(PoolctlError, match=message):
        parse_config(choosing(top={"prepaid": [entry]}))
