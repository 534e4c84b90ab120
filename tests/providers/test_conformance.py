"""What every provider promises."""

import pytest

from poolctl.model.errors import PoolctlError
from poolctl.providers.base import NotNow, OutcomeUnknown, ProviderError
from poolctl.testing import a_node
from tests.providers.configs import alive, node_of, status

BOUNDED = ["moto", "fake_aws", "management", "grpc_server", "grpc_mutual_tls"]
# They have no group in the cloud, so neither bounds nor an order that stays unfilled.
UNGROUPED = ["moto_ec2", "fake_ec2"]
REAL = [*BOUNDED, *UNGROUPED]
ALL = [*REAL, "simulated"]
# moto is never out of stock.
WITH_STOCK = [each for each in ALL if each not in ("moto", *UNGROUPED)]


def on(clouds):
    return pytest.mark.parametrize("cloud", clouds, indirect=True)


class LeaseLost(PoolctlError):
    pass


def lose_lease():
    raise LeaseLost


@on(ALL)
def test_growth_is_absolute_so_a_repeat_adds_nothing(cloud, fleet_of):
    block = cloud.add_group("web")
    assert status(fleet_of(web=block)).target_size == 0
    for _ in range(2):
        fleet_of(web=block).grow("web", 0, 3)
    assert len(cloud.machines("web")) == cloud.size("web") == status(fleet_of(web=block)).target_size == 3


@on(ALL)
def test_growth_planned_from_another_size_is_put_off(cloud, fleet_of):
    fleet = fleet_of(web=cloud.add_group("web", 2))
    with pytest.raises(NotNow, match="from 1 to 2"):
        fleet.grow("web", 1, 4)
    assert cloud.size("web") == 2


@on(ALL)
def test_removal_ends_the_named_machine_once(cloud, fleet_of):
    block = cloud.add_group("web", 3)
    first, chosen, last = cloud.machines("web")
    fleet_of(web=block).check_removal("web", chosen, node_of(chosen))
    for _ in range(2):
        fleet_of(web=block).remove("web", chosen, node_of(chosen))
    assert (cloud.size("web"), cloud.machines("web")) == (2, [first, last])


@on(ALL)
def test_several_removals_follow_each_other_at_once(cloud, fleet_of):
    fleet = fleet_of(web=cloud.add_group("web", 4))
    kept, *chosen = cloud.machines("web")
    for each in chosen:
        fleet.remove("web", each, node_of(each))
    assert (status(fleet).target_size, cloud.machines("web")) == (1, [kept])


@on(ALL)
def test_a_lost_answer_to_growth_buys_nothing_twice(cloud, fleet_of):
    block = cloud.add_group("web")
    fleet = fleet_of(web=block)
    cloud.lose_next_answer()
    with pytest.raises(OutcomeUnknown):
        fleet.grow("web", 0, 2)
    for each in (fleet, fleet_of(web=block)):
        each.grow("web", 0, 2)
    assert len(cloud.machines("web")) == cloud.size("web") == 2


@on(["fake_aws", "grpc_server"])
def test_a_size_that_lags_behind_growth_neither_buys_twice_nor_shrinks(cloud, fleet_of):
    fleet = fleet_of(web=cloud.add_group("web", 1))
    cloud.stale_size = 1
    fleet.grow("web", 1, 4)
    assert status(fleet).target_size == 4
    for seen, target in ((1, 4), (1, 2), (4, 5), (4, 5)):
        fleet.grow("web", seen, target)
    assert cloud.size("web") == 5
    cloud.stale_size = None
    machine = cloud.machines("web")[0]
    fleet.remove("web", machine, node_of(machine))
    assert status(fleet).target_size == 4


@on(ALL)
def test_a_lost_answer_to_a_removal_ends_no_second_machine(cloud, fleet_of):
    block = cloud.add_group("web", 3)
    fleet = fleet_of(web=block)
    *kept, chosen = cloud.machines("web")
    cloud.lose_next_answer()
    with pytest.raises(OutcomeUnknown):
        fleet.remove("web", chosen, node_of(chosen))
    for each in (fleet, fleet_of(web=block)):
        each.remove("web", chosen, node_of(chosen))
    assert (cloud.size("web"), cloud.machines("web")) == (2, kept)


