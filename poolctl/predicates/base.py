"""The kinds of predicate. Each rule is written once, as one kind, and `Fit` evaluates it for a whole pod class."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct

from poolctl.model.node import Node
from poolctl.model.selectors import Requirement
from poolctl.snapshot.classes import PodClass
from poolctl.snapshot.trial import Counts, Mask, Tally, Trial

W = TypeVar("W", bound=Hashable)

# Static rules are shown this to learn whether the fault is the pod's own.
ANY_NODE = Node("")


class Reason(Struct, frozen=True):
    """Why a pod does not fit. Subclasses carry the facts, and `str()` words them."""

    # True when the fault is the pod's own, so that no node could help.
    anywhere: ClassVar[bool] = False

    @property
    def code(self) -> str:
        """The stable word for it in plans."""
        return type(self).__name__


class Predicate:
    """A named rule that filters, scores, or both."""

    name: str
    weight = 1
    all_labels = False  # it may read any label of a pod, so `PodClasses` must keep them all
    all_owners = False  # it reads the owner of any pod, so `PodClasses` must keep them all

    def score(self, pod: PodClass, trial: Trial, rows: Counts) -> Counts | None:
        """0 to 100 for each of the `rows` that passed the filters, or None for no opinion."""
        return None


class NodeView(Struct, frozen=True, cache_hash=True):
    """The labels and Node attributes that a static rule reads. Nodes that agree on them are checked once."""

    labels: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    def of(self, node: Node) -> Hashable:
        if node.alternatives:
            return frozenset(map(self.of, node.alternatives))
        return (*map(node.labels.get, self.labels), *(getattr(node, field) for field in self.fields))


WHOLE_NODE = NodeView(fields=("name", "labels", "annotations", "taints", "allocatable"))


class StaticRule(Predicate, ABC, Generic[W]):
    """Depends on the pod and the node, but not on other pods."""

    @abstractmethod
    def wants(self, pod: PodClass, trial: Trial) -> W | None:
        """All that the rule reads of the pod, or None when it has nothing to say about it."""

    @abstractmethod
    def check(self, wants: W, node: Node) -> Reason | None: ...

    def view(self, wants: W) -> NodeView:
        return WHOLE_NODE

    def anchor(self, wants: W) -> Requirement | None:
        """An `In` requirement on a label or on the name that every passing node meets. It only saves time."""
        return None


class Supply(Struct, frozen=True):
    """Something of which a node has so much, and of which each pod takes some."""

    # True when a constraint refuses all that it does, and gives the better reason.
    implied: ClassVar[bool] = False

    def offered(self, node: Node) -> int:
        raise NotImplementedError

    def taken(self, pod: PodClass) -> int:
        raise NotImplementedError

    def shortfall(self, amount: int, left: int, node: Node) -> Reason:
        raise NotImplementedError

    def takers(self, trial: Trial) -> Iterable[PodClass]:
        """The classes that may take any. It only saves time."""
        return trial.classes.all


def left_of(supply: Supply, trial: Trial, victims: int | None = None) -> Tally:
    """What each node has left, once trough pods up to the priority `victims` are preempted."""

    def weight(pod: PodClass) -> int:
        return 0 if victims is not None and pod.trough and pod.priority <= victims else -supply.taken(pod)

    return trial.tally((supply, victims), weight, lambda: supply.takers(trial), supply.offered)


class Need(NamedTuple):
    supply: Supply
    amount: int  # above zero


class CapacityRule(Predicate, ABC):
    """Demand against supply."""

    @abstractmethod
    def needs(self, pod: PodClass, trial: Trial) -> Iterable[Need]: ...


class Constraint(ABC):
    """One condition on where the next pod of a class may go, given where other pods are now."""

    key = ""  # the node label whose values are its domains, if it has one
    counted: Tally | None = None  # the pods that it counts
    gathers = False  # it keeps all the pods of its class on one node

    @abstractmethod
    def allows(self) -> Mask:
        """By row. The caller does not change the array."""

    @abstractmethod
    def reason(self, row: int) -> Reason: ...

    def room(self, rows: Counts) -> Counts | None:
        """How many more pods of its class each of `rows` takes, where it can tell. A hint for the packer."""
        return None

    def most_in_new_domain(self, *, alone: bool) -> int | None:
        """How many pods of its class one more domain could take, or None for any number. A hint for the packer.

        `alone` assumes that every other new domain takes its share too.
        """
        return None


class TopologyRule(Predicate, ABC):
    """Depends on where other pods are."""

    @abstractmethod
    def constraints(self, pod: PodClass, trial: Trial) -> Sequence[Constraint]:
        """Called once per class. The constraints read the trial afresh each time that they are asked."""
