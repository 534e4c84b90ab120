"""What a provider implements. Callers use `poolctl.providers.provider_set.ProviderSet`, which routes by group.

Every write is safe to repeat after a crash or a timeout: it reads the provider's state just before it writes, is
sent once, and does nothing when the state already shows its effect.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from poolctl.config.providers import ProviderSection
from poolctl.config.schema import Config, NodeGroup
from poolctl.model.errors import PoolctlError
from poolctl.model.groups import GroupStatus
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey

if TYPE_CHECKING:
    from poolctl.kube.client import KubeClient

# How long a write whose outcome is unknown may still land. Until then, an unchanged size proves nothing.
SETTLE_TIME = 60.0
MOST_PER_LAUNCH = 100  # as AWS allows
MOST_FALLBACKS = 60  # as many types as Karpenter puts into a fleet
# How long a machine that was launched may be missing from its cloud's listings. AWS says "a few minutes" at worst.
LISTING_LAG = 180.0

S = TypeVar("S", bound=ProviderSection)


class ProviderError(PoolctlError):
    """The call failed, and the group's size and machines are as they were."""


class NotNow(ProviderError):
    """Nothing is wrong with the group, but it has changed or is changing. Read again and replan; do not back off."""


class CannotLaunch(ProviderError):
    """`launch` does not work for this group. `grow` is called in its place, and the cloud picks."""


class OutcomeUnknown(PoolctlError):
    """A write was sent and not answered. It may have taken effect, or may yet."""


class Launch(NamedTuple):
    """Some machines, each of the first of these offerings that is to be had."""

    token: str  # see Provider.repeats_launches
    offerings: tuple[OfferingKey, ...]
    machines: int


@dataclass
class Launched:
    machines: dict[str, OfferingKey] = field(default_factory=dict)  # by provider id
    refused: dict[OfferingKey, str] = field(default_factory=dict)  # why, for each offering that should rest
    error: ProviderError | None = None  # what stopped it, other than a shortage


@dataclass(frozen=True)
class ProviderContext:
    config: Config
    client: "KubeClient"  # the cluster that the nodes join
    namespace: str  # where poolctl keeps its state
    # Call this immediately before every write, and let what it raises pass: only the Lease holder may write.
    before_write: Callable[[], None]
    # The Nodes as the loop's watch has them, which may lag. A command that keeps no watch gives none.
    watched_nodes: Callable[[], Sequence[Node]] = tuple


class Provider(ABC):
    """Some node groups of one type. The constructor does no I/O. Calls may overlap, except writes to one group."""

    # True if `grow` sends the size itself and not a difference. A call that may still land is then repeated at once.
    writes_absolute_size: ClassVar[bool] = False
    # True if a launch with a token that was used before starts nothing more, and has the same result. Tokens are then
    # stored before `launch_all` is called, all growth goes through it, and a call that went unanswered is repeated.
    repeats_launches: ClassVar[bool] = False

    def __init__(self, groups: Sequence[NodeGroup], context: ProviderContext) -> None:
        self.groups = {group.name: group for group in groups}
        self.context = context

    @classmethod
    def endpoint(cls, group: NodeGroup) -> Hashable:
        """Groups with equal endpoints share one instance. Instances are read side by side."""
        return None

    def prepare(self, timeout: float) -> None:  # noqa: B027
        """Wait for what `read` fetches in the background. Commands that read only once call this first."""

    @abstractmethod
    def read(self) -> list[GroupStatus]:
        """One status per group, with no write. Set `error` on a group that fails; raise if all of them do."""

    @abstractmethod
    def grow(self, group: str, seen: int, target: int) -> None:
        """Raise the size from `seen` to `target`. See `needs_growth`."""

    def launch(self, group: str, seen: int, offering: OfferingKey, count: int) -> list[str]:
        """Optional: start `count` machines of this offering, and raise the size from `seen` by as many as start.

        Returns their provider ids, which are fewer if stock runs out. It is called only with the parts of an offering
        that the group's status lists in `launch_by`, and never repeated. See `require_unchanged`.
        """
        raise CannotLaunch("its provider cannot name what it launches")

    def launch_all(self, group: str, seen: int | None, launches: Sequence[Launch]) -> Iterator[Launched]:
        """One result for each launch, in order. `seen` is None in a repeat. By default it goes through `launch`."""
        assert seen is not None
        sold_out: set[OfferingKey] = set()
        for each in launches:
            result = Launched()
            for offering in (key for key in each.offerings if key not in sold_out):
                try:
                    started = self.launch(group, seen, offering, each.machines - len(result.machines))
                except ProviderError as error:
                    yield Launched(result.machines, result.refused, error)
                    return
                result.machines |= dict.fromkeys(started, offering)
                seen += len(started)
                if len(result.machines) >= each.machines:
                    break
                sold_out.add(offering)
                result.refused[offering] = f"{group} is out of stock for {offering}"
            yield result

    @abstractmethod
    def cancel(self, group: str, seen: int, target: int) -> int:
        """Give up unfilled capacity, and return the size that is left. See `size_after_cancel`."""

    @abstractmethod
    def check_removal(self, group: str, provider_id: str, node: Node | None, leaving: int) -> None:
        """Raise ProviderError if this machine could not be removed after `leaving` others of its group."""

    @abstractmethod
    def remove(self, group: str, provider_id: str, node: Node | None) -> None:
        """End this machine and lower the size by one. Do nothing if it has gone or is going."""

    def catch_up(self) -> float:
        """Make the writes that have come due, and return when the next one is. Real clouds need none."""
        return math.inf

    def close(self) -> None:  # noqa: B027
        """Release connections."""


def refuse_write() -> None:
    """The `before_write` of commands that only read."""
    raise PoolctlError("a provider tried to write during a read-only command")


def settings_of(group: NodeGroup, section: type[S]) -> S:
    """The group's `provider` block, as the type that its provider knows it to be."""
    assert isinstance(group.provider, section)
    return group.provider


def needs_growth(current: int, seen: int, target: int) -> bool:
    """Whether to write `target`, given the size just read and the size that the plan was made from."""
    if current >= target:
        return False
    require_unchanged(current, seen)
    return True


def size_after_cancel(current: int, seen: int, target: int, floor: int) -> int:
    """The size to write. `floor` is at least the number of machines, since below it the cloud picks victims."""
    lowest = max(target, floor)
    if current <= lowest:
        return current
    require_unchanged(current, seen)
    return lowest


def require_above_minimum(size: int, minimum: int, leaving: int = 0) -> None:
    if size - leaving <= minimum:
        raise ProviderError(f"removing it would take the group below its provider's minimum size of {minimum}")


def require_within_maximum(target: int, maximum: int | None) -> None:
    if maximum is not None and target > maximum:
        raise ProviderError(f"a size of {target} is above its provider's maximum of {maximum}")


def require_steady(rolling: str) -> None:
    if rolling:
        raise NotNow(f"its machines are being replaced by {rolling}")


def require_unchanged(current: int, seen: int) -> None:
    if current != seen:
        raise NotNow(f"its size changed from {seen} to {current} after it was read")
