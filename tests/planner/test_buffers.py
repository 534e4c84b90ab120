"""Cluster Autoscaler's CapacityBuffers, kept as headroom. A small node has 4 cpu."""

import pytest

from poolctl.testing import a_pod, a_spread, a_term, queued_pods
from poolctl.testing.devices import a_device_claim, a_device_class, a_slice
from tests.planner.plans import a_config, a_group, added, member, planned, removed, unplaced
from tests.support.reservations import a_buffer

TEMPLATE = {"podTemplateRef": {"name": "shape"}}
WEB = {"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}}
LABELS = {"app": "web"}


def a_template(namespace="shop", cpu=4, **options):
    template = {"metadata": {"labels": LABELS}, "spec": a_pod(cpu=cpu, **options)["spec"]}
    metadata = {"name": "shape", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template}


def web(count):
    pods = [a_pod(f"web-{n}", namespace="shop", cpu=4, node=f"n{n}", owner="ReplicaSet/web-5d9f") for n in range(count)]
    return [*pods, *(member(f"n{n}") for n in range(count))]


@pytest.mark.parametrize(
    ("spec", "nodes"),
    [
        pytest.param(TEMPLATE | {"replicas": 2}, 2, id="template"),
        pytest.param(TEMPLATE | {"replicas": 2, "version": "v1alpha1"}, 2, id="older-version"),
        pytest.param(TEMPLATE | {"limits": {"cpu": 13}}, 3, id="limits-alone"),
        pytest.param(TEMPLATE | {"replicas": 5, "limits": {"cpu": 4}}, 1, id="limits-cap"),
        pytest.param(TEMPLATE | {"replicas": 2, "provisioningStrategy": "example.com/standby"}, 0, id="other-strategy"),
        pytest.param(WEB | {"percentage": 50}, 2, id="rounded-up"),
        pytest.param(WEB | {"percentage": 50, "replicas": 3}, 3, id="the-larger"),
    ],
)
def test_how_many_slots(spec, nodes):
    plan = planned([a_buffer(**spec), a_template(), *web(3)])
    assert ([each.reason for each in plan.new_nodes], plan.warnings) == (["Headroom"] * nodes, [])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        pytest.param({"replicas": 1}, "needs either podTemplateRef or scalableRef", id="no-shape"),
        pytest.param(TEMPLATE, "it needs replicas", id="no-count"),
        pytest.param(TEMPLATE | {"replicas": "many"}, "spec.replicas", id="malformed"),
        pytest.param(TEMPLATE | {"replicas": 2_000_000}, "poolctl's limit", id="vast"),
        pytest.param(TEMPLATE | {"replicas": 1, "namespace": "ml"}, "shape was not found", id="others-template"),
        pytest.param(WEB | {"replicas": 1}, "has no pod", id="scaled-to-zero"),
    ],
)
def test_a_bad_buffer_is_named_and_affects_no_other(spec, words):
    plan = planned([a_buffer("bad", **spec), a_buffer(replicas=1, **TEMPLATE), a_template()])
    assert added(plan) == {"small": 1}
    assert [words in each for each in plan.warnings] == [True]


def test_it_holds_its_node_by_name_and_no_other():
    plan = planned([a_buffer(replicas=1, **TEMPLATE), a_template(), member("n1"), member("n2")])
    assert len(removed(plan)) == 1
    assert "the CapacityBuffer shop/spare" in plan.kept_nodes[0].message


def test_slots_keep_apart_as_their_pods_would():
    buffer = a_buffer(replicas=2, **TEMPLATE)
    assert added(planned([buffer, a_template(cpu=1, apart=[a_term(LABELS)])])) == {"small": 2}
    config = a_config(a_group("a", "small", "a"), a_group("b", "small", "b"))
    objects = [buffer, a_template(cpu=1, spread=[a_spread(LABELS)]), member("n1", group="a")]
    assert added(planned([*objects, member("n2", group="b", zone="b"), a_pod(cpu=4, node="n2")], config)) == {"b": 1}


def test_no_pod_counts_on_a_slot_as_its_neighbour():
    follower = queued_pods(1, namespace="shop", cpu=1, near=[a_term(LABELS)])
    assert list(unplaced(planned([a_buffer(replicas=1, **TEMPLATE), a_template(cpu=1), *follower]))) == ["pod-0"]


def test_each_slot_needs_devices_of_its_own():
    template = a_template(cpu=1, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "one"}])
    devices = [a_device_class(), a_device_claim("one", namespace="shop", template=True), a_slice("n1", 2)]
    assert added(planned([a_buffer(replicas=3, **TEMPLATE), template, member("n1"), *devices])) == {"small": 1}
