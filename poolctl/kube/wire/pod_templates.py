"""PodTemplates, as the pod that each describes."""

from poolctl.kube.wire.common import Object, namespace_of, to_labels
from poolctl.kube.wire.daemon_sets import Template, TemplateMeta
from poolctl.kube.wire.devices import to_pod_claims
from poolctl.kube.wire.pod_spec import take_claims, to_spec
from poolctl.kube.wire.pods import to_annotations
from poolctl.model.frozen import NO_LABELS
from poolctl.model.pod import Pod
from poolctl.model.workloads import PodTemplate


class WirePodTemplate(Object, kw_only=True):
    template: Template


def to_pod_template(wire: WirePodTemplate) -> PodTemplate:
    """Its ephemeral volumes are left out: their claims are made only with a real pod."""
    meta, template = wire.metadata, wire.template
    pod_meta = template.metadata or TemplateMeta()
    claims, _ = take_claims(template.spec, meta.name)
    pod = Pod(
        namespace_of(meta),
        meta.name,
        to_spec(template.spec, "template.spec"),
        labels=to_labels(pod_meta.labels),
        annotations=to_annotations(pod_meta.annotations) if pod_meta.annotations else NO_LABELS,
        claims=claims,
        device_claims=to_pod_claims(template.spec.resource_claims),
    )
    return PodTemplate(pod.namespace, pod.name, pod)


def malformed_template(wire: Object, problem: str) -> PodTemplate:
    return PodTemplate(namespace_of(wire.metadata), wire.metadata.name, problem=problem)
