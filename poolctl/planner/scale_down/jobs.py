"""How many of a Job's pods may be evicted before the Job fails.

Kubernetes counts an evicted pod as a failed one, unless the Job's podFailurePolicy says to ignore it.
"""

from collections import Counter
from collections.abc import Iterable

from poolctl.model import keys
from poolctl.model.pod import Pod
from poolctl.model.reasons import Obstacle
from poolctl.model.workloads import DisruptionBudget, Job
from poolctl.planner.state.planning_state import PlanningState

_REMEDY = "wait for the Job, or give it a podFailurePolicy that ignores DisruptionTarget"


class Retries(DisruptionBudget, frozen=True):
    """What a Job has left of its backoffLimit. Drains share it as they do a budget, but each pod takes one."""

    def refusal(self) -> Obstacle:
        message = (
            f"Job {self.namespace}/{self.name} would fail: its backoffLimit allows {self.allowed} more failed pods"
        )
        return Obstacle("JobWouldFail", f"{message}, and other nodes that leave have some", remedy=_REMEDY)


def _job_of(planning: PlanningState, pod: Pod) -> Job | None:
    """None too for a pod that is expected to be evicted."""
    if not (pod.owner and pod.owner.kind == "Job"):
        return None
    jobs = planning.trial.cached(Job, lambda: {(each.namespace, each.name): each for each in planning.state.jobs})
    if pod.annotations.get(keys.SAFE_TO_EVICT, "").lower() == "true" or planning.classes.of(pod).trough:
        return None
    job = jobs.get((pod.namespace, pod.owner.name))
    return job if job and job.on_eviction != "Ignore" else None


def retries_taken(planning: PlanningState, pods: Iterable[Pod]) -> Counter[DisruptionBudget]:
    jobs = filter(None, (_job_of(planning, pod) for pod in pods)) if planning.state.jobs else ()
    return Counter(Retries(job.namespace, job.name, allowed=job.retries) for job in jobs)


def failing_jobs(planning: PlanningState, pods: Iterable[Pod]) -> Iterable[Obstacle]:
    """An obstacle for each of one node's pods whose eviction would fail its Job."""
    taken: Counter[Job] = Counter()
    for pod in pods if planning.state.jobs else ():
        if job := _job_of(planning, pod):
            taken[job] += 1
            if cause := _why_it_fails(job, pod, taken[job]):
                yield Obstacle("JobWouldFail", f"evicting {pod.key} would fail its Job: {cause}", pod.key, "", _REMEDY)


def _why_it_fails(job: Job, pod: Pod, evictions: int) -> str:
    if job.on_eviction == "Fail":
        return "its podFailurePolicy says so"
    failures = pod.annotations.get(keys.JOB_INDEX_FAILURES, "")
    failed_before = int(failures[:10]) if failures.isdecimal() else 0
    if job.backoff_limit_per_index is not None and failed_before >= job.backoff_limit_per_index:
        return "its index has no retry left (backoffLimitPerIndex)"
    if evictions > job.retries:
        return f"its backoffLimit allows {job.retries} more failed pod{'s' * (job.retries != 1)}"
    return ""
