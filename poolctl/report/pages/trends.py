"""The dashboard's charts of cost and size over time."""

from bisect import bisect_left
from collections.abc import Sequence

from poolctl.controller.history import STEPS, Sample
from poolctl.report.pages.charts import Chart, Series, chart


def trends(samples: Sequence[Sample]) -> list[Chart]:
    """None until there are two samples. Each holds until the next."""
    if len(samples) < 2 or samples[-1].at == samples[0].at:
        return []
    start, times = samples[0].at, [each.at for each in samples]
    # The latest sample gets a stretch of its own, of the average length.
    seconds = (times[-1] - start) * len(samples) / (len(samples) - 1)
    # Twice as many steps as there can be samples, so that none is passed over.
    ends = (start + seconds * (number + 1) / (2 * STEPS) for number in range(2 * STEPS))
    steps = [samples[bisect_left(times, end) - 1] for end in ends]

    def drawn(title: str, note: str, values: list[float]) -> Chart:
        return chart(title, note, [Series(title, 1, values, filled=True), Series(title, 1, values)], start, seconds)

    return [
        drawn("Cost", "dollars an hour", [each.cost for each in steps]),
        drawn("Nodes", "ordered ones included", [each.nodes for each in steps]),
        drawn("Waiting pods", "the most at once", [each.waiting for each in steps]),
    ]
