"""The filters that compare a pod with one node."""

import pytest

from poolctl.predicates.filters.resources import InsufficientResource
from poolctl.testing import a_node, a_pod, a_priority_class, a_taint, node_affinity
from poolctl.testing.pods import REQUIRED
from tests.predicates.tables import a_cluster, refusals, table

NODE = a_node()
FITS = {}
SHORT = {"node": "InsufficientResource"}


def container(name, cpu=None, **fields):
    return {"name": name, "resources": {"requests": {"cpu": cpu} if cpu else {}}, **fields}


def sidecar(cpu=None, **fields):
    return container("sidecar", cpu, restartPolicy="Always", **fields)


def running(name="other", **options):
    return a_pod(name, node="node", **options)


def resizing(spec, actual, reason):
    pod = running(cpu=spec)
    pod["status"]["containerStatuses"] = [{"name": "main", "resources": {"requests": {"cpu": actual}}}]
    pod["status"]["conditions"].append({"type": "PodResizePending", "status": "True", "reason": reason})
    return pod


@table(
    exact_fit=(a_pod(cpu=4, memory="16Gi"), [NODE], FITS),
    one_millicore_over=(a_pod(cpu="4001m"), [NODE], SHORT),
    used_room_counts=(a_pod(cpu=2), [NODE, running(cpu=3)], SHORT),
    finished_pod_holds_nothing=(a_pod(cpu=2), [NODE, running(cpu=3, phase="Succeeded")], FITS),
    terminating_pod_holds_room=(a_pod(cpu=2), [NODE, running(cpu=3, deleting=True)], SHORT),
    pod_count=(a_pod(), [a_node(pods=1), running()], SHORT),
    zero_request_on_overcommitted_node=(a_pod(cpu=0), [NODE, running(cpu=9)], FITS),
    unadvertised_resource=(a_pod(requests={"nvidia.com/gpu": 1}), [NODE], SHORT),
    ephemeral_storage=(
        a_pod(requests={"ephemeral-storage": "2Gi"}),
        [a_node(allocatable={"ephemeral-storage": "1Gi"})],
        SHORT,
    ),
    init_container_runs_alone=(a_pod(cpu=3, initContainers=[container("init", 3)]), [NODE], FITS),
    sidecar_adds=(a_pod(cpu=3, initContainers=[sidecar(2)]), [NODE], SHORT),
    init_after_sidecar_adds=(a_pod(initContainers=[sidecar(2), container("init", 3)]), [NODE], SHORT),
    init_before_sidecar_does_not=(a_pod(initContainers=[container("init", 3), sidecar(2)]), [NODE], FITS),
    pod_level_request_replaces=(a_pod(cpu=1, resources={"requests": {"cpu": 5}}), [NODE], SHORT),
    overhead_adds=(a_pod(cpu=4, overhead={"cpu": "1m"}), [NODE], SHORT),
    shrinking_pod_holds_its_old_size=(a_pod(cpu=2), [NODE, resizing(1, 3, "Deferred")], SHORT),
    growing_pod_holds_its_new_size=(a_pod(cpu=2), [NODE, resizing(3, 1, "Deferred")], SHORT),
    infeasible_resize_holds_its_old_size=(a_pod(cpu=2), [NODE, resizing(9, 1, "Infeasible")], FITS),
    bound_pod_fits_its_own_node=(running(cpu=3), [NODE], FITS),
    trough_room_is_free=(a_pod(cpu=2), [NODE, running(cpu=3, priority=-100)], FITS),
    trough_room_needs_preemption=(a_pod(cpu=2, preemptionPolicy="Never"), [NODE, running(cpu=3, priority=-100)], SHORT),
    no_other_preemption=(a_pod(cpu=2, priority=1000), [NODE, running(cpu=3)], SHORT),
)
def test_resources(pod, objects, expected):
    assert refusals(pod, objects) == expected


