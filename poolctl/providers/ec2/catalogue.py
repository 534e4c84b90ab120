"""The machine types that EC2 offers in a region, and those of them that a group can launch."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from poolctl.config.choose import Choose
from poolctl.config.values import as_name
from poolctl.model.catalogue import Catalogue, ListedType, ListedZone, offering_labels, type_labels
from poolctl.model.frozen import FrozenMap, Labels
from poolctl.model.offerings import OfferingKey
from poolctl.model.prices import CapacityType
from poolctl.model.resources import CPU, MEMORY, Resources
from poolctl.providers.aws.api import Aws, Record
from poolctl.providers.aws.instance_types import Shape, common_allocatable, shape_of, with_max_pods
from poolctl.providers.ec2.setup import Image

_ZONE_ID = "topology.k8s.aws/zone-id"
_EBS = "ebs.csi.aws.com"
_MOST_FILTER_VALUES = 200  # as EC2 allows
_CAPACITY_TYPES: tuple[CapacityType, ...] = ("on-demand", "spot")


class InstanceType(NamedTuple):
    name: str
    cores: int
    shape: Shape
    labels: Labels
    zones: frozenset[str]
    capacity_types: tuple[CapacityType, ...]
    boot_modes: tuple[str, ...]
    volumes: int


def name_filter(globs: list[str]) -> tuple[str, ...]:
    """The globs as EC2 can read them, so that it sends less. They may match more than the originals."""
    wider = tuple(sorted({re.sub(r"\[.*?\]|\?", "*", each) for each in globs}))
    return () if "*" in wider or len(wider) > _MOST_FILTER_VALUES else wider


def read_instance_types(aws: Aws, globs: tuple[str, ...]) -> dict[str, InstanceType]:
    filters = [{"Name": "instance-type", "Values": list(globs)}] if globs else []
    zones = defaultdict(set)
    for each in aws.pages(
        "ec2",
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        required=True,
        LocationType="availability-zone",
        Filters=filters,
        MaxResults=1000,
    ):
        zones[each["InstanceType"]].add(each["Location"])
    records = aws.pages(
        "ec2", "describe_instance_types", "InstanceTypes", required=True, Filters=filters, MaxResults=100
    )
    return {each["InstanceType"]: _instance_type(each, frozenset(zones[each["InstanceType"]])) for each in records}


def _instance_type(record: Record, zones: frozenset[str]) -> InstanceType:
    name, shape, cores = record["InstanceType"], shape_of(record), record["VCpuInfo"]["DefaultVCpus"]
    return InstanceType(
        name,
        cores,
        shape,
        type_labels(name, shape.architecture, cores, record["MemoryInfo"]["SizeInMiB"], dict(_details(record))),
        zones,
        tuple(each for each in _CAPACITY_TYPES if each in record.get("SupportedUsageClasses", ())),
        tuple(record.get("SupportedBootModes", ())),
        # One is the root volume.
        max(record.get("EbsInfo", {}).get("MaximumEbsAttachments", 0) - 1, 0),
    )


def _details(record: Record) -> Iterator[tuple[str, str | int]]:
    """The rest of Karpenter's `instance-` labels."""

    def word(text: str) -> str:
        return text and as_name(text.lower())

    processor, network = record.get("ProcessorInfo", {}), record.get("NetworkInfo", {})
    yield "hypervisor", record.get("Hypervisor", "")
    yield "capability-flex", str("-flex" in record["InstanceType"]).lower()
    yield "cpu-manufacturer", word(processor.get("Manufacturer", ""))
    yield "cpu-sustained-clock-speed-mhz", round(processor.get("SustainedClockSpeedInGhz", 0) * 1000)
    yield "encryption-in-transit-supported", str(network.get("EncryptionInTransitSupported", False)).lower()
    gigabits = sum(card.get("BaselineBandwidthInGbps", 0) for card in network.get("NetworkCards", ()))
    yield "network-bandwidth", round(gigabits * 1000)
    if (ebs := record.get("EbsInfo", {})).get("EbsOptimizedSupport") == "default":
        yield "ebs-bandwidth", ebs.get("EbsOptimizedInfo", {}).get("MaximumBandwidthInMbps", 0)
    if (disks := record.get("InstanceStorageInfo", {})).get("NvmeSupport") != "unsupported":
        yield "local-nvme", disks.get("TotalSizeInGB", 0)
    neurons = [{"Manufacturer": "aws", **each} for each in record.get("NeuronInfo", {}).get("NeuronDevices", ())]
    accelerators = neurons or record.get("InferenceAcceleratorInfo", {}).get("Accelerators", ())
    for kind, devices in (("gpu", record.get("GpuInfo", {}).get("Gpus", ())), ("accelerator", accelerators)):
        if len(devices) == 1:
            yield f"{kind}-name", word(devices[0].get("Name", ""))
            yield f"{kind}-manufacturer", word(devices[0].get("Manufacturer", ""))
            yield f"{kind}-count", str(devices[0].get("Count", 0))
            if kind == "gpu":
                yield "gpu-memory", devices[0].get("MemoryInfo", {}).get("SizeInMiB", 0)


def catalogue_of(types: dict[str, InstanceType], choose: Choose, image: Image, zone_ids: dict[str, str]) -> Catalogue:
    listed = []
    for name, each in sorted(types.items()):
        boots = not (image.boot_mode and each.boot_modes) or image.boot_mode in each.boot_modes
        zones = tuple(sorted(each.zones.intersection(zone_ids)))
        if each.shape.architecture == image.architecture and boots and zones and choose.names(name):
            shape = with_max_pods(each.shape, image.max_pods, reserving=image.reserves_by_max_pods)
            allocatable = Resources(sorted(common_allocatable([shape], image.disk_gib).items()))
            volumes = FrozenMap({_EBS: each.volumes} if each.volumes else {})
            listed.append(ListedType(name, allocatable, each.labels, zones, each.capacity_types, volumes))
    places = (ListedZone(zone, Labels({_ZONE_ID: id_} if id_ else {})) for zone, id_ in sorted(zone_ids.items()))
    return Catalogue(tuple(listed), tuple(places), complete=True)


def allowed_offerings(catalogue: Catalogue, choose: Choose, labels: dict[str, str]) -> Iterator[OfferingKey]:
    """The smallest machines first. `labels` are those that all the group's nodes have."""
    for listed in sorted(catalogue.machine_types, key=lambda each: (each.allocatable[CPU], each.allocatable[MEMORY])):
        for zone in catalogue.zones:
            if zone.name in listed.zones and zone.name in (choose.zones or (zone.name,)):
                for kind in (each for each in choose.capacity_types if each in listed.capacity_types):
                    key = OfferingKey(listed.name, zone.name, kind)
                    if choose.is_met_by(labels | listed.labels | zone.labels | offering_labels(key)):
                        yield key
