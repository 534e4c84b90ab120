"""A NodePool's requirements, as `choose` blocks: one for each image, since a launch template has only one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from poolctl.migration.karpenter.objects import NodeClass, Requirement, Resolved
from poolctl.model import keys, selectors
from poolctl.model.node import Node

_ALIASES = {
    "beta.kubernetes.io/arch": keys.ARCH,
    "beta.kubernetes.io/os": keys.OS,
    "topology.ebs.csi.aws.com/zone": keys.ZONE,
    **{alias: same[0] for same in (keys.INSTANCE_TYPES, keys.ZONES, keys.REGIONS) for alias in same},
}
_OF_MACHINES = (keys.INSTANCE_TYPE, keys.ZONE, keys.REGION, keys.INSTANCE_PREFIX, "topology.k8s.aws/zone-id")
# They describe how a machine is launched, which poolctl does not choose.
_UNKNOWN = (f"{keys.INSTANCE_PREFIX}tenancy", "karpenter.k8s.aws/capacity-reservation")
_GPU_COUNT = f"{keys.INSTANCE_PREFIX}gpu-count"


class Requirements:
    def __init__(self, given: Sequence[Requirement], lost: Callable[[str], None]) -> None:
        self._given = [Requirement(_ALIASES.get(each.key, each.key), each.operator, each.values) for each in given]
        self.labels: dict[str, str] = {}  # Karpenter puts a key of the user's own on its nodes
        self._kept: list[Requirement] = []
        for each in given:
            if each.min_values:
                lost(f"minValues on {each.key}. poolctl spreads spot machines by itself.")
        for each in self._given:
            if each.key.startswith(_UNKNOWN):
                lost(f"the requirement on {each.key}. Set that in the launch template.")
            elif each.key.startswith(_OF_MACHINES):
                self._kept.append(each)
            elif each.key in (keys.ARCH, keys.OS, keys.CAPACITY_TYPE) or each.operator in ("NotIn", "DoesNotExist"):
                continue
            elif each.operator == "In" and len(each.values) == 1:
                self.labels[each.key] = each.values[0]
            else:
                lost(f"the choice of values for {each.key}. Copy the node group for each value, with it as a label.")
        if self._names(keys.CAPACITY_TYPE, "reserved"):
            lost("the capacity type reserved. Open reservations are used by on-demand machines of their type and zone.")

    def allows(self, key: str, value: str) -> bool:
        return all(_met(each, {key: value}) for each in self._given if each.key == key)

    def _names(self, key: str, value: str) -> bool:
        return any(each.key == key and each.operator == "In" and value in each.values for each in self._given)

    def images(self, node_class: NodeClass, nodes: Sequence[Node]) -> Iterator[tuple[str, Resolved]]:
        """The class's images, each with its architecture.

        Those for Arm or accelerators count only if asked for or in use.
        """
        for arch in ("amd64", "arm64"):
            wanted = arch == "amd64" or self._names(keys.ARCH, arch) or any(n.label(keys.ARCH) == arch for n in nodes)
            if not self.allows(keys.ARCH, arch) or not (wanted or not self.allows(keys.ARCH, "amd64")):
                continue
            if not node_class.status.amis:
                terms = node_class.spec.ami_selector_terms
                named = (each.id or (each.ssm_parameter and f"resolve:ssm:{each.ssm_parameter}") for each in terms)
                yield arch, Resolved(next(named) if len(terms) == 1 else "")
            # Of images with the same requirements, Karpenter lists the one that it uses first.
            distinct = {repr(each.requirements): each for each in reversed(node_class.status.amis)}
            images = [
                each
                for each in reversed(distinct.values())
                if all(_met(one, {keys.ARCH: arch}) for one in each.requirements if one.key == keys.ARCH)
            ]
            like = {keys.ARCH: arch} | ({_GPU_COUNT: "1"} if self._wants_gpus else {})
            samples = [like, *(node.labels for node in nodes if node.label(keys.ARCH) == arch)]
            used = [next((each for each in images if _suits(each, labels)), None) for labels in samples]
            yield from ((arch, each) for each in [each for each in images if each in used] or images[:1])

    def left_out(self, node_class: NodeClass, images: Sequence[tuple[str, Resolved]]) -> Iterator[str]:
        """The kinds of machine that Karpenter could launch, and these images cannot."""
        if any(each.key.endswith(("instance-type", "-family")) and each.operator == "In" for each in self._given):
            return
        if self.allows(keys.ARCH, "arm64") and all(arch != "arm64" for arch, _ in images):
            yield "arm"
        allowed = self.allows(f"{keys.INSTANCE_PREFIX}category", "g") and self.allows(_GPU_COUNT, "1")
        has_image = any(map(is_for_accelerators, node_class.status.amis))
        if allowed and has_image and not any(is_for_accelerators(image) for _, image in images):
            yield "GPU"

    @property
    def _wants_gpus(self) -> bool:
        def only_gpus(each: Requirement) -> bool:
            if each.key.startswith(f"{keys.INSTANCE_PREFIX}gpu-"):
                return each.operator not in ("NotIn", "DoesNotExist")
            by_name = each.key == keys.INSTANCE_TYPE or each.key.endswith(("-category", "-family"))
            return by_name and each.operator == "In" and all(value.startswith(("g", "p")) for value in each.values)

        return any(map(only_gpus, self._given))

    def choose(self, arch: str, image: Resolved) -> dict[str, Any]:
        block: dict[str, Any] = {}
        rest = [Requirement(keys.ARCH, "In", [arch]), *self._kept]
        rest += [each for each in image.requirements if each.key != keys.ARCH and each not in rest]
        for key, name in ((keys.INSTANCE_TYPE, "machineTypes"), (keys.ZONE, "zones")):
            if listed := next((each for each in rest if (each.key, each.operator) == (key, "In")), None):
                rest.remove(listed)
                block[name] = listed.values
        block["capacityTypes"] = [each for each in ("on-demand", "spot") if self.allows(keys.CAPACITY_TYPE, each)]
        block["capacityTypes"] = block["capacityTypes"] or ["on-demand"]
        block["requirements"] = [
            {"key": each.key, "operator": each.operator, **({"values": each.values} if each.values else {})}
            for each in rest
        ]
        return block


def is_for_accelerators(image: Resolved) -> bool:
    return any(each.operator == "Exists" for each in image.requirements)


def _suits(image: Resolved, labels: dict[str, str]) -> bool:
    return all(_met(each, labels) for each in image.requirements)


def _met(requirement: Requirement, labels: dict[str, str]) -> bool:
    return selectors.Requirement(requirement.key, requirement.operator, tuple(requirement.values)).matches(labels)
