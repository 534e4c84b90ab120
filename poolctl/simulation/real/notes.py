"""What a reader must know about a real cluster's input, to judge the figures of its replay."""

from collections.abc import Iterator

from poolctl.model.group_warnings import named
from poolctl.model.times import format_duration
from poolctl.simulation.real.origin import Origin, RealCluster

# With fewer, much of a replay is the wait before its first removal.
_FEW_COOL_DOWNS = 3


def input_notes(real: RealCluster) -> Iterator[str]:
    recording, history = real.recording, real.history
    if not recording.listed:
        yield "The recording was cut off before it held the whole cluster, so the figures are of a part of it."
    elif not recording.ended:
        yield f"The recording was cut off after {_span(history.end - history.start)}, or is still being written."
    if recording.unknown_kinds:
        yield f"Kinds that this poolctl does not know are left out: {named(sorted(recording.unknown_kinds))}."
    if recording.gaps:
        late = _span(sum(until - since for since, until in recording.gaps))
        yield f"The recorder had lost sight of the cluster for {late} in all. Changes of that time are late or missing."
    if recording.first.stale:
        yield f"No node is removed, because {recording.first.stale}."
    if history.virtual_nodes:
        yield f"Virtual nodes, which are billed by the pod, are left out with their pods: {history.virtual_nodes:,}."
    if history.pods_on_unknown_nodes:
        yield f"Pods on nodes that are not in the input are left out: {history.pods_on_unknown_nodes:,}."
    evicted = [pair for each in real.demands for pair in zip(each.lives, each.evictions, strict=False)]
    if lost := sum(cause == "NodeLost" for _, cause in evicted):
        yield f"Pods lost with a node that failed or was reclaimed: {lost:,}. No node fails in the replay."
    drained = (life for life, cause in evicted if cause == "Drain")
    if others := sum(not (life.node and life.node.was_closed(life.left, history.end)) for life in drained):
        yield f"Recorded evictions from nodes that stayed open, as by a descheduler: {others:,}. The replay has none."


def config_notes(origin: Origin, *, boot_given: bool) -> Iterator[str]:
    if origin.inferred:
        yield " ".join(origin.inferred)
    cool_down = origin.config.settings.scale_down_after
    if 0 < origin.real.recorded_seconds < _FEW_COOL_DOWNS * cool_down:
        yield f"The recording is short beside scaleDownAfter, {_span(cool_down)}, so it shows little of what is saved."
    outside = sorted({life.name for life in origin.real.history.nodes} - origin.group_of.keys())
    if outside and not origin.is_inferred:
        yield f"Nodes in no group, which poolctl neither adds nor removes: {named(outside)}."
    boots = origin.boots
    if boots.ordered:
        yield (
            "A node is paid for from its order. The recording shows about when that was for "
            f"{boots.shown:,} of the {len(boots.ordered):,} that came"
            + (", and the replay's nodes take as long to boot." if boots.shown and not boot_given else ".")
        )


def _span(seconds: float) -> str:
    return format_duration(round(seconds))
