"""The machines that were ordered and have no Node yet, kept in a ConfigMap so that they outlive the process.

A group's size is not stored. It is its Nodes plus these, so deleting a Node lowers it in the same write.
"""

from dataclasses import dataclass, field
from urllib.parse import quote

import msgspec

from poolctl.model.offerings import OfferingKey
from poolctl.providers.base import ProviderError
from poolctl.providers.kube_calls import KubeCalls

CONFIG_MAP = "poolctl-simulated"
FORMAT_VERSION = 1
# With the longest names, in a group of one offering, this keeps the ConfigMap under its limit of 1 MiB.
MAX_BOOTING = 10_000

_KEY = "orders.json"


class GroupOrders(msgspec.Struct, omit_defaults=True):
    booting: dict[str, float] = {}  # when each Node is due, by its name; the entry goes once the Node is complete
    unfilled: int = 0  # ordered beyond the stock
    offerings: dict[str, OfferingKey] = {}  # what each booting machine is, where its group has several


class _Versioned(msgspec.Struct):
    version: int


class _Document(_Versioned):
    groups: dict[str, GroupOrders] = {}


@dataclass
class Orders:
    groups: dict[str, GroupOrders] = field(default_factory=dict)
    resource_version: str = ""  # empty until the ConfigMap exists


class OrderStore:
    def __init__(self, calls: KubeCalls, namespace: str) -> None:
        self._calls = calls
        self._name = f"ConfigMap {namespace}/{CONFIG_MAP}"
        self._collection = f"/api/v1/namespaces/{quote(namespace, safe='')}/configmaps"

    def load(self) -> Orders:
        found = self._calls.get(f"{self._collection}/{CONFIG_MAP}")
        if found is None:
            return Orders()
        text = (found.get("data") or {}).get(_KEY) or f'{{"version": {FORMAT_VERSION}}}'
        try:
            if (version := msgspec.json.decode(text, type=_Versioned).version) > FORMAT_VERSION:
                raise ProviderError(f"{self._name} has format version {version}, which needs a newer poolctl")
            return Orders(msgspec.json.decode(text, type=_Document).groups, found["metadata"]["resourceVersion"])
        except msgspec.DecodeError as error:
            raise ProviderError(f"{self._name} is damaged ({error}); delete it to drop the simulated orders") from error

    def save(self, orders: Orders) -> None:
        """Raises Conflict if they have changed since they were loaded."""
        if sum(len(each.booting) for each in orders.groups.values()) > MAX_BOOTING:
            raise ProviderError(f"the simulated provider boots at most {MAX_BOOTING} nodes at a time")
        for each in orders.groups.values():
            each.offerings = {name: key for name, key in each.offerings.items() if name in each.booting}
        manifest = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": CONFIG_MAP, "resourceVersion": orders.resource_version},
            "data": {_KEY: msgspec.json.encode(_Document(FORMAT_VERSION, orders.groups)).decode()},
        }
        if orders.resource_version:
            saved = self._calls.write("PUT", f"{self._collection}/{CONFIG_MAP}", manifest)
        else:
            saved = self._calls.write("POST", self._collection, manifest)
        orders.resource_version = saved["metadata"]["resourceVersion"]
