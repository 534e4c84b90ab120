"""Drains of pods whose controllers replace them late, or never: Jobs, StatefulSets and operators."""

import pytest

from poolctl.actuator.api import _pods_wanted_by
from poolctl.actuator.successors import PATIENCE
from poolctl.testing import a_deployment, a_pod
from tests.controller.rig import EVICT
from tests.controller.test_drains import PINNED, label, start_pod, undone
from tests.support.kubelet import STUCK
from tests.support.processes import wait_for


def pinned_and(rig, *names):
    rig.plane.start_kubelet()
    rig.add_nodes("roomy", *names)
    label(rig, "roomy", PINNED)


def test_no_second_pod_is_taken_from_a_job_or_an_operator_that_has_not_replaced_the_first(rig):
    """No controller runs, as if the Job were in its back-off and the operator down."""
    pinned_and(rig, "job", "operator", "last")
    rig.configure(drainTimeout=f"{PATIENCE + 5:.0f}s")
    template = a_deployment("batch", restartPolicy="Never")["spec"]["template"]
    spec = {"parallelism": 2, "completions": 2, "template": template}
    rig.api.request(
        "POST", "/apis/batch/v1/namespaces/default/jobs", {"kind": "Job", "metadata": {"name": "batch"}, "spec": spec}
    )
    rig.api.create(
        *(a_pod(f"batch-{n}", node="job", owner="Job/batch") for n in range(2)),
        *(a_pod(f"broker-{n}", node="operator", owner="Brokers/kafka") for n in range(2)),
        a_pod("step", node="last", owner="Workflow/once"),
    )
    wait_for(lambda: rig.running() == 5)
    rig.run()
    wait_for(lambda: len(rig.events("DrainUndone")) == 2 or len(rig.proxy.sent(EVICT)) > 3)
    assert len(rig.proxy.sent(EVICT)) == 3
    assert "has not replaced an evicted pod" in undone(rig)
    rig.settle(nodes=3, running=2, bought=0)
    assert "last" not in rig.nodes()


def test_a_node_that_waits_its_turn_behind_a_long_grace_period_has_not_stalled(rig):
    pinned_and(rig, "a", "b")
    rig.configure(drainTimeout="2s")
    slow = {"owner": "StatefulSet/db", "annotations": {STUCK: ""}, "terminationGracePeriodSeconds": 600}
    for pod in rig.api.create(*(a_pod(f"db-{name}", node=name, **slow) for name in "ab")):
        start_pod(rig, pod)
    replica = rig.run()
    wait_for(lambda: rig.proxy.sent(EVICT))
    replica.wait_for_cycles(10)
    assert (rig.tainted(), len(rig.proxy.sent(EVICT)), rig.events("DrainUndone")) == (["a", "b"], 1, [])


@pytest.mark.parametrize(
    ("spec", "status", "wanted"),
    [
        ({"parallelism": 3, "completions": 10}, {"succeeded": 2}, 3),
        ({"parallelism": 3, "completions": 10}, {"succeeded": 9}, 1),
        ({"parallelism": 3}, {}, 3),
        ({"parallelism": 3}, {"succeeded": 1}, 0),
        ({"parallelism": 3, "suspend": True}, {}, 0),
        ({"completions": 1}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
    ],
)
def test_how_many_pods_a_job_wants(spec, status, wanted):
    assert _pods_wanted_by({"spec": spec, "status": status}) == wanted
