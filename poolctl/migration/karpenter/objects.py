"""Karpenter's objects, as far as they are read. v1beta1's differ from v1's in the few fields that say so."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from poolctl.kube.wire.common import describe_error
from poolctl.migration.evidence import Object
from poolctl.model.errors import InputError
from poolctl.model.taints import Taint

T = TypeVar("T")


class _Wire(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class Requirement(_Wire):
    key: str
    operator: str = "In"
    values: list[str] = []
    min_values: int | None = None


class Budget(_Wire):
    nodes: str = "10%"
    schedule: str = ""
    duration: str = ""
    reasons: list[str] = []


class Disruption(_Wire):
    consolidation_policy: str = ""
    consolidate_after: str = "0s"
    budgets: list[Budget] = []
    expire_after: str = ""  # v1beta1


class Kubelet(_Wire):
    cluster_dns: list[str] | None = msgspec.field(default=None, name="clusterDNS")
    max_pods: int | str | None = None  # text is an expression
    pods_per_core: int | None = None
    system_reserved: dict[str, str] | None = None
    kube_reserved: dict[str, str] | None = None
    eviction_hard: dict[str, str] | None = None
    eviction_soft: dict[str, str] | None = None
    eviction_soft_grace_period: dict[str, str] | None = None
    eviction_max_pod_grace_period: int | None = None
    image_gc_high: int | None = msgspec.field(default=None, name="imageGCHighThresholdPercent")
    image_gc_low: int | None = msgspec.field(default=None, name="imageGCLowThresholdPercent")
    cpu_cfs_quota: bool | None = msgspec.field(default=None, name="cpuCFSQuota")


class Metadata(_Wire):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class ClassReference(_Wire):
    name: str = ""
    kind: str = "EC2NodeClass"


class NodeSpec(_Wire):
    node_class_ref: ClassReference = msgspec.field(default_factory=ClassReference)
    requirements: list[Requirement] = []
    taints: list[Taint] = []
    startup_taints: list[Taint] = []
    expire_after: str = ""
    termination_grace_period: str = ""
    kubelet: Kubelet | None = None  # v1beta1


class NodeTemplate(_Wire):
    spec: NodeSpec
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class PoolSpec(_Wire):
    template: NodeTemplate
    weight: int = 0
    replicas: int | None = None
    limits: dict[str, str] = {}
    disruption: Disruption = msgspec.field(default_factory=Disruption)


class NodePool(_Wire):
    metadata: Metadata
    spec: PoolSpec


class Term(_Wire):
    id: str = ""
    tags: dict[str, str] = {}
    alias: str = ""
    ssm_parameter: str = ""


class Ebs(_Wire):
    volume_size: str = ""
    volume_type: str | None = None
    encrypted: bool | None = None
    delete_on_termination: bool | None = None
    iops: int | None = None
    throughput: int | None = None
    kms_key_id: str | None = msgspec.field(default=None, name="kmsKeyID")
    snapshot_id: str | None = msgspec.field(default=None, name="snapshotID")


class Disk(_Wire):
    device_name: str
    ebs: Ebs = msgspec.field(default_factory=Ebs)


class MetadataOptions(_Wire):
    http_endpoint: str = "enabled"
    http_protocol_ipv6: str = msgspec.field(default="disabled", name="httpProtocolIPv6")
    http_put_response_hop_limit: int = 1
    http_tokens: str = "required"


class ClassSpec(_Wire):
    ami_family: str = ""
    ami_selector_terms: list[Term] = []
    subnet_selector_terms: list[Term] = []
    security_group_selector_terms: list[Term] = []
    role: str = ""
    instance_profile: str = ""
    user_data: str = ""
    tags: dict[str, str] = {}
    kubelet: Kubelet | None = None
    block_device_mappings: list[Disk] = []
    metadata_options: MetadataOptions = msgspec.field(default_factory=MetadataOptions)
    detailed_monitoring: bool = False
    public_address: bool | None = msgspec.field(default=None, name="associatePublicIPAddress")


class Resolved(_Wire):
    """An image, a subnet or a security group that Karpenter has found."""

    id: str
    zone: str = ""
    requirements: list[Requirement] = []


class ClassStatus(_Wire):
    amis: list[Resolved] = []
    subnets: list[Resolved] = []
    security_groups: list[Resolved] = []
    instance_profile: str = ""


class NodeClass(_Wire):
    metadata: Metadata
    spec: ClassSpec
    status: ClassStatus = msgspec.field(default_factory=ClassStatus)


def of_kind(objects: Sequence[Object], group: str, kind: str) -> dict[str, Object]:
    """By name. Other projects have a NodePool too."""
    return {
        str(each["metadata"].get("name")): each
        for each in objects
        if (str(each.get("apiVersion")).partition("/")[0], each.get("kind")) == (group, kind)
        and isinstance(each.get("metadata"), dict)
    }


def parsed(found: Object, shape: type[T]) -> T:
    try:
        return msgspec.convert(_as_text(found), shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise InputError(f"{found['kind']} {found['metadata'].get('name')}: {describe_error(error)}") from error


def unread_fields(found: Object, shape: type[msgspec.Struct]) -> Iterator[str]:
    known = {field.encode_name for field in msgspec.structs.fields(shape)}
    return (key for key, value in found.items() if value and key not in known)


def _as_text(value: Any) -> Any:
    """The value with every scalar as text, as a YAML dump is read, so that JSON and YAML give the same."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_as_text(each) for each in value]
    return value if isinstance(value, str) else str(value).lower()
