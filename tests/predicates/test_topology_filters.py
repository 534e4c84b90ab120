"""Spread, affinity and anti-affinity. Nodes a1 and a2 are in zone a, b1 is in zone b, and x is in none."""

import pytest

from poolctl import Cluster
from poolctl.model.keys import HOSTNAME, ZONE
from poolctl.testing import a_namespace, a_node, a_pod, a_spread, a_taint, a_term, node_affinity
from tests.predicates.tables import a_config, refusals, table

WEB, DB = {"app": "web"}, {"app": "db"}
ZONE_A = [a_node(name, zone="a", labels={"disk": "ssd"}) for name in ("a1", "a2")]
NODES = [*ZONE_A, a_node("b1", zone="b"), a_node("x")]
TAINTED_B = [*ZONE_A, a_node("b1", zone="b", taints=[a_taint("gpu")])]
NO_KEY = {"x": "MissingTopologyKey"}


def on(node, labels=WEB, **options):
    return a_pod(f"on-{node}-{labels['app']}", node=node, labels=labels, **options)


def in_zone_a(code):
    return {"a1": code, "a2": code}


def spreading(labels=WEB, pod=None, **fields):
    return a_pod(labels=labels, spread=[a_spread(WEB) | fields], **(pod or {}))


SKEWED = in_zone_a("SpreadExceeded")
SSD = {"nodeSelector": {"disk": "ssd"}}
NOT_SSD = {"b1": "NodeSelectorMismatch"}
TAINT = {"b1": "UntoleratedTaint"}


@table(
    needs_the_key=(spreading(), NODES, NO_KEY),
    skew_is_by_domain=(spreading(), [*NODES, on("a1")], SKEWED | NO_KEY),
    skew_is_from_the_emptiest=(spreading(), [*NODES, on("a1"), on("b1")], NO_KEY),
    larger_skew=(spreading(maxSkew=2), [*NODES, on("a1")], NO_KEY),
    pod_outside_its_selector_adds_nothing=(spreading(DB), [*NODES, on("a1")], NO_KEY),
    schedule_anyway=(spreading(whenUnsatisfiable="ScheduleAnyway"), [*NODES, on("a1")], {}),
    other_namespace=(spreading(), [*NODES, on("a1", namespace="other")], NO_KEY),
    terminating=(spreading(), [*NODES, on("a1", deleting=True)], NO_KEY),
    empty_selector_counts_none=(spreading(labelSelector={}), [*NODES, on("a1")], NO_KEY),
    but_it_counts_a_nominated_pod=(
        spreading(labelSelector={}),
        [*NODES, a_pod("nominee", nominated="b1")],
        {"b1": "SpreadExceeded"} | NO_KEY,
    ),
    zone_without_nodes_is_no_domain=(spreading(), [*ZONE_A, on("a1")], {}),
    min_domains=(spreading(minDomains=2), [*ZONE_A, on("a1")], SKEWED),
    match_label_keys_skips_other_revisions=(
        spreading(WEB | {"rev": "2"}, matchLabelKeys=["rev"]),
        [*NODES, on("a1", WEB | {"rev": "1"})],
        NO_KEY,
    ),
    match_label_keys_that_it_lacks=(spreading(matchLabelKeys=["rev"]), [*NODES, on("a1")], SKEWED | NO_KEY),
    affinity_is_honoured=(spreading(pod=SSD), [*NODES[:3], on("a1")], NOT_SSD),
    affinity_ignored=(spreading(pod=SSD, nodeAffinityPolicy="Ignore"), [*NODES[:3], on("a1")], SKEWED | NOT_SSD),
    taints_are_ignored=(spreading(), [*TAINTED_B, on("a1")], SKEWED | TAINT),
    taints_honoured=(spreading(nodeTaintsPolicy="Honor"), [*TAINTED_B, on("a1")], TAINT),
    a_domain_needs_every_key=(
        a_pod(labels=WEB, spread=[a_spread(WEB), a_spread(WEB, "disk")]),
        [*NODES[:3], on("a1")],
        {"b1": "MissingTopologyKey"},
    ),
)
def test_spread(pod, objects, expected):
    assert refusals(pod, objects) == expected


def near(*labels, own=WEB, key=ZONE, **fields):
    return a_pod(labels=own, near=[a_term(each, key, **fields) for each in labels])


FAR = "PodAffinityUnmet"
ONLY_A = {"b1": FAR} | NO_KEY
NOWHERE = in_zone_a(FAR) | ONLY_A
ELSEWHERE = [*NODES, on("a1", DB, namespace="data"), a_namespace("data", {"team": "red"})]


