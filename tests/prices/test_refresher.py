"""The controller's prices."""

import time

import pytest
from structlog.testing import capture_logs

from poolctl.config.load import parse_config
from poolctl.model.prices import Prices
from poolctl.planner.inference import infer
from poolctl.prices.refresher import Refresher
from tests.cost.clouds import aks
from tests.planner.plans import a_config, a_group, member, state_of
from tests.support.processes import wait_for

HOUR, DAY = 3600, 86400


def settled(refresher, nodes, config, now):
    refresher.current(nodes, config, now)
    wait_for(lambda: not refresher.fetching, "the fetch")
    return refresher.current(nodes, config, now)


@pytest.fixture
def cluster():
    inference = infer(state_of(aks()))
    return inference.state.nodes, inference.config


def test_a_cycle_does_not_wait_for_a_service_that_hangs(services, cluster):
    services.fault = lambda number: "hang" if number == 1 else None
    refresher = Refresher(Prices())
    first = refresher.current(*cluster, time.time())
    wait_for(lambda: services.calls, "the call")
    assert refresher.current(*cluster, time.time()) is first
    assert (first.lists, len(services.calls)) == ((), 1)
    services.released.set()
    assert [each.source for each in settled(refresher, *cluster, time.time()).lists] == ["azure"]


def test_an_outage_keeps_the_last_prices_and_is_logged_once(services, cluster):
    refresher, now = Refresher(Prices()), time.time()
    good = settled(refresher, *cluster, now)
    services.calls.clear()
    assert (settled(refresher, *cluster, now + HOUR), services.calls) == (good, [])
    services.fault = lambda _: "deny"
    with capture_logs() as logs:
        for seconds in range(2 * DAY, 2 * DAY + 2 * HOUR, 300):
            assert settled(refresher, *cluster, now + seconds) is good
    assert [(each["event"], each["using"]) for each in logs] == [("cannot fetch prices", "the last prices")]
    assert len(services.calls) == 7
    assert Refresher(Prices()).current(*cluster, now).lists == good.lists


def test_a_cache_that_cannot_be_written_costs_no_prices(services, cluster, tmp_path):
    (tmp_path / "cache").write_text("")
    assert settled(Refresher(Prices()), *cluster, time.time()).lists


@pytest.mark.parametrize(
    ("group", "typed", "offline", "fetches"),
    [
        pytest.param({}, False, "", True, id="unpriced"),
        pytest.param({"capacityType": "spot"}, True, "", False, id="spot-with-a-priced-type"),
        pytest.param({}, True, "", False, id="priced-type"),
        pytest.param({"pricePerHour": 0.1, "capacityType": "spot"}, False, "", False, id="priced-group"),
        pytest.param({"provider": {"type": "simulated"}}, False, "", False, id="simulated"),
        pytest.param({}, False, "true", False, id="offline"),
    ],
)
def test_only_what_the_config_does_not_price_is_fetched(services, monkeypatch, group, typed, offline, fetches):
    monkeypatch.setenv("POOLCTL_OFFLINE", offline)
    config = a_config(a_group("small", zone="westeurope-1", **group))
    if not typed:
        del config["machineTypes"][0]["pricePerHour"]
    nodes = state_of([member("n", zone="westeurope-1", providerID="azure:///vm")]).nodes
    settled(Refresher(Prices()), nodes, parse_config(config), time.time())
    assert bool(services.calls) == fetches
