"""What holds a node on an ordinary cluster: budgets, scratch volumes, local data, preferences and tolerations."""

from random import Random

import pytest

from poolctl.config.load import parse_config
from poolctl.model import keys
from poolctl.model.evictions import in_eviction_order
from poolctl.model.groups import Backoff, ControllerState
from poolctl.model.times import format_time
from poolctl.planner.planning import recheck
from poolctl.testing import a_budget, a_claim, a_node, a_pod, a_spread, a_taint, a_term, a_volume
from tests.planner.plans import (
    LONG_AGO,
    MINUTE,
    NOW,
    a_config,
    a_group,
    added,
    kept,
    member,
    placed,
    planned,
    removed,
    state_of,
)

SPARE = a_node("spare", cpu=64, memory="256Gi", zone="b")
WEB = {"app": "web"}
MARKED = {keys.REMOVABLE[0]: ""}
PINNED = {keys.UNREMOVABLE[0]: ""}
LEAVING = [a_taint(keys.SCALING_DOWN[0])]
ANY_TAINT = [{"operator": "Exists"}]
ZONES = [a_group(zone, "small", zone) for zone in "abc"]


def fate(plan, name="n"):
    return {**removed(plan), **kept(plan)}[name]


def zonal(name, **options):
    return member(name, zone=name[0], group=name[0], **options)


def replicas(*nodes, **options):
    return [a_pod(f"web-{n}", node=node, **{"cpu": "500m", "labels": WEB, **options}) for n, node in enumerate(nodes)]


@pytest.mark.parametrize("allowed", [0, 1, 2, 3])
def test_a_node_takes_one_disruption_however_many_pods_it_runs(allowed):
    objects = [*map(member, "abcd"), *replicas(*"aaabbbcccddd"), SPARE, a_budget("web", WEB, allowed=allowed)]
    assert len(removed(planned(objects))) == allowed


@pytest.mark.parametrize("last_pod", [{}, {"deleting": True}])
def test_a_drain_under_way_keeps_its_disruption_until_its_last_pod_has_ended(last_pod):
    going = [member("going", taints=LEAVING), a_pod("last", node="going", labels=WEB, **last_pod)]
    plan = planned([*going, member("n"), *replicas("n"), SPARE, a_budget("web", WEB, allowed=1)])
    assert fate(plan) == "DisruptionBudget"


def test_a_spent_budget_hides_no_other_reason_to_give_a_drain_up():
    state = state_of([member("n", taints=LEAVING), *replicas("n"), a_budget("web", WEB, allowed=0)])
    assert recheck(state, parse_config(a_config()), NOW, ["n"])["n"].reason == "NoRoom"


def test_a_marked_node_leaves_despite_zone_balance():
    nodes = [zonal("a1", labels=MARKED), zonal("b1", labels=PINNED), zonal("b2", labels=PINNED)]
    assert removed(planned(nodes, a_config(*ZONES, zoneBalance=True))) == {"a1": "Removable"}


@pytest.mark.parametrize(
    ("globs", "expected"),
    [(["*"], "Underused"), (["istio-*", "t?p"], "Underused"), (["istio-*"], "LocalStorage"), (["TMP"], "LocalStorage")],
)
def test_scratch_volumes_are_named_by_globs(globs, expected):
    volumes = [{"name": "istio-envoy", "emptyDir": {}}, {"name": "tmp", "hostPath": {"path": "/tmp"}}]
    plan = planned([member("n"), SPARE, *replicas("n", volumes=volumes)], a_config(evictableLocalVolumes=globs))
    assert fate(plan) == expected


def test_a_plan_names_the_settings_that_free_its_nodes():
    scratch = [{"name": "tmp", "emptyDir": {}}]
    objects = [member("n"), SPARE, a_pod("dns", namespace="kube-system", node="n"), *replicas("n", volumes=scratch)]
    warnings = " ".join(planned(objects).warnings)
    assert "evictableLocalVolumes: ['*']" in warnings
    assert "evictSystemPods: true" in warnings
    freed = planned(objects, a_config(evictableLocalVolumes=["*"], settings={"evictSystemPods": True}))
    assert (fate(freed), freed.warnings) == ("Underused", [])


def data_on(*values, key=keys.HOSTNAME, part="matchExpressions", claim="default/data"):
    term = {part: [{"key": key, "operator": "In", "values": list(values)}]}
    volume = a_volume("pv", claim=claim, nodeAffinity={"required": {"nodeSelectorTerms": [term]}})
    return [volume, a_claim("data", volume="pv")] if claim else [volume]


DEAD = {"ready": False, "ready_changed": NOW - 60 * MINUTE}


