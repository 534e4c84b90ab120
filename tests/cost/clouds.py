"""Clusters as EKS, GKE and AKS lay them out, with their labels, add-ons and oddities."""

from itertools import cycle

from poolctl.testing import a_budget, a_daemon_set, a_namespace, a_node, a_pod, a_taint
from tests.planner.plans import LONG_AGO

SCRATCH = [{"name": "cache", "emptyDir": {}}]


def _node(name, provider_id, region, zone, machine, cpu, memory, labels, **options):
    labels = {"topology.kubernetes.io/region": region, "kubernetes.io/arch": "amd64", **labels}
    sized = {"cpu": cpu, "memory": memory, "machine_type": machine, "zone": zone}
    return a_node(name, providerID=provider_id, labels=labels, created=LONG_AGO, **sized, **options)


def _deployment(key, nodes, cpu, memory, **options):
    namespace, name = key.split("/")
    labels = {"app": name, "pod-template-hash": "7d9f8b6c5", **options.pop("labels", {})}
    shared = {"namespace": namespace, "cpu": cpu, "memory": memory, "labels": labels, "created": LONG_AGO}
    owner = f"ReplicaSet/{name}-7d9f8b6c5"
    return [a_pod(f"{name}-7d9f8b6c5-{n}", owner=owner, node=node, **shared, **options) for n, node in enumerate(nodes)]


def _daemons(name, nodes, cpu, memory):
    shared = {"namespace": "kube-system", "cpu": cpu, "memory": memory, "tolerations": [{"operator": "Exists"}]}
    pods = [a_pod(f"{name}-{n}", owner=f"DaemonSet/{name}", node=node, **shared) for n, node in enumerate(nodes)]
    return [a_daemon_set(name, **shared), *pods]


def _names(nodes):
    return [node["metadata"]["name"] for node in nodes]


def _applications(general, spot, **on_spot):
    """Six general nodes at a quarter of their size, three of which a cache's scratch volume holds."""
    return [
        a_namespace("shop", {"team": "retail"}),
        *_deployment("shop/web", general, "1", "2Gi"),
        a_budget("web", {"app": "web"}, allowed=1, namespace="shop", maxUnavailable=1),
        *_deployment("search/cache", general[:3], "500m", "4Gi", volumes=SCRATCH, labels={"team": "discovery"}),
        *_deployment("batch/worker", spot, "1", "2Gi", **on_spot),
        a_pod(
            "report-29451234-x", namespace="batch", owner="Job/report-29451234", cpu=4, node=spot[0], phase="Succeeded"
        ),
    ]


def eks():
    def node(n, zone, group, machine, cpu, memory, capacity):
        labels = {"eks.amazonaws.com/nodegroup": group, "eks.amazonaws.com/capacityType": capacity}
        place = f"aws:///us-east-1{zone}/i-0{n:016x}", "us-east-1", f"us-east-1{zone}"
        return _node(f"ip-10-0-{n}-7.ec2.internal", *place, machine, cpu, memory, labels, pods=58)

    zones = zip(range(6), cycle("abc"))
    general = [node(n, zone, "general", "m6i.2xlarge", "7910m", "30620Mi", "ON_DEMAND") for n, zone in zones]
    spot = [node(n, zone, "spot", "c6i.xlarge", "3920m", "6780Mi", "SPOT") for n, zone in ((10, "a"), (11, "b"))]
    fargate = a_node(
        "fargate-ip-10-0-99-1.ec2.internal",
        cpu=2,
        memory="3800Mi",
        zone="us-east-1a",
        labels={"eks.amazonaws.com/compute-type": "fargate"},
        taints=[a_taint("eks.amazonaws.com/compute-type", "fargate")],
    )
    everywhere = _names([*general, *spot])
    return [
        *general,
        *spot,
        fargate,
        *_daemons("aws-node", everywhere, "50m", None),
        *_daemons("kube-proxy", everywhere, "100m", None),
        *_deployment("kube-system/coredns", _names(general[:2]), "100m", "70Mi"),
        a_budget("coredns", {"app": "coredns"}, allowed=1, namespace="kube-system", maxUnavailable=1),
        *_deployment("karpenter/karpenter", _names([fargate]), "1", "1Gi"),
        *_applications(_names(general), _names(spot), nodeSelector={"eks.amazonaws.com/capacityType": "SPOT"}),
    ]


