"""What each pod's device claims mean for placing it. Pods whose claims differ only in name get equal answers.

A bound pod is described as its successor would be: that gets new claims from the templates, and a claim that only
this pod uses is given up when it ends. A claim that others use as well stays where it is.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from poolctl.model.cluster import ClusterState
from poolctl.model.devices import Allocation, ClaimSpec, DeviceId, DeviceOption, PodClaim, ResourceClaim
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.selectors import NODE_NAME_FIELD, NodeSelectorTerm, Requirement
from poolctl.snapshot.devices.published import Inventory, Published, Wanted
from poolctl.snapshot.devices.selectors import Unsupported, check_supported, driver_selector, picked

Fault = Literal["missing", "deleting", "foreign", "no template", "no class"]
Selectors = tuple[str, ...]

_NOT_READ = "no claim or DeviceClass was read; poolctl needs resource.k8s.io/v1, and the right to list its kinds"
_CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"


class OpenClaim(NamedTuple):
    """A claim that gets its devices when the pod is placed."""

    name: str  # as the pod calls it
    wanted: Wanted
    shared: str = ""  # its namespace and name, if it has more than one user
    users: int = 1


class Pin(NamedTuple):
    """A claim that has its devices, and so decides where its pods run."""

    claim: str
    reach: tuple[NodeSelectorTerm, ...]


class DeviceNeeds(Struct, frozen=True, cache_hash=True):
    claims: tuple[OpenClaim, ...] = ()
    pins: tuple[Pin, ...] = ()
    fault: tuple[str, Fault] | None = None  # with the name of the object
    unmodelled: tuple[str, ...] = ()  # what, and perhaps why
    may_fail: bool = False  # a selector gives an error on some node's device


class _Unusable(Exception):
    pass


class DeviceClaims:
    def __init__(self, state: ClusterState, stand_ins: Iterable[tuple[Pod, int]] = ()) -> None:
        """`stand_ins` are pods that do not exist yet, each with its count. They too share the claims that they name."""
        self._state = state
        self._future_users = Counter[tuple[str, str]]()
        for pod, count in stand_ins:
            self._future_users.update({(pod.namespace, each.claim): count for each in pod.device_claims})
        self._claims = {(each.namespace, each.name): each for each in state.resource_claims}
        self._templates = {(each.namespace, each.name): each.spec for each in state.resource_claim_templates}
        self._classes = {each.name: each for each in state.device_classes}
        # The class of each extended resource. Of several the newest counts, and then the first by name.
        ranked = sorted(state.device_classes, key=lambda each: (-each.created, each.name), reverse=True)
        self.backed = {each.extended_resource: each.name for each in ranked if each.extended_resource}
        self.backed |= {_CLASS_RESOURCE + name: name for name in self._classes}
        self.in_use = bool(self._claims or self._templates or self._classes)
        self._resolved: dict[ClaimSpec, ClaimSpec] = {}
        self._surveys: dict[Selectors, tuple[str, dict[str, str]]] = {}

    @cached_property
    def published(self) -> Published:
        return Published(self._state.resource_slices)

    def inventory(self, node: Node) -> Inventory:
        advertised = frozenset(name for name, amount in node.allocatable.items() if amount and name in self.backed)
        return self.published.inventory(node, advertised)

    def concerns(self, pod: Pod) -> bool:
        return pod.spec.resource_claims or not self.backed.keys().isdisjoint(pod.spec.requests)

    def needs(self, pod: Pod) -> DeviceNeeds | None:
        if not self.concerns(pod):
            return None
        resources = [name for name, amount in pod.spec.requests.items() if amount and name in self.backed]
        if pod.spec.resource_claims and not (pod.device_claims and self.in_use):
            return DeviceNeeds(unmodelled=("resource claims", _NOT_READ))
        claims, pins = [], []
        try:
            # A pod may list one claim under two names.
            for entry in {each.claim or each: each for each in pod.device_claims if each.name}.values():
                found = self._need(pod, entry)
                if isinstance(found, OpenClaim):
                    claims.append(found)
                    if found.shared and pod.node_name and not self.published.networked:
                        here = Requirement(NODE_NAME_FIELD, "In", (pod.node_name,))
                        pins.append(Pin(entry.claim, (NodeSelectorTerm(fields=(here,)),)))
                elif found:
                    pins.append(found)
            # A pod that is marked Unschedulable has been tried, and met no error.
            may_fail = not pod.unschedulable and any(self.failures(claims))
        except _Unusable as error:
            return DeviceNeeds(fault=(error.args[0], error.args[1]))
        except Unsupported as error:
            return DeviceNeeds(unmodelled=error.args)
        claims += filter(None, (self._for_resource(name, pod.spec.requests[name]) for name in sorted(resources)))
        return DeviceNeeds(tuple(claims), tuple(pins), may_fail=may_fail)

    def failures(self, claims: Iterable[OpenClaim]) -> Iterator[tuple[str, str]]:
        """Each node on whose devices a selector gives an error, with the error."""
        for claim in claims:
            for options in claim.wanted.spec.requests:
                for option in options:
                    yield from self._survey(option.selectors)[1].items()

    def scopes(self, option: DeviceOption) -> set[Selectors]:
        """Selectors that plainly pick every device that the option can get."""
        drivers = ((each,) for each in map(driver_selector, option.selectors) if each)
        return {(), *drivers, self._classes[option.device_class].selectors, option.selectors}

    def held_by(self, pod: Pod) -> frozenset[DeviceId]:
        """The devices that a bound pod would give up."""
        claims = (self._claims.get((pod.namespace, each.claim)) for each in pod.device_claims)
        own = (self._allocation(each) for each in claims if each and self._is_sole_user(pod, each))
        return frozenset(device for each in own if each for device in each.devices)

    def allocated(self) -> set[DeviceId]:
        return {device for each in map(self._allocation, self._claims.values()) if each for device in each.devices}

    def _need(self, pod: Pod, entry: PodClaim) -> OpenClaim | Pin | None:
        claim = self._claims.get((pod.namespace, entry.claim))
        if entry.template and (pod.node_name or claim is None):
            if (spec := self._templates.get((pod.namespace, entry.template))) is None:
                raise _Unusable(entry.template, "no template")
            return OpenClaim(entry.name, Wanted(self._resolve(spec)))
        if claim is None or claim.deleting:
            raise _Unusable(entry.claim or entry.name, "deleting" if claim else "missing")
        if entry.template and pod.uid and claim.owner_uid not in ("", pod.uid):
            raise _Unusable(claim.name, "foreign")
        allocation, users = self._allocation(claim), self._users.get((pod.namespace, claim.name), ())
        if allocation and not self._will_be_freed(pod, claim):
            return None if allocation.reach is None else Pin(claim.name, allocation.reach)
        wanted = Wanted(self._resolve(claim.spec))
        count = len(users) + self._future_users[pod.namespace, claim.name]
        if entry.template or allocation or count < 2:
            return OpenClaim(entry.name, wanted)
        return OpenClaim(entry.name, wanted, f"{pod.namespace}/{claim.name}", count)

    def _will_be_freed(self, pod: Pod, claim: ResourceClaim) -> bool:
        """It is the bound pod's alone, or the waiting pod is the one successor of those that are ending."""
        users = self._users.get((claim.namespace, claim.name), ())
        lasting = [each for each in users if not each.deleting]
        return (
            not claim.other_consumers
            and any(each.node_name for each in users)
            and all(each.name == pod.name for each in lasting)
        )

    def _is_sole_user(self, pod: Pod, claim: ResourceClaim) -> bool:
        users = self._users.get((claim.namespace, claim.name), ())
        return not claim.other_consumers and [each.name for each in users] == [pod.name]

    def _allocation(self, claim: ResourceClaim) -> Allocation | None:
        """One on another node than the claim's pod is out of date, as it is in a plan's outcome."""
        node = claim.allocation.node_name if claim.allocation else ""
        users = self._users.get((claim.namespace, claim.name), ()) if node else ()
        return None if users and all(each.node_name not in ("", node) for each in users) else claim.allocation

    @cached_property
    def _users(self) -> dict[tuple[str, str], list[Pod]]:
        found: dict[tuple[str, str], list[Pod]] = {}
        for pod in self._state.pods:
            if pod.device_claims and not pod.finished:
                for name in {each.claim for each in pod.device_claims}:
                    found.setdefault((pod.namespace, name), []).append(pod)
        return found

    def _for_resource(self, name: str, count: int) -> OpenClaim | None:
        """None where the class cannot be modelled. Nodes that advertise the resource can still meet it."""
        try:
            return OpenClaim(
                name, Wanted(self._resolve(ClaimSpec(((DeviceOption(name, self.backed[name], (), count),),))), name)
            )
        except Unsupported:
            return None

    def _resolve(self, spec: ClaimSpec) -> ClaimSpec:
        if spec.unmodelled:
            raise Unsupported(spec.unmodelled)
        if spec not in self._resolved:
            requests = tuple(tuple(map(self._with_class, options)) for options in spec.requests)
            self._resolved[spec] = replace(spec, requests=requests)
        return self._resolved[spec]

    def _with_class(self, option: DeviceOption) -> DeviceOption:
        if option.device_class not in self._classes:
            raise _Unusable(option.device_class, "no class")
        selectors = (*self._classes[option.device_class].selectors, *option.selectors)
        for each in selectors:
            check_supported(each)
        if unmodelled := self._survey(selectors)[0]:
            raise Unsupported(unmodelled)
        return replace(option, selectors=selectors)

    def _survey(self, selectors: Selectors) -> tuple[str, dict[str, str]]:
        """Of all published devices: what is not modelled of those that it picks, and its errors by node."""
        if selectors not in self._surveys:
            unmodelled, failures = "", dict[str, str]()
            for each in self.published.slices:
                mask, failure = picked(selectors, each.content)
                if failure:
                    failures.setdefault(each.node_name, failure)
                if mask and not unmodelled:
                    features = (
                        d.unmodelled for n, d in enumerate(each.content.devices) if d.unmodelled and mask >> n & 1
                    )
                    unmodelled = next(features, "")
            self._surveys[selectors] = unmodelled, failures
        return self._surveys[selectors]
