"""The cluster's size and cost over the last hour, day and week, in a fixed amount of memory."""

from typing import NamedTuple

from poolctl.actuator.cycle import Cycle

SPANS = {"hour": 3600.0, "day": 86400.0, "week": 7 * 86400.0}
# About one for each pixel of a chart's width, and one for each cycle of an hour at the default interval.
STEPS = 360


class Sample(NamedTuple):
    at: float
    nodes: int  # the size of all groups, with the machines on order
    cost: float  # per hour, with an estimate for each price that is unknown
    waiting: int

    @classmethod
    def of(cls, cycle: Cycle) -> "Sample":
        plan = cycle.plan
        size = sum(group.current for group in plan.node_groups)
        waiting = sum(pod.waiting for pod in cycle.observed.state.pods if not pod.node_name)
        return cls(cycle.observed.now, size, plan.cost.estimated_current_per_hour, waiting)


class History:
    """Each step of a span keeps its peaks, so that a short surge stays in view. Any thread may read it."""

    def __init__(self) -> None:
        self._samples: dict[str, tuple[Sample, ...]] = dict.fromkeys(SPANS, ())

    def add(self, sample: Sample) -> None:
        for name, span in SPANS.items():
            step = span / STEPS
            # Later ones are from before the clock was set back.
            kept = [each for each in self._samples[name] if sample.at - span < each.at <= sample.at]
            # The very first stays apart, so that a line can be drawn from the second cycle on.
            if len(kept) > 1 and kept[-1].at // step == sample.at // step:
                last = kept.pop()
                peaks = max(last.nodes, sample.nodes), max(last.cost, sample.cost), max(last.waiting, sample.waiting)
                kept.append(Sample(sample.at, *peaks))
            else:
                kept.append(sample)
            self._samples[name] = tuple(kept)

    def over(self, span: str) -> tuple[Sample, ...]:
        """Oldest first."""
        return self._samples[span]
