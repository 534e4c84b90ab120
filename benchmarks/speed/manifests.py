"""A synthetic cluster as Kubernetes objects: lean, with only what scheduling needs, or as full as a real cluster's."""

import json
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

import msgspec

from benchmarks.speed.clusters import Cluster, Group, Replica, Rule
from poolctl.model.keys import HOSTNAME, ZONE
from poolctl.testing import a_node, a_pod, a_spread, a_term, node_affinity

NOW = "2026-01-02T00:00:00Z"
_CREATED = "2026-01-01T00:00:00Z"


def objects(cluster: Cluster, *, full: bool = False) -> Iterator[dict]:
    """Nodes, then pods in the order in which the API server lists them."""
    for name, group in cluster.nodes.items():
        yield _fill_node(_node(name, group)) if full else _node(name, group)
    service = template = None
    for replica in sorted(cluster.pods, key=lambda each: each.key):
        if replica.service is not service:
            service, template = replica.service, pod_template(replica)
        pod = {
            **template,
            "metadata": {**template["metadata"], "name": replica.name, "uid": _uid(replica.key)},
            "spec": template["spec"] | ({"nodeName": replica.node} if replica.node else {}),
        }
        yield _fill_pod(pod) if full else pod


def write_dump(cluster: Cluster, path: Path, *, full: bool = False) -> None:
    """A JSON List. A full one is laid out as `kubectl get -o json` does it; a lean one has no white space."""
    with path.open("w") as file:
        file.write('{\n    "apiVersion": "v1",\n    "items": [\n')
        for number, each in enumerate(objects(cluster, full=full)):
            file.write(",\n" if number else "")
            file.write(_as_kubectl(each) if full else json.dumps(each, separators=(",", ":")))
        file.write('\n    ],\n    "kind": "List",\n    "metadata": {\n        "resourceVersion": ""\n    }\n}\n')


def _as_kubectl(manifest):
    text = msgspec.json.format(msgspec.json.encode(manifest, order="sorted"), indent=4).decode()
    return " " * 8 + text.replace("\n", "\n" + " " * 8)


def _uid(name):
    return str(uuid5(NAMESPACE_URL, name))


def _node(name: str, group: Group):
    machine = group.machine
    size = {"cpu": f"{machine.millicores}m", "memory": f"{machine.mebibytes}Mi", "pods": machine.pods}
    place = {"zone": group.zone, "machine_type": machine.name, "pool": "main", "group": group.name}
    return a_node(name, created=_CREATED, **size, **place)


def pod_template(replica: Replica):
    service = replica.service
    app = {"app": service.name}
    rules = {
        Rule.NONE: {},
        Rule.ZONE_SPREAD: {"spread": [a_spread(app, ZONE)]},
        Rule.HOST_SPREAD: {"spread": [a_spread(app, HOSTNAME)]},
        Rule.ONE_ZONE: {"near": [a_term(app, ZONE)]},
        Rule.NAMED_ZONE: {"affinity": node_affinity(ZONE, "In", service.zone)},
        Rule.HOST_APART: {"apart": [a_term(app, HOSTNAME)]},
    }
    return a_pod(
        namespace=service.namespace,
        cpu=f"{service.millicores}m",
        memory=f"{service.mebibytes}Mi",
        labels=app,
        owner=f"ReplicaSet/{service.name}-7d9c6b5f48",
        created=_CREATED,
        node=replica.node or None,
        **rules[service.rule],
    )


def _conditions(*types, status="True"):
    return [{"type": each, "status": status, "lastTransitionTime": _CREATED} for each in types]


def _fill_node(node):
    """Add what a kubelet reports."""
    name = node["metadata"]["name"]
    images = [f"registry.example.com/app-{number}" for number in range(25)]
    node["metadata"] |= {"uid": _uid(name), "annotations": {"node.alpha.kubernetes.io/ttl": "0"}}
    node["status"]["conditions"] += _conditions("MemoryPressure", "DiskPressure", "PIDPressure", status="False")
    node["status"] |= {
        "addresses": [{"type": "Hostname", "address": name}],
        "images": [{"names": [f"{each}@sha256:{_digest(each)}", f"{each}:1"], "sizeBytes": 10**8} for each in images],
        "nodeInfo": {"architecture": "amd64", "bootID": _uid(name), "kubeletVersion": "v1.34.3"},
    }
    return node


def _digest(text):
    return sha256(text.encode()).hexdigest()


def _fill_pod(pod):
    """Add what a Deployment usually has, and what admission and the kubelet add to each of its pods."""
    meta, spec = pod["metadata"], pod["spec"]
    app, digest = meta["labels"]["app"], _digest(meta["uid"])
    token = f"kube-api-access-{digest[:5]}"
    mounts = [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}]
    container = spec["containers"][0] | {
        "image": f"registry.example.com/{app}:1.4.2",
        "imagePullPolicy": "IfNotPresent",
        "args": ["--listen=:8080", "--log-format=json"],
        "env": [{"name": f"SETTING_{number}", "value": f"{app}-value-{number}"} for number in range(6)],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": mounts,
    }
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    meta |= {
        "generateName": f"{app}-7d9c6b5f48-",
        "labels": {"app": app, "pod-template-hash": "7d9c6b5f48"},
        "annotations": {"prometheus.io/scrape": "true", "checksum/config": _digest(app)},
    }
    spec |= {
        "containers": [container],
        "dnsPolicy": "ClusterFirst",
        "enableServiceLinks": True,
        "preemptionPolicy": "PreemptLowerPriority",
        "priority": 0,
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "serviceAccountName": "default",
        "terminationGracePeriodSeconds": 30,
        "tolerations": tolerations,
        "volumes": [{"name": token, "projected": {"defaultMode": 420, "sources": sources}}],
    }
    if "nodeName" not in spec:
        return pod | {"status": {"phase": "Pending", "qosClass": "Burstable"}}
    address = "10.{}.{}.{}".format(*bytes.fromhex(digest[:6]))
    running = {
        "name": container["name"],
        "containerID": f"containerd://{digest}",
        "image": container["image"],
        "imageID": f"registry.example.com/{app}@sha256:{_digest(app)}",
        "allocatedResources": container["resources"]["requests"],
        "resources": container["resources"],
        "ready": True,
        "restartCount": 0,
        "started": True,
        "state": {"running": {"startedAt": _CREATED}},
        "volumeMounts": mounts,
    }
    status = {
        "phase": "Running",
        "qosClass": "Burstable",
        "conditions": _conditions(
            "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
        ),
        "containerStatuses": [running],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": _CREATED,
    }
    return pod | {"status": status}
