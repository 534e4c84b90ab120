"""In a group that chooses, a corrected machine type counts until a node of that type has booted under it."""

import pytest

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.planner.state.configured import config_digest
from poolctl.testing import a_pod
from tests.planner.plans import NOW, a_config, member, planned


def config_with(cpu):
    config = a_config({"name": "any", "choose": {"zones": ["a"], "machineTypes": ["small", "large"]}})
    next(each for each in config["machineTypes"] if each["name"] == "large")["allocatable"]["cpu"] = cpu
    return config


def booted_under(cpu, name, machine, **options):
    config = parse_config(config_with(cpu))
    annotations = {keys.BOOTED_AS: config_digest(config, *config.node_groups[0])}
    return member(name, machine, group="any", annotations=annotations, **options)


@pytest.mark.parametrize(
    ("since", "bought"),
    [
        pytest.param([], 0, id="none-has-booted-since"),
        pytest.param([booted_under(15, "new", "small", created=NOW - 3600)], 0, id="only-another-type-has"),
        pytest.param([booted_under(15, "new", "large", created=NOW - 3600)], 1, id="a-new-one-refutes-it"),
    ],
)
def test_an_older_node_does_not_overrule_the_correction(since, bought):
    nodes = [booted_under(16, "old", "large"), *since]
    busy = [a_pod(f"on-{name}", cpu=2, node=name) for name in (each["metadata"]["name"] for each in nodes)]
    plan = planned([*nodes, *busy, a_pod("big", cpu=15.5)], config_with(15))
    assert sum(each.reason == "WaitingPods" for each in plan.new_nodes) == bought
