"""What an Auto Scaling group's next node will be, from its instance types and Cluster Autoscaler's tags."""

from collections.abc import Sequence
from dataclasses import dataclass

from poolctl.model import keys
from poolctl.model.groups import MachineTemplate
from poolctl.model.resources import CPU, MEMORY, PODS, parse_amount
from poolctl.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from poolctl.providers.aws.api import Aws, Record
from poolctl.providers.aws.groups import AutoScalingGroup
from poolctl.providers.base import ProviderError
from poolctl.providers.discovery import with_prefix

TAG_PREFIX = "k8s.io/cluster-autoscaler/node-template/"

_MIB = 2**20
_MAX_PODS = 110
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_GPUS = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu"}


@dataclass(frozen=True)
class Launch:
    """What a group launches. Where AWS picks among several types, `allocatable` is what all of them offer."""

    template: MachineTemplate
    instance_types: tuple[str, ...] = ()
    spot: bool = False
    warnings: tuple[str, ...] = ()
    whole: bool = True  # False if a call failed, so that only the tags are known


def read_launch(aws: Aws, group: AutoScalingGroup) -> Launch:
    tagged, warnings = template_from_tags(group.tags)
    types: tuple[str, ...] = ()
    offers: list[tuple[dict[str, int], str]] = []
    spot = group.mixed.get("InstancesDistribution", {}).get("OnDemandPercentageAboveBaseCapacity") == 0
    whole = True
    try:
        choices = group.overrides or [_launch_data(aws, group)]
        spot = spot or any(_is_spot(each) for each in choices)
        types = tuple(sorted({each["InstanceType"] for each in choices if each.get("InstanceType")}))
        offers = [_offer(each) for each in _instance_types(aws, types)]
        offers += [_least_offer(each["InstanceRequirements"]) for each in choices if each.get("InstanceRequirements")]
    except ProviderError as error:
        whole = False
        warnings.append(f"cannot learn its instance types: {error}")
    labels = {
        keys.INSTANCE_TYPE: _only(types),
        keys.ARCH: _only([architecture for _, architecture in offers]),
        keys.ZONE: _only(group.zones),
        keys.REGION: aws.region,
        "eks.amazonaws.com/nodegroup": group.tags.get("eks:nodegroup-name", ""),
    }
    template = MachineTemplate(
        allocatable=_common([allocatable for allocatable, _ in offers]) | tagged.allocatable,
        labels={key: value for key, value in labels.items() if value} | tagged.labels,
        taints=tagged.taints,
    )
    named = tuple(f"Auto Scaling group {group.name}: {each}" for each in warnings)
    return Launch(template, types, spot, named, whole)


def template_from_tags(tags: dict[str, str]) -> tuple[MachineTemplate, list[str]]:
    """The template that the tags spell out, and a warning for each tag that makes no sense."""
    allocatable, taints, warnings = {}, [], []
    for name, quantity in with_prefix(TAG_PREFIX + "resources/", tags).items():
        try:
            allocatable[name] = parse_amount(name, quantity)
        except ValueError as error:
            warnings.append(f"the tag {TAG_PREFIX}resources/{name} is ignored: {error}")
    for key, text in with_prefix(TAG_PREFIX + "taint/", tags).items():
        value, _, effect = text.strip().rpartition(":")
        if effect in (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE):
            taints.append(Taint(key, value, effect))
        else:
            warnings.append(f"the tag {TAG_PREFIX}taint/{key} is ignored: write it like value:NoSchedule")
    return MachineTemplate(allocatable, with_prefix(TAG_PREFIX + "label/", tags), tuple(sorted(taints))), warnings


def _launch_data(aws: Aws, group: AutoScalingGroup) -> Record:
    if name := group.record.get("LaunchConfigurationName"):
        page = aws.read("autoscaling", "describe_launch_configurations", LaunchConfigurationNames=[name])
        return dict(next(iter(page.get("LaunchConfigurations", ())), {}))
    spec = group.record.get("LaunchTemplate") or group.mixed.get("LaunchTemplate", {}).get(
        "LaunchTemplateSpecification"
    )
    if not spec:
        return {}
    # The call takes an id or a name, not both.
    key = "LaunchTemplateId" if spec.get("LaunchTemplateId") else "LaunchTemplateName"
    versions = [spec.get("Version") or "$Default"]
    page = aws.read("ec2", "describe_launch_template_versions", Versions=versions, **{key: spec[key]})
    return dict(next((each["LaunchTemplateData"] for each in page.get("LaunchTemplateVersions", ())), {}))


def _is_spot(launch: Record) -> bool:
    return bool(launch.get("SpotPrice")) or launch.get("InstanceMarketOptions", {}).get("MarketType") == "spot"


def _instance_types(aws: Aws, types: Sequence[str]) -> list[Record]:
    # A group has at most 40 overrides, and the call takes 100 types. With none it would list them all.
    if not types:
        return []
    return list(aws.pages("ec2", "describe_instance_types", "InstanceTypes", InstanceTypes=list(types)))


def _offer(instance_type: Record) -> tuple[dict[str, int], str]:
    network = instance_type.get("NetworkInfo", {})
    cards = network.get("NetworkCards") or [network]
    # The VPC network plug-in gives each pod an address of the first card; two pods use the host's network.
    pods = cards[0].get("MaximumNetworkInterfaces", 0) * (network.get("Ipv4AddressesPerInterface", 1) - 1) + 2
    allocatable = _allocatable(
        instance_type["VCpuInfo"]["DefaultVCpus"],
        instance_type["MemoryInfo"]["SizeInMiB"],
        pods if pods > 2 else _MAX_PODS,
    )
    for gpu in instance_type.get("GpuInfo", {}).get("Gpus", ()):
        if name := _GPUS.get(gpu.get("Manufacturer")):
            allocatable[name] = allocatable.get(name, 0) + gpu.get("Count", 0)
    supported = instance_type.get("ProcessorInfo", {}).get("SupportedArchitectures", ())
    return allocatable, _only([_ARCHITECTURES[each] for each in supported if each in _ARCHITECTURES])


def _least_offer(requirements: Record) -> tuple[dict[str, int], str]:
    return _allocatable(requirements["VCpuCount"]["Min"], requirements["MemoryMiB"]["Min"], _MAX_PODS), ""


def _allocatable(cores: int, memory_mib: int, pods: int) -> dict[str, int]:
    """Less than the capacity, by what EKS reserves. Too high a guess would buy a node that its pod cannot use."""
    reserved_millicores = sum((60, 10, 5, 5)[:cores]) + max(0, cores - 4) * 2.5
    # The hypervisor and kernel take about 7.5%, the kubelet 255Mi plus 11Mi a pod, and its eviction threshold 100Mi.
    memory = int(memory_mib * 0.925) - 255 - 11 * pods - 100
    return {CPU: int(cores * 1000 - reserved_millicores), MEMORY: max(0, memory) * _MIB, PODS: min(pods, _MAX_PODS)}


def _common(offers: Sequence[dict[str, int]]) -> dict[str, int]:
    names = [name for name in offers[0] if all(name in each for each in offers)] if offers else []
    return {name: min(each[name] for each in offers) for name in names}


def _only(values: Sequence[str]) -> str:
    return values[0] if len(set(values)) == 1 else ""
