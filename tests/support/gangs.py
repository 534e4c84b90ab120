"""Manifests of PodGroups, ProvisioningRequests and their pods."""

from poolctl.model import keys
from poolctl.model.gangs import ATOMIC_SCALE_UP
from poolctl.model.times import format_time
from poolctl.testing import a_pod

COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"
VOLCANO = "scheduling.volcano.sh/v1beta1"
REQUESTS = "autoscaling.x-k8s.io/v1"


def _object(api_version, kind, name, created, **fields):
    metadata = {"name": name, "namespace": "default"} | ({"creationTimestamp": format_time(created)} if created else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def a_pod_group(name, size, api_version=COSCHEDULING, created=None, phase=None, **spec):
    status = {"status": {"phase": phase}} if phase else {}
    return _object(api_version, "PodGroup", name, created, spec={"minMember": size, **spec}, **status)


def members(gang, count, api_version=COSCHEDULING, name=None, **options):
    """With REQUESTS, the pods that consume a request."""
    options = {"cpu": 3, "owner": f"Job/{gang}", "labels": {}, "annotations": {}, **options}
    if api_version == COSCHEDULING:
        options["labels"] = {**options["labels"], keys.POD_GROUP: gang}
    else:
        key = keys.VOLCANO_GROUP if api_version == VOLCANO else keys.CONSUMES_REQUEST[0]
        options["annotations"] = {**options["annotations"], key: gang}
    return [a_pod(f"{name or gang}-{number}", **options) for number in range(count)]


def a_gang(name, size, api_version=COSCHEDULING, created=None, **options):
    return [a_pod_group(name, size, api_version, created), *members(name, size, api_version, **options)]


def a_pod_template(name="worker", **options):
    pod = a_pod(name, **{"cpu": 3, **options})
    template = {"metadata": {"labels": pod["metadata"].get("labels", {})}, "spec": pod["spec"]}
    return _object("v1", "PodTemplate", name, None, template=template)


def a_request(name, count, class_name=ATOMIC_SCALE_UP, created=None, since=None, holds=(), **parameters):
    """`count` is of the template `worker`, or a dict by template. The conditions in `holds` are True `since` then."""
    counts = count if isinstance(count, dict) else {"worker": count}
    pod_sets = [{"podTemplateRef": {"name": template}, "count": each} for template, each in counts.items()]
    spec = {"provisioningClassName": class_name, "podSets": pod_sets, "parameters": parameters}
    conditions = [
        {"type": each, "status": "True", "reason": each, "message": "", "lastTransitionTime": format_time(since)}
        for each in holds
    ]
    status = {"status": {"conditions": conditions}} if holds else {}
    return _object(REQUESTS, "ProvisioningRequest", name, created, spec=spec, **status)
