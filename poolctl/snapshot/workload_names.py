"""The workload that a person would name for a pod: a Deployment rather than its ReplicaSet."""

import re

from poolctl.model.pod import Pod
from poolctl.snapshot.pod_facts import application

# A last word with a digit in it, or five of the letters that Kubernetes uses for generated names.
SERIAL = re.compile(r"(?<=-)(?:[a-z]*[0-9][a-z0-9]*|[bcdfghjklmnpqrstvwxz]{5})$")


def workload_name(pod: Pod) -> str:
    if pod.owner is None:
        return application(pod, fallback=SERIAL.sub("*", pod.name))
    if pod.owner.kind == "ReplicaSet" and (revision := pod.labels.get("pod-template-hash")):
        return pod.owner.name.removesuffix(f"-{revision}")
    return pod.owner.name


def workload_key(pod: Pod) -> str:
    return f"{pod.namespace}/{workload_name(pod)}"
