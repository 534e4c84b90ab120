"""Two predicates, for a cluster whose scheduler has been extended with the same rules."""

from collections.abc import Sequence

from poolctl import Node, NodePlugin, Plugin, Pod, Reason


class OtherTenant(Reason, frozen=True):
    tenant: str

    def __str__(self) -> str:
        return f"the node serves the tenant {self.tenant}"


class SingleTenant(Plugin):
    """A node serves one tenant. Pods with no tenant, such as daemons, go anywhere."""

    def __init__(self, label: str = "example.com/tenant") -> None:
        self.label = label

    def check(self, pod: Pod, node: Node, neighbours: Sequence[Pod]) -> Reason | None:
        tenant = pod.labels.get(self.label)
        others = {each.labels.get(self.label, tenant) for each in neighbours} - {tenant}
        return OtherTenant(min(filter(None, others))) if tenant and any(others) else None

    def prefer(self, pod: Pod, node: Node, neighbours: Sequence[Pod]) -> int:
        """Fill a tenant's nodes before claiming another."""
        tenant = pod.labels.get(self.label)
        return 100 if tenant and any(each.labels.get(self.label) == tenant for each in neighbours) else 0


class MinimumDriver(NodePlugin):
    """A pod labelled example.com/driver=550.54 needs a node with that version of the driver, or a later one."""

    def check(self, pod: Pod, node: Node) -> str | None:
        wanted = pod.labels.get("example.com/driver")
        if wanted and _version(node.labels.get("example.com/driver", "0")) < _version(wanted):
            return f"needs version {wanted} of the driver, or a later one"
        return None


def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))