@on(ALL)
def test_cancelling_never_costs_a_machine(cloud, fleet_of):
    fleet = fleet_of(web=cloud.add_group("web", 2))
    machines = cloud.machines("web")
    assert fleet.cancel("web", 2, 0) == 2
    assert (cloud.size("web"), cloud.machines("web")) == (2, machines)


@on(WITH_STOCK)
def test_a_stock_out_is_reported_and_its_order_can_be_cancelled(cloud, fleet_of):
    block = cloud.add_group("web", 1)
    cloud.run_out_of_stock("web")
    fleet = fleet_of(web=block)
    fleet.grow("web", 1, 3)
    machines = cloud.machines("web")
    short = status(fleet)
    assert (short.target_size, len(machines), bool(short.out_of_stock)) == (3, 1, True)
    assert fleet.cancel("web", 3, 0) == 1
    assert cloud.machines("web") == machines
    after = status(fleet)
    assert (after.target_size, after.out_of_stock) == (1, "")


@on(ALL)
def test_nothing_is_written_without_the_lease(cloud, fleet_of):
    fleet = fleet_of(lose_lease, web=cloud.add_group("web", 2))
    machines = cloud.machines("web")
    assert status(fleet).error == ""
    with pytest.raises(LeaseLost):
        fleet.grow("web", 2, 3)
    with pytest.raises(LeaseLost):
        fleet.remove("web", machines[0], node_of(machines[0]))
    assert (status(fleet).target_size, cloud.machines("web")) == (2, machines)


@on(ALL)
def test_another_groups_machine_is_never_removed(cloud, fleet_of):
    fleet = fleet_of(web=cloud.add_group("web", 1), jobs=cloud.add_group("jobs", 1))
    [foreign] = cloud.machines("jobs")
    with pytest.raises(ProviderError):
        fleet.check_removal("web", foreign, node_of(foreign))
    fleet.remove("web", foreign, node_of(foreign))
    assert (cloud.size("web"), cloud.machines("jobs")) == (1, [foreign])


@on(BOUNDED)
def test_the_providers_bounds_are_reported_and_kept(cloud, fleet_of):
    fleet = fleet_of(web=cloud.add_group("web", 3, minimum=2, maximum=4))
    first, second, _ = machines = cloud.machines("web")
    read = status(fleet)
    assert (read.min_size, read.max_size, alive(read)) == (2, 4, machines)
    with pytest.raises(ProviderError, match="maximum of 4"):
        fleet.grow("web", 3, 5)
    with pytest.raises(ProviderError, match="minimum size of 2"):
        fleet.check_removal("web", second, node_of(second), leaving=1)
    fleet.remove("web", first, node_of(first))
    with pytest.raises(ProviderError, match="minimum size of 2"):
        fleet.remove("web", second, node_of(second))
    assert cloud.machines("web") == machines[1:]


@on(REAL)
def test_a_missing_group_stops_no_other(cloud, fleet_of):
    missing, web = fleet_of(missing=cloud.block("typo"), web=cloud.add_group("web", 1)).read()
    assert "typo was not found" in missing.error
    assert (web.error, web.target_size) == ("", 1)


@on(REAL)
def test_a_machine_whose_node_spells_its_id_otherwise_is_not_ended_as_unregistered(cloud, fleet_of, control_plane):
    fleet = fleet_of(workers=cloud.add_group("workers", 1))
    [machine] = cloud.machines("workers")
    control_plane.api.create(a_node("busy", providerID=machine.replace("://", "://region/")))
    with pytest.raises(ProviderError, match="has the Node"):
        fleet.remove("workers", machine, None)
    assert (cloud.size("workers"), cloud.machines("workers")) == (1, [machine])
