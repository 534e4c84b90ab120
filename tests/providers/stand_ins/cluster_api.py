"""Cluster API's custom resources in a real API server, with a stand-in for its controllers."""

import itertools

from tests.providers.stand_ins.web import Relay
from tests.support.api import Api
from tests.support.processes import wait_for

GROUP = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{GROUP}"
DELETE_MARK = f"{GROUP}/delete-machine"
SCALABLE = ("MachineDeployment", "MachineSet", "MachinePool")
_SCALE = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}


def definition(kind, versions, group=GROUP):
    plural = f"{kind.lower()}s"
    served = [
        {
            "name": version,
            "served": True,
            "storage": version == versions[0],
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
            "subresources": {"status": {}, **({"scale": _SCALE} if kind in SCALABLE else {})},
        }
        for version in versions
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": served},
    }


class ManagementCluster(Relay):
    """Groups name it through a kubeconfig of their own, so that answers can be lost on the way."""

    def __init__(self, plane, folder, version="v1beta2", kind="MachineDeployment"):
        super().__init__(plane.url, plane.certificate, plane.token)
        self.api = Api(plane.url, plane.certificate, plane.token)
        self.version, self.kind = version, kind
        self.out_of_stock = set()
        self._kinds = {}
        self._ids = itertools.count(1)
        self.define(*(definition(each, [version]) for each in (*SCALABLE, "Machine")))
        wait_for(lambda: {*SCALABLE, "Machine"} <= self.api._discover(f"{GROUP}/{version}").keys(), "the new kinds")
        self.kubeconfig = self.write_kubeconfig(folder / "management.kubeconfig")

    def define(self, *definitions):
        # The API server holds each create for two seconds while a kind is newly established, so these are backdated.
        for created in self.api.create(*definitions):
            wait_for(lambda: self._backdate(created["metadata"]["name"]), "the kind to be established")  # noqa: B023

    def _backdate(self, name):
        conditions = self.api.get("CustomResourceDefinition", name)["status"].get("conditions") or ()
        if not any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
            return False
        older = [each | {"lastTransitionTime": "2026-01-01T00:00:00Z"} for each in conditions]
        return self.api.patch("CustomResourceDefinition", name, {"status": {"conditions": older}}, subresource="status")

    def block(self, name, **options):
        place = {"kind": self._kinds.get(name, self.kind), "namespace": "default", "name": name}
        return {"type": "clusterapi", **place, "kubeconfig": str(self.kubeconfig), **options}

    def create(self, kind, name, spec, owner=None, status=None, **metadata):
        if owner:
            reference = {key: owner[key] for key in ("apiVersion", "kind")}
            identity = {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [{**reference, **identity, "controller": True}]
        manifest = {"apiVersion": f"{GROUP}/{self.version}", "kind": kind, "metadata": {"name": name, **metadata}}
        return self.api.create({**manifest, "spec": spec, "status": status})[0]

    def add_group(self, name, machines=0, minimum=0, maximum=10, kind=None, annotations=(), template=None):
        kind = self._kinds[name] = kind or self.kind
        bounds = {"min": minimum, "max": maximum}
        sizes = {f"{GROUP}/cluster-api-autoscaler-node-group-{key}-size": str(size) for key, size in bounds.items()}
        spec = {"clusterName": "test", "replicas": machines, "template": template or {}}
        group = self.create(kind, name, spec, annotations=sizes | dict(annotations))
        if kind == "MachineDeployment":
            self.create("MachineSet", f"{name}-set", spec, group)
        self.reconcile(name)
        return self.block(name)

    def size(self, name):
        return self.api.get(self._kinds[name], name)["spec"]["replicas"]

    def machines(self, name):
        self.reconcile(name)
        return sorted(each["spec"]["providerID"] for each in self.objects(name) if "providerID" in each["spec"])

    def objects(self, name):
        return self.api.list("Machine", labelSelector=f"test={name}")

    def marked(self, name):
        return [
            e["spec"]["providerID"] for e in self.objects(name) if DELETE_MARK in e["metadata"].get("annotations", ())
        ]

    def lose_next_answer(self):
        self.lose_answer_to = r"^(PUT|PATCH) \S+/scale"

    def run_out_of_stock(self, name):
        self.out_of_stock.add(name)

    def reconcile(self, name):
        """Bring the Machines to the wanted number. Marked ones go first, and then the oldest."""
        size, machines = self.size(name), self.objects(name)
        if self._kinds[name] == "MachineDeployment":
            owner = self.api.patch("MachineSet", f"{name}-set", {"spec": {"replicas": size}})
        else:
            owner = self.api.get(self._kinds[name], name)
        machines.sort(key=lambda each: DELETE_MARK not in each["metadata"].get("annotations", ()))
        for victim in machines[: max(0, len(machines) - size)]:
            self.api.delete("Machine", victim["metadata"]["name"])
        for _ in range(size - len(machines)):
            self.add_machine(name, owner)

    def add_machine(self, name, owner):
        machine = f"{name}-{next(self._ids):03}"
        if name in self.out_of_stock:
            failure = {"failureMessage": "no sufficient capacity"}
            spec, status = {}, failure if self.version == "v1beta1" else {"deprecated": {"v1beta1": failure}}
        else:
            spec, status = {"providerID": f"test://{machine}"}, {"phase": "Running", "nodeRef": {"name": machine}}
        self.create("Machine", machine, {"clusterName": "test", **spec}, owner, status, labels={"test": name})
