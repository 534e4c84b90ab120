"""Which devices the pods of a trial hold.

A bound pod holds those that its claims record. A pod that the plan places gets those that the scheduler would give
it. Each row has the number of its state, which is its inventory and the devices in use, so a question is answered
once for each state, and then for all rows at once.
"""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from poolctl.model.devices import DeviceId
from poolctl.model.node import Node
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.devices.claims import OpenClaim
from poolctl.snapshot.devices.published import Inventory, Wanted
from poolctl.snapshot.devices.search import allocate

if TYPE_CHECKING:
    from poolctl.snapshot.trial import Tally, Trial

Ids = frozenset[DeviceId]
_UNKNOWN = -1


class _Holding(NamedTuple):
    holder: PodClass | str  # a shared claim holds its devices itself
    devices: Ids


class _Shared(NamedTuple):
    row: int
    devices: Ids
    users: int


class Allocations:
    def __init__(self, trial: "Trial") -> None:
        self._trial, self._claims = trial, trial.classes.devices
        self._holdings: dict[int, tuple[_Holding, ...]] = {}
        self._shared: dict[str, _Shared | None] = {}
        self._recorded: dict[tuple[str, PodClass], list[Ids]] = {}
        self._numbers: dict[tuple[Inventory, int], int] = {}
        self._states: list[tuple[Inventory, int]] = []
        self._answers: dict[tuple[Wanted, ...], tuple[Ids, NDArray[np.int8]]] = {}
        self._networked: Ids = frozenset()  # those in use that several nodes can reach
        self._fixed = self._claims.allocated()  # those that no pod gives up by leaving
        bound = []
        for pod in trial.state.pods if self._claims.in_use else ():
            if pod.node_name and self._claims.concerns(pod) and not pod.finished:
                pod_class = trial.classes.of(pod)
                if held := self._claims.held_by(pod):
                    self._recorded.setdefault((pod.node_name, pod_class), []).append(held)
                    self._fixed -= held
                bound.append((not held, pod.created, pod.key, pod_class, trial.rows.get(pod.node_name)))
        for records in self._recorded.values():
            records.sort(key=sorted)
        for *_, pod_class, row in sorted(bound, key=lambda each: each[:3]):
            if row is not None:
                self._arrive(pod_class, row)

    @cached_property
    def _state_of(self) -> "Tally":
        return self._trial.tally(Allocations, lambda pod: 0, tuple, self._state_when_empty)

    def add(self, pod: PodClass, row: int, count: int) -> None:
        """A pod for which there are no devices holds none. Of several pods of a class, the last to come leaves."""
        for _ in range(abs(count) if self._claims.in_use else 0):
            (self._arrive if count > 0 else self._leave)(pod, row)

    def open_claims(self, pod: PodClass) -> list[OpenClaim]:
        """Its claims, less those that another pod of the trial has had allocated."""
        return [each for each in pod.devices.claims if not self._shared.get(each.shared)] if pod.devices else []

    def state(self, row: int) -> tuple[Inventory, int]:
        """The node's devices, and a mask of those in use."""
        return self._in_full(self._state_of.values.item(row))

    def can_allocate(self, claims: Iterable[OpenClaim]) -> NDArray[np.bool_]:
        wanted, states = tuple(each.wanted for each in claims), self._state_of.values
        networked, answers = self._answers.get(wanted) or (None, np.zeros(0, np.int8))
        if networked != self._networked:
            answers = answers[:0]
        if missing := len(self._states) - len(answers):
            answers = np.concatenate([answers, np.full(missing, _UNKNOWN, np.int8)])
        self._answers[wanted] = self._networked, answers
        for number in set(states[answers[states] == _UNKNOWN].tolist()):
            inventory, taken = self._in_full(number)
            answers[number] = allocate(inventory.problem(wanted), taken) is not None
        return answers[states] > 0

    def can_reach(self, shared: str) -> NDArray[np.bool_] | None:
        """The nodes that can use a shared claim, or None while it has no devices."""
        if (claim := self._shared.get(shared)) is None:
            return None
        if not claim.devices <= self._claims.published.networked:
            return np.asarray(np.arange(len(self._trial)) == claim.row)
        reaching = [each.mask_of(claim.devices).bit_count() == len(claim.devices) for each, _ in self._states]
        return np.array(reaching, np.bool_)[self._state_of.values]

    def _in_full(self, number: int) -> tuple[Inventory, int]:
        inventory, taken = self._states[number]
        return inventory, taken | inventory.mask_of(self._networked)

    def _number(self, inventory: Inventory, taken: int) -> int:
        number = self._numbers.setdefault((inventory, taken), len(self._states))
        if number == len(self._states):
            self._states.append((inventory, taken))
        return number

    def _state_when_empty(self, node: Node) -> int:
        inventory = self._claims.inventory(node)
        return self._number(inventory, inventory.mask_of(self._fixed.intersection(inventory.ids)))

    def _arrive(self, pod: PodClass, row: int) -> None:
        (inventory, taken), holdings = self.state(row), self._holdings.get(row, ())
        records = self._recorded.get((self._trial.nodes[row].name, pod), ())
        free = (each for each in records if (pod, each) not in holdings and not inventory.mask_of(each) & taken)
        own: Ids = next(free, frozenset())
        claims = [each for each in self.open_claims(pod) if each.shared or not own]
        masks = allocate(inventory.problem(tuple(each.wanted for each in claims)), taken | inventory.mask_of(own))
        for claim, mask in zip(claims, masks or [0] * len(claims), strict=True):
            if claim.shared:
                # Admin access holds no device, but still ties the claim to where its devices are.
                used = mask
                for request in inventory.problem((claim.wanted,)).requests:
                    used |= request.options[0].candidates if request.options[0].admin else 0
                self._share(claim.shared, _Shared(row, inventory.ids_in(used), 0))
                holdings += (_Holding(claim.shared, inventory.ids_in(mask)),)
            else:
                own |= inventory.ids_in(mask)
        self._hold(row, (*holdings, _Holding(pod, own)))
        self._count_users(pod, 1)

    def _leave(self, pod: PodClass, row: int) -> None:
        if self._release(pod, row):
            self._count_users(pod, -1)

    def _count_users(self, pod: PodClass, change: int) -> None:
        for name in (each.shared for each in (pod.devices.claims if pod.devices else ()) if each.shared):
            claim = self._shared[name]
            assert claim
            users = claim.users + change
            self._share(name, claim._replace(users=users) if users else None)
            if not users:
                self._release(name, claim.row)

    def _release(self, holder: PodClass | str, row: int) -> bool:
        holdings = self._holdings.get(row, ())
        last = max((index for index, each in enumerate(holdings) if each.holder == holder), default=None)
        if last is not None:
            self._hold(row, holdings[:last] + holdings[last + 1 :])
        return last is not None

    def _hold(self, row: int, holdings: tuple[_Holding, ...]) -> None:
        self._trial.on_revert(partial(self._put, row, self._holdings.get(row, ())))
        self._put(row, holdings)

    def _put(self, row: int, holdings: tuple[_Holding, ...]) -> None:
        before, after = ({d for each in held for d in each.devices} for held in (self._holdings.get(row, ()), holdings))
        self._holdings[row] = holdings
        if networked := self._claims.published.networked:
            self._networked = (self._networked - before) | (after & networked)
        inventory, _ = self._states[self._state_of.values.item(row)]
        taken = inventory.mask_of(after | self._fixed.intersection(inventory.ids))
        self._state_of.values[row] = self._number(inventory, taken)

    def _share(self, name: str, claim: _Shared | None) -> None:
        self._trial.on_revert(partial(self._shared.__setitem__, name, self._shared.get(name)))
        self._shared[name] = claim
