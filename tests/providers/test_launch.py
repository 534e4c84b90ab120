"""Launching into a given zone, and growing all the same where that fails."""

import time
from unittest import mock

import pytest
from msgspec.structs import replace

from poolctl.actuator.growth import Growth
from poolctl.actuator.ledger import Ledger, decode, encode
from poolctl.actuator.observation import Observation
from poolctl.actuator.parallel import Threads
from poolctl.kube.decode import cluster_from_objects
from poolctl.model import keys
from poolctl.model.offerings import OfferingKey
from poolctl.planner.planning import plan
from poolctl.providers.base import CannotLaunch, NotNow
from poolctl.providers.loading import open_providers
from poolctl.testing import a_pod
from tests.providers.configs import a_config, status
from tests.providers.stand_ins.aws_zones import ZONES, ZonedAutoScaling

A, B, C = ZONES


@pytest.fixture
def aws(keep, monkeypatch):
    cloud = keep(ZonedAutoScaling())
    cloud.knows_launch = True
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
    return cloud


class Buyer:
    """Plans and buys for two pods that need the last zone, and one that runs anywhere."""

    def __init__(self, block, zones=ZONES):
        self.config, self.ledger = a_config({"web": block}, zone=zones), Ledger()
        self.providers = open_providers(self.config, None, "default", lambda: None)
        env = mock.Mock(store=mock.Mock(ledger=self.ledger), workers=Threads())
        self.growth = Growth(env, mock.Mock(), defers=False)

    def observed(self):
        pods = [*(a_pod(f"zonal-{n}", cpu=3, nodeSelector={keys.ZONE: C}) for n in range(2)), a_pod("plain", cpu=3)]
        now = time.time()
        state = replace(cluster_from_objects(pods), groups=self.providers.read(), memory=self.ledger.memory((), now))
        return Observation(self.config, state, now)

    def buy(self):
        observed = self.observed()
        made = plan(observed.state, self.config, observed.now)
        self.growth.buy(observed, made, self.providers, ())
        return made


def test_zonal_pods_get_their_zone_by_name_and_others_by_size(aws):
    buyer = Buyer(aws.add_wide_group("web"))
    buyer.buy()
    assert (aws.launched, aws.size("web"), buyer.ledger.purchases) == ([C, C, A], 3, {})
    assert [(order.zone, order.named) for order in decode(encode(buyer.ledger)).orders] == [(C, True)] * 2 + [
        ("", False)
    ]
    assert buyer.buy().new_nodes == []


@pytest.mark.parametrize("answers", [[(403, "AccessDenied")], [(400, "InvalidAction")], [(500, "InternalFailure")] * 2])
def test_a_call_that_fails_grows_the_group_in_the_same_cycle_and_is_not_tried_again(aws, answers):
    buyer = Buyer(aws.add_wide_group("web"))
    aws.errors["LaunchInstances"] = list(answers)
    buyer.buy()
    assert (aws.size("web"), buyer.ledger.purchases, buyer.ledger.group_backoffs) == (3, {}, {})
    assert not any(order.named for order in buyer.ledger.orders)
    assert (status(buyer.providers).launch_by, aws.calls.count("LaunchInstances")) == ((), len(answers))


def test_a_lost_answer_launches_nothing_twice(aws):
    buyer = Buyer(aws.add_wide_group("web"))
    aws.lose_answer_to = "LaunchInstances"
    buyer.buy()
    assert aws.launched == [C, C, A]


def test_a_call_that_may_still_land_is_waited_for(aws):
    buyer = Buyer(aws.add_wide_group("web"))
    aws.errors["LaunchInstances"] = [(500, "InternalFailure"), (500, "IdempotentCallInProgress")]
    buyer.buy()
    buyer.growth.settle(buyer.observed(), buyer.providers, ())
    assert (aws.size("web"), list(buyer.ledger.purchases)) == (0, ["web"])


def test_a_zone_that_is_sold_out_is_backed_off_alone(aws):
    buyer = Buyer(aws.add_wide_group("web"))
    aws.sold_out = {C}
    buyer.buy()
    assert (aws.launched, len(buyer.ledger.orders), buyer.ledger.group_backoffs) == ([A], 1, {})
    assert {each.reason for each in buyer.buy().unplaced} == {"OfferingUnavailable"}


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({"SuspendedProcesses": []}, id="rebalancing"),
        pytest.param({"LaunchTemplate": {}}, id="no-launch-template"),
        pytest.param(
            {"MixedInstancesPolicy": {"InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 50}}}, id="mixed"
        ),
    ],
)
def test_groups_that_it_would_not_suit_are_not_launched_into(aws, fields):
    assert status(Buyer(aws.add_wide_group("web", **fields)).providers).launch_by == ()


def test_moto_which_lacks_the_call_is_grown_by_size(moto):
    buyer = Buyer(moto.add_group("web", AvailabilityZones=ZONES))
    moto.autoscaling.suspend_processes(AutoScalingGroupName="web", ScalingProcesses=["AZRebalance"])
    assert status(buyer.providers).launch_by == ("zone",)
    buyer.buy()
    assert (moto.size("web"), buyer.ledger.purchases) == (3, {})


def test_a_provider_that_knows_only_grow_says_so(grpc_server):
    providers = Buyer(grpc_server.add_group("web")).providers
    with pytest.raises(CannotLaunch):
        providers.launch("web", 0, OfferingKey(zone=A), 1)
    assert not providers.writes_absolute_size("web")


def test_simulated_machines_go_where_they_are_told_or_to_the_emptiest_zone(simulated, fleet_of, control_plane):
    fleet = fleet_of(fields={"zone": ZONES}, web=simulated.add_group("web") | {"stock": 7})
    launched = fleet.launch("web", 0, OfferingKey(zone=B), 2)
    assert sorted(launched) == simulated.machines("web")
    with pytest.raises(NotNow):
        fleet.launch("web", 0, OfferingKey(zone=B), 2)
    fleet.grow("web", 2, 6)
    assert len(fleet.launch("web", 6, OfferingKey(zone=C), 3)) == 1
    zones = sorted(node["metadata"]["labels"][keys.ZONE] for node in control_plane.api.list("Node"))
    assert zones == [A, A, B, B, C, C, C]


def test_a_group_whose_config_lists_no_zone_spans_those_of_aws(aws):
    buyer = Buyer(aws.add_wide_group("web"), zones=[])
    buyer.buy()
    assert aws.launched == [C, C, A]