def gke():
    def node(n, zone, pool, machine, cpu, memory, labels, **options):
        name, zone = f"gke-prod-{pool}-3f1c-{n}", f"us-central1-{zone}"
        labels = {"cloud.google.com/gke-nodepool": pool, "cloud.google.com/machine-family": machine[:2], **labels}
        return _node(name, f"gce://acme/{zone}/{name}", "us-central1", zone, machine, cpu, memory, labels, **options)

    zones, is_spot = zip(range(6), cycle("abf")), {"cloud.google.com/gke-spot": "true"}
    general = [node(n, zone, "default", "n2-standard-8", "7910m", "28370Mi", {}) for n, zone in zones]
    spot = [node(n, "a", "spot", "e2-standard-4", "3920m", "12990Mi", is_spot) for n in range(2)]
    shared_gpu = {
        "cloud.google.com/gke-accelerator": "nvidia-tesla-t4",
        "cloud.google.com/gke-max-shared-clients-per-gpu": "4",
    }
    gpus = {"allocatable": {"nvidia.com/gpu": 4}, "taints": [a_taint("nvidia.com/gpu", "present")]}
    gpu = node(0, "a", "gpu", "n1-standard-4", "3920m", "12070Mi", shared_gpu, **gpus)
    everywhere, static = _names([*general, *spot, gpu]), {"kubernetes.io/config.mirror": "1"}
    return [
        *general,
        *spot,
        gpu,
        *_daemons("fluentbit-gke", everywhere, "100m", "200Mi"),
        *(
            a_pod(f"kube-proxy-{n}", namespace="kube-system", cpu="100m", owner=f"Node/{n}", node=n, annotations=static)
            for n in everywhere
        ),
        *_deployment("kube-system/kube-dns", _names(general[:2]), "270m", "155Mi"),
        *_deployment(
            "ml/model", _names([gpu]), "1", "4Gi", requests={"nvidia.com/gpu": 1}, tolerates=["nvidia.com/gpu"]
        ),
        *_applications(_names(general), _names(spot), nodeSelector=is_spot),
    ]


def aks():
    def node(n, pool, machine, cpu, memory, labels, **options):
        scale_set = (
            f"azure:///subscriptions/0/resourceGroups/mc/providers/Microsoft.Compute/virtualMachineScaleSets/{pool}"
        )
        labels = {"agentpool": pool, "kubernetes.azure.com/agentpool": pool, **labels}
        place = f"{scale_set}/virtualMachines/{n}", "westeurope", f"westeurope-{n % 3 + 1}"
        return _node(f"aks-{pool}-12345678-vmss00000{n}", *place, machine, cpu, memory, labels, **options)

    key = "kubernetes.azure.com/scalesetpriority"
    general = [node(n, "user", "Standard_D8s_v5", "7820m", "27650Mi", {}) for n in range(6)]
    spot = [
        node(n, "spot", "Standard_D4s_v5", "3860m", "12580Mi", {key: "spot"}, taints=[a_taint(key, "spot")])
        for n in range(2)
    ]
    virtual = a_node(
        "virtual-node-aci-linux",
        cpu=10000,
        memory="4Ti",
        allocatable={"nvidia.com/gpu": 100},
        labels={"type": "virtual-kubelet"},
        taints=[a_taint("virtual-kubelet.io/provider", "azure")],
    )
    return [
        *general,
        *spot,
        virtual,
        *_daemons("csi-azuredisk-node", _names([*general, *spot]), "30m", "60Mi"),
        *_deployment("kube-system/konnectivity-agent", _names(general[:1]), "20m", "20Mi"),
        *_applications(_names(general), _names(spot), nodeSelector={key: "spot"}, tolerates=[key]),
    ]
