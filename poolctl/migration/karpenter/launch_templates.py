"""What an EC2NodeClass becomes: a provider block, and a launch template for the user to create."""

import base64
import math
from dataclasses import dataclass
from typing import Any

import msgspec

from poolctl.config.providers import is_reserved_tag
from poolctl.migration.karpenter.objects import Disk, Ebs, Kubelet, NodeClass, NodeSpec, Resolved
from poolctl.model.resources import MEMORY, parse_amount
from poolctl.providers.ec2.user_data import Al2023, Bottlerocket

_FAMILIES = {"al2023": "AL2023", "bottlerocket": "Bottlerocket", "custom": "Custom"}
# Karpenter's own, where a class lists none.
_DEFAULT_DISKS = {"AL2023": {"/dev/xvda": "20Gi"}, "Bottlerocket": {"/dev/xvda": "4Gi", "/dev/xvdb": "20Gi"}}


@dataclass
class ClassTranslation:
    node_class: NodeClass
    to_do: list[str]
    not_carried: list[str]

    @property
    def title(self) -> str:
        return f"EC2NodeClass {self.node_class.metadata.name}"

    @property
    def stated_family(self) -> str:
        spec = self.node_class.spec
        alias = next((each.alias.partition("@")[0] for each in spec.ami_selector_terms if each.alias), "")
        return spec.ami_family or alias or "Custom"

    @property
    def family(self) -> str:
        return _FAMILIES.get(self.stated_family.lower(), "Custom")

    def provider_fields(self) -> dict[str, Any]:
        spec = self.node_class.spec
        if self.family == "Custom":
            self.to_do.append(
                f"{self.title} has the image family {self.stated_family}, whose user data poolctl leaves as it is. "
                "Make that join the cluster with the pool's taints, or move to AL2023 or Bottlerocket."
            )
        tags = {key: value for key, value in spec.tags.items() if not is_reserved_tag(key)}
        if dropped := sorted(spec.tags.keys() - tags.keys()):
            self.not_carried.append(f"{self.title}: the tags {', '.join(dropped)}, which say who owns an instance.")
        return {**self._subnets(), "imageFamily": self.family, **({"tags": tags} if tags else {})}

    def _subnets(self) -> dict[str, Any]:
        terms, found = self.node_class.spec.subnet_selector_terms, self.node_class.status.subnets
        if len(terms) == 1 and terms[0].tags:
            return {"subnetTags": terms[0].tags}
        if terms and all(each.id for each in terms):
            return {"subnets": [each.id for each in terms]}
        if found:
            self.not_carried.append(
                f"{self.title}: several subnetSelectorTerms. The subnets that they find now are listed."
            )
            return {"subnets": sorted(each.id for each in found)}
        self.to_do.append(
            f"{self.title} has several subnetSelectorTerms, or none. Check `subnetTags`, or list `subnets`."
        )
        return {"subnetTags": next((each.tags for each in terms if each.tags), {"karpenter.sh/discovery": "*"})}

    def launch_template(self, name: str, image: Resolved, node: NodeSpec) -> dict[str, Any]:
        """As `aws ec2 create-launch-template --cli-input-json` reads it."""
        spec, status = self.node_class.spec, self.node_class.status
        groups = [each.id for each in status.security_groups] or [t.id for t in spec.security_group_selector_terms]
        profile = spec.instance_profile or status.instance_profile
        needed = {"ImageId": image.id, "SecurityGroupIds": all(groups) and groups, "IamInstanceProfile": profile}
        if lacking := [key for key, value in needed.items() if not value]:
            self.to_do.append(
                f"{self.title} has no status, so fill in {', '.join(lacking)} in the launch template {name}, or run "
                "init on the live cluster."
            )
        if profile and not spec.instance_profile:
            self.to_do.append(
                f"Karpenter deletes the instance profile {profile} with {self.title}. Before that, put one of your own "
                f"for the role {spec.role} into the launch templates."
            )
        options = spec.metadata_options
        data: dict[str, Any] = {
            "ImageId": image.id or "FILL-IN",
            "IamInstanceProfile": {"Name": profile or "FILL-IN"},
            "SecurityGroupIds": [each or "FILL-IN" for each in groups or [""]],
            "BlockDeviceMappings": [_disk(each) for each in spec.block_device_mappings or self._default_disks()],
            "MetadataOptions": {
                "HttpEndpoint": options.http_endpoint,
                "HttpProtocolIpv6": options.http_protocol_ipv6,
                "HttpPutResponseHopLimit": options.http_put_response_hop_limit,
                "HttpTokens": options.http_tokens,
            },
            "Monitoring": {"Enabled": spec.detailed_monitoring},
            "UserData": base64.b64encode(self._user_data(node)).decode(),
        }
        if spec.public_address is not None:
            card = {"DeviceIndex": 0, "AssociatePublicIpAddress": spec.public_address}
            data["NetworkInterfaces"] = [card | {"Groups": data.pop("SecurityGroupIds")}]
        return {"LaunchTemplateName": name, "LaunchTemplateData": {key: value for key, value in data.items() if value}}

    def _default_disks(self) -> list[Disk]:
        return [Disk(name, Ebs(size, "gp3", True)) for name, size in _DEFAULT_DISKS.get(self.family, {}).items()]

    def _user_data(self, node: NodeSpec) -> bytes:
        content = self.node_class.spec.user_data.encode()
        kubelet = msgspec.to_builtins(self.node_class.spec.kubelet or node.kubelet or Kubelet())
        unsupported = [key for key in kubelet if self.family == "Custom"]
        if (max_pods := kubelet.pop("maxPods", None)) is not None:
            if str(max_pods).isdecimal():
                kubelet["maxPods"] = int(max_pods)
            else:
                unsupported.append("maxPods")
        if self.family == "Bottlerocket":
            unsupported += [key for key in kubelet if key not in Bottlerocket.KUBELET_KEYS]
        if unsupported:
            names = ", ".join(dict.fromkeys(unsupported))
            self.not_carried.append(
                f"{self.title}: the kubelet's {names}. Put them into the launch template's user data."
            )
        if self.family == "Custom" or not (kubelet or node.startup_taints):
            return content
        return (Al2023 if self.family == "AL2023" else Bottlerocket)(content).with_kubelet(kubelet, node.startup_taints)


def _disk(disk: Disk) -> dict[str, Any]:
    ebs = disk.ebs
    fields = {
        "VolumeSize": math.ceil(parse_amount(MEMORY, ebs.volume_size) / 2**30) if ebs.volume_size else None,
        "VolumeType": ebs.volume_type,
        "Encrypted": ebs.encrypted,
        "DeleteOnTermination": ebs.delete_on_termination,
        "Iops": ebs.iops,
        "Throughput": ebs.throughput,
        "KmsKeyId": ebs.kms_key_id,
        "SnapshotId": ebs.snapshot_id,
    }
    return {"DeviceName": disk.device_name, "Ebs": {key: value for key, value in fields.items() if value is not None}}
