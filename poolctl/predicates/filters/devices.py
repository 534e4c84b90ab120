"""DynamicResources: a node can allocate all of a pod's device claims.

One constraint decides, by the scheduler's own search. The supplies refuse nothing that it allows: they restate it in
numbers, as far as numbers can, for the packers and for choosing among machine types.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from poolctl.model.devices import DeviceOption
from poolctl.model.node import Node
from poolctl.model.resources import PODS
from poolctl.model.selectors import NODE_NAME_FIELD
from poolctl.predicates.base import CapacityRule, Constraint, Need, NodeView, Reason, StaticRule, Supply, TopologyRule
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.devices.claims import DeviceClaims, Fault, OpenClaim, Pin, Selectors
from poolctl.snapshot.devices.published import Inventory, Wanted
from poolctl.snapshot.devices.search import allocate
from poolctl.snapshot.trial import Counts, Mask, Trial

# Supplies count in parts of a device, so that each user of a shared claim can take its share. 1 to 8 all divide it.
_PARTS = 840
_PLENTY = 2**20  # more than a node has pods
_FAULTS: dict[Fault, str] = {
    "missing": "its ResourceClaim {} does not exist",
    "deleting": "its ResourceClaim {} is being deleted",
    "foreign": "the ResourceClaim {} was made for another pod",
    "no template": "its ResourceClaimTemplate {} does not exist",
    "no class": "it claims devices of the DeviceClass {}, which does not exist",
}


class UnusableDeviceClaim(Reason, frozen=True):
    anywhere = True
    name: str
    fault: Fault

    def __str__(self) -> str:
        return _FAULTS[self.fault].format(self.name)


class DeviceSelectorFails(Reason, frozen=True):
    anywhere = True
    node: str
    error: str

    def __str__(self) -> str:
        where = f"{self.node}'s device" if self.node else "the device"
        return f"its selector fails on {where} {self.error}; the scheduler then gives up on every node"


class DevicesElsewhere(Reason, frozen=True):
    claim: str

    def __str__(self) -> str:
        return f"its ResourceClaim {self.claim} is allocated devices that this node cannot reach"


class InsufficientDevices(Reason, frozen=True):
    device_class: str
    requested: int
    free: int
    matching: int

    def __str__(self) -> str:
        needs = f"needs {self.requested} {self.device_class} device{'s' * (self.requested != 1)}"
        has = (
            f"{self.free} of the {self.matching} that match are free"
            if self.matching
            else "the node has none that match"
        )
        return f"{needs}; {has}"


class DevicesDoNotCombine(Reason, frozen=True):
    attributes: tuple[str, ...] = ()

    def __str__(self) -> str:
        alike = f" with the same {' and '.join(self.attributes)}" if self.attributes else ""
        return f"the node's free devices cannot meet all of its requests together{alike}"


def _requests(pod: PodClass) -> Iterator[tuple[OpenClaim, tuple[DeviceOption, ...]]]:
    """Those that keep other pods off a device."""
    for claim in pod.devices.claims if pod.devices else ():
        yield from ((claim, options) for options in claim.wanted.spec.requests if not options[0].admin)


class _DeviceSupply(Supply, frozen=True):
    implied = True
    claims: DeviceClaims

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        return DevicesDoNotCombine()


class _Matching(_DeviceSupply, frozen=True):
    """The devices that some selectors pick."""

    scope: Selectors

    def offered(self, node: Node) -> int:
        advertised = sum(amount for name, amount in node.allocatable.items() if name in self.claims.backed)
        return _PARTS * min(self.claims.inventory(node).matching(self.scope).bit_count() + advertised, _PLENTY)

    def taken(self, pod: PodClass) -> int:
        return sum(
            _PARTS * min(_PLENTY, *(each.count or 1 for each in options)) // claim.users
            for claim, options in _requests(pod)
            if all(self.scope in self.claims.scopes(each) for each in options)
        )


class _Undivided(_DeviceSupply, frozen=True):
    """A request for all of these devices takes the whole of it, and any other request for them takes a little."""

    scope: Selectors

    def offered(self, node: Node) -> int:
        return _PLENTY

    def taken(self, pod: PodClass) -> int:
        amounts = (
            _PLENTY // claim.users if _takes_all(options) == self.scope else int(claim.users == 1)
            for claim, options in _requests(pod)
            if not claim.wanted.resource and all(self.scope in self.claims.scopes(each) for each in options)
        )
        return max(amounts, default=0)


def _takes_all(options: tuple[DeviceOption, ...]) -> Selectors | None:
    return options[0].selectors if len(options) == 1 and options[0].count is None else None


class _Suitable(_DeviceSupply, frozen=True):
    """Plenty on a node that could meet the claims if no other pod were there, and otherwise none."""

    wanted: tuple[Wanted, ...]

    def offered(self, node: Node) -> int:
        return _PLENTY * (allocate(self.claims.inventory(node).problem(self.wanted), 0, thorough=True) is not None)

    def taken(self, pod: PodClass) -> int:
        return 0


class FreeDevices(Constraint):
    def __init__(self, pod: PodClass, claims: Sequence[OpenClaim], trial: Trial) -> None:
        self._pod, self._trial = pod, trial
        self._shared = [each.shared for each in claims if each.shared]
        self.gathers = bool(self._shared) and not trial.classes.devices.published.networked

    def allows(self) -> Mask:
        allocations = self._trial.allocations
        allowed = allocations.can_allocate(allocations.open_claims(self._pod))
        for name in self._shared:
            if (reach := allocations.can_reach(name)) is not None:
                allowed &= reach
        return allowed

    def room(self, rows: Counts) -> Counts:
        allocations, nodes = self._trial.allocations, self._trial.nodes
        claims = allocations.open_claims(self._pod)
        return np.array(
            [_copies(claims, *allocations.state(r), nodes[r].allocatable[PODS]) for r in rows.tolist()], np.int64
        )

    def reason(self, row: int) -> Reason:
        allocations = self._trial.allocations
        for name in self._shared:
            if (reach := allocations.can_reach(name)) is not None and not reach[row]:
                return DevicesElsewhere(name.partition("/")[2])
        inventory, taken = allocations.state(row)
        wanted = [each.wanted for each in allocations.open_claims(self._pod)]
        for claim in wanted:
            for options, request in zip(claim.spec.requests, inventory.problem((claim,)).requests, strict=False):
                lacks = []
                for option, way in zip(options, request.options, strict=True):
                    free = (way.candidates & ~(0 if way.admin else taken)).bit_count()
                    if free < (count := max(way.amount, 1)):
                        matching = inventory.matching(option.selectors).bit_count()
                        lacks.append(InsufficientDevices(option.device_class, count, free, matching))
                if len(lacks) == len(options):
                    return next((each for each in lacks if each.matching), lacks[0])
        return DevicesDoNotCombine(tuple(sorted({each.attribute for one in wanted for each in one.spec.constraints})))


def _copies(claims: Sequence[OpenClaim], inventory: Inventory, taken: int, most: int) -> int:
    """How many pods with these claims the devices serve, one after another."""
    wanted, own = tuple(each.wanted for each in claims), tuple(each.wanted for each in claims if not each.shared)
    for count in range(most):
        masks = allocate(inventory.problem(own if count else wanted), taken)
        if masks is None:
            return count
        if count and not any(masks):
            break
        taken |= sum(masks)
    return most


class DynamicResources(StaticRule[Reason | tuple[Pin, ...]], CapacityRule, TopologyRule):
    name = "DynamicResources"

    def wants(self, pod: PodClass, trial: Trial) -> Reason | tuple[Pin, ...] | None:
        if not pod.devices:
            return None
        if pod.devices.fault:
            return UnusableDeviceClaim(*pod.devices.fault)
        for name, error in trial.classes.devices.failures(pod.devices.claims) if pod.devices.may_fail else ():
            if not name or (name in trial.rows and _is_tried_on(pod, trial.nodes[trial.rows[name]])):
                return DeviceSelectorFails(name, error)
        return pod.devices.pins or None

    def check(self, wants: Reason | tuple[Pin, ...], node: Node) -> Reason | None:
        if isinstance(wants, Reason):
            return wants
        unmet = (pin for pin in wants if not any(term.matches(node.name, node.labels) for term in pin.reach))
        return next((DevicesElsewhere(pin.claim) for pin in unmet), None)

    def view(self, wants: Reason | tuple[Pin, ...]) -> NodeView:
        terms = [] if isinstance(wants, Reason) else [term for pin in wants for term in pin.reach]
        by_name = any(each.key == NODE_NAME_FIELD for term in terms for each in term.fields)
        return NodeView(tuple(sorted({each.key for term in terms for each in term.expressions})), ("name",) * by_name)

    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]:
        if not (pod.devices and pod.devices.claims):
            return ()
        claims = trial.classes.devices
        scopes = sorted({scope for _, options in _requests(pod) for each in options for scope in claims.scopes(each)})
        whole = trial.cached(
            _Undivided, lambda: {_takes_all(options) for each in trial.classes.all for _, options in _requests(each)}
        )
        supplies = [
            *(_Matching(claims, each) for each in scopes),
            *(_Undivided(claims, s) for s in scopes if s in whole),
        ]
        needs = [Need(each, amount) for each in supplies if (amount := each.taken(pod))]
        return [*needs, Need(_Suitable(claims, tuple(each.wanted for each in pod.devices.claims)), 1)]

    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        return [FreeDevices(pod, pod.devices.claims, trial)] if pod.devices and pod.devices.claims else ()


def _is_tried_on(pod: PodClass, node: Node) -> bool:
    """The scheduler looks at devices last, so only on nodes that its other filters pass."""
    return not node.unschedulable and pod.spec.suits(node)
