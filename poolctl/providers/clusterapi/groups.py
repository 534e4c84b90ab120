"""One MachineDeployment, MachineSet or MachinePool with its Machines, and what their state means."""

from collections.abc import Iterator, Sequence
from typing import Literal

from poolctl.model.groups import GroupStatus, Machine
from poolctl.providers.base import ProviderError
from poolctl.providers.clusterapi.objects import DELETE_MARK, GROUP, CapiMachine, Metadata, Scalable, Template
from poolctl.providers.discovery import Described

MIN_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-max-size"

# In a MachinePool only the infrastructure provider can read the mark. These do; AWS's, for one, lets the cloud choose.
_POOLS_THAT_READ_MARKS = ("AzureMachinePool", "DevMachinePool", "DockerMachinePool")
_NAME_LABELS = {
    "MachineDeployment": f"{GROUP}/deployment-name",
    "MachineSet": f"{GROUP}/set-name",
    "MachinePool": f"{GROUP}/pool-name",
}


class MachineGroup:
    """Raises ProviderError for a group that poolctl must leave alone."""

    def __init__(self, kind: str, scalable: Scalable, sets: Sequence[Scalable], machines: Sequence[CapiMachine]):
        self.kind = kind
        self.scalable = scalable
        self.size = self._require_usable()
        self.min_size = self._bound(MIN_SIZE)
        self.max_size = self._bound(MAX_SIZE)
        itself = {(kind, scalable.metadata.name)}
        self._sets = [each for each in sets if self._owns(each.metadata, itself)] if kind == "MachineDeployment" else []
        owners = itself | {("MachineSet", each.metadata.name) for each in self._sets}
        self.machines = [each for each in machines if self._owns(each.metadata, owners)]
        self.alive = [each for each in self.machines if not each.deleting]
        self.marked = [each for each in self.alive if each.mark is not None]
        # Machines that Cluster API has yet to start deleting; below zero, ones that it has yet to create.
        self.surplus = len(self.alive) - self.size
        # A pool whose infrastructure provider makes no Machines lists only these.
        self.bare_ids = [] if self.machines else scalable.spec.provider_ids

    def __str__(self) -> str:
        return f"{self.kind} {self.scalable.metadata.namespace}/{self.scalable.metadata.name}"

    def machine(self, provider_id: str) -> CapiMachine | None:
        return next((each for each in self.machines if provider_id in (each.id, each.provisional_id)), None)

    def is_going(self, machine: CapiMachine) -> bool:
        """It is being deleted, or it is marked and the size has been lowered for every marked Machine."""
        return machine.deleting or (machine.mark is not None and self.surplus >= len(self.marked))

    @property
    def failed(self) -> list[CapiMachine]:
        return [each for each in self.alive if each.failure and not self.is_going(each)]

    @property
    def no_removal(self) -> str:
        """Why lowering the size could cost any Machine, whichever is marked."""
        infrastructure = self.scalable.spec.template.spec.infrastructure_ref.kind
        if self.bare_ids:
            return "the group has no Machine objects, so Cluster API cannot remove one node by name"
        if infrastructure.endswith("MachinePool") and infrastructure not in _POOLS_THAT_READ_MARKS:
            return (
                f"the group is backed by {infrastructure}, which may end another machine than the one that was drained"
            )
        return ""

    @property
    def rolling(self) -> str:
        """A mark ranks Machines only within one MachineSet, so with two in play the wrong Machine can go."""
        spec, status = self.scalable.spec, self.scalable.status
        if spec.paused:
            return f"a paused rollout of {self}"
        in_use = [each for each in self._sets if each.spec.replicas or each.status.replicas]
        parents = {
            owner.name for each in self.alive for owner in each.metadata.owner_references if owner.kind == "MachineSet"
        }
        updated = status.updated_replicas if status.up_to_date_replicas is None else status.up_to_date_replicas
        signs = (
            len(parents | {each.metadata.name for each in in_use}) > 1,
            any(_outdated(each.spec.template, spec.template) for each in in_use),
            status.holds("RollingOut"),
            self.kind == "MachineDeployment" and updated is not None and updated < status.replicas,
        )
        return f"a rollout of {self}" if any(signs) else ""

    def status(self, name: str, described: Described) -> GroupStatus:
        failed = {each.id: f"Machine {each.metadata.name} failed: {each.failure}" for each in self.failed}
        # Failed Machines stand for unfilled capacity, which `cancel` gives up.
        listed = [self._listed(each) for each in self.machines if each.id not in failed]
        return GroupStatus(
            name,
            target_size=self.size,
            machines=(*listed, *map(Machine, self.bare_ids)),
            min_size=self.min_size,
            max_size=self.max_size,
            template=described[0],
            out_of_stock=next(iter(failed.values()), ""),
            rolling=self.rolling,
            no_removal=self.no_removal,
            warnings=(*described[1], *self._warnings()),
        )

    def _listed(self, machine: CapiMachine) -> Machine:
        state: Literal["creating", "running", "deleting"] = "running"
        if self.is_going(machine):
            state = "deleting"
        elif not machine.status.node_ref and machine.status.phase != "Running":
            state = "creating"
        created = machine.metadata.creation_timestamp
        return Machine(machine.id, state, created.timestamp() if created else None)

    def _warnings(self) -> Iterator[str]:
        if self.no_removal:
            yield f"it can grow but not shrink: {self.no_removal}"
        if lacking := [key for key in (MIN_SIZE, MAX_SIZE) if key not in self.scalable.metadata.annotations]:
            yield (
                f"the group lacks the annotation {' and '.join(lacking)}, so applying its manifest without `replicas` "
                "would shrink it to one machine; set both size annotations"
            )
        for machine in self.marked:
            if not self.is_going(machine):
                yield f"Machine {machine.metadata.name} of {self} is annotated {DELETE_MARK}, so it would go first"

    def _owns(self, child: Metadata, owners: set[tuple[str, str]]) -> bool:
        if any((each.kind, each.name) in owners for each in child.owner_references):
            return True
        if _NAME_LABELS[self.kind] in child.labels:
            return child.labels[_NAME_LABELS[self.kind]] == self.scalable.metadata.name
        # Cluster API adopts an orphan that the selector matches.
        return not child.owner_references and self.scalable.spec.selector.selects(child.labels)

    def _require_usable(self) -> int:
        metadata = self.scalable.metadata
        if metadata.deletion_timestamp:
            raise ProviderError(f"{self} is being deleted")
        if f"{GROUP}/paused" in metadata.annotations:
            raise ProviderError(f"{self} is paused by the annotation {GROUP}/paused")
        if self.scalable.status.holds("Paused"):
            raise ProviderError("the group is paused (its condition Paused is True), most likely with its Cluster")
        if metadata.annotations.get(f"{GROUP}/replicas-managed-by", "false") != "false":
            raise ProviderError(f"{self} takes its size from elsewhere (the annotation {GROUP}/replicas-managed-by)")
        for owner in metadata.owner_references:
            if owner.kind == "MachineDeployment":
                raise ProviderError(f"{self} is sized by MachineDeployment {owner.name}; name that instead")
        if self.scalable.spec.replicas is None:
            raise ProviderError(f"{self} has no spec.replicas")
        return self.scalable.spec.replicas

    def _bound(self, key: str) -> int | None:
        text = self.scalable.metadata.annotations.get(key)
        if text is None:
            return None
        if not (text.strip().isdecimal() and len(text) < 10):
            raise ProviderError(f"{self}: the annotation {key} must be a whole number, not {text[:40]!r}")
        return int(text)


def _outdated(running: Template, wanted: Template) -> bool:
    """The deployment has been edited, although its controller may not have begun the rollout."""
    pairs = (
        (running.spec.version, wanted.spec.version),
        (running.spec.infrastructure_ref.name, wanted.spec.infrastructure_ref.name),
        (running.spec.bootstrap.config_ref.name, wanted.spec.bootstrap.config_ref.name),
    )
    return any(old and new and old != new for old, new in pairs)
