import pytest

from poolctl.config.load import parse_config
from poolctl.model.errors import InputError

EC2 = {"type": "ec2", "cluster": "prod", "launchTemplate": "nodes", "subnets": ["subnet-0a1b2c3d"]}


def parsed(**group):
    pools = [{"name": "main", "nodeGroups": [{"name": "any", **group}]}]
    return parse_config({"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig", "pools": pools})


def requiring(operator, *values):
    return {"choose": {"requirements": [{"key": "size", "operator": operator, "values": list(values)}]}}


def test_an_empty_block_allows_any_type_on_demand():
    choose = parsed(choose={}).pools[0].node_groups[0].choose
    assert (choose.names("x9.huge"), choose.zones, choose.capacity_types) == (True, (), ("on-demand",))


def test_it_is_written_back_as_it_was_read():
    config = parsed(choose={"machineTypes": "[cm]7*", "zones": "a", **requiring("Gte", 4)["choose"]}, provider=EC2)
    choose = config.pools[0].node_groups[0].choose
    assert [choose.names(each) for each in ("c7i.large", "r7i.large")] == [True, False]
    assert [choose.is_met_by({"size": each}) for each in "345"] == [False, True, True]
    assert parse_config(config.to_mapping()) == config


def test_ec2_groups_are_steered_unless_they_say_otherwise():
    groups = ({"provider": EC2}, {"provider": EC2, "steered": False}, {"provider": {"type": "simulated"}})
    assert [parsed(choose={}, **each).pools[0].node_groups[0].steered for each in groups] == [True, False, False]


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"choose": {}, "zone": "a"}, "use choose.zones"),
        ({"choose": {}, "capacityType": "spot"}, "use choose.capacityTypes"),
        ({"choose": {}, "pricePerHour": 1}, "each machine type its own"),
        ({"choose": {}, "labels": {"karpenter.sh/capacity-type": "spot"}}, "differs by machine"),
        ({"choose": {"zones": []}}, "would allow nothing"),
        ({"choose": {"capacityTypes": ["reserved"]}}, "on-demand"),
        ({"choose": {"machineTypes": ["c*, m*"]}}, "nor a glob"),
        ({"choose": {"machineType": ["c*"]}}, "machineTypes"),
        (requiring("In"), "needs values"),
        (requiring("Exists", "a"), "takes no values"),
        (requiring("Gt", "4Gi"), "one whole number"),
        ({"choose": {}, "provider": {"type": "aws", "autoScalingGroup": "a"}}, "ec2 can"),
        ({"provider": EC2}, "required with the ec2 provider"),
        ({"choose": {}, "provider": EC2 | {"subnets": None}}, "either subnets or subnetTags"),
        ({"choose": {}, "provider": EC2 | {"subnets": ["private-a"]}}, "not a subnet's id"),
        ({"choose": {}, "provider": EC2 | {"tags": {"karpenter.sh/nodepool": "a"}}}, "who owns an instance"),
    ],
)
def test_mistakes_are_named(group, message):
    with pytest.raises(InputError, match=message) as raised:
        parsed(**group)
    assert "steered" not in str(raised.value)
