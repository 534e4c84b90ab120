"""What a machine makes of its user data, by the rules of nodeadm, Bottlerocket and the kubelet."""

import base64
import email
import gzip
import tomllib

import yaml

from poolctl.model import keys
from poolctl.testing import a_node
from tests.providers.stand_ins.ec2 import provider_id


def decoded(user_data):
    content = base64.b64decode(user_data)
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def parts_of(user_data):
    parts = email.message_from_bytes(decoded(user_data)).get_payload()
    return [(part.get_content_type(), part.get_payload(decode=True)) for part in parts]


def booted(user_data):
    """The cluster's name and endpoint, the labels, and the taints as KEY=VALUE:EFFECT."""
    if not decoded(user_data).startswith(b"MIME"):
        own = tomllib.loads(decoded(user_data).decode())["settings"]["kubernetes"]
        taints = [f"{key}={each}" for key, values in own["node-taints"].items() for each in values]
        return (own["cluster-name"], own["api-server"]), own["node-labels"], sorted(taints)
    cluster, config, flags, labels = {}, {}, [], {}
    for spec in (
        yaml.safe_load(body)["spec"] for kind, body in parts_of(user_data) if kind == "application/node.eks.aws"
    ):
        cluster |= spec.get("cluster", {})
        config |= spec.get("kubelet", {}).get("config", {})
        flags += spec.get("kubelet", {}).get("flags", [])
    taints = [
        f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in config.get("registerWithTaints", ())
    ]
    for name, _, value in (flag.partition("=") for flag in flags):
        if name == "--node-labels":
            labels |= dict(each.split("=") for each in value.split(","))
        elif name == "--register-with-taints":
            taints = [each if "=" in each else each.replace(":", "=:") for each in value.split(",")]
    assert all(cluster.get(key) for key in ("name", "apiServerEndpoint", "certificateAuthority", "cidr"))
    return (cluster["name"], cluster["apiServerEndpoint"]), labels, sorted(taints)


def node_of_instance(cloud, instance):
    """Its memory is a little more than EKS's arithmetic promises, as a real one's is."""
    _, labels, taints = booted(instance["Template"]["UserData"])
    record = cloud.types[instance["InstanceType"]]
    network = record["NetworkInfo"]
    pods = network["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1) + 2
    return a_node(
        instance["InstanceId"],
        cpu=f"{record['VCpuInfo']['DefaultVCpus'] * 1000 - 70}m",
        memory=f"{int(record['MemoryInfo']['SizeInMiB'] * 0.95) - 355 - 11 * pods}Mi",
        pods=pods,
        zone=instance["Placement"]["AvailabilityZone"],
        machine_type=instance["InstanceType"],
        labels=labels | {keys.ARCH: "amd64"},
        taints=[
            dict(zip(("key", "value", "effect"), each.replace(":", "=").split("="), strict=True)) for each in taints
        ],
        providerID=provider_id(instance),
    )
