"""Pods by the workload that a person would name: a Deployment rather than its ReplicaSets and pods."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from poolctl.model.pod import Pod
from poolctl.report.text import amounts, counted
from poolctl.snapshot.workload_names import SERIAL, workload_key

_SHORTEST_SERIES = 6


class Workload(NamedTuple):
    name: str
    pods: list[Pod]

    @property
    def requests(self) -> str:
        """Those of each pod."""
        shapes = {pod.spec.requests for pod in self.pods}
        return amounts(shapes.pop().to_quantities()) if len(shapes) == 1 else f"{len(shapes):,} different sizes"

    def __str__(self) -> str:
        return f"{self.name} ({counted(len(self.pods), 'pod')})"


def by_workload(pods: Iterable[Pod]) -> list[Workload]:
    """The largest first. Many numbered workloads of one pod each, such as a CronJob's Jobs, count as one."""
    found: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        found[workload_key(pod)].append(pod)
    series: dict[str, list[str]] = defaultdict(list)
    for name, members in found.items():
        if len(members) == 1:
            series[SERIAL.sub("*", name)].append(name)
    for stem, names in series.items():
        if len(names) >= _SHORTEST_SERIES:
            members = [found.pop(name)[0] for name in sorted(names)]
            found[stem] += members
    workloads = (
        Workload(members[0].key if len(members) == 1 and name.endswith("*") else name, members)
        for name, members in found.items()
    )
    return sorted(workloads, key=lambda workload: (-len(workload.pods), workload.name))
