import pytest

from poolctl.config.load import parse_config
from poolctl.kube.decode import decode_object
from poolctl.model import keys
from poolctl.model.groups import GroupStatus, Machine
from poolctl.model.resources import Resources
from poolctl.snapshot.membership import overlaps
from poolctl.snapshot.node_snapshot import NodeSnapshot, idle_room
from poolctl.testing import a_taint
from tests.planner.plans import NOW, a_config, a_group, member, state_of

OWN = a_taint("team", effect="NoExecute")


def snapshot(*nodes, exclude=None, **fields):
    config = parse_config(a_config(taints=[OWN], startupTaints=["agent"]))
    return NodeSnapshot(state_of(nodes, **fields), config, NOW, exclude)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "active"),
        ({"taints": [OWN]}, "active"),
        ({"taints": [a_taint(keys.STATUS_TAINT_PREFIX + "x", effect="NoExecute")]}, "active"),
        ({"taints": [a_taint(keys.DECOMMISSIONING[1])]}, "phasedOut"),
        ({"unschedulable": True}, "cordoned"),
        ({"taints": [a_taint(keys.UNINITIALIZED[1])]}, "bootstrapping"),
        ({"taints": [a_taint("agent", effect="NoExecute")], "created": NOW}, "bootstrapping"),
        ({"cpu": 0, "created": NOW}, "bootstrapping"),
        ({"cpu": 0}, "broken"),
        ({"ready": False}, "broken"),
        ({"taints": [a_taint("other", effect="NoExecute")]}, "broken"),
        ({"taints": [a_taint(keys.EVACUATE[1], effect="NoExecute")]}, "removable"),
        ({"labels": {keys.REMOVABLE[1]: ""}}, "removable"),
        ({"taints": [a_taint(keys.SCALING_DOWN[1]), a_taint(keys.UNINITIALIZED[0])]}, "leaving"),
        ({"taints": [a_taint("ToBeDeletedByClusterAutoscaler")]}, "leaving"),
        ({"providerID": "sim://ending"}, "terminated"),
    ],
)
def test_node_states(options, expected):
    ending = GroupStatus("other", machines=(Machine("sim://ending", "deleting"),))
    found = snapshot(member("n", **options), groups=[ending])
    assert [found.state_of(node) for node in found] == [expected]


def test_changing_a_node_reindexes_it():
    found = snapshot(member("a"), member("b"))
    found.put(decode_object(member("a", ready=False)))
    found.put(decode_object(member("c", group="none", pool="other")))
    assert [node.name for node in found.for_pool("main").active()] == ["b"]
    assert len(found) == 3


def test_excluded_nodes_are_listed_apart():
    found = snapshot(member("a"), member("b"), exclude=lambda node: node.name == "a")
    assert ([node.name for node in found], list(found.excluded)) == (["b"], ["a"])


def test_groups_that_claim_one_node_overlap():
    config = parse_config(a_config(a_group("small"), a_group("large", nodeSelector={"disk": "ssd"})))
    assert overlaps(state_of([member("n", labels={"disk": "ssd"})]), config).keys() == {"small", "large"}
    assert overlaps(state_of([member("n")]), config) == {}


def test_idle_room():
    size = Resources({"cpu": 4000, "memory": 100})
    nodes = [(size, Resources({"cpu": 3000, "memory": 10})), (size, Resources({"cpu": 3900}))]
    assert idle_room(nodes) == Resources({"cpu": 1100, "memory": 190})
    assert idle_room(nodes, Resources({"cpu": 500})) == Resources({"cpu": 1000, "memory": 90})
    assert idle_room(nodes[:1], by_fullest=True) == Resources({"cpu": 1000, "memory": 25})
