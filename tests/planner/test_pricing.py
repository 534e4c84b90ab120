"""Which price a plan uses, and what an estimate may not do."""

import pytest

from poolctl.model.prices import PriceList, Prices, Quote
from poolctl.testing import a_pod, queued_pods
from tests.planner.plans import a_config, a_group, added, member, planned, removed

SMALL = 4 * 0.0376 + 16 * 0.00376
SPOT = {"eks.amazonaws.com/capacityType": "SPOT"}


def unpriced(*groups, **options):
    config = a_config(*groups, **options)
    for each in config["machineTypes"]:
        del each["pricePerHour"]
    return config


def prices(*in_file, fetched=()):
    return Prices((PriceList("file", in_file), PriceList("aws", tuple(fetched), "us-east-1")))


ON_DEMAND = [Quote("small", 0.3, place="us-east-1"), Quote("small", 0.9, place="eu-west-1")]
BY_ZONE = [*ON_DEMAND, Quote("small", 0.11, "spot", "us-east-1a"), Quote("small", 0.12, "spot", "us-east-1b")]


@pytest.mark.parametrize(
    ("config", "known", "labels", "price", "estimate"),
    [
        pytest.param(a_config(), prices(Quote("small", 0.25)), {}, 0.2, 0.2, id="config-first"),
        pytest.param(unpriced(), prices(Quote("SMALL", 0.25), fetched=ON_DEMAND), {}, 0.25, 0.25, id="then-file"),
        pytest.param(unpriced(), prices(fetched=ON_DEMAND), {}, 0.3, 0.3, id="then-service"),
        pytest.param(unpriced(), prices(fetched=ON_DEMAND[1:]), {}, None, SMALL, id="another-region"),
        pytest.param(unpriced(), prices(fetched=BY_ZONE), SPOT, 0.12, 0.12, id="spot-by-its-own-label-and-zone"),
        pytest.param(a_config(), prices(fetched=BY_ZONE), SPOT, 0.2, 0.2, id="config-first-for-spot-too"),
        pytest.param(unpriced(), prices(fetched=ON_DEMAND), SPOT, None, 0.12, id="spot-is-not-on-demand"),
        pytest.param(unpriced(), prices(fetched=ON_DEMAND), {"kubernetes.io/os": "windows"}, None, SMALL, id="windows"),
        pytest.param(
            unpriced(settings={"priceDiscount": "10%"}), prices(fetched=BY_ZONE), {}, 0.27, 0.27, id="discount"
        ),
        pytest.param(
            unpriced(settings={"priceDiscount": "10%"}), prices(fetched=BY_ZONE), SPOT, 0.12, 0.12, id="not-spot"
        ),
        pytest.param(a_config(settings={"priceDiscount": "10%"}), prices(), {}, 0.2, 0.2, id="not-the-config"),
    ],
)
def test_the_order_of_prices(config, known, labels, price, estimate):
    cost = planned([member("n", zone="us-east-1b", labels=labels)], config, prices=known).cost
    assert (cost.current_per_hour, cost.estimated) == (price, price is None)
    assert cost.estimated_current_per_hour == pytest.approx(estimate)


@pytest.mark.parametrize(("group", "warned"), [({}, True), ({"pricePerHour": 0.08}, False)])
def test_spot_at_the_on_demand_price_is_said(group, warned):
    plan = planned([member("n")], a_config(a_group("small", capacityType="spot", **group)))
    assert any("on-demand price" in each for each in plan.warnings) == warned


def test_quotes_and_estimates_rank_purchases():
    pods, groups = queued_pods(1, cpu=3, created=0), (a_group("small"), a_group("large"))
    assert added(planned(pods, unpriced(*groups))) == {"small": 1}
    assert added(planned(pods, unpriced(*groups), prices=prices(Quote("large", 0.1)))) == {"large": 1}


@pytest.mark.parametrize(
    ("quotes", "replaced"),
    [
        pytest.param([Quote("small", 0.2), Quote("large", 0.7)], ["n"], id="both-quoted"),
        pytest.param([Quote("large", 0.7)], [], id="successor-estimated"),
        pytest.param([Quote("small", 0.2)], [], id="node-estimated"),
        pytest.param([], [], id="both-estimated"),
    ],
)
def test_an_estimate_never_justifies_a_replacement(quotes, replaced):
    objects = [member("n", "large"), a_pod(cpu=1, node="n")]
    plan = planned(objects, unpriced(a_group("small"), a_group("large")), prices=prices(*quotes))
    assert list(removed(plan)) == replaced


def test_a_node_of_an_unexpected_type_counts_towards_the_limit_at_a_quoted_price():
    config = a_config(settings={"limits": {"costPerHour": 0.45}})
    objects = [member("n", machine_type="odd"), a_pod(cpu=3, node="n"), *queued_pods(3, cpu=3, created=0)]
    assert added(planned(objects, config)) == {"small": 1}


@pytest.mark.parametrize(("make", "saving"), [(a_config, 0.4), (unpriced, 2 * SMALL)])
def test_the_summary_has_what_only_awaits_a_cool_down(make, saving):
    objects = [member("a"), member("b"), member("c"), a_pod(cpu=1, node="c")]
    cost = planned(objects, make(settings={"scaleDownAfter": "10m"})).cost
    assert cost.estimated_target_per_hour == cost.estimated_current_per_hour
    assert cost.cooldown_saving_per_hour == pytest.approx(saving)
