"""What a pod asks for, counted as the scheduler counts it. Amounts stay in thousandths until the pod's total."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from poolctl.kube.wire.common import CACHE_SIZE, Int32, Quantities, Wire, rounded, shared, to_thousandths
from poolctl.model.resources import CPU, MEMORY, Resources

Amounts = dict[str, int]

# What scoring assumes of a container that sets no request.
_ASSUMED: Amounts = {CPU: 100, MEMORY: 200 * 2**20 * 1000}


class Requirements(Wire):
    requests: Quantities = None
    limits: Quantities = None


class Port(Wire):
    container_port: Int32 | None = None
    host_port: Int32 | None = None
    protocol: str | None = None
    hostIP: str | None = None


class RestartRule(Wire):
    action: str | None = None


class Container(Wire):
    name: str | None = None
    image: str | None = None
    resources: Requirements | None = None
    ports: list[Port] | None = None
    restart_policy: str | None = None
    restart_policy_rules: list[RestartRule] | None = None

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class ContainerStatus(Wire):
    name: str | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities = None


class SizedSpec(Wire):
    """The fields of a pod spec that decide its size."""

    containers: list[Container]
    init_containers: list[Container] | None = None
    resources: Requirements | None = None
    overhead: Quantities = None


class _Part(NamedTuple):
    name: str | None
    requests: Amounts
    limits: Amounts
    keeps_running: bool


def _merge(one: Amounts, other: Amounts, both: Callable[[int, int], int]) -> Amounts:
    if not one or not other:
        return one or other
    return one | {name: both(one.get(name, 0), amount) for name, amount in other.items()}


def _add(one: Amounts, other: Amounts) -> Amounts:
    return _merge(one, other, operator.add)


def _largest(one: Amounts, other: Amounts) -> Amounts:
    return _merge(one, other, max)


def _parse(resources: Requirements | None, field: str) -> tuple[Amounts, Amounts]:
    if resources is None:
        return {}, {}
    return to_thousandths(resources.requests, f"{field}.requests"), to_thousandths(resources.limits, f"{field}.limits")


def _parts(containers: list[Container] | None, field: str, *, init: bool) -> Iterable[_Part]:
    for index, container in enumerate(containers or ()):
        requests, limits = _parse(container.resources, f"{field}[{index}].resources")
        yield _Part(container.name, limits | requests, limits, not init or container.is_sidecar)


def _pod_level(amounts: Amounts) -> Amounts:
    return {name: each for name, each in amounts.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")}


def _compute(amounts: Amounts) -> Amounts:
    return {name: amounts[name] for name in (CPU, MEMORY) if amounts.get(name)}


def _total(amounts: Amounts) -> Resources:
    return _rounded(tuple(amounts.items()))


@lru_cache(maxsize=CACHE_SIZE)
def _rounded(amounts: tuple[tuple[str, int], ...]) -> Resources:
    return shared(rounded({name: amount for name, amount in amounts if amount}))


class PodSize:
    """A pod's amounts, after the defaults that the API server gives a Pod."""

    def __init__(self, spec: SizedSpec, field: str) -> None:
        self._parts = [
            *_parts(spec.init_containers, f"{field}.initContainers", init=True),
            *_parts(spec.containers, f"{field}.containers", init=False),
        ]
        self._overhead = to_thousandths(spec.overhead, f"{field}.overhead")
        self._requests, self._limits = map(_pod_level, _parse(spec.resources, f"{field}.resources"))
        if self._limits:
            asked = self._peak(lambda part: part.requests)
            self._requests = self._limits | {name: asked[name] for name in _ASSUMED if name in asked} | self._requests

    def _peak(self, amounts: Callable[[_Part], Amounts]) -> Amounts:
        """The most that is needed at once, as containers start in order."""
        running: Amounts = {}
        peak: Amounts = {}
        for part in self._parts:
            needed = _add(running, amounts(part))
            peak = _largest(peak, needed)
            if part.keeps_running:
                running = needed
        return peak

    def _requested(self, amounts: Callable[[_Part], Amounts]) -> Amounts:
        return _add(self._peak(amounts) | self._requests, self._overhead)

    def requests(self) -> Resources:
        return _total(self._requested(lambda part: part.requests))

    def scored_requests(self) -> Resources:
        return _total(_compute(self._requested(lambda part: _ASSUMED | part.requests)))

    def limits(self) -> Resources:
        limits = self._peak(lambda part: part.limits) | self._limits
        return _total({name: each + self._overhead.get(name, 0) for name, each in limits.items() if each})

    def qos(self) -> str:
        pairs = [(_compute(part.requests), _compute(part.limits)) for part in self._parts]
        if self._requests:
            pairs = [(_compute(self._requests), _compute(self._limits))]
        if not any(requests or limits for requests, limits in pairs):
            return "BestEffort"
        return "Guaranteed" if all(len(limits) == 2 and asked == limits for asked, limits in pairs) else "Burstable"

    def held(self, statuses: Mapping[str, list[ContainerStatus] | None], *, infeasible: bool) -> Resources:
        """What a bound pod holds while it is resized in place. `statuses` is keyed by field."""
        actual: dict[str | None, Amounts] = {}
        for field, each in statuses.items():
            for index, status in enumerate(each or ()):
                if status.resources is not None:
                    actual[status.name] = _largest(
                        to_thousandths(status.resources.requests, f"{field}[{index}].resources.requests"),
                        to_thousandths(status.allocated_resources, f"{field}[{index}].allocatedResources"),
                    )

        def holds(part: _Part) -> Amounts:
            if not part.keeps_running or part.name not in actual:
                return part.requests
            return actual[part.name] if infeasible else _largest(part.requests, actual[part.name])

        return _total(self._requested(holds))
