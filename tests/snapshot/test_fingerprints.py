import pytest

from poolctl.config.schema import Settings
from poolctl.kube.decode import cluster_from_objects
from poolctl.snapshot.classes import PodClasses
from poolctl.testing import a_claim, a_pod, a_spread, a_storage_class, a_term, a_volume, node_affinity, with_pools

WEB = {"app": "web"}
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
RESTARTS = [{"name": "main", "image": "other:2", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]
SELECTOR = {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["b", "a"]}]}
CLUSTERS = {
    "bare": [a_pod()],
    "another-image-and-a-later-field": [a_pod(containers=RESTARTS)],
    "sized": [with_pools(a_pod(cpu="250m", memory="1Gi", requests={"nvidia.com/gpu": 1}, namespace="é"), "b", "a")],
    "node-rules": [
        a_pod(
            nodeSelector={"z": "1", "a": "2"},
            affinity=node_affinity("disk", "In", "ssd"),
            tolerates=["gpu"],
            host_ports=[80],
            priority=7,
            priorityClassName="high",
            preemptionPolicy="Never",
            schedulerName="other",
            schedulingGates=[{"name": "wait"}],
            resourceClaims=[{"name": "gpu"}],
        )
    ],
    "pod-rules": [
        a_pod(
            near=[a_term(WEB, namespaces=["x"], namespaceSelector=SELECTOR, matchLabelKeys=["hash"])],
            spread=[a_spread(WEB, minDomains=3, nodeTaintsPolicy="Honor")],
            affinity={
                "podAntiAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": a_term(WEB)}]},
                "nodeAffinity": {PREFERRED: [{"weight": 9, "preference": SELECTOR}]},
            },
        )
    ],
    "volumes": [
        a_pod(
            claims=["bound", "new", "missing"],
            volumes=[{"name": "tmp", "emptyDir": {}}, {"name": "disk", "awsElasticBlockStore": {"volumeID": "v"}}],
        ),
        a_claim("bound", volume="pv"),
        a_volume("pv", zone="a", claim="default/bound", labels={"topology.kubernetes.io/zone": "a__b"}),
        a_claim("new", storage_class="fast", selector=SELECTOR),
        a_storage_class("fast"),
    ],
}
# What the first release gives for each, and so what its stored orders and back-offs hold.
RELEASED = {
    "bare": "f808835e6b0c",
    "another-image-and-a-later-field": "f808835e6b0c",
    "sized": "3540f40c619c",
    "node-rules": "c42068fabcae",
    "pod-rules": "aff5bebae293",
    "volumes": "145abf988dd7",
}


def fingerprint_of(name):
    state = cluster_from_objects(CLUSTERS[name])
    return PodClasses(state, Settings(), ()).of(state.pods[0]).fingerprint


@pytest.mark.parametrize("name", CLUSTERS)
def test_fingerprints_are_those_of_the_first_release(name):
    assert fingerprint_of(name) == RELEASED[name]
