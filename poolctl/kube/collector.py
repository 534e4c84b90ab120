"""Gathers objects from any number of files, each once."""

from typing import Any

from msgspec.structs import replace

from poolctl.kube.kinds import KINDS, Kind, assemble
from poolctl.model.cluster import ClusterState

MAX_OBJECTS = 3_000_000  # of one kind; twenty times the pods of the largest cluster that Kubernetes supports


class Collector:
    def __init__(self) -> None:
        self._objects: dict[Kind, dict[str, Any]] = {kind: {} for kind in KINDS}
        self._origins: dict[Kind, dict[str, tuple[str, str]]] = {kind: {} for kind in KINDS}
        self.extras = ClusterState()  # what is not an object: a snapshot's groups, memory and time, and staleness

    def add(self, kind: Kind, key: str, value: Any, source: str, resource_version: str = "") -> None:
        """Of two copies that differ, the later resourceVersion wins. With none to tell by, it raises ValueError."""
        objects, origins = self._objects[kind], self._origins[kind]
        if key in objects:
            first_source, first_version = origins[key]
            ordered = resource_version.isdigit() and first_version.isdigit() and resource_version != first_version
            if not ordered and objects[key] != value:
                raise ValueError(f"appears twice, with different content (first in {first_source}); keep one")
            if not ordered or (len(resource_version), resource_version) < (len(first_version), first_version):
                return
        elif len(objects) == MAX_OBJECTS:
            raise ValueError(f"there are more {kind.plural} than the limit of {MAX_OBJECTS:,}")
        objects[key] = value
        origins[key] = source, resource_version

    def doubt(self, why: str) -> None:
        """Note that objects are missing, so that nothing is removed."""
        self.extras = replace(self.extras, stale=why)

    def state(self) -> ClusterState:
        extras = self.extras
        state = assemble({kind: objects.values() for kind, objects in self._objects.items()}, extras.stale)
        return replace(
            state,
            groups=extras.groups,
            memory=extras.memory,
            taken=extras.taken,
            discovered=extras.discovered,
            prices=extras.prices,
        )
