import re
from random import Random

import pytest
import yaml

from poolctl.model import keys
from poolctl.testing import a_budget, a_daemon_set, a_node, a_pod, a_spread, a_taint, a_term, queued_pods
from tests.cli.running import run
from tests.cli.samples import NOW, a_config, a_group, a_member, a_pool, mixed_cluster, mixed_config

AT_ONCE = {"scaleDownAfter": "0s"}
DONE = a_pod("done", phase="Succeeded")  # nothing is removed on a dump with no pod
TROUGH = {"priorityClassName": "best-effort-evictable"}


def pod(poolctl, name="default/pod"):
    return poolctl("explain", "pod", name, "-o", "json").json


def node(poolctl, name="n1"):
    return poolctl("explain", "node", name, "-o", "json").json


def test_every_group_and_node_is_accounted_for_with_numbers(on):
    config = a_config(a_pool("main", a_group("a"), a_group("big", "large")), a_pool("ml", a_group("g", "gpu")))
    nodes = [a_member("n1"), a_member("n2"), a_member("down", ready=False), a_member("other", "g", "ml")]
    stuck = a_pod(cpu=96, annotations={keys.RESOURCE_POOLS[0]: "main"})
    poolctl = on(config, [*nodes, a_pod("busy", node="n1", cpu=1), a_daemon_set(cpu="500m"), stuck])
    found = pod(poolctl)
    assert (found["outcome"], found["reason"]) == ("Unplaced", "InsufficientResource")
    assert {each["name"]: [cause["message"] for cause in each["causes"]] for each in found["nodeGroups"]} == {
        "a": ["needs 96 cpu; small has 4, and 3.5 after its daemons"],
        "big": ["needs 96 cpu; large has 16, and 15.5 after its daemons"],
        "g": ["only its primary pool, main, grows for it"],
    }
    assert [(each["reason"], each["count"], each["closest"]) for each in found["existingNodes"]["ruledOut"]] == [
        ("InsufficientResource", 2, "n2"),
        ("NodeUnavailable", 1, "down"),
        ("OtherPool", 1, "other"),
    ]
    assert "lower its cpu request to 15500m: it then fits a new node in big" in poolctl("explain", "pod", "pod").words


@pytest.mark.parametrize(
    ("pool", "waiting", "change"),
    [
        pytest.param({}, a_pod(cpu=5), "lower its cpu request to 4:", id="too-large"),
        pytest.param({}, a_pod(requests={"amd.com/gpu": 1}), "drop its request for amd.com/gpu", id="no-such-device"),
        pytest.param(
            {"taints": [a_taint("a"), a_taint("b", "1")]},
            a_pod(),
            "tolerate the taint a:NoSchedule and tolerate the taint b=1:NoSchedule:",
            id="every-taint",
        ),
        pytest.param(
            {},
            a_pod(nodeSelector={"a": "1", "b": "2", keys.ZONE: "z1"}),
            "drop a=1 from its nodeSelector and drop b=2 from its nodeSelector:",
            id="every-label",
        ),
        pytest.param({"maxSize": 0}, a_pod(), "raise the maxSize of pool main from 0 to at least 1", id="pool-bound"),
        pytest.param(
            {"maxSize": 0, "nodeGroups": [a_group(maxSize=0)]},
            a_pod(),
            "node group a from 0 to at least 1 and raise the maxSize of pool main",
            id="both-bounds",
        ),
        pytest.param(
            {"nodeGroups": [a_group(), a_group("big", "large", maxSize=0)]},
            a_pod(cpu=5),
            "raise the maxSize of node group big",
            id="a-bound-before-the-pod",
        ),
        pytest.param({"autoScalingEnabled": False}, a_pod(), "set autoScalingEnabled: true", id="switched-off"),
        pytest.param({}, a_pod(created=NOW - 2), "wait until it is old enough", id="young"),
        pytest.param({}, a_pod(created=NOW - 2, cpu=5), "buy a node and lower its cpu", id="young-and-too-large"),
        pytest.param({}, a_pod(**TROUGH), "not a trough class", id="trough"),
        pytest.param({}, a_pod(schedulingGates=[{"name": "quota"}]), "scheduling gates", id="gated"),
        pytest.param({}, a_pod(claims=["gone"]), "persistent volume claim", id="missing-claim"),
        pytest.param({}, a_pod(labels={keys.RESOURCE_POOLS[0]: "mian"}), "name a pool", id="unknown-pool"),
        pytest.param({}, a_pod(near=[a_term({"app": "db"})]), "make its pod affinity preferred", id="affinity"),
    ],
)
def test_the_smallest_change(on, pool, waiting, change):
    assert change in pod(on(a_config(a_pool() | pool), [waiting]))["changes"][0]


