"""A slip of a few zeros is refused, or planned within a bound."""

import pytest
from msgspec.structs import replace

from poolctl.config.load import parse_config
from poolctl.kube.decode import cluster_from_objects
from poolctl.model.errors import InputError
from poolctl.model.groups import GroupStatus
from poolctl.planner.planning import plan
from poolctl.planner.state import sizes
from tests.cli.samples import NOW, a_config, a_group, a_pool

VAST = 1_000_000
NIGHTLY = {"start": "0 0 * * *", "duration": "1h"}


def slots(count):
    return {"resources": {"cpu": 3}, "min": count}


def reserving(count):
    return a_config(capacityGroups=[{"name": "pay", "pool": "main", "count": count, "resources": {"cpu": 3}}])


@pytest.mark.parametrize(
    ("config", "field"),
    [
        (a_config(a_pool(minSize=VAST)), "pools[main].minSize"),
        (a_config(a_pool(minimumScaleUpStep=VAST)), "minimumScaleUpStep"),
        (a_config(a_pool(schedules=[NIGHTLY | {"minSize": VAST}])), "schedules[0].minSize"),
        (a_config(a_pool("main", a_group(minSize=VAST))), "nodeGroups[a].minSize"),
        (a_config(a_pool("main", a_group(provider={"type": "simulated", "targetSize": VAST}))), "targetSize"),
        (
            a_config(*(a_pool(name, a_group(name), minSize=6000 + len(name)) for name in ("a", "bb", "c"))),
            "[bb].minSize",
        ),
        (a_config(a_pool(headroom=slots(VAST))), "headroom.min"),
        (a_config(a_pool(schedules=[NIGHTLY | {"headroom": slots(VAST)}])), "schedules[0].headroom.min"),
        (reserving(VAST), "capacityGroups[pay].count"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_setting_that_asks_for_too_much_is_named(config, field):
    with pytest.raises(InputError, match="above the limit") as raised:
        parse_config(config)
    assert f"{field}: " in str(raised.value)


def test_a_vast_maximum_asks_for_nothing():
    config = parse_config(a_config(a_pool(maxSize=VAST, headroom=slots(1) | {"max": VAST})))
    assert len(plan(cluster_from_objects([]), config, NOW).new_nodes) == 1


@pytest.mark.parametrize(
    ("config", "status"),
    [(reserving(500), GroupStatus("a", 10)), (a_config(), GroupStatus("a", 10, min_size=2**31 - 1))],
    ids=["slots", "the-providers-minimum"],
)
def test_only_so_many_nodes_are_on_order_at_once(monkeypatch, config, status):
    monkeypatch.setattr(sizes, "MAX_PLANNED_NODES", 50)
    result = plan(replace(cluster_from_objects([]), groups=[status]), parse_config(config), NOW)
    assert len(result.new_nodes) == 40
    assert any("may be on order at once" in each for each in result.warnings)
