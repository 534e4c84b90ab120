"""All that the actuator needs from outside, apart from providers.

Its logic reads no clock, starts no thread and opens no connection of its own. `run` and `apply` give it a real cluster
(see `live.py`), and `simulate` gives it a fake one in virtual time, so all three execute the same cycle.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from poolctl.actuator.ledger import Ledger
from poolctl.kube.kinds import Kind
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import PoolctlError
from poolctl.model.groups import Pause
from poolctl.model.node import Node
from poolctl.model.notices import Message
from poolctl.model.pod import Owner, Pod
from poolctl.model.storage import Volume
from poolctl.model.taints import Taint
from poolctl.model.workloads import Deployment

T = TypeVar("T")

Changes = Mapping[str, str | None]  # None takes a key off
Written = Mapping[str, Any]  # an object as the API server answered a write with it

# Seconds that one sort of write may take of a cycle, so that growth is not delayed. The rest wait for the next.
WRITE_BUDGET = 3.0


class EvictionRefused(PoolctlError):
    """The pod stays where it is, for now."""


class Named(Protocol):
    """The model value of a namespaced object."""

    @property
    def namespace(self) -> str: ...

    @property
    def name(self) -> str: ...

    @property
    def uid(self) -> str: ...


class Clock(Protocol):
    """Python's `time` module is one."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...


class Watch(Protocol):
    """The cluster as its watches show it. Reading is free and never fails, but may lag."""

    @property
    def version(self) -> int:
        """Grows whenever something that the planner reads changes."""

    def state(self) -> ClusterState: ...

    def nodes(self) -> Sequence[Node]: ...

    def node(self, name: str) -> Node | None: ...

    def pod(self, namespace: str, name: str) -> Pod | None: ...

    def wait_until_seen(self, written: Written, timeout: float) -> bool: ...


class Cluster(Protocol):
    """Calls to the API server. Any may raise ApiError. None lands on a later object of the same name."""

    def get_node(self, node: Node) -> Node | None:
        """The node as it is now. None if it has gone."""

    def list_nodes(self) -> list[Node]: ...

    def pods_on(self, node: Node) -> list[Pod]: ...

    def unbound_pods(self) -> list[Pod]: ...

    def list_volumes(self) -> list[Volume]: ...

    def wanted_replicas(self, namespace: str, owner: Owner) -> int | None:
        """How many pods a controller keeps: 0 if it has gone, and None if its kind does not say."""

    def mark_node(self, node: Node, *, labels: Changes | None = None, annotations: Changes | None = None) -> None: ...

    def edit_node(
        self, node: Node, *, add: Taint | None = None, drop: Collection[str] = (), annotations: Changes | None = None
    ) -> bool:
        """Change taints, by key, and annotations in one write. Returns False if the node has gone."""

    def lift_taint(self, node: Node, key: str) -> None:
        """In a single call, which is refused if the taint is no longer where `node` has it."""

    def delete_node(self, node: Node) -> None: ...

    def nominate(self, pod: Pod, node_name: str) -> Written | None:
        """Returns the pod as written, or None if it has gone."""

    def evict(self, pod: Pod) -> None:
        """Returns once the pod is ending or gone, or raises EvictionRefused."""

    def get_deployment(self, namespace: str, name: str) -> Deployment | None: ...

    def release(self, pod: Pod, deployment: Deployment) -> None:
        """Take the pod out of its ReplicaSet, and note that on it, in one write. Or raise EvictionRefused."""

    def put_back(self, pod: Pod) -> None:
        """Undo `release`."""

    def write_status(self, kind: Kind, target: Named, status: Mapping[str, Any], version: str = "") -> Written | None:
        """Replace the whole `status` of a custom resource. Returns it as written, or None if it has gone.

        With the `version` that `target` was read at, it also returns None if the object has changed since.
        """


class Queue(Protocol):
    """Where a cloud sends its notices. A message that is not deleted is delivered again."""

    def follow(self, name: str | None) -> None: ...

    @property
    def has_messages(self) -> bool: ...

    def take(self) -> list[Message]:
        """The messages that have come since the last call. It never waits."""

    def delete(self, messages: Sequence[Message]) -> None:
        """Take these messages off the queue. It may wait, and never fails."""

    def close(self) -> None: ...


class Store(Protocol):
    """Where the ledger outlives the process."""

    @property
    def ledger(self) -> Ledger: ...

    def save(self) -> None:
        """Store any change. After a failure, `ledger` is read afresh."""


class Pauses(Protocol):
    def read(self) -> tuple[Pause, ...]: ...


class Claim(NamedTuple):
    """The pod classes that another instance of poolctl is buying for."""

    namespace: str
    until: float
    classes: Sequence[str]


class Peers(Protocol):
    """The instances that run the cluster's other pools. Either call may raise ApiError."""

    def claims(self) -> list[Claim]: ...

    def publish(self, classes: Collection[str], until: float) -> None:
        """Replace this instance's claim."""


class Events(Protocol):
    def send(self, about: Pod | Node, reason: str, message: str, warning: bool = False, topic: str = "") -> None:
        """Never waits or fails. An Event that repeats a recent one's object, reason and `topic` is dropped."""

    def close(self) -> None: ...


class Workers(Protocol):
    """Calls that run side by side, or in the background."""

    def write_each(
        self, write: Callable[[T], object], items: Iterable[T], width: int = 8, budget: float = math.inf
    ) -> bool:
        """Start the writes in order, until `budget` seconds have passed. Returns whether all of them were made.

        An ApiError does not stop the rest: its cause is still there for the next round to find.
        """

    def submit(self, queue: str, call: Callable[[], None]) -> Future[None]:
        """Make a call in the background, after the earlier ones of the same queue."""

    def wait(self, answers: Collection[Future[None]], timeout: float) -> None: ...

    def close(self) -> None:
        """Drop the calls that have not begun."""


@dataclass(frozen=True)
class Environment:
    clock: Clock
    watch: Watch
    cluster: Cluster
    store: Store
    pauses: Pauses
    events: Events
    workers: Workers
    peers: Peers | None = None  # None where there can be no other instance
    queue: Queue | None = None  # None in all but the loop's leader
