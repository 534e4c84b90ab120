"""Jobs and Deployments, reduced to what an eviction would do to them."""

from typing import Literal

from poolctl.kube.wire.common import YES, Flag, Int32, Meta, Object, Wire, namespace_of
from poolctl.model.workloads import Deployment, Job

_DEFAULT_BACKOFF_LIMIT, _NO_BACKOFF_LIMIT = 6, 2**31 - 1
_EXIT_CODES = (143, 137)  # of a container that SIGTERM ends, and of one that outlasts its grace period
_Outcome = Literal["Ignore", "Count", "Fail"]
_OUTCOMES: tuple[_Outcome, ...] = ("Ignore", "Count", "Fail")
# A Job with a failed index fails in the end.
_ACTIONS: dict[str | None, _Outcome] = {"Ignore": "Ignore", "Count": "Count", "FailJob": "Fail", "FailIndex": "Fail"}


class ExitCodes(Wire):
    operator: str | None = None
    values: list[Int32] | None = None


class ConditionPattern(Wire):
    type: str | None = None
    status: Flag | Literal["Unknown"] = None


class FailureRule(Wire):
    action: str | None = None
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: list[ConditionPattern] | None = None

    def matches_eviction(self, exit_code: int) -> bool:
        if codes := self.on_exit_codes:
            return (exit_code in (codes.values or ())) == (codes.operator == "In")
        patterns = self.on_pod_conditions or ()
        return any(each.type == "DisruptionTarget" and each.status in (None, *YES) for each in patterns)


class FailurePolicy(Wire):
    rules: list[FailureRule] | None = None


class JobSpec(Wire):
    backoff_limit: Int32 | None = None
    backoff_limit_per_index: Int32 | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: str | None = None


class UncountedPods(Wire):
    failed: list[str] | None = None


class JobStatus(Wire):
    failed: Int32 | None = None
    terminating: Int32 | None = None
    uncounted_terminated_pods: UncountedPods | None = None


class WireJob(Object, kw_only=True):
    spec: JobSpec | None = None
    status: JobStatus | None = None


def to_job(wire: WireJob) -> Job:
    spec, status = wire.spec or JobSpec(), wire.status or JobStatus()
    rules = [each for each in (spec.pod_failure_policy or FailurePolicy()).rules or () if each.action in _ACTIONS]

    def outcome(exit_code: int) -> _Outcome:
        return next((_ACTIONS[each.action] for each in rules if each.matches_eviction(exit_code)), "Count")

    limit = spec.backoff_limit
    if limit is None:
        limit = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit_per_index is None else _NO_BACKOFF_LIMIT
    failed = (status.failed or 0) + len((status.uncounted_terminated_pods or UncountedPods()).failed or ())
    if spec.pod_failure_policy or spec.pod_replacement_policy == "Failed":
        # Such a Job counts a pod only once it has ended. Others count it as soon as it is deleted.
        failed += status.terminating or 0
    worst = max(map(outcome, _EXIT_CODES), key=_OUTCOMES.index)
    name = wire.metadata.name
    return Job(namespace_of(wire.metadata), name, max(0, limit - failed), worst, spec.backoff_limit_per_index)


class DeploymentMeta(Meta):
    generation: int | None = None


class RollingUpdate(Wire):
    max_surge: int | str | None = None


class Strategy(Wire):
    type: str | None = None
    rolling_update: RollingUpdate | None = None


class DeploymentSpec(Wire):
    replicas: Int32 | None = None
    paused: Flag = None
    strategy: Strategy | None = None


class DeploymentStatus(Wire):
    observed_generation: int | None = None
    replicas: Int32 | None = None
    updated_replicas: Int32 | None = None
    available_replicas: Int32 | None = None


class WireDeployment(Object, kw_only=True):
    metadata: DeploymentMeta
    spec: DeploymentSpec | None = None
    status: DeploymentStatus | None = None


def to_deployment(wire: WireDeployment) -> Deployment:
    meta, spec, status = wire.metadata, wire.spec or DeploymentSpec(), wire.status or DeploymentStatus()
    strategy = spec.strategy or Strategy()
    surge = (strategy.rolling_update or RollingUpdate()).max_surge
    replicas = 1 if spec.replicas is None else spec.replicas
    behind = (status.observed_generation or 0) < (meta.generation or 0)
    counts = {status.replicas or 0, status.updated_replicas or 0}
    return Deployment(
        namespace_of(meta),
        meta.name,
        meta.uid or "",
        replicas,
        available=status.available_replicas or 0,
        may_run_twice=strategy.type != "Recreate" and str(surge) not in ("0", "0%"),
        paused=spec.paused in YES,
        rolling=behind or (wire.status is not None and counts != {replicas}),
    )
