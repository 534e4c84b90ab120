"""Orders follow the provider's size, and are closed when their node has served its pods or plainly will not."""

from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from poolctl.actuator.deliveries import PATIENCE, Deliveries
from poolctl.actuator.ledger import Ledger, Purchase
from poolctl.actuator.observation import Observation
from poolctl.actuator.orders import match_orders, with_first_seen, with_intent
from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.model.groups import GroupStatus, Machine, Order
from poolctl.planner.planning import plan
from poolctl.testing import a_node, a_pod
from tests.controller.rig import a_config

CONFIG = parse_config(a_config())
START = 1_800_000_000.0


def a_view(objects, size, now, ledger):
    state = replace(cluster_from_objects(objects), groups=[GroupStatus("small", size)], memory=ledger.memory((), now))
    return Observation(CONFIG, state, now)


def a_member(name, created=START, **options):
    return a_node(name, pool="main", group="small", machine_type="small", zone="a", created=created, **options)


@given(st.lists(st.sampled_from(["order", "order by hand", "boot", "cancel", "vanish"]), max_size=25))
@settings(derandomize=True, deadline=None, database=None)
def test_there_is_one_open_order_for_each_machine_in_flight(events):
    ledger, nodes, booting = Ledger(), [], 0
    for tick, event in enumerate(events):
        now = START + 20 * tick
        if event.startswith("order"):
            booting += 1
            ledger.orders += [Order("small", now, {"class": 1})] * (event == "order")
        elif event == "vanish":
            nodes = nodes[1:]
        elif booting:
            booting -= 1
            nodes += [a_member(f"node-{tick}", now)] * (event == "boot")
        match_orders(ledger, a_view(nodes, len(nodes) + booting, now, ledger))
        served = [order.node for order in ledger.orders if order.node]
        assert len(ledger.orders) - len(served) == booting
        assert len(set(served)) == len(served)
        assert set(served) <= {node["metadata"]["name"] for node in nodes}


def test_a_purchase_in_doubt_counts_until_the_size_moves():
    ledger = Ledger(purchases={"small": Purchase(2, 5, START)})
    assert [with_intent([GroupStatus("small", size)], ledger)[0].target_size for size in (2, 4, 5)] == [5, 4, 5]


def test_a_machine_with_no_time_keeps_its_first_sighting_through_an_outage_of_its_provider():
    ledger, listed = Ledger(), [GroupStatus("small", 1, (Machine("x://1", "creating"),))]
    with_first_seen(listed, [], ledger, START)
    with_first_seen([GroupStatus("small", error="down")], [], ledger, START + 10)
    assert with_first_seen(listed, [], ledger, START + 20)[0].machines[0].created == START


def reviewed(objects, *moments):
    """The ledger once node "new", which was bought for the pod "waiting", has been looked at at these times."""
    ledger, deliveries = Ledger(), Deliveries(mock.Mock())
    first = a_view([a_pod("waiting", cpu=3, created=START - 1)], 0, START, ledger)
    ledger.orders = [
        Order("small", START, plan(first.state, CONFIG, START).notes.bought_for["new-small-1"].pattern, "new")
    ]
    for moment in moments:
        observed = a_view(objects, 1, START + moment, ledger)
        deliveries.review(ledger, observed, plan(observed.state, CONFIG, observed.now))
    return ledger


WAITING = a_pod("waiting", cpu=3, created=START - 1)


def test_an_order_closes_when_its_pod_is_bound():
    assert reviewed([a_member("new"), a_pod("waiting", cpu=3, node="new")], 1) == Ledger()


def test_a_pod_that_shuns_its_empty_node_is_backed_off_but_not_at_once():
    assert reviewed([a_member("new"), WAITING], 1, PATIENCE).class_backoffs == {}
    assert len(reviewed([a_member("new"), WAITING], 1, PATIENCE + 2).class_backoffs) == 1


def test_a_node_smaller_than_promised_is_not_bought_again():
    assert len(reviewed([a_member("new", cpu=2), WAITING], 1).class_backoffs) == 1


def test_a_pod_that_lost_its_node_to_another_is_bought_for_again():
    thief = a_pod("thief", cpu=2, node="new")
    ledger = reviewed([a_member("new"), WAITING, thief], 1, PATIENCE + 2)
    assert (ledger.orders, ledger.class_backoffs) == ([], {})


def test_a_node_that_never_becomes_ready_backs_its_group_off():
    assert list(reviewed([a_member("new", ready=False), WAITING], 1, 901).group_backoffs) == ["small"]
