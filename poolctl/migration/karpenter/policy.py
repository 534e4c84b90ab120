"""A NodePool's disruption rules and limits, as a pool's settings."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError

from poolctl.config.schema import Overrides, Schedule
from poolctl.config.values import DrainLimit
from poolctl.migration.karpenter.objects import Budget, NodePool, PoolSpec
from poolctl.migration.writing import Commented, plain
from poolctl.model.resources import Resources, parse_amount

# Of a count and a share, the one that is lower in a pool of this size is kept.
_USUAL_POOL = 100
_CAUSES = {"Drifted": ("drifted",), "Empty": ("empty",), "Underutilized": ("underused", "replaced")}


def pool_settings(spec: PoolSpec, lost: Callable[[str], None]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value, origin in _settings(spec, lost):
        try:
            Overrides.model_validate({key: value}, by_name=False)
            settings[key] = Commented(value, origin)
        except ValidationError:
            lost(f"{origin}, which is {value}.")
    budgets = spec.disruption.budgets
    if spec.disruption.consolidate_after == "Never":
        # A schedule must not lift the suspension.
        kept = (
            replace(each, reasons=["Drifted"]) if each.reasons else each
            for each in budgets
            if "Drifted" in (each.reasons or ["Drifted"])
        )
        budgets = list(kept)
    if schedules := list(_schedules(budgets, lost)):
        settings["schedules"] = Commented(schedules, "disruption.budgets")
    return settings


def _settings(spec: PoolSpec, lost: Callable[[str], None]) -> Iterator[tuple[str, Any, str]]:
    disruption, node = spec.disruption, spec.template.spec
    if spec.replicas is not None:
        yield from (("minSize", spec.replicas, "replicas"), ("maxSize", spec.replicas, "replicas"))
    elif "nodes" in spec.limits:
        yield "maxSize", _number(spec.limits["nodes"]), "limits.nodes"
    suspended: dict[str, int] = {}
    if disruption.consolidate_after == "Never":
        # `scaleDown: never` would hold drifted and expired nodes too, which Karpenter still replaces.
        suspended = dict.fromkeys(("empty", "underused", "replaced"), 0)
    else:
        yield (
            "scaleDown",
            "empty" if disruption.consolidation_policy == "WhenEmpty" else "replace",
            "consolidationPolicy",
        )
        # Karpenter's default of 0s is left out: it would end a node between a rollout's old pods and its new ones.
        if disruption.consolidate_after.strip("0hms"):
            yield "scaleDownAfter", disruption.consolidate_after, "consolidateAfter"
    if always := [each for each in disruption.budgets if not (each.schedule or each.reasons)]:
        yield "maxConcurrentDrains", _number(lowest := min(always, key=_allowed).nodes), "disruption.budgets"
        for each in always:
            if each.nodes.endswith("%") != lowest.endswith("%"):
                lost(f"the budget of {each.nodes} nodes. `maxConcurrentDrains` is a count or a share, not both.")
    if paces := _paces([each for each in disruption.budgets if not each.schedule]) | suspended:
        yield "drainsByCause", paces, "consolidateAfter: Never" if suspended else "disruption.budgets"
    for reason in sorted({reason for each in disruption.budgets for reason in each.reasons} - _CAUSES.keys()):
        lost(f"the budgets for the reason {reason}.")
    if (age := node.expire_after or disruption.expire_after) not in ("", "Never"):
        yield "maxNodeAge", age, "expireAfter"
    yield "replaceDrifted", True, "as in Karpenter"
    yield "evictableLocalVolumes", ["*"], "likewise: an emptyDir holds no node"
    yield "evictSystemPods", True, "nor does a pod in kube-system"


def _schedules(budgets: Sequence[Budget], lost: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    always = [each for each in budgets if not each.schedule]
    usual = min((_allowed(each) for each in always if not each.reasons), default=_USUAL_POOL)
    # Of budgets that apply at once, the lowest counts, and of open schedules the last.
    for each in sorted((each for each in budgets if each.schedule), key=_allowed, reverse=True):
        if each.reasons:
            limit: dict[str, Any] = {"drainsByCause": _paces([each, *always], only=each.reasons)}
        elif _allowed(each) <= usual:
            limit = {"maxConcurrentDrains": _number(each.nodes)}
        else:
            continue
        entry = {"start": each.schedule, "duration": each.duration, **limit}
        try:
            Schedule.model_validate(plain(entry))
            yield entry
        except ValidationError:
            lost(f"the budget with the schedule {each.schedule} and the duration {each.duration or 'none'}.")


def _paces(budgets: Sequence[Budget], only: Container[str] = _CAUSES) -> dict[str, int | str]:
    """For each cause, the lowest of the budgets that name it."""
    return {
        cause: _number(each.nodes)
        for each in sorted(budgets, key=_allowed, reverse=True)
        for reason in each.reasons
        if reason in only
        for cause in _CAUSES.get(reason, ())
    }


def _allowed(budget: Budget) -> int:
    try:
        return DrainLimit.parse(budget.nodes).of(_USUAL_POOL)
    except ValueError:
        return 0


def _number(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 10 else text


def summed_limits(pools: Sequence[NodePool]) -> dict[str, str]:
    """poolctl limits resources over all pools, so only those that every NodePool limits. Raises ValueError."""
    shared = set.intersection(*(set(each.spec.limits) for each in pools)) - {"nodes"}
    amounts = {name: sum(parse_amount(name, each.spec.limits[name]) for each in pools) for name in sorted(shared)}
    return Resources(amounts).to_quantities()