def test_each_shortfall_has_its_numbers():
    cluster = a_cluster([NODE, running(cpu=3, memory="10Gi"), a_pod(cpu=2, memory="8Gi")])
    cpu, memory = cluster.reasons("pod", "node")
    assert cpu == InsufficientResource("cpu", requested=2000, used=3000, capacity=4000)
    assert str(memory) == "needs 8Gi memory; 6Gi of 16Gi is free"


NOMINEE = a_pod("nominee", cpu=3, nominated="node", priorityClassName="mid")
MID = a_priority_class("mid", 10)


@table(
    holds_room_against_equal_priority=(a_pod(cpu=2, priority=10), [NODE, MID, NOMINEE], SHORT),
    holds_room_against_lower_priority=(a_pod(cpu=2), [NODE, MID, NOMINEE], SHORT),
    yields_to_higher_priority=(a_pod(cpu=2, priority=11), [NODE, MID, NOMINEE], FITS),
    is_not_held_against_itself=(NOMINEE, [NODE, MID], FITS),
    for_a_node_that_is_gone=(a_pod(cpu=2), [NODE, a_pod("nominee", cpu=3, nominated="gone")], FITS),
)
def test_nominations(pod, objects, expected):
    assert refusals(pod, objects) == expected


def tolerating(**toleration):
    return a_pod(tolerations=[toleration])


def tainted(*taints):
    return [a_node(taints=taints)]


GPU = a_taint("gpu", "a100")
TAINT = {"node": "UntoleratedTaint"}


@table(
    no_schedule_blocks=(a_pod(), tainted(GPU), TAINT),
    no_execute_blocks=(a_pod(), tainted(a_taint("gpu", effect="NoExecute")), TAINT),
    prefer_no_schedule_allows=(a_pod(), tainted(a_taint("gpu", effect="PreferNoSchedule")), FITS),
    equal_is_the_default=(tolerating(key="gpu", value="a100"), tainted(GPU), FITS),
    other_value=(tolerating(key="gpu", value="t4"), tainted(GPU), TAINT),
    exists_ignores_the_value=(tolerating(key="gpu", operator="Exists"), tainted(GPU), FITS),
    other_effect=(tolerating(key="gpu", operator="Exists", effect="NoExecute"), tainted(GPU), TAINT),
    one_wildcard_covers_many=(tolerating(operator="Exists"), tainted(GPU, a_taint("team")), FITS),
    every_taint_counts=(a_pod(tolerates=["gpu"]), tainted(GPU, a_taint("team")), TAINT),
    comparisons_are_off=(tolerating(key="sla", operator="Gt", value="9"), tainted(a_taint("sla", "10")), TAINT),
    cordon_blocks=(a_pod(), [a_node(unschedulable=True)], {"node": "Cordoned"}),
    cordon_tolerated=(a_pod(tolerates=["node.kubernetes.io/unschedulable"]), [a_node(unschedulable=True)], FITS),
)
def test_taints(pod, objects, expected):
    assert refusals(pod, objects) == expected


@pytest.mark.parametrize(
    ("operator", "value", "expected"), [("Gt", "9", FITS), ("Gt", "10", TAINT), ("Lt", "11", FITS), ("Lt", "x", TAINT)]
)
def test_tolerations_compare_once_enabled(operator, value, expected):
    enable = [{"name": "PodToleratesNodeTaints", "args": {"comparisons": True}}]
    pod = tolerating(key="sla", operator=operator, value=value)
    assert refusals(pod, tainted(a_taint("sla", "10")), enable=enable) == expected


def needing(*expression, **options):
    return a_pod(affinity=node_affinity(*expression), **options)


def with_terms(*terms):
    return a_pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}})


def term(kind="matchExpressions", **values):
    return {kind: [{"key": key, "operator": "In", "values": [value]} for key, value in values.items()]}


LABELLED = [a_node(labels={"disk": "ssd", "cores": "8"})]
MISMATCH = {"node": "NodeAffinityMismatch"}


