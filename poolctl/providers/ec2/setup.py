"""What a group launches from: the user's launch template, its image, and the subnets."""

import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple

from poolctl.config.providers import Ec2Provider, is_reserved_tag
from poolctl.config.schema import NodeGroup, Pool
from poolctl.model import keys
from poolctl.model.groups import MachineTemplate
from poolctl.model.taints import Taint
from poolctl.providers.aws.api import Aws, Record, cause_of, error_code
from poolctl.providers.aws.instance_types import ARCHITECTURES
from poolctl.providers.base import ProviderError, settings_of
from poolctl.providers.ec2.instances import tag_list, tags_of
from poolctl.providers.ec2.user_data import Bottlerocket, Cluster, UserData, read_user_data
from poolctl.providers.recent import Recent

TEMPLATE_PREFIX = "poolctl/"
# The fleet decides the first three. poolctl must be able to end what it launches, and only AWS may set an operator.
_NOT_COPIED = ("InstanceType", "InstanceRequirements", "InstanceMarketOptions", "DisableApiTermination", "Operator")
# Labels that differ by machine, so no user data that is shared by all can be right about them.
_BY_MACHINE = (*keys.INSTANCE_TYPES, *keys.ZONES, keys.INSTANCE_PREFIX)


class Subnet(NamedTuple):
    id: str
    zone: str
    zone_id: str
    free: int  # addresses


class Image(NamedTuple):
    """What the image and the user data decide about a node."""

    architecture: str
    boot_mode: str  # empty if it can boot in either
    disk_gib: int
    max_pods: int | None
    reserves_by_max_pods: bool


class OwnTemplate(NamedTuple):
    """poolctl's copy of the user's launch template. Its name is a digest of its content."""

    name: str
    data: Record


@dataclass(frozen=True)
class Setup:
    image: Image
    subnets: tuple[Subnet, ...]
    templates: dict[str, OwnTemplate]  # by capacity type
    node: MachineTemplate
    revision: str  # the user's template, its version and its image


class Setups:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._lasting: Recent[Record] = Recent(3600.0)

    def read(self, pool: Pool, group: NodeGroup, tags: dict[str, str]) -> Setup:
        settings = settings_of(group, Ec2Provider)
        version = self._template(settings)
        data = version["LaunchTemplateData"]
        revision = f"{version['LaunchTemplateName']} version {version['VersionNumber']} with {data['ImageId']}"
        image = self._lasting.fetch(data["ImageId"], lambda: self._image(data["ImageId"]))
        labels = {
            **pool.labels,
            **group.labels,
            **group.node_selector,
            keys.POOL: pool.name,
            keys.NODE_GROUP: group.name,
        }
        taints = [*pool.taints, *group.taints, *[Taint(keys.HOLD)] * group.steered]
        try:
            own = read_user_data(data.get("UserData", ""), settings.image_family, image.get("Name", ""))
            _check(own, settings.cluster)
            cluster = Cluster() if own.can_join else self._cluster(settings.cluster)
            templates = {
                kind: _copy(data, own.merged(labels | {keys.CAPACITY_TYPE: kind}, taints, cluster), tags, group.name)
                for kind in ("on-demand", "spot")
            }
        except ValueError as error:
            raise ProviderError(f"the user data of launch template {settings.launch_template}: {error}") from error
        shared = {key: value for key, value in own.labels.items() if key != keys.CAPACITY_TYPE}
        return Setup(
            Image(
                ARCHITECTURES[image["Architecture"]],
                "" if image.get("BootMode") == "uefi-preferred" else image.get("BootMode", ""),
                _disk_gib(own.kubelet_disk or image.get("RootDeviceName", ""), data, image),
                own.max_pods,
                reserves_by_max_pods=isinstance(own, Bottlerocket),
            ),
            self._subnets(settings),
            templates,
            MachineTemplate(labels=shared | {keys.REGION: self._aws.region}, taints=tuple(own.taints)),
            revision,
        )

    def _template(self, settings: Ec2Provider) -> Record:
        name, version = settings.launch_template, settings.launch_template_version
        request: Record = {"LaunchTemplateId" if settings.names_template_by_id else "LaunchTemplateName": name}
        try:
            found = self._aws.read(
                "ec2", "describe_launch_template_versions", Versions=[version], ResolveAlias=True, **request
            ).get("LaunchTemplateVersions")
        except ProviderError as error:
            if "NotFound" not in error_code(error):
                raise
            found = None
        if not found:
            raise ProviderError(f"launch template {name} was not found in {self._aws.region}, at version {version}")
        if not found[0]["LaunchTemplateData"].get("ImageId"):
            raise ProviderError(f"launch template {name} has no image; give it an ImageId")
        return dict(found[0])

    def _image(self, image_id: str) -> Record:
        images = self._aws.read("ec2", "describe_images", ImageIds=[image_id], IncludeDeprecated=True).get("Images")
        if not images:
            raise ProviderError(f"the image {image_id} was not found in {self._aws.region}")
        if images[0].get("Architecture") not in ARCHITECTURES:
            raise ProviderError(f"the image {image_id} is for neither x86_64 nor arm64")
        return dict(images[0])

    def _cluster(self, name: str) -> Cluster:
        try:
            found = self._lasting.fetch(name, lambda: self._aws.read("eks", "describe_cluster", name=name))["cluster"]
        except ProviderError as error:
            raise ValueError(f"it does not say how to join {name}, and nor does EKS: {cause_of(error)}") from error
        network = found.get("kubernetesNetworkConfig", {})
        cidr = network.get("serviceIpv6Cidr" if network.get("ipFamily") == "ipv6" else "serviceIpv4Cidr", "")
        return Cluster(name, found.get("endpoint", ""), found.get("certificateAuthority", {}).get("data", ""), cidr)

    def _subnets(self, settings: Ec2Provider) -> tuple[Subnet, ...]:
        # By a filter, since a list of ids fails as a whole once one of them is deleted.
        filters = [{"Name": "subnet-id", "Values": list(settings.subnets)}] if settings.subnets else []
        filters += [
            {"Name": "tag-key", "Values": [key]} if value in ("", "*") else {"Name": f"tag:{key}", "Values": [value]}
            for key, value in settings.subnet_tags.items()
        ]
        found = [
            each
            for each in self._aws.pages("ec2", "describe_subnets", "Subnets", Filters=filters)
            if settings.subnet_tags.keys() <= tags_of(each).keys()
        ]
        if not found:
            wanted = settings.subnets or [f"{key}={value}" for key, value in settings.subnet_tags.items()]
            raise ProviderError(f"no subnet in {self._aws.region} matches {', '.join(wanted)}")
        if len(networks := sorted({each["VpcId"] for each in found})) > 1:
            raise ProviderError(f"its subnets are in several VPCs, {' and '.join(networks)}; select those of one")
        return tuple(sorted(map(_subnet, found)))


