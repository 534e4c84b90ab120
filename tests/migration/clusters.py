"""Objects of a cluster that Cluster Autoscaler manages."""

import yaml

from poolctl.config.load import parse_config
from poolctl.testing import a_node
from tests.cli.running import dump, run

IMAGE = "registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.1"


def an_autoscaler(*flags, name="cluster-autoscaler", volumes=(), **fields):
    container = {"name": "main", "image": IMAGE, "command": ["./cluster-autoscaler", *flags], **fields}
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": list(volumes)}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "kube-system"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }


def pod_of(deployment, name):
    spec = deployment["spec"]["template"]["spec"]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "kube-system"}, "spec": spec}


def a_config_map(name, **data):
    metadata = {"name": name, "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def an_eks_node(name, group, labels=(), **options):
    own = {"eks.amazonaws.com/nodegroup": group, "eks.amazonaws.com/nodegroup-image": "ami-1", **dict(labels)}
    defaults = {"machine_type": "m6i.2xlarge", "zone": "us-east-1a", "providerID": f"aws:///us-east-1a/i-{name}"}
    return a_node(name, labels=own, **defaults | options)


class Written:
    """What a run of `poolctl init` wrote, once it is known to be a valid config."""

    def __init__(self, result):
        assert result.code == 0, result.err
        self.text, self.document = result.out, yaml.safe_load(result.out)
        self.config = parse_config(self.document)
        self.notes = " ".join(result.err.split())
        self.pools = {pool["name"]: pool for pool in self.document["pools"]}
        self.discovery = self.document.get("discovery", [])
        self.groups = {group["name"]: group for pool in self.pools.values() for group in pool["nodeGroups"]}


def init(*objects, options=()):
    return Written(run("init", "--from", "-", *options, stdin=dump(*objects)))
