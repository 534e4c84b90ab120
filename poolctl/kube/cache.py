"""The live cluster, kept current from watch events, so that a quiet cycle reads nothing."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from msgspec.structs import replace

from poolctl.kube.client import KubeClient
from poolctl.kube.kinds import BY_NAME, DAEMON_SET, NODE, POD, RUNTIME_CLASS, Kind, assemble, kind_of
from poolctl.kube.live import summarize, wanted_kinds
from poolctl.kube.mirror import Listener, Mirror, Timing
from poolctl.model.cluster import ClusterState
from poolctl.model.node import Node
from poolctl.model.pod import Pod
from poolctl.model.prices import Prices

_STOP_TIMEOUT = 2.0


class ClusterCache:
    """Safe to read from any thread. It never raises for a fault of the server: it turns stale, and says why."""

    def __init__(
        self,
        client: KubeClient,
        predicates: Collection[str] = (),
        timing: Timing | None = None,
        listener: Listener | None = None,
    ) -> None:
        self._client, self._listener = client, listener
        self._timing = timing or Timing()
        self._mirrors = {kind: Mirror(client, kind, self._timing, self._listener) for kind in wanted_kinds(predicates)}
        self._require(predicates)
        self._retired_versions = 0
        self._prices = Prices()
        self._last: tuple[int, ClusterState] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        for mirror in self._mirrors.values():
            mirror.start()

    def stop(self) -> None:
        for mirror in self._mirrors.values():
            mirror.stop()
        deadline = time.monotonic() + _STOP_TIMEOUT
        for mirror in self._mirrors.values():
            mirror.join(max(0, deadline - time.monotonic()))

    def set_predicates(self, predicates: Collection[str]) -> None:
        """Once started: follow the kinds that these opt-in predicates read. Call it when the config changes."""
        before = self._mirrors
        after = {
            kind: before.get(kind) or Mirror(self._client, kind, self._timing, self._listener)
            for kind in wanted_kinds(predicates)
        }
        self._mirrors = after
        self._require(predicates)
        for kind in after.keys() - before.keys():
            after[kind].start()
        for kind in before.keys() - after.keys():
            before[kind].stop()
            self._retired_versions += before[kind].version + 1

    def _require(self, predicates: Collection[str]) -> None:
        for kind, mirror in self._mirrors.items():
            mirror.required = kind.required_by in predicates

    def set_prices(self, prices: Prices) -> None:
        """They become part of every later state. Call it from the thread that reads `state`."""
        if prices is not self._prices:
            self._prices = prices
            self._retired_versions += 1

    @property
    def version(self) -> int:
        """Grows when something that the planner reads changes, and not for a heartbeat. `stale` is apart from it."""
        return self._retired_versions + sum(mirror.version for mirror in self._mirrors.values())

    @property
    def synced(self) -> bool:
        """Every kind has been read in full. Until then `state()` is too partial even to grow from."""
        return all(mirror.synced for mirror in self._needed().values())

    @property
    def stale(self) -> str:
        return summarize(problem for mirror in self._needed().values() for problem in mirror.problems())

    def state(self) -> ClusterState:
        """The same object for as long as nothing changes."""
        # Read before the objects, so that a change or a recovery in between errs towards another look.
        stale, version, last = self.stale, self.version, self._last
        if last is None or (last[0], last[1].stale) != (version, stale):
            state = assemble({kind: each.values() for kind, each in self._mirrors.items()}, stale)
            self._last = last = version, replace(state, prices=self._prices)
        return last[1]

    def nodes(self) -> Sequence[Node]:
        return self._mirrors[NODE].values()

    def node(self, name: str) -> Node | None:
        node: Node | None = self._mirrors[NODE].get(name)
        return node

    def pod(self, namespace: str, name: str) -> Pod | None:
        pod: Pod | None = self._mirrors[POD].get(POD.key(namespace, name))
        return pod

    def wait_until_synced(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        # In this order, since the DaemonSets decide whether RuntimeClasses are needed.
        return all(
            kind not in self._needed() or mirror.wait_until_synced(max(0, deadline - time.monotonic()))
            for kind, mirror in self._mirrors.items()
        )

    def wait_until_seen(self, written: Mapping[str, Any], timeout: float) -> bool:
        """Wait until the cache holds a write, given the object that the server answered it with."""
        kind = kind_of(written["kind"], written.get("apiVersion")) or BY_NAME[written["kind"]]
        return self._mirrors[kind].wait_until_seen(written["metadata"]["resourceVersion"], timeout)

    def _needed(self) -> dict[Kind, Mirror]:
        mirrors = self._mirrors
        in_use = any(each.runtime_class for each in mirrors[DAEMON_SET].values())
        return {kind: mirror for kind, mirror in mirrors.items() if kind is not RUNTIME_CLASS or in_use}