def _subnet(record: Record) -> Subnet:
    # A subnet with no IPv4 addresses cannot run out of them.
    free = 2**16 if record.get("Ipv6Native") else record.get("AvailableIpAddressCount", 0)
    return Subnet(record["SubnetId"], record["AvailabilityZone"], record.get("AvailabilityZoneId", ""), free)


def _check(own: UserData, cluster: str) -> None:
    if own.cluster.name not in ("", cluster):
        raise ValueError(f"it joins the cluster {own.cluster.name}, not {cluster}")
    if fixed := [key for key in own.labels if key.startswith(_BY_MACHINE)]:
        raise ValueError(f"it sets the label {fixed[0]}, which differs by machine; take that out")


def _disk_gib(device: str, *sources: Record) -> int:
    disks = (each for source in sources for each in source.get("BlockDeviceMappings", ()))
    sizes = (each.get("Ebs", {}).get("VolumeSize") for each in disks if each.get("DeviceName") == device)
    return next(filter(None, sizes), 0)


def _copy(original: Record, user_data: str, tags: dict[str, str], group: str) -> OwnTemplate:
    data: Record = _without(original, *_NOT_COPIED, "UserData") | ({"UserData": user_data} if user_data else {})
    for key, dropped in (("MetadataOptions", ("State",)), ("Placement", ("AvailabilityZone", "AvailabilityZoneId"))):
        if key in data:
            data[key] = _without(data[key], *dropped)
    if "NetworkInterfaces" in data:
        data["NetworkInterfaces"] = [_without(each, "SubnetId") for each in data["NetworkInterfaces"]]
    given = {each.get("ResourceType"): tags_of(each) for each in data.get("TagSpecifications", ())}
    data["TagSpecifications"] = [
        {
            "ResourceType": kind,
            "Tags": tag_list({k: v for k, v in given.get(kind, {}).items() if not is_reserved_tag(k)} | tags),
        }
        for kind in ("instance", "volume", "network-interface")
    ]
    digest = hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:24]
    return OwnTemplate(f"{TEMPLATE_PREFIX}{group}/{digest}", data)


def _without(record: Record, *unwanted: str) -> Record:
    return {key: value for key, value in record.items() if key not in unwanted}
