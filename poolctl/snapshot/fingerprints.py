"""Names for what a pod class asks of a node. Orders and back-offs store them, so they are a format.

Version 1 is twelve hex digits: a hash of the fields that are listed here, and of no other. A field that the model gains
later is left out, so an upgrade still knows what its orders in flight were for. Classes that differ only in such a
field share a name, as those that differ only in labels do. Never edit the lists: a version 2 needs a prefix, and must
go on reading these names.
"""

import hashlib
from functools import lru_cache

from msgspec import Raw, Struct, json

from poolctl.model.devices import ClaimSpec, DeviceOption, MatchAttribute
from poolctl.model.pod import AffinityTerm, HostPort, InlineDisk, PodSpec, SpreadConstraint
from poolctl.model.selectors import LabelSelector, NodeSelectorTerm, Requirement
from poolctl.model.taints import Toleration
from poolctl.snapshot.devices.claims import DeviceNeeds
from poolctl.snapshot.storage import Mount, Request

_VERSION_1: dict[type[Struct], str] = {
    PodSpec: (
        "requests limits scored_requests qos host_ports node_selector node_affinity preferred_node_affinity "
        "tolerations affinity anti_affinity preferred_affinity spread priority priority_class preemption_policy "
        "scheduler_name gates resource_claims disks local_volumes images host_name"
    ),
    HostPort: "port protocol address",
    NodeSelectorTerm: "expressions fields",
    Requirement: "key operator values",
    LabelSelector: "requirements",
    Toleration: "key operator value effect",
    AffinityTerm: "selector topology_key namespaces namespace_selector match_label_keys mismatch_label_keys",
    SpreadConstraint: (
        "selector topology_key max_skew required min_domains honor_affinity honor_taints match_label_keys"
    ),
    InlineDisk: "kind id read_only monitors",
    Mount: "fault claim driver shared exclusive reach zones request",
    Request: "storage_class size access_modes volume_mode selector reserved selected_node",
    ClaimSpec: "requests constraints",
    DeviceOption: "name device_class selectors count admin tolerations",
    MatchAttribute: "attribute requests",
}


def fingerprint(
    namespace: str, spec: PodSpec, mounts: tuple[Mount, ...], pools: tuple[str, ...], devices: DeviceNeeds | None = None
) -> str:
    claims = [
        (_encoded(each.wanted.spec), each.shared)
        for each in (devices.claims if devices else ())
        if not each.wanted.resource
    ]
    text = json.encode([namespace, _encoded(spec), _plain(mounts), pools, *claims])
    return hashlib.blake2b(text, digest_size=6).hexdigest()


@lru_cache(maxsize=16384)
def _encoded(value: Struct) -> Raw:
    # A new image asks nothing new of a node.
    names = _VERSION_1[type(value)].split()
    return Raw(json.encode({name: () if name == "images" else _plain(getattr(value, name)) for name in names}))


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return dict(sorted(value.items()))
    return _encoded(value) if isinstance(value, Struct) else value
