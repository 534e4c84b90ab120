"""The actuator's launches on EC2, with the process killed before and after each call."""

import itertools
import time
from types import SimpleNamespace
from unittest import mock

import pytest

from poolctl.actuator.growth import Growth
from poolctl.actuator.launches import batches, store_launches
from poolctl.actuator.ledger import Ledger, Purchase, decode, encode
from poolctl.actuator.observation import Observation
from poolctl.actuator.orders import match_orders, with_intent, with_launched
from poolctl.actuator.parallel import Threads
from poolctl.model.cluster import ClusterState
from poolctl.model.offerings import OfferingKey
from poolctl.planner.result import NewNode
from poolctl.providers.aws.api import Aws
from poolctl.providers.base import Launch
from tests.providers.configs import a_config
from tests.providers.stand_ins.ec2 import A, B

CHOOSE = {"choose": {"machineTypes": ["m6i.*"], "capacityTypes": ["on-demand", "spot"]}}
FIRST, SECOND = (OfferingKey("m6i.large", zone, "spot") for zone in (A, B))
LAST, OTHER = (OfferingKey(name, A, "on-demand") for name in ("m6i.large", "m6i.xlarge"))
WANTED = [(FIRST, SECOND, LAST)] * 3 + [(OTHER,)]


class Killed(BaseException):
    pass


class Controller:
    """It buys whatever of WANTED has no order. A restart keeps only what was saved."""

    def __init__(self, cloud, fleet_of, monkeypatch):
        self.block, self.fleet_of = cloud.add_group("web"), fleet_of
        self.saved, self.steps_left, self.later = encode(Ledger()), None, 0
        write = Aws.write

        def killable(*arguments, **request):
            self._step()
            answer = write(*arguments, **request)
            self._step()
            return answer

        monkeypatch.setattr(Aws, "write", killable)
        self.restart()

    def _step(self):
        if self.steps_left is not None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise Killed

    def save(self):
        self._step()
        self.saved = encode(self.ledger)
        self._step()

    def restart(self):
        self.ledger, self.providers, self.steps_left = (
            decode(self.saved),
            self.fleet_of(fields=CHOOSE, web=self.block),
            None,
        )
        self.growth = Growth(mock.Mock(store=self, workers=Threads()), mock.Mock(), defers=False)

    def cycle(self):
        config, now = a_config({"web": self.block}, **CHOOSE), time.time() + self.later
        self.growth.settle(Observation(config, ClusterState(groups=self.providers.read()), now), self.providers, ())
        groups = with_intent(with_launched(self.providers.read(), self.ledger, now), self.ledger)
        observed = Observation(config, ClusterState(groups=groups), now)
        match_orders(self.ledger, observed)
        wanted = {f"new-{n}": each for n, each in enumerate(WANTED[len(self.ledger.orders) :])}
        nodes = [NewNode(name=n, node_group="web", zone=w[0].zone) for n, w in wanted.items()]
        bought_for = {n: SimpleNamespace(pattern={n: 1}, offering=w[0], fallbacks=w[1:]) for n, w in wanted.items()}
        plan = SimpleNamespace(
            new_nodes=nodes,
            remove_nodes=[],
            placements=[],
            gangs=[],
            notes=SimpleNamespace(bought_for=bought_for, surge=False),
        )
        self.growth.buy(observed, plan, self.providers, ())

    def orders(self):
        return sorted(each.offering for each in decode(self.saved).orders if each.pattern)


@pytest.fixture
def controller(cloud, fleet_of, monkeypatch):
    return Controller(cloud, fleet_of, monkeypatch)


def on(*clouds):
    return pytest.mark.parametrize("cloud", clouds, indirect=True)


def killed_in_turn(controller, empty_the_cloud):
    """Yields after a new process has had two cycles, for each step at which the first can die."""
    for steps in itertools.count():
        empty_the_cloud()
        controller.saved = encode(Ledger())
        controller.restart()
        controller.steps_left = steps
        try:
            controller.cycle()
        except Killed:
            controller.restart()
            controller.cycle()
            controller.cycle()
            yield steps
        else:
            return


@on("fake_ec2")
@pytest.mark.parametrize("lagging", [False, True])
def test_killed_at_any_step_it_launches_nothing_twice_and_loses_no_order(cloud, controller, lagging):
    def empty():
        cloud.instances, cloud.templates = {}, {"web": cloud.templates["web"]}
        cloud.stock, cloud.lagging = {FIRST: 1, SECOND: 1}, lagging

    expected = sorted([FIRST, SECOND, LAST, OTHER])
    for steps in killed_in_turn(controller, empty):
        assert (sorted(cloud.offerings().elements()), controller.orders()) == (expected, expected), steps
        assert (controller.ledger.purchases, len(cloud.machines("web"))) == ({}, 4)
    # Two saves, two templates and four fleets.
    assert steps == 2 * 8 - 1


@on("moto_ec2")
def test_where_tokens_are_ignored_the_tags_prevent_a_second_launch(cloud, controller):
    cloud.lose_next_answer()
    controller.cycle()
    assert list(decode(controller.saved).purchases) == ["web"]
    controller.restart()
    controller.cycle()
    assert (cloud.size("web"), controller.orders(), controller.ledger.purchases) == (
        4,
        sorted([FIRST] * 3 + [OTHER]),
        {},
    )


@on("fake_ec2")
def test_the_token_is_stored_before_the_call(cloud, controller):
    stored = []
    cloud.on_call = lambda action: action == "CreateFleet" and stored.append(decode(controller.saved).purchases["web"])
    controller.cycle()
    assert {token.partition("-")[0] for token in cloud.fleets} == {each.token for each in stored} != set()


@on("fake_ec2")
def test_a_repeat_that_ec2_refuses_as_different_waits_for_the_listing(cloud, controller):
    cloud.lagging = True
    cloud.lose_next_answer()
    controller.cycle()
    for zone in (A, B):
        cloud.add_subnet(zone, free=9000)
    controller.restart()
    controller.cycle()
    assert (cloud.size("web"), list(controller.ledger.purchases)) == (4, ["web"])
    cloud.catch_up()
    controller.cycle()
    assert (cloud.size("web"), controller.ledger.purchases) == (4, {})


@on("fake_ec2")
def test_an_old_intent_is_planned_afresh_and_not_repeated(cloud, controller):
    controller.steps_left = 1
    with pytest.raises(Killed):
        controller.cycle()
    token, controller.later = decode(controller.saved).purchases["web"].token, 3600
    controller.restart()
    controller.cycle()
    assert (cloud.size("web"), [each for each in cloud.fleets if each.startswith(token)]) == (4, [])


@on("fake_ec2")
def test_a_stock_out_rests_its_offering_and_not_the_group(cloud, controller):
    cloud.stock = {FIRST: 0, OTHER: 0}
    controller.cycle()
    ledger = decode(controller.saved)
    assert sorted(ledger.offering_backoffs) == sorted(each.stored_name("web") for each in (FIRST, OTHER))
    assert (ledger.group_backoffs, controller.orders()) == ({}, [SECOND] * 3)


def test_the_largest_purchase_fits_into_the_stored_state():
    offerings = [OfferingKey(f"m{n}idn.48xlarge", "ap-southeast-1a", "on-demand") for n in range(5000)]
    wanted = batches({f"new-{n}": tuple(offerings[n : n + 61]) for n in range(0, 5000, 3)})
    store_launches(purchase := Purchase(0, 0, 0), "token", [Launch("", each, len(names)) for each, names in wanted])
    assert len(encode(Ledger(purchases={"web": purchase}))) < 500_000
