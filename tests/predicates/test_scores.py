"""Each score alone, with its weight, and the queue order."""

from poolctl.config.schema import Settings
from poolctl.kube.decode import cluster_from_objects
from poolctl.model.keys import HOSTNAME, ZONE
from poolctl.predicates.builtin import DEFAULT_SCORES
from poolctl.predicates.queue import queue_order
from poolctl.snapshot.classes import PodClasses
from poolctl.testing import a_node, a_pod, a_priority_class, a_service, a_spread, a_taint, a_term
from tests.predicates.tables import a_cluster, table

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}
NODES = [a_node("a", zone="a"), a_node("b", zone="b")]


def scores(name, pod, objects):
    return a_cluster([pod, *objects], disable=[each.name for each in DEFAULT_SCORES if each.name != name]).scores("pod")


def on(node, **options):
    return a_pod(f"on-{node}", node=node, **{"labels": WEB, **options})


@table(
    mean_share_left=(a_pod(cpu=1, memory="8Gi"), [*NODES, on("a", cpu=1, memory="4Gi")], {"a": 37, "b": 62}),
    missing_requests_count_as_100m_and_200_mib=(a_pod(), [a_node(cpu=1, memory="1000Mi")], {"node": 85}),
    zero_requests_count_as_zero=(a_pod(cpu=0, memory=0), [a_node(cpu=1, memory="1000Mi")], {"node": 100}),
)
def test_least_allocated(pod, objects, expected):
    assert scores("LeastAllocated", pod, objects) == expected


@table(
    evens_out_the_shares=(a_pod(cpu=2), [*NODES, on("a", memory="8Gi")], {"a": 100, "b": 75}),
    skips_a_pod_without_requests=(a_pod(), [*NODES, on("a", memory="8Gi")], {"a": 0, "b": 0}),
)
def test_balanced_allocation(pod, objects, expected):
    assert scores("BalancedAllocation", pod, objects) == expected


SOFT = [a_node(str(n), taints=[a_taint(key, effect="PreferNoSchedule") for key in "xy"[:n]]) for n in range(3)]


@table(
    fewer_is_better=(a_pod(), SOFT, {"0": 300, "1": 150, "2": 0}),
    tolerated_taints_are_free=(a_pod(tolerates=["x"]), SOFT, {"0": 300, "1": 300, "2": 0}),
)
def test_soft_taints(pod, objects, expected):
    assert scores("FewestSoftTaints", pod, objects) == expected


def preferring(*choices):
    terms = [
        {"weight": weight, "preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [*zones]}]}}
        for weight, zones in choices
    ]
    return a_pod(affinity={"nodeAffinity": {PREFERRED: terms}})


@table(
    weights_add_up=(preferring((10, "ab"), (30, "b")), NODES, {"a": 50, "b": 200}),
    no_match=(preferring((10, "c")), NODES, {"a": 0, "b": 0}),
)
def test_preferred_node_affinity(pod, objects, expected):
    assert scores("PreferredNodeAffinity", pod, objects) == expected


def leaning(kind):
    return {"affinity": {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": a_term(WEB)}]}}}


@table(
    drawn=(a_pod(**leaning("podAffinity")), [*NODES, on("a")], {"a": 200, "b": 0}),
    repelled=(a_pod(**leaning("podAntiAffinity")), [*NODES, on("a")], {"a": 0, "b": 200}),
    by_a_bound_pod=(a_pod(labels=WEB), [*NODES, on("a", **leaning("podAntiAffinity"))], {"a": 0, "b": 200}),
    by_a_bound_pods_required_term=(a_pod(labels=WEB), [*NODES, on("a", near=[a_term(WEB)])], {"a": 200, "b": 0}),
)
def test_preferred_pod_affinity(pod, objects, expected):
    assert scores("PreferredPodAffinity", pod, objects) == expected


def spreading(key):
    return a_pod(labels=WEB, spread=[a_spread(WEB, key, whenUnsatisfiable="ScheduleAnyway")])


@table(
    emptier_zone=(spreading(ZONE), [*NODES, on("a")], {"a": 0, "b": 200}),
    emptier_node=(spreading(HOSTNAME), [*NODES, on("a")], {"a": 0, "b": 200}),
    node_without_the_key=(spreading(ZONE), [*NODES, a_node("x")], {"a": 200, "b": 200, "x": 0}),
    replicas_by_default=(a_pod(), [*NODES, on("a")], {"a": 132, "b": 200}),
    services_by_default=(a_pod(labels=WEB, owner=None), [*NODES, on("a"), a_service("web", WEB)], {"a": 132, "b": 200}),
    not_jobs=(a_pod(owner="Job/x"), [*NODES, on("a", owner="Job/x")], {"a": 0, "b": 0}),
)
def test_preferred_spread(pod, objects, expected):
    assert scores("PreferredSpread", pod, objects) == expected


def test_scores_add_up_and_the_best_node_is_first():
    pod, objects = preferring((1, "b")), [*NODES, on("a", cpu=1)]
    parts = [scores(each.name, pod, objects) for each in DEFAULT_SCORES]
    total = a_cluster([pod, *objects]).scores("pod")
    assert list(total.items()) == [(node, sum(part[node] for part in parts)) for node in "ba"]


def test_the_queue_is_by_priority_then_age_then_name():
    pods = [
        a_pod("critical", created=9, priorityClassName="system-node-critical"),
        a_pod("by-class", created=8, priorityClassName="high"),
        a_pod("by-default", created=7),
        a_pod("old", created=1, priority=0),
        a_pod("new-1", created=2, priority=0),
        a_pod("new-2", created=2, priority=0),
    ]
    classes = [a_priority_class("high", 100), a_priority_class("usual", 10, globalDefault=True)]
    state = cluster_from_objects([*reversed(pods), *classes])
    ordered = queue_order(state.pods, PodClasses(state, Settings(), ()))
    assert [pod.name for pod in ordered] == [pod["metadata"]["name"] for pod in pods]
