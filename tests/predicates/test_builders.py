"""The builders in `poolctl.testing`."""

from copy import deepcopy
from random import Random

import pytest

from poolctl import testing
from poolctl.kube.decode import decode_object
from poolctl.snapshot.pod_facts import required_machine_types


@pytest.mark.parametrize(
    ("modifier", "arguments", "holds"),
    [
        (testing.with_name, ["new"], lambda pod: pod.name == "new"),
        (testing.with_labels, [{"b": "2"}], lambda pod: pod.labels == {"a": "1", "b": "2"}),
        (testing.with_annotations, [{"kubernetes.io/config.mirror": ""}], lambda pod: pod.is_mirror),
        (testing.with_resources, [{"memory": "1Ki"}], lambda pod: pod.spec.requests == {"memory": 1024}),
        (testing.with_pools, ["x", "y"], lambda pod: pod.pools == ("x", "y")),
        (testing.with_capacity_group, ["team"], lambda pod: pod.capacity_group == "team"),
        (testing.with_machine_types, ["m1", "m2"], lambda pod: required_machine_types(pod) == ("m1", "m2")),
        (testing.assigned_to, ["n"], lambda pod: (pod.node_name, pod.phase, pod.ready) == ("n", "Pending", False)),
        (testing.running_on, ["n"], lambda pod: (pod.node_name, pod.phase, pod.ready) == ("n", "Running", True)),
    ],
)
def test_a_modifier_changes_a_copy(modifier, arguments, holds):
    pod = testing.a_pod(cpu=1, labels={"a": "1"})
    before = deepcopy(pod)
    assert holds(decode_object(modifier(pod, *arguments)))
    assert pod == before


def test_queued_pods_wait_and_share_nothing():
    first, second = testing.queued_pods(2, "web", labels={"a": "1"})
    first["metadata"]["labels"]["a"] = "2"
    pod = decode_object(second)
    assert (pod.name, pod.waiting, pod.labels) == ("web-1", True, {"a": "1"})


def test_a_random_pod_follows_its_seed():
    assert testing.a_random_pod(Random(1)) == testing.a_random_pod(Random(1)) != testing.a_random_pod(Random(2))
