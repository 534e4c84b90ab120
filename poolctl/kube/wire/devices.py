"""The kinds of resource.k8s.io. The lists' limits are the API server's, or well above them."""

from typing import Annotated, Any

import msgspec

from poolctl.kube.wire.common import (
    YES,
    FieldError,
    Flag,
    Name,
    NodeSelector,
    Object,
    Wire,
    controller_of,
    namespace_of,
    shared,
    to_node_terms,
    to_time,
)
from poolctl.model.devices import (
    Allocation,
    Attribute,
    ClaimSpec,
    Device,
    DeviceClass,
    DeviceId,
    DeviceOption,
    DeviceSet,
    MatchAttribute,
    PodClaim,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
    qualified,
)
from poolctl.model.resources import parse_thousandths
from poolctl.model.taints import Taint, Toleration

_FEW = msgspec.Meta(max_length=256)
_MODES = (None, "", "ExactCount", "All")
_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Cel(Wire):
    expression: str


class _Selector(Wire):
    cel: _Cel


_Selectors = Annotated[list[_Selector], _FEW] | None


def _expressions(selectors: _Selectors) -> tuple[str, ...]:
    return tuple(each.cel.expression.strip() for each in selectors or ())


class _ClassSpec(Wire):
    selectors: _Selectors = None
    extended_resource_name: str | None = None


class WireDeviceClass(Object, kw_only=True):
    spec: _ClassSpec | None = None


def to_device_class(wire: WireDeviceClass) -> DeviceClass:
    spec, meta = wire.spec or _ClassSpec(), wire.metadata
    resource = spec.extended_resource_name or ""
    return DeviceClass(meta.name, _expressions(spec.selectors), resource, to_time(meta.creation_timestamp))


class _Value(Wire):
    string: str | None = None
    number: _Int64 | None = msgspec.field(default=None, name="int")
    flag: Flag = msgspec.field(default=None, name="bool")
    version: str | None = None


class _Capacity(Wire):
    value: str | int | float


class _Taint(Wire):
    key: str
    effect: str
    value: str | None = None


class _Device(Wire):
    name: Name
    attributes: Annotated[dict[str, _Value], _FEW] | None = None
    capacity: Annotated[dict[str, _Capacity], _FEW] | None = None
    taints: list[_Taint] | None = None
    consumes_counters: list[Any] | None = None
    allow_multiple_allocations: Flag = None
    basic: "_Basic | None" = None  # v1beta1 nests the rest here


class _Basic(_Device):
    name: str = ""


class _Pool(Wire):
    name: Name
    generation: _Int64 | None = None
    resource_slice_count: _Count | None = None


class _SliceSpec(Wire):
    driver: Name
    pool: _Pool
    node_name: str | None = None
    node_selector: NodeSelector | None = None
    all_nodes: Flag = None
    per_device_node_selection: Flag = None
    devices: Annotated[list[_Device], msgspec.Meta(max_length=1024)] | None = None


class WireSlice(Object, kw_only=True):
    spec: _SliceSpec


def _attribute(name: str, value: _Value) -> Attribute | None:
    if value.string is not None:
        return Attribute(name, "string", value.string)
    if value.number is not None:
        return Attribute(name, "int", str(value.number))
    if value.flag is not None:
        return Attribute(name, "bool", "true" if value.flag in YES else "false")
    return None if value.version is None else Attribute(name, "version", value.version)


def _device(named: _Device, spec: _SliceSpec, field: str) -> Device:
    wire = named.basic or named
    attributes = [_attribute(qualified(name, spec.driver), value) for name, value in (wire.attributes or {}).items()]
    capacity = []
    for name, amount in (wire.capacity or {}).items():
        try:
            parse_thousandths(str(amount.value))
        except ValueError as error:
            raise FieldError(f"{field}.capacity.{name}.value", error) from None
        capacity.append(Attribute(qualified(name, spec.driver), "quantity", str(amount.value)))
    unmodelled = {
        "devices that share counters (consumesCounters)": bool(wire.consumes_counters),
        "devices that serve several claims (allowMultipleAllocations)": wire.allow_multiple_allocations in YES,
        "devices that each name their nodes (perDeviceNodeSelection)": spec.per_device_node_selection in YES,
        "devices with a type of attribute other than string, int, bool and version": None in attributes,
    }
    return Device(
        named.name,
        tuple(sorted(shared(each) for each in attributes if each)),
        shared(tuple(sorted(capacity))),
        tuple(Taint(each.key, each.value or "", each.effect) for each in wire.taints or ()),
        next((feature for feature, used in unmodelled.items() if used), ""),
    )


def to_slice(wire: WireSlice) -> ResourceSlice:
    spec = wire.spec
    if not (spec.node_name or spec.node_selector or spec.all_nodes in YES or spec.per_device_node_selection in YES):
        raise FieldError("spec", "needs one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection")
    devices = tuple(_device(each, spec, f"spec.devices[{index}]") for index, each in enumerate(spec.devices or ()))
    return ResourceSlice(
        wire.metadata.name,
        shared(DeviceSet(spec.driver, devices)),
        spec.pool.name,
        spec.pool.generation or 0,
        spec.pool.resource_slice_count or 1,
        spec.node_name or "",
        to_node_terms(spec.node_selector),
    )


