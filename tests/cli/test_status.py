import pytest
import yaml

from poolctl.model import keys
from poolctl.testing import a_node, a_pod, a_taint, node_affinity
from tests.cli.running import run
from tests.cli.samples import NOW, a_config, a_group, a_member, a_pool

POOLS = keys.RESOURCE_POOLS[0]
TWO_POOLS = a_config(a_pool("main"), a_pool("ml", a_group("g", "gpu")))
SHAPE = {"cpu": 1, "memory": "2Gi"}


def pools(poolctl, *options):
    return {each["name"]: each for each in poolctl("status", "-o", "json", *options).json["pools"]}


def member(name, group="checkout", **options):
    return a_pod(name, labels={keys.CAPACITY_GROUP[0]: group}, **{"node": "n1", **SHAPE, **options})


def test_pods_are_counted_by_state(on):
    objects = [
        a_member("n1"),
        a_pod("young", created=NOW - 9),
        a_pod("just-old", created=NOW - 10, annotations={POOLS: "main"}),
        a_pod("starting", node="n1", phase="Pending"),
        a_pod("filler", node="n1", priorityClassName="best-effort-evictable"),
        a_pod("done", node="n1", phase="Succeeded"),
        a_pod("going", deleting=True),
    ]
    counts = pools(on(a_config(), objects))["main"]["pods"]
    assert counts == {"young": 1, "old": 1, "scheduled": 2, "finished": 1, "primary": 1, "trough": 1}


@pytest.mark.parametrize(
    ("pod", "expected"),
    [
        pytest.param(a_pod(), {"main", "ml"}, id="no-pool-means-any"),
        pytest.param(a_pod(annotations={POOLS: "ml"}), {"ml"}, id="listed-pool"),
        pytest.param(a_pod(annotations={POOLS: " ml, ,main"}), {"main", "ml"}, id="second-pool"),
        pytest.param(a_pod(labels={keys.RESOURCE_POOLS[1]: "main"}), {"main"}, id="titus-key"),
        pytest.param(a_pod(requests={"nvidia.com/gpu": 1}), {"ml"}, id="gpu-pod-needs-gpus"),
        pytest.param(a_pod(affinity=node_affinity(keys.INSTANCE_TYPE, "NotIn", "gpu")), {"main"}, id="machine-type"),
        pytest.param(a_pod(nodeSelector={"disk": "ssd"}), set(), id="no-pool-has-its-label"),
        pytest.param(a_pod(annotations={POOLS: "gone"}), set(), id="unknown-pool"),
    ],
)
def test_a_waiting_pod_counts_in_the_pools_that_could_take_it(on, pod, expected):
    status = on(TWO_POOLS, [pod])("status", "-o", "json").json
    assert {each["name"] for each in status["pools"] if each["pods"]["old"]} == expected
    assert status["outside"]["waitingPods"] == (not expected)


def test_a_bound_pod_counts_where_it_runs(on):
    found = pools(on(TWO_POOLS, [a_member("n1"), a_pod(node="n1", cpu=1, annotations={POOLS: "ml"})]))
    assert (found["main"]["pods"]["scheduled"], found["ml"]["pods"]["scheduled"]) == (1, 0)
    assert found["main"]["requested"] == {"cpu": "1", "pods": "1"}


def test_only_active_nodes_have_idle_room_but_all_are_paid_for(on):
    nodes = [
        a_member("active"),
        a_member("phasedOut", taints=[a_taint(keys.DECOMMISSIONING[1])]),
        a_member("cordoned", unschedulable=True),
        a_member("bootstrapping", created=NOW - 60, ready=False),
        a_member("broken", ready=False),
        a_member("removable", labels={keys.REMOVABLE[0]: ""}),
        a_member("leaving", taints=[a_taint(keys.SCALING_DOWN[0])]),
    ]
    config = a_config(a_pool("main", a_group(provider={"type": "simulated", "targetSize": 9})))
    poolctl = on(config, [*nodes, a_node("outsider"), a_pod(node="outsider")])
    status = poolctl("status", "-o", "json").json
    [pool] = status["pools"]
    assert all(each["state"] == each["name"] for each in status["nodes"] if each["pool"])
    assert pool["nodes"] == {each["metadata"]["name"]: 1 for each in nodes} | {"terminated": 0}
    assert (pool["current"], pool["notProvisioned"], pool["idle"]["cpu"]) == (9, 7, "8")
    assert status["costPerHour"] == 1.8
    assert status["outside"] == {"nodes": 1, "scheduledPods": 1, "waitingPods": 0}
    assert "1 phased out, 1 cordoned" in poolctl("status").words


@pytest.mark.parametrize(
    ("options", "cpu", "memory"),
    [
        pytest.param((), "4", "28Gi", id="summed"),
        pytest.param(("--idle-at-least", "cpu=2"), "3", "14Gi", id="small-remainders-skipped"),
        pytest.param(("--idle-by-fullest",), "4", "16Gi", id="by-the-fullest-resource"),
    ],
)
def test_idle_room(on, options, cpu, memory):
    pods = [a_pod("a", node="n1", cpu=3, memory="2Gi"), a_pod("b", node="n2", cpu=1, memory="2Gi")]
    idle = pools(on(a_config(), [a_member("n1"), a_member("n2"), *pods]), *options)["main"]["idle"]
    assert (idle["cpu"], idle["memory"]) == (cpu, memory)