@pytest.mark.parametrize("seed", range(8))
def test_the_smallest_change_gets_the_pod_placed(on, seed):
    random = Random(seed)
    pools = [
        a_pool(
            f"p{n}",
            a_group(f"g{n}", random.choice(["small", "large"]), maxSize=random.randint(0, 1)),
            taints=[a_taint(key) for key in random.sample("abc", random.randint(0, 2))],
        )
        for n in range(3)
    ]
    daemon = a_daemon_set(cpu="130m", memory="333M", tolerations=[{"operator": "Exists"}])
    requests = {"cpu": random.randint(1, 40), "memory": f"{random.randint(65, 99)}Gi"}
    change = pod(on(a_config(*pools), [daemon, a_pod(requests=requests)]))["changes"][0]

    requests |= re.findall(r"lower its (\w+) request to (\w+)", change)
    for number, size in re.findall(r"node group g(\d) from \d+ to at least (\d+)", change):
        pools[int(number)]["nodeGroups"][0]["maxSize"] = int(size)
    changed = a_pod(requests=requests, tolerates=re.findall(r"tolerate the taint (\w)", change))
    assert pod(on(a_config(*pools), [daemon, changed]))["node"] == f"new-{change.split()[-1]}-1"


def test_a_pod_that_is_bought_for_does_not_count_against_itself(on):
    labels = {"app": "web"}
    config = a_config(a_pool("main", a_group("a", maxSize=1), a_group("big", "large")))
    found = pod(on(config, [a_pod(labels=labels, apart=[a_term(labels, keys.ZONE)], spread=[a_spread(labels)])]))
    assert (found["outcome"], found["node"], found["changes"]) == ("Placed", "new-a-1", [])
    assert [(each["name"], each["chosen"], each["causes"]) for each in found["nodeGroups"]] == [
        ("a", True, []),
        ("big", False, []),
    ]


def test_room_that_other_pods_take_is_named(on):
    poolctl = on(a_config(a_pool(maxSize=1)), [a_member("n1"), *queued_pods(2, cpu=3)])
    assert "1 could take it now, but other pods go first: n1" in poolctl("explain", "pod", "pod-1").words


@pytest.mark.parametrize(
    ("options", "outcome", "words"),
    [
        ({"node": "n1", "owner": None}, "Stays", "has no controller"),
        ({"node": "n1"}, "Moves", "moves to n2"),
        ({"node": "n1", "owner": "DaemonSet/agent"}, "Displaced", "ends with its node"),
        ({"node": "n2"}, "Stays", "does not manage"),
        ({"node": "absent"}, "Stays", "runs on absent"),
        ({"node": "n1", "phase": "Failed"}, "Finished", "holds no room"),
        ({"deleting": True}, "Deleting", "needs no node"),
        ({"nominated": "n1"}, "Placed", "n1, to which it is nominated"),
        ({}, "Placed", "n2, which has room"),
    ],
)
def test_what_becomes_of_a_pod(on, options, outcome, words):
    poolctl = on(a_config(settings=AT_ONCE), [a_member("n1"), a_node("n2"), a_pod(cpu=1, **options)])
    assert pod(poolctl)["outcome"] == outcome
    assert words in poolctl("explain", "pod", "default/pod").words


def test_every_hold_on_a_node_is_listed_with_its_pod(on):
    objects = [
        a_member("n1", annotations={keys.SCALE_DOWN_DISABLED: "true"}),
        a_node("roomy"),
        a_pod("bare", node="n1", owner=None),
        a_pod("db", node="n1", labels={"app": "db"}),
        a_pod("free", node="n1"),
        a_pod("job", node="n1", annotations={keys.DO_NOT_DISRUPT: "true"}),
        a_budget("db-budget", {"app": "db"}, allowed=0),
    ]
    poolctl = on(a_config(), objects)
    found = node(poolctl)
    assert [(each["reason"], each["pod"]) for each in found["holds"]] == [
        ("NodeOptedOut", ""),
        ("BarePod", "default/bare"),
        ("PodOptedOut", "default/job"),
        ("DisruptionBudget", "default/db"),
    ]
    assert (found["pricePerHour"], found["freeWithoutHolds"]) == (0.2, True)
    assert [each["role"] for each in found["pods"]] == ["Holds", "Holds", "Movable", "Holds"]
    words = poolctl("explain", "node", "n1").words
    for expected in (keys.SCALE_DOWN_DISABLED, keys.DO_NOT_DISRUPT, "default/db-budget allows 0", "$146 a month"):
        assert expected in words


