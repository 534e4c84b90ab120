"""Whether a machine has a Node. One that has must never be ended undrained."""

from poolctl.providers.base import ProviderContext, ProviderError
from poolctl.providers.kube_calls import KubeCalls

# Shorter endings, such as an index within a scale set, are not unique.
_UNIQUE_ENDING = 8


class Registered:
    """The cluster's Nodes, read now. A provider and a kubelet may spell one machine's id differently."""

    def __init__(self, context: ProviderContext) -> None:
        nodes = KubeCalls(context.client, context.before_write).nodes()
        self._names = {_identity(text): node.name for node in nodes for text in (node.name, node.provider_id) if text}

    def __contains__(self, provider_id: str) -> bool:
        return _identity(provider_id) in self._names

    def require_absent(self, provider_id: str) -> None:
        if name := self._names.get(_identity(provider_id)):
            raise ProviderError(
                f"{provider_id} has the Node {name}, so it is not ended undrained; "
                "that Node's providerID must be exactly this id"
            )


def _identity(provider_id: str) -> str:
    ending = provider_id.rpartition("/")[2]
    return (ending if len(ending) >= _UNIQUE_ENDING else provider_id).lower()
