"""Resource arithmetic and names, and the questions in `poolctl.traits`."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolctl import Resources, resource_names, traits
from poolctl.kube.decode import decode_object
from poolctl.testing import a_node, a_pod, a_taint, node_affinity

amounts = st.dictionaries(
    st.sampled_from(["cpu", "memory", "pods", "ephemeral-storage", "hugepages-2Mi", "nvidia.com/gpu"]),
    st.integers(0, 2**50),
).map(Resources)


def pod(**options):
    return decode_object(a_pod(**options))


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(amounts, amounts)
def test_resource_arithmetic(one, other):
    assert Resources.from_quantities(one.to_quantities()) == one == copy.deepcopy(one)
    for name in (*one, *other):
        assert (one + other)[name] == one[name] + other[name]
        assert (one - other)[name] == max(one[name] - other[name], 0)
        assert (one * 3)[name] == 3 * one[name]
        assert one.maximum(other)[name] == max(one[name], other[name])
    assert one.covers(other) == (not any((other - one).values()))


def test_resources_are_whole_units_and_read_only():
    resources = Resources.from_quantities({"cpu": "1.5", "memory": "1Gi"})
    assert (resources["cpu"], resources["memory"], resources["nvidia.com/gpu"]) == (1500, 2**30, 0)
    with pytest.raises(TypeError):
        resources["cpu"] = 1


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("cpu", "native"),
        ("kubernetes.io/batteries", "native scalar"),
        ("hugepages-2Mi", "native huge_pages scalar"),
        ("attachable-volumes-aws-ebs", "native scalar"),
        ("nvidia.com/gpu", "extended scalar"),
        ("requests.nvidia.com/gpu", ""),
        ("Nvidia.com/gpu", ""),
        ("a/b/c", ""),
        ("example.com/", ""),
    ],
)
def test_resource_names(name, kinds):
    every = ("native", "extended", "huge_pages", "scalar")
    assert [kind for kind in every if getattr(resource_names, f"is_{kind}")(name)] == kinds.split()


def test_huge_pages_convert_both_ways():
    assert resource_names.huge_pages_name(2**21) == "hugepages-2Mi"
    assert resource_names.huge_page_bytes("hugepages-1Gi") == 2**30


@pytest.mark.parametrize("name", ["memory", "hugepages-", "hugepages-big"])
def test_a_bad_huge_pages_name_is_refused(name):
    with pytest.raises(ValueError, match="write it like"):
        resource_names.huge_page_bytes(name)


def sized(requests=None, limits=None, **fields):
    return {"name": "c", "resources": {"requests": requests, "limits": limits}, **fields}


FULL = {"cpu": 1, "memory": "1Gi"}


@pytest.mark.parametrize(
    ("spec", "qos"),
    [
        ({}, "BestEffort"),
        ({"requests": {"nvidia.com/gpu": 1}}, "BestEffort"),
        ({"cpu": 1}, "Burstable"),
        ({"containers": [sized(FULL, FULL)]}, "Guaranteed"),
        ({"containers": [sized(None, FULL)]}, "Guaranteed"),
        ({"containers": [sized({"cpu": "500m"}, FULL)]}, "Burstable"),
        ({"containers": [sized(None, {"cpu": 1})]}, "Burstable"),
        ({"containers": [sized(FULL, FULL)], "initContainers": [sized()]}, "Burstable"),
    ],
)
def test_qos(spec, qos):
    assert pod(**spec).spec.qos == qos


def test_the_status_overrules_the_computed_qos():
    assert decode_object(a_pod() | {"status": {"qosClass": "Guaranteed"}}).spec.qos == "Guaranteed"


def test_limits_add_up_like_requests_and_take_overhead_only_where_set():
    init = [sized(None, {"cpu": 1}, restartPolicy="Always"), sized(None, {"cpu": 3})]
    spec = pod(containers=[sized(None, {"cpu": 2})], initContainers=init, overhead=FULL).spec
    assert spec.limits.to_quantities() == {"cpu": "5"}
    assert spec.requests.to_quantities() == {"cpu": "5", "memory": "1Gi"}


TRAITS = {
    "daemon": lambda each: each.is_daemon,
    "mirror": lambda each: each.is_mirror,
    "static": lambda each: each.is_static,
    "terminating": lambda each: each.deleting,
    "local": traits.has_local_storage,
    "claim": traits.has_claim,
    "critical": traits.is_critical,
    "required": lambda each: traits.has_node_affinity(each, required=True),
    "preferred": lambda each: traits.has_node_affinity(each, required=False),
}
PREFERENCES = [
    {"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}
    for weight, key in ((1, "a"), (10, "b"), (100, "c"))
]
PREFERRING = {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": PREFERENCES}}}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ""),
        ({"owner": "DaemonSet/agent"}, "daemon"),
        ({"annotations": {"kubernetes.io/config.mirror": ""}}, "mirror"),
        ({"annotations": {"kubernetes.io/config.source": "file"}}, "static"),
        ({"annotations": {"kubernetes.io/config.source": "api"}}, ""),
        ({"deleting": True}, "terminating"),
        ({"volumes": [{"name": "v", "emptyDir": {}}]}, "local"),
        ({"volumes": [{"name": "v", "hostPath": {"path": "/data"}}]}, "local"),
        ({"claims": ["data"]}, "claim"),
        ({"priority": 2_000_000_000}, "critical"),
        ({"priority": 1_999_999_999}, ""),
        ({"priorityClassName": "system-node-critical"}, "critical"),
        ({"affinity": node_affinity("a", "Exists")}, "required"),
        (PREFERRING, "preferred"),
    ],
)
def test_traits(options, expected):
    assert [name for name, has in TRAITS.items() if has(pod(**options))] == expected.split()


def test_matching_preferences_add_up():
    node = decode_object(a_node(labels={"a": "", "c": ""}))
    assert traits.preference_weight(pod(**PREFERRING).spec.preferred_node_affinity, node) == 101


def test_tolerating_taints_and_nodes():
    soft, hard = (
        decode_object(a_node(taints=[a_taint("gpu"), a_taint("team", effect=effect)]))
        for effect in ("PreferNoSchedule", "NoExecute")
    )
    tolerant = pod(tolerates=["gpu"])
    assert traits.tolerates(tolerant, soft.taints[:1])
    assert not traits.tolerates(tolerant, soft.taints)
    assert traits.tolerates(tolerant, soft.taints, only=lambda taint: taint.effect == "NoSchedule")
    assert traits.tolerates_any_node(tolerant, [hard, soft])
    assert not traits.tolerates_any_node(tolerant, [hard])


def test_equality_is_blind_to_order():
    one, other, third = (pod(tolerates=keys, affinity=node_affinity("k", "In", *keys)) for keys in ("ab", "ba", "ac"))
    for same in (traits.same_tolerations, traits.same_node_selection):
        assert same(one, other)
        assert not same(one, third)
