"""EKS on moto: managed node groups, each with the Auto Scaling group that EKS would make for it."""

import json
import re

import boto3

from tests.providers.stand_ins.aws import Moto

CLUSTER = "prod"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
ENABLED = "k8s.io/cluster-autoscaler/enabled"
TAGS = {ENABLED: "", f"k8s.io/cluster-autoscaler/{CLUSTER}": ""}
_ROLE = "arn:aws:iam::123456789012:role/nodes"


def asg(name):
    return f"eks-{name}-0ac3f1d2-7b1e-4c55-9d0e-5f2a6b7c8d9e"


class Eks(Moto):
    def __init__(self, url):
        super().__init__(url)
        self.refused = {}  # by a pattern for the request, the status and code of its answer
        self.requests = []
        self.eks = boto3.client("eks", endpoint_url=url)
        self.eks.create_cluster(name=CLUSTER, roleArn=_ROLE, resourcesVpcConfig={})

    def add_managed(self, name, machines=0, *, tagged=True, zones=ZONES, tags=(), nodegroup=(), **options):
        """`nodegroup` has the fields of CreateNodegroup. As on EKS, none of them becomes a tag."""
        self.eks.create_nodegroup(
            clusterName=CLUSTER, nodegroupName=name, nodeRole=_ROLE, subnets=["subnet-1"], **dict(nodegroup)
        )
        self.add_group(asg(name), machines, AvailabilityZones=zones, **options)
        self.tag(asg(name), {"eks:cluster-name": CLUSTER, "eks:nodegroup-name": name, **dict(tags)})
        if tagged:
            self.tag(asg(name), dict.fromkeys(TAGS, "true"))
        return self.block(asg(name))

    def tag(self, group, tags):
        self.autoscaling.create_or_update_tags(Tags=_tags(group, tags))

    def untag(self, group, key):
        self.autoscaling.delete_tags(Tags=_tags(group, {key: "true"}))

    def answer(self, method, path, headers, body):
        self.requests.append(request := f"{method} {path} {body.decode()}")
        for pattern, (status, code) in list(self.refused.items()):
            if not re.search(pattern, request):
                continue
            message = f"User is not authorized, or is too quick, on {path}"
            if path.startswith("/clusters/"):
                return status, "application/json", json.dumps({"__type": code, "message": message}).encode()
            error = f"<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"
            return status, "text/xml", error.encode()
        return super().answer(method, path, headers, body)


def _tags(group, tags):
    place = {"ResourceId": group, "ResourceType": "auto-scaling-group", "PropagateAtLaunch": False}
    return [{**place, "Key": key, "Value": value} for key, value in tags.items()]
