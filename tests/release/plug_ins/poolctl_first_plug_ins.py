"""Plug-ins that use only what the manual of 0.1.0 shows. Never edit them to suit a later poolctl."""

from pathlib import Path
from uuid import uuid4

from poolctl import NodePlugin, Plugin, Reason
from poolctl.model.groups import GroupStatus, Machine
from poolctl.providers.base import Provider, ProviderError, needs_growth


class Shelves(Provider):
    """Each machine is a file in a folder."""

    def _folder(self, group):
        return Path(self.groups[group].provider.options["folder"])

    def _ids(self, group):
        return [f"shelf://{each.name}" for each in sorted(self._folder(group).iterdir())]

    def read(self):
        listed = {group: tuple(Machine(each, "running", None) for each in self._ids(group)) for group in self.groups}
        return [GroupStatus(group, len(machines), machines, 0, 9) for group, machines in listed.items()]

    def grow(self, group, seen, target):
        while needs_growth(len(self._ids(group)), seen, target):
            self.context.before_write()
            (self._folder(group) / uuid4().hex).touch()
            seen += 1

    def cancel(self, group, seen, target):
        return len(self._ids(group))

    def check_removal(self, group, provider_id, node, leaving):
        if provider_id not in self._ids(group):
            raise ProviderError(f"{provider_id} is not in {group}")

    def remove(self, group, provider_id, node):
        self.context.before_write()
        (self._folder(group) / provider_id.removeprefix("shelf://")).unlink(missing_ok=True)


class Crowded(Reason, frozen=True):
    most: int

    def __str__(self):
        return f"the node has {self.most} pods already"


class FewPods(Plugin):
    weight = 2

    def __init__(self, most_pods: int = 1):
        self.most = most_pods

    def check(self, pod, node, neighbours):
        return Crowded(self.most) if len(neighbours) >= self.most else None

    def prefer(self, pod, node, neighbours):
        return 0 if neighbours else 100


class NotRetiring(NodePlugin):
    def check(self, pod, node):
        return "the node is retiring" if "retiring" in node.labels else None