@pytest.mark.parametrize(
    ("node", "objects", "expected"),
    [
        pytest.param({}, data_on("n"), "LocalStorage", id="no-pod-uses-it"),
        pytest.param({}, data_on("n")[:1], "LocalStorage", id="the-dump-has-no-claims"),
        pytest.param({}, data_on("n", key="metadata.name", part="matchFields"), "LocalStorage", id="by-name"),
        pytest.param({"labels": {"lvm/id": "7"}}, data_on("7", key="lvm/id"), "LocalStorage", id="a-drivers-label"),
        pytest.param(DEAD, data_on("n"), "LocalStorage", id="on-a-dead-node"),
        pytest.param({"unschedulable": True}, [*data_on("n"), a_pod(claims=["data"])], "LocalStorage", id="drained"),
        pytest.param({}, data_on("n", "gone"), "LocalStorage", id="its-other-node-has-gone"),
        pytest.param({}, data_on("n", "spare"), "Empty", id="another-node-reaches-it"),
        pytest.param({}, data_on("n", claim=None), "Empty", id="unbound"),
        pytest.param({}, data_on("a", key=keys.ZONE), "Empty", id="the-only-node-of-its-zone"),
        pytest.param({"labels": {"csi/site": "a"}}, data_on("a", key="csi/site"), "Empty", id="a-drivers-zone-key"),
        pytest.param({"labels": MARKED}, data_on("n"), "Removable", id="marked"),
        pytest.param({"labels": MARKED}, [*data_on("n"), a_pod(node="n", claims=["data"])], "Removable", id="in-use"),
        pytest.param({"labels": MARKED | PINNED}, data_on("n"), "NodeOptedOut", id="marked-both-ways"),
    ],
)
def test_data_holds_a_node(node, objects, expected):
    assert fate(planned([member("n", **node), SPARE, *objects], a_config(evictableLocalVolumes=["*"]))) == expected


def test_the_last_of_the_nodes_that_reach_a_volume_stays():
    plan = planned([*map(member, "abc"), *data_on("a", "b", "c")])
    assert (len(removed(plan)), list(kept(plan).values())) == (2, ["LocalStorage"])


def test_an_ephemeral_volume_ends_with_its_pod():
    pod = a_pod("data", node="n", deleting=True, volumes=[{"name": "tmp", "ephemeral": {}}])
    assert fate(planned([member("n"), pod, *data_on("n", claim="default/data-tmp")[:1]])) == "Empty"


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        pytest.param({"startTime": format_time(NOW - 59 * MINUTE)}, "PodOptedOut", id="started-lately"),
        pytest.param({"startTime": format_time(NOW - 61 * MINUTE)}, "Underused", id="started-long-ago"),
        pytest.param({"phase": "Pending"}, "PodOptedOut", id="not-started"),
    ],
)
def test_a_timed_opt_out_counts_from_the_pods_start(status, expected):
    pod = a_pod(node="n", created=LONG_AGO, annotations={keys.DO_NOT_DISRUPT: "1h"})
    pod["status"] |= status
    assert fate(planned([member("n"), SPARE, pod])) == expected


@pytest.mark.parametrize(
    ("node", "pod", "expected"),
    [
        ({}, {"tolerations": ANY_TAINT}, "ToleratesDrain"),
        ({}, {"tolerations": [{"operator": "Exists", "effect": "NoSchedule"}]}, "ToleratesDrain"),
        ({}, {"tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, "Underused"),
        ({}, {"tolerations": ANY_TAINT, "owner": "DaemonSet/agent"}, "Empty"),
        ({}, {"tolerations": ANY_TAINT, "annotations": {keys.SAFE_TO_EVICT: "true"}}, "Underused"),
        ({"labels": MARKED}, {"tolerations": ANY_TAINT}, "Removable"),
    ],
)
def test_a_pod_that_would_come_back_is_not_evicted_to_save_money(node, pod, expected):
    assert fate(planned([member("n", **node), SPARE, a_pod(node="n", **pod)])) == expected


@pytest.mark.parametrize(
    ("field", "name", "node", "expected"),
    [
        ("eviction_backoffs", "ReplicaSet default/app", {}, "EvictionBackoff"),
        ("eviction_backoffs", "ReplicaSet default/other", {}, "Underused"),
        ("eviction_backoffs", "pool main", {}, "EvictionBackoff"),
        ("eviction_backoffs", "pool main", {"labels": MARKED}, "EvictionBackoff"),
        ("eviction_backoffs", "pool main", DEAD, "Unready"),
        ("eviction_limits", "ReplicaSet default/app", {}, "EvictionLimit"),
        ("eviction_limits", "ReplicaSet default/app", {"labels": MARKED}, "Removable"),
    ],
)
def test_a_workload_is_left_in_peace(field, name, node, expected):
    memory = ControllerState(**{field: (Backoff(name, NOW + 1),)})
    plan = planned([member("n", **node), member("idle"), SPARE, a_pod(node="n")], memory=memory)
    assert (fate(plan), fate(plan, "idle")) == (expected, "Empty")


def anti_affinity(key, labels=WEB):
    preferred = [{"weight": 100, "podAffinityTerm": a_term(labels, key)}]
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}}


def soft_spread(key, labels=WEB):
    return {"spread": [a_spread(labels, key, whenUnsatisfiable="ScheduleAnyway")]}