@table(
    selector_matches=(a_pod(nodeSelector={"disk": "ssd"}), LABELLED, FITS),
    selector_differs=(a_pod(nodeSelector={"disk": "hdd"}), LABELLED, {"node": "NodeSelectorMismatch"}),
    selector_and_affinity=(needing("cores", "In", "2", nodeSelector={"disk": "ssd"}), LABELLED, MISMATCH),
    not_in_matches_an_absent_label=(needing("gpu", "NotIn", "t4"), LABELLED, FITS),
    exists=(needing("gpu", "Exists"), LABELLED, MISMATCH),
    does_not_exist=(needing("disk", "DoesNotExist"), LABELLED, MISMATCH),
    lt_compares_numbers=(needing("cores", "Lt", "10"), LABELLED, FITS),
    gt_is_strict=(needing("cores", "Gt", "8"), LABELLED, MISMATCH),
    gt_needs_an_integer=(needing("disk", "Gt", "1"), LABELLED, MISMATCH),
    terms_are_ored=(with_terms(term(disk="hdd"), term(cores="8")), LABELLED, FITS),
    expressions_are_anded=(with_terms(term(disk="hdd", cores="8")), LABELLED, MISMATCH),
    empty_term=(with_terms({}), LABELLED, MISMATCH),
    no_terms=(with_terms(), LABELLED, MISMATCH),
    match_fields=(with_terms(term("matchFields", **{"metadata.name": "b"})), [NODE, a_node("b")], MISMATCH),
    daemon_stays=(a_pod(node="b", owner="DaemonSet/agent"), [NODE, a_node("b")], {"node": "BoundElsewhere"}),
    replica_may_move=(a_pod(node="b"), [NODE, a_node("b")], FITS),
)
def test_node_selection(pod, objects, expected):
    assert refusals(pod, objects) == expected


def port(**fields):
    return {"ports": [{"containerPort": 80, "hostPort": 80, **fields}]}


def listening(**fields):
    return a_pod(containers=[container("main", **port(**fields))])


ANYWHERE = [NODE, running(host_ports=[80])]
ON_ONE_ADDRESS = [NODE, running(containers=[container("main", **port(hostIP="10.0.0.1"))])]
TAKEN = {"node": "HostPortConflict"}


@table(
    same_port=(listening(), ANYWHERE, TAKEN),
    other_port=(listening(hostPort=81), ANYWHERE, FITS),
    other_protocol=(listening(protocol="UDP"), ANYWHERE, FITS),
    one_address_against_all=(listening(hostIP="10.0.0.1"), ANYWHERE, TAKEN),
    all_against_one_address=(listening(), ON_ONE_ADDRESS, TAKEN),
    other_address=(listening(hostIP="10.0.0.2"), ON_ONE_ADDRESS, FITS),
    ipv6_any_is_not_special=(listening(hostIP="::"), ON_ONE_ADDRESS, FITS),
    sidecar_counts=(a_pod(initContainers=[sidecar(**port())]), ANYWHERE, TAKEN),
    init_container_does_not=(a_pod(initContainers=[container("init", **port())]), ANYWHERE, FITS),
    host_network=(a_pod(hostNetwork=True, containers=[container("main", **port(hostPort=None))]), ANYWHERE, TAKEN),
)
def test_host_ports(pod, objects, expected):
    assert refusals(pod, objects) == expected


@table(
    gated=(a_pod(schedulingGates=[{"name": "quota"}]), [NODE], {"node": "SchedulingGated"}),
    resource_claims=(a_pod(resourceClaims=[{"name": "gpu"}]), [NODE], {"node": "NotModelled"}),
    every_failure_is_reported=(
        a_pod(cpu=9, host_ports=[80], nodeSelector={"disk": "ssd"}),
        ANYWHERE,
        {"node": "NodeSelectorMismatch HostPortConflict InsufficientResource"},
    ),
)
def test_whole_pods(pod, objects, expected):
    assert refusals(pod, objects) == expected