def test_members_draw_on_their_reservation_then_the_buffer_then_elastic_room(on):
    groups = [
        {"name": "checkout", "pool": "main", "count": 1, "resources": SHAPE},
        {"name": "spare", "pool": "main", "count": 1, "resources": SHAPE, "buffer": True},
    ]
    pods = [*(member(f"m{n}") for n in range(3)), member("waiting", node=None), a_pod("other", node="n1", cpu="500m")]
    poolctl = on(a_config(capacityGroups=groups), [a_member("n1"), *pods])
    status = poolctl("status", "-o", "json").json
    checkout, [pool] = status["capacityGroups"][0], status["pools"]
    assert [checkout[key]["cpu"] for key in ("reserved", "used", "overflow", "inBuffer", "inElastic")] == [*"11211"]
    totals = ("reserved", "reservedUsed", "reservedUnused", "overflow", "elasticCapacity", "elasticUsed")
    assert [pool[key]["cpu"] for key in totals] == ["2", "2", "0", "2", "2", "1500m"]
    assert "checkout overflows: 1 cpu, 2Gi in the buffer and 1 cpu, 2Gi in elastic room" in poolctl("status").words


def test_trough_pods_borrow_idle_slots_that_still_cost_money(on):
    config = a_config(capacityGroups=[{"name": "checkout", "pool": "main", "count": 4, "resources": SHAPE}])
    filler = a_pod("filler", node="n1", cpu=2, priorityClassName="best-effort-evictable")
    [group] = on(config, [a_member("n1"), member("m"), filler])("status", "-o", "json").json["capacityGroups"]
    assert (group["idleSlots"], group["missingSlots"], group["borrowed"]["cpu"]) == (3, 0, "2")
    assert group["idleCostPerHour"] == pytest.approx(0.15)


@pytest.mark.parametrize(("most", "why"), [(5, "has yet to grow"), (1, "is at its maxSize of 1")])
def test_a_reservation_is_met_only_by_nodes_that_are_there(on, most, why):
    reservation = {"name": "checkout", "pool": "main", "count": 6, "resources": SHAPE}
    words = on(a_config(a_pool(maxSize=most), capacityGroups=[reservation]), [a_member("n1")])("status").words
    assert "checkout lacks 2 slots of its 6" in words
    assert why in words


def test_an_open_schedule_and_headroom_are_shown(on):
    schedule = {"start": "0 23 * * *", "duration": "2h", "minSize": 3}
    config = a_config(a_pool(schedules=[schedule], headroom={"resources": SHAPE, "min": 2, "max": 9}))
    poolctl = on(config, [a_member("n1")])
    assert pools(poolctl)["main"]["minSize"] == 3
    assert "follows its schedule 0 23 * * * (UTC) for 2h" in poolctl("status").words
    assert "main has 4 idle slots of 1 cpu, 2Gi" in poolctl("status").words


def test_each_form_of_pod_adds_to_the_last(on):
    marks = {keys.SCHEDULED_IN_TROUGH[1]: "true", keys.TROUGH_NAME[1]: "night", POOLS: "ml,main"}
    pod = a_pod("p", node="n1", cpu=1, annotations=marks, priorityClassName="best-effort-evictable")
    poolctl = on(TWO_POOLS, [a_member("n1"), pod])
    [compact], [essentials], [details] = (
        poolctl("status", "--pods", form, "-o", "json").json["pods"] for form in ("compact", "essentials", "details")
    )
    assert compact == {"name": "default/p", "node": "n1", "state": "running", "class": "scheduled"}
    assert essentials == compact | {"requests": {"cpu": "1"}}
    expected = {"primaryPool": "ml", "assignedPools": ["ml", "main"], "usedPool": "main", "troughName": "night"}
    assert details.items() >= (essentials | expected).items()
    assert "default/p scheduled n1 1 cpu ml,main night" in poolctl("status", "--pods", "details").words
    assert poolctl("status", "--pods", "compact", "--pool", "ml", "-o", "json").json["pods"] == []


def test_without_a_config_the_cost_is_a_marked_estimate(on):
    poolctl = on(None, [a_node("n1", machine_type="m5.large", labels={"eks.amazonaws.com/nodegroup": "web"})])
    assert "inferred from the nodes' EKS labels" in poolctl("status", "--nodes").words
    assert "Cost: an estimated $0.2106/h" in poolctl("status", "--nodes").out
    assert poolctl("status", "-o", "json").json["costPerHour"] is None


def test_yaml_holds_what_json_does():
    assert yaml.safe_load(run("status", "--demo", "-o", "yaml").out) == run("status", "--demo", "-o", "json").json


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--pool", "bacth"), "did you mean 'batch'?"),
        (("--idle-at-least", "2"), "write it like cpu=1,memory=2Gi"),
        (("--idle-at-least", "cpu=lots"), "'lots' is not a quantity"),
    ],
)
def test_bad_options(options, message):
    result = run("status", "--demo", *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
