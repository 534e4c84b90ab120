"""Every call that the controller makes to the API server, apart from its watches. The chart's roles follow it."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from poolctl.actuator.interfaces import Changes, EvictionRefused, Named
from poolctl.kube.client import KubeClient, Object, api_path
from poolctl.kube.decode import decode_object
from poolctl.kube.errors import ApiError
from poolctl.kube.kinds import BY_NAME, DEPLOYMENT, NODE, POD, Kind
from poolctl.kube.live import read_object
from poolctl.model import keys
from poolctl.model.node import Node
from poolctl.model.pod import Owner, Pod
from poolctl.model.storage import Volume
from poolctl.model.taints import Taint
from poolctl.model.workloads import Deployment

# Shorter than the client's own, since growth waits while a write hangs.
WRITE_TIMEOUT = 10.0
_CONFLICT_ATTEMPTS = 5  # a kubelet writes its Node every few seconds at most, so conflicts seldom repeat
_CONTROLLERS = {
    "ReplicaSet": ("apps/v1", "replicasets", "scale"),
    "StatefulSet": ("apps/v1", "statefulsets", "scale"),
    "Job": ("batch/v1", "jobs", ""),
}
_JOB_IS_OVER = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
_TYPES = {
    "configmaps": ("v1", "ConfigMap"),
    "events": ("v1", "Event"),
    "leases": ("coordination.k8s.io/v1", "Lease"),
}


class KubeApi:
    """A write names its object's uid or revision, so that it never lands on a successor with the same name."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client

    def get(self, plural: str, namespace: str, name: str, timeout: float | None = None) -> Object | None:
        return self._find(api_path(_TYPES[plural][0], plural, name, namespace=namespace), timeout)

    def save(self, plural: str, namespace: str, manifest: Object, timeout: float = WRITE_TIMEOUT) -> Object:
        """Replace the revision that `manifest` was read at or, if it has none, create it."""
        (version, kind), metadata = _TYPES[plural], manifest["metadata"]
        body = {"apiVersion": version, "kind": kind, **manifest}
        if "resourceVersion" in metadata:
            path = api_path(version, plural, metadata["name"], namespace=namespace)
            return self._client.replace(path, body, timeout=timeout)
        return self._client.create(api_path(version, plural, namespace=namespace), body, timeout=timeout)

    def lacks(self, plural: str, namespace: str, name: str) -> bool:
        """Whether the object is known not to exist."""
        try:
            return self.get(plural, namespace, name) is None
        except ApiError:
            return False

    def all_named(self, plural: str, name: str) -> list[Object]:
        return self._client.list(api_path(_TYPES[plural][0], plural), query={"fieldSelector": f"metadata.name={name}"})

    def namespaces_with(self, plural: str, name: str) -> list[str]:
        return sorted(each["metadata"]["namespace"] for each in self.all_named(plural, name))

    def get_node(self, node: Node) -> Node | None:
        found = self._read_node(node)
        return decode_object(found) if found else None

    def list_nodes(self) -> list[Node]:
        return self._list(NODE, "")

    def pods_on(self, node: Node) -> list[Pod]:
        return self._list(POD, f"spec.nodeName={node.name}")

    def unbound_pods(self) -> list[Pod]:
        return self._list(POD, "spec.nodeName=")

    def list_volumes(self) -> list[Volume]:
        return self._list(BY_NAME["PersistentVolume"], "")

    def wanted_replicas(self, namespace: str, owner: Owner) -> int | None:
        if owner.kind not in _CONTROLLERS:
            return None
        version, plural, subresource = _CONTROLLERS[owner.kind]
        path = api_path(version, plural, owner.name, namespace=namespace, subresource=subresource)
        try:
            found = self._find(path, WRITE_TIMEOUT)
        except ApiError as error:
            # The roles of an earlier release lack this right.
            if error.status != 403:
                raise
            return None
        if not found:
            return 0
        return _pods_wanted_by(found) if owner.kind == "Job" else int(found["spec"].get("replicas", 0))

    def mark_node(self, node: Node, *, labels: Changes | None = None, annotations: Changes | None = None) -> None:
        metadata = {"uid": node.uid, "labels": labels or {}, "annotations": annotations or {}}
        self._patch_unless_gone(_node_path(node), {"metadata": metadata})

    def edit_node(
        self, node: Node, *, add: Taint | None = None, drop: Collection[str] = (), annotations: Changes | None = None
    ) -> bool:
        attempt = 1
        while found := self._read_node(node):
            # Taints are written as a whole list, so the revision guards those that others set.
            taints = found["spec"].get("taints", [])
            taints = [each for each in taints if each["key"] not in drop and not (add and each["key"] == add.key)]
            taints += [{"key": add.key, "value": add.value, "effect": add.effect}] if add else []
            metadata = {"resourceVersion": found["metadata"]["resourceVersion"], "annotations": annotations or {}}
            try:
                changes = {"metadata": metadata, "spec": {"taints": taints}}
                self._client.patch(_node_path(node), changes, timeout=WRITE_TIMEOUT)
            except ApiError as error:
                if error.status not in (404, 409) or attempt == _CONFLICT_ATTEMPTS:
                    raise
                attempt += 1
            else:
                return True
        return False

    def lift_taint(self, node: Node, key: str) -> None:
        place = f"/spec/taints/{[taint.key for taint in node.taints].index(key)}"
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": node.uid},
            {"op": "test", "path": f"{place}/key", "value": key},
            {"op": "remove", "path": place},
        ]
        self._client.patch(_node_path(node), steps, kind="json", timeout=WRITE_TIMEOUT)

    def delete_node(self, node: Node) -> None:
        try:
            self._client.delete(_node_path(node), {"preconditions": {"uid": node.uid}}, timeout=WRITE_TIMEOUT)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def nominate(self, pod: Pod, node_name: str) -> Object | None:
        changes = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node_name or None}}
        try:
            return self._patch_unless_gone(_pod_path(pod, "status"), changes)
        except ApiError as error:
            # From Kubernetes 1.35, this is the answer for a pod that has just been bound.
            if error.status != 422:
                raise
            return None

    def evict(self, pod: Pod) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            self._client.create(_pod_path(pod, "eviction"), eviction, timeout=WRITE_TIMEOUT)
        except ApiError as error:
            if "DisruptionBudget" in error.causes:
                raise EvictionRefused("its disruption budget allows no more") from error
            if error.status != 404:
                raise EvictionRefused(str(error)) from error

    def get_deployment(self, namespace: str, name: str) -> Deployment | None:
        found = self._find(api_path("apps/v1", DEPLOYMENT.plural, name, namespace=namespace), WRITE_TIMEOUT)
        return decode_object(found) if found else None

    def release(self, pod: Pod, deployment: Deployment) -> None:
        assert pod.owner
        # With no owner it would outlive its Deployment, and a GitOps tool might take it for a stray and prune it.
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name, "uid": deployment.uid}
        metadata = {
            "uid": pod.uid,
            "labels": {keys.TEMPLATE_HASH: None},
            "annotations": {keys.RELEASED_FROM: pod.owner.name},
            "ownerReferences": [owner],
        }
        try:
            for each in self._client.list(api_path("v1", "services", namespace=pod.namespace), timeout=WRITE_TIMEOUT):
                selector = each["spec"].get("selector") or {}
                if keys.TEMPLATE_HASH in selector and selector.items() <= pod.labels.items():
                    raise EvictionRefused(f"the Service {each['metadata']['name']} selects it by {keys.TEMPLATE_HASH}")
            self._patch_unless_gone(_pod_path(pod, ""), {"metadata": metadata}, "strategic")
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            raise EvictionRefused(str(error)) from error

    def write_status(self, kind: Kind, target: Named, status: Mapping[str, Any], version: str = "") -> Object | None:
        # A merge patch would not do: a custom resource's status ignores the uid in it.
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": target.uid},
            *[{"op": "test", "path": "/metadata/resourceVersion", "value": version}] * bool(version),
            {"op": "add", "path": "/status", "value": status},
        ]
        for api_version in kind.api_versions:
            path = api_path(api_version, kind.plural, target.name, namespace=target.namespace, subresource="status")
            try:
                return self._client.patch(path, steps, kind="json", timeout=WRITE_TIMEOUT)
            except ApiError as error:
                if error.status == 422 and not error.causes:  # the test failed; a status that is invalid has causes
                    return None
                if error.status != 404:
                    raise
        return None

    def put_back(self, pod: Pod) -> None:
        found = self._find(_pod_path(pod, ""), WRITE_TIMEOUT)
        live = found["metadata"] if found else {}
        if live.get("uid") == pod.uid and (origin := live.get("annotations", {}).get(keys.RELEASED_FROM)):
            metadata = {
                "resourceVersion": live["resourceVersion"],
                "labels": {keys.TEMPLATE_HASH: origin.rpartition("-")[2]},
                "annotations": {keys.RELEASED_FROM: None},
                "ownerReferences": [each for each in live.get("ownerReferences", ()) if each["kind"] != "Deployment"],
            }
            self._client.patch(_pod_path(pod, ""), {"metadata": metadata}, timeout=WRITE_TIMEOUT)

    def _find(self, path: str, timeout: float | None) -> Object | None:
        try:
            return self._client.get(path, timeout=timeout)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _read_node(self, node: Node) -> Object | None:
        found = self._find(_node_path(node), WRITE_TIMEOUT)
        return found if found and found["metadata"]["uid"] == node.uid else None

    def _list(self, kind: Kind, fields: str) -> list[Any]:
        query = {"fieldSelector": fields}
        readings, _ = self._client.read_list(kind.path, lambda content: read_object(kind, content), query=query)
        # What these lists lack is taken not to exist, so they must be whole.
        if problem := next((each.problem for each in readings if each.problem), None):
            raise ApiError(problem)
        return [each.value for each in readings]

    def _patch_unless_gone(
        self, path: str, changes: Object, kind: Literal["merge", "strategic"] = "merge"
    ) -> Object | None:
        try:
            return self._client.patch(path, changes, kind=kind, timeout=WRITE_TIMEOUT)
        except ApiError as error:
            # A uid that differs is refused as a conflict, or as a change to an immutable field.
            if error.status not in (404, 409) and not (error.status == 422 and "metadata.uid" in str(error)):
                raise
            return None


def _node_path(node: Node) -> str:
    return api_path("v1", "nodes", node.name)


def _pod_path(pod: Pod, subresource: str) -> str:
    return api_path("v1", "pods", pod.name, namespace=pod.namespace, subresource=subresource)


def _pods_wanted_by(job: Object) -> int:
    spec, status = job["spec"], job.get("status", {})
    over = any(each["type"] in _JOB_IS_OVER and each["status"] == "True" for each in status.get("conditions", ()))
    succeeded, parallelism = int(status.get("succeeded", 0)), int(spec.get("parallelism", 1))
    # With no `completions`, the first success ends the Job.
    if over or spec.get("suspend") or (succeeded and "completions" not in spec):
        return 0
    return min(parallelism, int(spec.get("completions", parallelism)) - succeeded)