class _Toleration(Wire):
    """Effects are an open list here: Kubernetes 1.35 added `None`."""

    key: str | None = None
    operator: str | None = None
    value: str | None = None
    effect: str | None = None


class _Option(Wire):
    name: str | None = None
    device_class_name: str | None = None
    selectors: _Selectors = None
    allocation_mode: str | None = None
    count: _Count | None = None
    admin_access: Flag = None
    tolerations: list[_Toleration] | None = None
    capacity: dict[str, Any] | None = None


class _Request(_Option):
    """v1beta1 has the fields of `exactly` in the request itself."""

    exactly: _Option | None = None
    first_available: Annotated[list[_Option], msgspec.Meta(max_length=32)] | None = None

    @property
    def options(self) -> list[_Option]:
        return self.first_available or [self.exactly or self]


class _Constraint(Wire):
    requests: tuple[str, ...] | None = None
    match_attribute: str | None = None


class _Devices(Wire):
    requests: Annotated[list[_Request], msgspec.Meta(max_length=32)] | None = None
    constraints: Annotated[list[_Constraint], _FEW] | None = None


class _ClaimSpec(Wire):
    devices: _Devices | None = None


def _option(request: _Request, option: _Option, field: str) -> DeviceOption:
    if not option.device_class_name:
        raise FieldError(field, "lacks a `deviceClassName`, under `exactly` or in each entry of `firstAvailable`")
    tolerations = {
        Toleration(each.key or "", each.operator or "Equal", each.value or "", each.effect or "")
        for each in option.tolerations or ()
    }
    return DeviceOption(
        f"{request.name}/{option.name}" if request.first_available else request.name or "",
        option.device_class_name,
        _expressions(option.selectors),
        None if option.allocation_mode == "All" else option.count or 1,
        option.admin_access in YES,
        tuple(sorted(tolerations)),
    )


def _claim_spec(spec: _ClaimSpec, field: str) -> ClaimSpec:
    devices = spec.devices or _Devices()
    requests, constraints = devices.requests or (), devices.constraints or ()
    unmodelled = ""
    if any(option.capacity for request in requests for option in request.options):
        unmodelled = "a request for part of a device's capacity"
    elif any(option.allocation_mode not in _MODES for request in requests for option in request.options):
        unmodelled = "an allocationMode other than ExactCount and All"
    elif not all(each.match_attribute for each in constraints):
        unmodelled = "a device constraint other than matchAttribute"
    options = (
        tuple(_option(request, each, f"{field}.devices.requests[{index}]") for each in request.options)
        for index, request in enumerate(requests)
    )
    matches = (
        MatchAttribute(each.match_attribute, each.requests or ()) for each in constraints if each.match_attribute
    )
    return shared(ClaimSpec(tuple(options), tuple(matches), unmodelled))


class _Result(Wire):
    driver: str
    pool: str
    device: str
    admin_access: Flag = None


class _Results(Wire):
    results: list[_Result] | None = None


class _Allocation(Wire):
    devices: _Results | None = None
    node_selector: NodeSelector | None = None


class _Consumer(Wire):
    resource: str | None = None


class _ClaimStatus(Wire):
    allocation: _Allocation | None = None
    reserved_for: list[_Consumer] | None = None


class WireResourceClaim(Object, kw_only=True):
    spec: _ClaimSpec
    status: _ClaimStatus | None = None


def _allocation(wire: _Allocation) -> Allocation:
    results = (wire.devices and wire.devices.results) or ()
    held = (DeviceId(each.driver, each.pool, each.device) for each in results if each.admin_access not in YES)
    return Allocation(tuple(held), to_node_terms(wire.node_selector))


def to_resource_claim(wire: WireResourceClaim) -> ResourceClaim:
    meta, status = wire.metadata, wire.status or _ClaimStatus()
    owner = controller_of(meta.owner_references)
    return ResourceClaim(
        namespace_of(meta),
        meta.name,
        _claim_spec(wire.spec, "spec"),
        None if status.allocation is None else _allocation(status.allocation),
        (owner and owner.uid) or "",
        bool(meta.deletion_timestamp),
        any(each.resource not in (None, "pods") for each in status.reserved_for or ()),
    )


class _TemplateSpec(Wire):
    spec: _ClaimSpec


class WireClaimTemplate(Object, kw_only=True):
    spec: _TemplateSpec


def to_claim_template(wire: WireClaimTemplate) -> ResourceClaimTemplate:
    return ResourceClaimTemplate(
        namespace_of(wire.metadata), wire.metadata.name, _claim_spec(wire.spec.spec, "spec.spec")
    )


class ClaimReference(Wire):
    """An entry of a pod's spec.resourceClaims or status.resourceClaimStatuses, or its extendedResourceClaimStatus."""

    name: str | None = None
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


# The API server sets no limit, and a pod that could not be read would stop every removal.
ClaimReferences = list[ClaimReference] | None


def to_pod_claims(
    asked: ClaimReferences, made: ClaimReferences = None, extended: ClaimReference | None = None
) -> tuple[PodClaim, ...]:
    names = {each.name: each.resource_claim_name for each in made or ()}
    found = [
        PodClaim(
            each.name or "claim",
            each.resource_claim_name or names.get(each.name) or "",
            each.resource_claim_template_name or "",
        )
        for each in asked or ()
    ]
    return (*found, PodClaim("", extended.resource_claim_name or "")) if extended else tuple(found)
