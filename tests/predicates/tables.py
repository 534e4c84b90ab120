"""For tables whose rows are a pod, the rest of its cluster, and the answer for each node."""

import pytest

from poolctl import Cluster


def a_config(**fields):
    return {"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig", **fields}


def a_cluster(objects, *, enable=(), disable=(), registry=None):
    settings = {"predicates": {"enable": list(enable), "disable": list(disable)}}
    return Cluster.from_objects(objects, config=a_config(settings=settings, pools=[]), registry=registry)


def refusals(pod, objects, **options):
    """By node, the codes of the reasons against it. Nodes that the pod fits are left out."""
    cluster = a_cluster([pod, *objects], **options)
    key = "{namespace}/{name}".format(**pod["metadata"])
    reasons = {node.name: cluster.reasons(key, node) for node in cluster.nodes}
    assert sorted(cluster.scores(key)) == [name for name in reasons if not reasons[name]]
    assert all(str(reason) for found in reasons.values() for reason in found)
    return {name: " ".join(reason.code for reason in found) for name, found in reasons.items() if found}


def table(**rows):
    """Each keyword names the rule that its row proves."""
    return pytest.mark.parametrize(("pod", "objects", "expected"), rows.values(), ids=list(rows))