def test_it_says_when_lifting_the_holds_would_not_free_the_node(on):
    found = node(on(a_config(), [a_member("n1"), a_pod("bare", node="n1", owner=None)]))
    assert [each["reason"] for each in found["holds"]] == ["BarePod", "NoRoom"]
    assert found["freeWithoutHolds"] is False


def test_a_budget_that_another_node_spends_is_named_with_the_pod(on):
    pods = [a_pod(f"db-{n}", node=f"n{n}", labels={"app": "db"}) for n in (1, 2)]
    objects = [a_member("n1"), a_member("n2"), a_node("roomy"), *pods, a_budget("db", {"app": "db"}, allowed=1)]
    poolctl = on(a_config(a_pool(maxConcurrentDrains=2), settings=AT_ONCE), objects)
    assert node(poolctl, "n1")["outcome"] == "Removed"
    assert [(each["reason"], each["pod"]) for each in node(poolctl, "n2")["holds"]] == [
        ("DisruptionBudget", "default/db-2")
    ]


def test_a_reservation_that_holds_a_node_is_named(on):
    reservation = {"name": "checkout", "pool": "main", "count": 1, "resources": {"cpu": 1}}
    [hold] = node(on(a_config(capacityGroups=[reservation]), [a_member("n1"), DONE]))["holds"]
    assert hold["reason"] == "Reservation"
    assert "checkout" in hold["message"]


def test_a_cooling_node_has_its_time_and_saving(on):
    found = node(on(a_config(), [a_member("n1", annotations={keys.UNNEEDED_SINCE: "2026-01-01T23:56:00Z"}), DONE]))
    assert (found["reason"], found["leavesAt"], found["savesPerHour"]) == ("Cooldown", "2026-01-02T00:06:00Z", 0.2)


def test_nodes_that_only_the_plan_names(on):
    config = a_config(a_pool("main", a_group(provider={"type": "simulated", "targetSize": 1})))
    poolctl = on(config, [a_node("outsider", cpu=1), *queued_pods(2, cpu=3)])
    found = [node(poolctl, name) for name in ("ordered-a-1", "new-a-1", "node/outsider")]
    assert [(each["outcome"], len(each["pods"])) for each in found] == [("Ordered", 1), ("Added", 1), ("Unmanaged", 0)]


def test_explanations_agree_with_the_plan(on):
    poolctl = on(mixed_config(), mixed_cluster(Random(1)))
    plan = poolctl("plan", "-o", "json").json
    for each in plan["placements"][::4]:
        assert pod(poolctl, each["pod"])["node"] == each["node"]
    for each in plan["unplaced"]:
        assert pod(poolctl, each["pod"]).items() >= each.items()
    for each in [*plan["keptNodes"], *plan["removeNodes"]]:
        found = node(poolctl, each["name"])
        assert (found["reason"], found["message"]) == (each["reason"], each["message"])
    assert plan["unplaced"]
    assert plan["keptNodes"]


@pytest.mark.parametrize(
    ("kind", "typed", "hint"),
    [
        ("pod", "data/warehose-0", "did you mean data/warehouse-0"),
        ("pod", "warehose-0", "did you mean data/warehouse-0"),
        ("pod", "default/warehouse-0", "did you mean data/warehouse-0?"),
        ("pod", "data/warehouse", "did you mean data/warehouse-0?"),
        ("pod", "Data/Warehouse-0", "did you mean data/warehouse-0?"),
        ("pod", "zzz", "its pods include data/warehouse-0"),
        ("pod", "", "its pods include"),
        ("node", "genral-b-1", "did you mean general-b-1"),
    ],
)
def test_an_unknown_name_suggests_near_ones(kind, typed, hint):
    result = run("explain", kind, typed, "--demo")
    assert (result.code, result.out) == (2, "")
    assert hint in result.err


def test_a_name_in_two_namespaces_needs_one(on):
    poolctl = on(a_config(), [a_pod(namespace="x"), a_pod(namespace="y")])
    assert "x/pod or y/pod" in poolctl("explain", "pod", "pod").err
    assert poolctl("explain", "pod", "pod/pod", "-o", "json").code == 2
    assert poolctl("explain", "pod", "pod", "-n", "y", "-o", "json").json["pod"] == "y/pod"


@pytest.mark.parametrize("subject", [("pod", "data/warehouse-0"), ("node", "batch-a-1")])
def test_yaml_holds_what_json_does(subject):
    as_yaml, as_json = (run("explain", *subject, "--demo", "-o", form) for form in ("yaml", "json"))
    assert yaml.safe_load(as_yaml.out) == as_json.json
