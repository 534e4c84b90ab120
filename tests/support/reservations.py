"""CapacityGroups and CapacityBuffers, as teams write them."""

from poolctl.model.times import format_time


def a_capacity_group(name="pay", namespace="shop", count=2, cpu=2, created=None, **spec):
    metadata = {"name": name, "namespace": namespace} | ({"creationTimestamp": format_time(created)} if created else {})
    spec = {"pool": "main", "count": count, "resources": {"cpu": cpu}, **spec}
    return {"apiVersion": "poolctl.io/v1", "kind": "CapacityGroup", "metadata": metadata, "spec": spec}


def a_buffer(name="spare", namespace="shop", version="v1beta1", **spec):
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": f"autoscaling.x-k8s.io/{version}",
        "kind": "CapacityBuffer",
        "metadata": metadata,
        "spec": spec,
    }
