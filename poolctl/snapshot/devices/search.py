"""The scheduler's search for devices, on bit masks: requests in turn, each device in order, and the first solution.

It backtracks as the scheduler does, but never tries a device in the place of one that it cannot be told from.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from poolctl.model.devices import MOST_PER_CLAIM

# Tens of milliseconds. A claim needs about a step for each device, unless its requests compete for unlike devices.
_MOST_STEPS = 20_000
_MOST_PER_POD = 256  # devices, and requests: it keeps the search within Python's stack


class Option(NamedTuple):
    candidates: int
    amount: int
    admin: bool
    matches: tuple[int, ...]  # the constraints that cover it
    every: int = 0  # in mode All, the devices that match, tainted or not


class Request(NamedTuple):
    claim: int
    options: tuple[Option, ...]


class Problem(NamedTuple):
    claims: int
    requests: tuple[Request, ...]
    matches: tuple[tuple[int, ...], ...]  # for each constraint, the devices that have each value of its attribute


class _GivenUp(Exception):
    pass


@lru_cache(maxsize=2**14)
def allocate(problem: Problem, taken: int, thorough: bool = False) -> tuple[int, ...] | None:
    """The devices that each claim comes to hold, or None. A `thorough` search goes on where the scheduler gives up."""
    if sum(max(1, *(min(o.amount, MOST_PER_CLAIM) for o in each.options)) for each in problem.requests) > _MOST_PER_POD:
        return None
    try:
        return _Search(problem, thorough).run(taken)
    except _GivenUp:
        return None


class _Search:
    def __init__(self, problem: Problem, thorough: bool) -> None:
        self._thorough = thorough
        self._problem, self._steps = problem, 0
        self._held = [0] * problem.claims
        masks = {option.candidates for request in problem.requests for option in request.options}
        self._masks = [*masks, *(mask for values in problem.matches for mask in values)]

    def run(self, taken: int) -> tuple[int, ...] | None:
        agreeing = tuple(map(sum, self._problem.matches))
        return tuple(self._held) if self._meet(0, taken, 0, agreeing) else None

    def _meet(self, index: int, taken: int, in_claim: int, agreeing: tuple[int, ...]) -> bool:
        """Meet the requests from `index` on. `agreeing` has the devices that each constraint still allows."""
        requests = self._problem.requests
        if index == len(requests):
            return True
        claim, options = requests[index]
        if index and requests[index - 1].claim != claim:
            in_claim = 0
        for option in options:
            if not 0 < option.amount <= MOST_PER_CLAIM - in_claim.bit_count():
                continue
            free = option.candidates & ~(in_claim if option.admin else taken)
            if not self._thorough and self._disagree(option, free, agreeing):
                raise _GivenUp
            for chosen, narrowed in self._choices(option, free, option.amount, taken, agreeing):
                if self._meet(index + 1, taken | chosen, in_claim | chosen, narrowed):
                    self._held[claim] |= 0 if option.admin else chosen
                    return True
        return False

    def _disagree(self, option: Option, free: int, agreeing: tuple[int, ...]) -> bool:
        """Whether mode All comes to a device that breaks a constraint. The scheduler then tries no other option."""
        left, allowed = option.every if option.matches else 0, agreeing
        while (device := left & -left) & free:
            if not all(allowed[match] & device for match in option.matches):
                return True
            left, allowed = left ^ device, self._narrowed(option, device, allowed)
        return False

    def _narrowed(self, option: Option, device: int, agreeing: tuple[int, ...]) -> tuple[int, ...]:
        narrowed = list(agreeing)
        for match in option.matches:
            narrowed[match] = next(each for each in self._problem.matches[match] if each & device)
        return tuple(narrowed)

    def _choices(
        self, option: Option, free: int, count: int, taken: int, agreeing: tuple[int, ...]
    ) -> Iterator[tuple[int, tuple[int, ...]]]:
        if not count:
            yield 0, agreeing
            return
        for match in option.matches:
            free &= agreeing[match]
        while free.bit_count() >= count:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise _GivenUp
            device = free & -free
            narrowed = self._narrowed(option, device, agreeing)
            for others, after in self._choices(option, free ^ device, count - 1, taken, narrowed):
                yield device | others, after
            free &= ~self._like(device, taken)

    def _like(self, device: int, taken: int) -> int:
        alike = -1
        for mask in (taken, *self._masks):
            alike &= mask if mask & device else ~mask
        return alike