@table(
    same_zone=(near(DB), [*NODES, on("a1", DB)], ONLY_A),
    same_node=(near(DB, key=HOSTNAME), [*NODES, on("a1", DB)], {"a2": FAR, "b1": FAR, "x": FAR}),
    no_peer=(near(DB), NODES, NOWHERE),
    first_of_its_group=(near(WEB), NODES, NO_KEY),
    second_of_its_group=(near(WEB), [*NODES, on("a1")], ONLY_A),
    peer_without_the_key_leaves_it_first=(near(WEB), [*NODES, on("x")], NO_KEY),
    terminating_peer_counts=(near(DB), [*NODES, on("a1", DB, deleting=True)], ONLY_A),
    one_pod_must_match_all_terms=(near(DB, WEB), [*NODES[:1], on("a1", DB), on("a1")], {"a1": f"{FAR} {FAR}"}),
    own_namespace_by_default=(near(DB), ELSEWHERE, NOWHERE),
    listed_namespace=(near(DB, namespaces=["data"]), ELSEWHERE, ONLY_A),
    selected_namespace=(near(DB, namespaceSelector={"matchLabels": {"team": "red"}}), ELSEWHERE, ONLY_A),
    unselected_namespace=(near(DB, namespaceSelector={"matchLabels": {"team": "blue"}}), ELSEWHERE, NOWHERE),
    every_namespace=(near(DB, namespaceSelector={}), ELSEWHERE, ONLY_A),
    a_bound_pods_affinity_blocks_nothing=(a_pod(labels=WEB), [*NODES, on("a1", DB, near=[a_term(WEB)])], {}),
)
def test_affinity(pod, objects, expected):
    assert refusals(pod, objects) == expected


def apart(*labels, own=WEB, key=ZONE, **fields):
    return a_pod(labels=own, apart=[a_term(each, key, **fields) for each in labels])


CLASH = "PodAntiAffinityConflict"
PREFERENCE = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": a_term(WEB)}]}
TENANTS = [*NODES, on("a1", WEB | {"tenant": "1"}), on("b1", WEB | {"tenant": "2"})]


@table(
    by_zone=(apart(WEB), [*NODES, on("a1")], in_zone_a(CLASH)),
    by_node=(apart(WEB, key=HOSTNAME), [*NODES, on("a1")], {"a1": CLASH}),
    node_without_the_key_passes=(apart(WEB), [*NODES, on("x")], {}),
    terms_act_singly=(apart(WEB, DB), [*NODES, on("a1"), on("b1", DB)], in_zone_a(CLASH) | {"b1": CLASH}),
    terminating_pod_counts=(apart(WEB), [*NODES, on("a1", deleting=True)], in_zone_a(CLASH)),
    null_selector=(apart(WEB, labelSelector=None), [*NODES, on("a1")], {}),
    match_label_keys=(apart(WEB, own=WEB | {"tenant": "2"}, matchLabelKeys=["tenant"]), TENANTS, {"b1": CLASH}),
    mismatch_label_keys=(apart(WEB, own=WEB | {"tenant": "1"}, mismatchLabelKeys=["tenant"]), TENANTS, {"b1": CLASH}),
    bound_pod_repels=(a_pod(labels=WEB), [*NODES, on("a1", DB, apart=[a_term(WEB, ZONE)])], in_zone_a("RepelledByPod")),
    only_in_its_namespace=(a_pod(labels=WEB), [*NODES, on("a1", DB, namespace="data", apart=[a_term(WEB)])], {}),
    a_preference_blocks_nothing=(a_pod(affinity={"podAntiAffinity": PREFERENCE}), [*NODES, on("a1")], {}),
    bound_pod_does_not_repel_itself=(on("a1", apart=[a_term(WEB)]), NODES, {}),
)
def test_anti_affinity(pod, objects, expected):
    assert refusals(pod, objects) == expected


@pytest.mark.parametrize(
    "rule",
    [
        {"spread": [a_spread(WEB)]},
        {"apart": [a_term(WEB, ZONE)]},
        {"nodeSelector": {ZONE: "b"}},
        {"affinity": node_affinity(ZONE, "NotIn", "b")},
        {"affinity": node_affinity(ZONE, "In", "a", "b")},
        {"apart": [a_term(WEB)]},
    ],
)
def test_a_group_whose_zone_the_cloud_picks_grows_by_one_if_that_machine_could_help(rule):
    config = a_config(
        machineTypes=[{"name": "m", "allocatable": {"cpu": 4, "memory": "8Gi"}}],
        pools=[{"name": "main", "nodeGroups": [{"name": "g", "machineType": "m", "zone": ["a", "b"]}]}],
    )
    plan = Cluster.from_objects([a_pod(labels=WEB, cpu=1, **rule)], config=config).plan()
    assert (plan.unplaced, len(plan.new_nodes)) == ([], 1)
