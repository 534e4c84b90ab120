"""Builders of plain Kubernetes manifests, for tests of poolctl, of plug-ins and of configs.

Keyword arguments in camelCase are Kubernetes' own fields and go into the object as they are.
"""

from poolctl.testing.modifiers import (
    assigned_to,
    running_on,
    with_annotations,
    with_capacity_group,
    with_labels,
    with_machine_types,
    with_name,
    with_pools,
    with_resources,
)
from poolctl.testing.objects import (
    a_budget,
    a_daemon_set,
    a_deployment,
    a_namespace,
    a_node,
    a_priority_class,
    a_service,
    a_taint,
    a_topology_policy,
)
from poolctl.testing.pods import a_pod, a_random_pod, a_spread, a_term, node_affinity, queued_pods
from poolctl.testing.storage import a_claim, a_csi_node, a_storage_class, a_volume

__all__ = [
    "a_budget",
    "a_claim",
    "a_csi_node",
    "a_daemon_set",
    "a_deployment",
    "a_namespace",
    "a_node",
    "a_pod",
    "a_priority_class",
    "a_random_pod",
    "a_service",
    "a_spread",
    "a_storage_class",
    "a_taint",
    "a_term",
    "a_topology_policy",
    "a_volume",
    "assigned_to",
    "node_affinity",
    "queued_pods",
    "running_on",
    "with_annotations",
    "with_capacity_group",
    "with_labels",
    "with_machine_types",
    "with_name",
    "with_pools",
    "with_resources",
]