@pytest.mark.parametrize("prefers", [anti_affinity, soft_spread])
@pytest.mark.parametrize(
    ("key", "homes", "left"),
    [
        pytest.param(keys.HOSTNAME, ["a1", "a2"], 2, id="two-nodes-stay"),
        pytest.param(keys.HOSTNAME, ["a1", "a2", "b1", "c1"], 2, id="and-no-more"),
        pytest.param(keys.ZONE, ["a1", "a2", "b1"], 2, id="two-zones-stay"),
        pytest.param(keys.ZONE, ["a1", "a2"], 2, id="in-one-zone-two-nodes-stay"),
    ],
)
def test_replicas_that_prefer_to_be_apart_stay_apart(prefers, key, homes, left):
    plan = planned([*map(zonal, homes), *replicas(*homes, **prefers(key))], a_config(*ZONES))
    assert len(kept(plan)) == left
    assert "PrefersApart" in kept(plan).values()
    if key == keys.ZONE:
        assert {name[0] for name in kept(plan)} == {name[0] for name in homes}


def test_a_preference_holds_no_node_if_another_keeps_it():
    nodes = [member("n"), member("twin", labels=PINNED), member("other", labels=PINNED)]
    plan = planned([*nodes, *replicas("n", "twin", **anti_affinity(keys.HOSTNAME))])
    assert (removed(plan), placed(plan)) == ({"n": "Underused"}, {"web-0": "other"})


@pytest.mark.parametrize(
    "pods",
    [
        pytest.param(replicas("n", "n", **anti_affinity(keys.HOSTNAME)), id="together-already"),
        pytest.param(replicas("n", **anti_affinity(keys.HOSTNAME)), id="one-replica"),
        pytest.param(replicas("n", "spare", **anti_affinity(keys.HOSTNAME, {"app": "db"})), id="shuns-another"),
    ],
)
def test_other_preferences_hold_nothing(pods):
    assert fate(planned([member("n"), SPARE, *pods])) == "Underused"


def test_a_marked_node_gets_a_successor_that_keeps_its_replicas_apart():
    nodes = [member("n", labels=MARKED), member("twin")]
    plan = planned([*nodes, *replicas("n", "twin", **anti_affinity(keys.HOSTNAME))])
    assert (removed(plan), added(plan)) == ({"n": "Removable"}, {"small": 1})


@pytest.mark.parametrize("seed", range(40))
def test_no_removal_gathers_replicas_that_prefer_to_be_apart(seed):
    random = Random(seed)
    names = [f"{random.choice('abc')}{n}" for n in range(random.randint(2, 6))]
    key, homes = random.choice([keys.ZONE, keys.HOSTNAME]), random.choices(names, k=random.randint(2, 5))
    pods = replicas(*homes, **random.choice([anti_affinity, soft_spread])(key))
    others = [a_pod(f"other-{name}", node=name, cpu=random.choice(["100m", 1]), owner="Job/other") for name in names]
    plan = planned([*map(zonal, names), *pods, *others], a_config(*ZONES, scaleDown="underused"))
    after = [placed(plan).get(f"web-{n}", home) for n, home in enumerate(homes)]
    assert len(set(after)) >= min(2, len(set(homes)))
    if key == keys.ZONE:
        assert len({name[0] for name in after}) >= min(2, len({name[0] for name in homes}))


@pytest.mark.parametrize(("policy", "expected"), [("Honor", "Underused"), ("Ignore", "NoRoom")])
def test_the_drains_own_taint_ends_a_domain_for_a_spread_that_honours_taints(policy, expected):
    nodes = [zonal("a1", labels=PINNED), zonal("b1", labels=PINNED), zonal("c1")]
    pods = replicas("a1", "b1", "c1", spread=[a_spread(WEB, nodeTaintsPolicy=policy)])
    assert fate(planned([*nodes, *pods], a_config(*ZONES)), "c1") == expected


def test_one_pod_of_each_workload_goes_first_and_the_largest_before_the_rest():
    sizes = {"big": 2, "small": 1}
    pods = [a_pod(f"{name}-{n}", cpu=cpu, owner=f"Job/{name}") for name, cpu in sizes.items() for n in range(2)]
    assert [pod.name for pod in in_eviction_order(state_of(pods).pods)] == ["big-0", "small-0", "big-1", "small-1"]


@pytest.mark.parametrize(
    ("homes", "others", "expected"),
    [
        pytest.param(["a1"], ["b1"], "Underused", id="a-lone-replica-may-change-zones"),
        pytest.param(["a1", "a1"], ["b1"], "NoRoom", id="two-cannot-change-zones-in-turn"),
        pytest.param(["a1", "a1"], ["a2", "b1"], "Underused", id="two-stay-in-their-zone"),
    ],
)
def test_replicas_that_must_be_together_move_in_turn(homes, others, expected):
    nodes = [zonal("a1"), *(zonal(name, labels=PINNED) for name in others)]
    plan = planned([*nodes, *replicas(*homes, near=[a_term(WEB, keys.ZONE)])], a_config(*ZONES, scaleDown="underused"))
    assert (fate(plan, "a1"), set(placed(plan).values()) <= {others[0]}) == (expected, True)
