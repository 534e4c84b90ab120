"""Which instance types an Auto Scaling group launches, and what a node of each offers on EKS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from poolctl.model.resources import CPU, EPHEMERAL_STORAGE, KUBELET_DEFAULT_PODS, MEMORY, PODS
from poolctl.providers.aws.api import Aws, Record
from poolctl.providers.aws.groups import AutoScalingGroup
from poolctl.providers.aws.managed import ManagedGroup

_MIB = 2**20
_GIB = 2**30
_MIB_PER_POD = 11
ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_GPUS = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}
_NEURON = "aws.amazon.com/neuron"


class Shape(NamedTuple):
    allocatable: dict[str, int]
    architecture: str  # empty if unknown


@dataclass(frozen=True)
class Hardware:
    instance_types: tuple[str, ...] = ()
    shapes: tuple[Shape, ...] = ()  # one for each type, and one for each set of instance requirements
    spot: bool = False
    disk_gib: int = 0


def read_hardware(aws: Aws, group: AutoScalingGroup, managed: ManagedGroup) -> Hardware:
    choices = group.overrides or [_launch_data(aws, group)]
    requirements = [each["InstanceRequirements"] for each in choices if each.get("InstanceRequirements")]
    types = {each["InstanceType"] for each in choices if each.get("InstanceType")}
    names = tuple(sorted(types if types or requirements else managed.instance_types))
    shapes = [shape_of(each, managed.caps_pods) for each in _describe_types(aws, names)]
    disks = [each.get("Ebs", {}).get("VolumeSize", 0) for each in choices[0].get("BlockDeviceMappings", ())]
    return Hardware(
        names,
        (*shapes, *map(_least_shape, requirements)),
        spot=any(map(_is_spot, choices)),
        # Of several disks, only the image knows which one the kubelet uses.
        disk_gib=disks[0] if len(disks) == 1 else 0,
    )


def common_allocatable(shapes: Sequence[Shape], disk_gib: int) -> dict[str, int]:
    """What every one of them offers."""
    offers = [each.allocatable for each in shapes]
    names = [name for name in offers[0] if all(name in each for each in offers)] if offers else []
    # The kubelet reserves 1Gi and evicts at 10% free.
    disk = {EPHEMERAL_STORAGE: disk_gib * _GIB * 9 // 10 - _GIB} if offers and disk_gib > 1 else {}
    return {name: min(each[name] for each in offers) for name in names} | disk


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


def _describe_types(aws: Aws, types: Sequence[str]) -> list[Record]:
    # A group has at most 40 overrides, and the call takes 100 types. With none it would list them all.
    if not types:
        return []
    return list(aws.pages("ec2", "describe_instance_types", "InstanceTypes", InstanceTypes=list(types)))


def shape_of(instance_type: Record, caps_pods: bool = False) -> Shape:
    supported = instance_type.get("ProcessorInfo", {}).get("SupportedArchitectures", ())
    architecture = next((ARCHITECTURES[each] for each in supported if each in ARCHITECTURES), "")
    cores = instance_type["VCpuInfo"]["DefaultVCpus"]
    # Graviton's kernel sets 64Mi aside for devices.
    memory = instance_type["MemoryInfo"]["SizeInMiB"] - (64 if architecture == "arm64" else 0)
    allocatable = _allocatable(cores, memory, _network_pod_limit(instance_type.get("NetworkInfo", {})))
    if caps_pods:
        # EKS's limits for managed node groups, from its user guide.
        allocatable[PODS] = min(allocatable[PODS], 110 if cores < 30 else 250)
    for gpu in instance_type.get("GpuInfo", {}).get("Gpus", ()):
        if name := _GPUS.get(gpu.get("Manufacturer", "").lower()):
            # A part of a GPU, as on g6f, has a Count of 0 but is one device to the node.
            allocatable[name] = allocatable.get(name, 0) + (gpu.get("Count") or gpu.get("LogicalGpuCount", 1))
    if chips := sum(each.get("Count", 0) for each in instance_type.get("NeuronInfo", {}).get("NeuronDevices", ())):
        allocatable[_NEURON] = chips
    return Shape(allocatable, architecture)


def with_max_pods(shape: Shape, max_pods: int | None, *, reserving: bool) -> Shape:
    """Bottlerocket reserves memory for the pods that it allows. AL2023 does so for as many as the network would."""
    if not max_pods:
        return shape
    more = (max_pods - shape.allocatable[PODS]) * _MIB_PER_POD * _MIB if reserving else 0
    memory = max(0, shape.allocatable[MEMORY] - more)
    return shape._replace(allocatable=shape.allocatable | {PODS: max_pods, MEMORY: memory})


def _network_pod_limit(network: Record) -> int:
    """The VPC network plug-in gives each pod an address of the default card; two pods use the host's network."""
    default = network.get("DefaultNetworkCardIndex", 0)
    card = next((each for each in network.get("NetworkCards", ()) if each.get("NetworkCardIndex") == default), network)
    addresses = int(card.get("MaximumNetworkInterfaces", 0) * (network.get("Ipv4AddressesPerInterface", 1) - 1))
    return addresses + 2 if addresses > 0 else KUBELET_DEFAULT_PODS


def _least_shape(requirements: Record) -> Shape:
    allocatable = _allocatable(requirements["VCpuCount"]["Min"], requirements["MemoryMiB"]["Min"], KUBELET_DEFAULT_PODS)
    kinds, makers = requirements.get("AcceleratorTypes", ()), set(requirements.get("AcceleratorManufacturers", ()))
    least = requirements.get("AcceleratorCount", {}).get("Min", 0)
    # Only if every type that AWS may pick has one maker's GPUs. NVIDIA makes no other kind of accelerator.
    if least and len(makers) == 1 and (name := _GPUS.get(min(makers))) and (not kinds or "gpu" in kinds):
        allocatable[name] = least
    return Shape(allocatable, "")


def _allocatable(cores: int, memory_mib: int, pods: int) -> dict[str, int]:
    """Less than the capacity, by what EKS reserves. Too high a guess would buy a node that its pod cannot use."""
    reserved_millicores = sum((60, 10, 5, 5)[:cores]) + max(0, cores - 4) * 2.5
    # The hypervisor and kernel take about 7.5%, the kubelet 255Mi plus 11Mi a pod, and its eviction threshold 100Mi.
    memory = int(memory_mib * 0.925) - 255 - _MIB_PER_POD * pods - 100
    return {CPU: int(cores * 1000 - reserved_millicores), MEMORY: max(0, memory) * _MIB, PODS: pods}
