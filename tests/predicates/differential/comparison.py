"""Replays the real scheduler's attempts through poolctl. A case is one attempt: one pod, against its cluster."""

import re
from collections import Counter
from functools import cache

from msgspec.structs import replace

from poolctl.config.schema import Settings
from poolctl.kube.decode import cluster_from_objects
from poolctl.predicates import builtin
from poolctl.predicates.fit import Fit
from poolctl.predicates.queue import queue_order
from poolctl.predicates.registry import Registry
from poolctl.predicates.scheduler import Scheduler
from tests.predicates.differential.clusters import WITH_DEVICES

# Where all of one node's devices break a constraint, the scheduler gives up on every node, and poolctl on that one.
_ALL_DO_NOT_MATCH = re.compile(r"cannot add device [^/]+/([^/]+)/\S+ because a claim constraint")
STOCK = Settings()
SCORES = {
    "TaintToleration": "FewestSoftTaints",
    "NodeAffinity": "PreferredNodeAffinity",
    "PodTopologySpread": "PreferredSpread",
    "InterPodAffinity": "PreferredPodAffinity",
    "NodeResourcesFit": "LeastAllocated",
    "NodeResourcesBalancedAllocation": "BalancedAllocation",
}
# Left out: the scheduler has no counterpart of ModelledConstraints, and is never shown a pod that HostName judges.
# NodeDeclaredFeatures is newer than it.
_UNCOMPARED = ("ModelledConstraints", "HostName", "NodeDeclaredFeatures")
DEVICE_FILTER = "DynamicResources"  # only some clusters have device claims
FILTERS = [each.name for each in builtin.DEFAULT_FILTERS if each.name not in (*_UNCOMPARED, DEVICE_FILTER)]


@cache
def _predicates(without=None):
    return [each for each in Registry.default().build() if each.name != without]


def _cases(outcome, objects, predicates, *, planned=False, settings=STOCK):
    """After each, the pod is put where the real scheduler put it."""
    state = cluster_from_objects(objects)
    pods = {pod.key: pod for pod in state.pods}
    scheduler = _built_up(state, predicates, settings) if planned else Scheduler(state, settings, predicates)
    for attempt in outcome.attempts:
        yield scheduler, pods[attempt.pod], attempt
        if attempt.node:
            scheduler.bind(pods[attempt.pod], scheduler.trial.rows[attempt.node])


def _built_up(state, predicates, settings):
    """As the planner meets a cluster: nodes and pods join a trial that has been asked, changed and reverted."""
    scheduler = Scheduler(replace(state, nodes=()), settings, predicates)
    trial, waiting = scheduler.trial, [pod for pod in state.pods if pod.waiting]
    for node in state.nodes:
        with trial.what_if():
            row = trial.add_node(state.nodes[-1] if node is not state.nodes[-1] else replace(node, name="other"))
            trial.add(trial.classes.of(waiting[-1]), row)
            scheduler.scores(waiting[0], scheduler.passing(waiting[0]))
        row = trial.add_node(node)
        for pod in state.pods:
            if pod.node_name == node.name and not pod.finished:
                trial.add(trial.classes.of(pod), row)
    return scheduler


def _names(scheduler, rows):
    return sorted(scheduler.trial.nodes[row].name for row in rows)


def _relative(scores):
    """Adding a constant changes no choice."""
    least = min(scores.values())
    return {node: score - least for node, score in scores.items()}


def _exact_scores(objects):
    """LeastAllocated is only an estimate where a pod has pod-level resources or is being resized."""
    pods = (each for each in objects if each["kind"] == "Pod")
    rough = any("resources" in pod["spec"] or "containerStatuses" in pod.get("status", ()) for pod in pods)
    return {plugin: name for plugin, name in SCORES.items() if not (rough and name == "LeastAllocated")}


def _differences(scheduler, pod, attempt, exact_scores):
    rows = scheduler.candidates(pod)
    if failed := _ALL_DO_NOT_MATCH.search(attempt.refusal):
        if failed[1] in _names(scheduler, rows):
            yield f"nodes: poolctl passes {failed[1]}. {attempt.refusal}"
        return
    if (ours := _names(scheduler, rows)) != attempt.passed:
        why = {node.name: scheduler.reasons(pod, row) for row, node in enumerate(scheduler.trial.nodes)}
        yield f"nodes: poolctl passes {ours}, the scheduler {attempt.passed}. {why} {attempt.refusal}"
        return
    explained = [row for row in range(len(scheduler.trial)) if not scheduler.reasons(pod, row)]
    if explained != scheduler.passing(pod).tolist():
        yield "reasons: the nodes with no reason against them are not those that pass"
    trial, pod_class = scheduler.trial, scheduler.trial.classes.of(pod)
    for plugin, name in exact_scores.items() if attempt.scores else ():
        names = (name, "MostAllocated") if name == "LeastAllocated" else (name,)
        scores = Fit(trial, [each for each in scheduler.fit.predicates if each.name in names]).scores(pod_class, rows)
        ours = _relative({trial.nodes[row].name: int(score) for row, score in zip(rows, scores, strict=True)})
        if ours != (theirs := _relative(attempt.scores.get(plugin) or dict.fromkeys(ours, 0))):
            yield f"{name}: poolctl scores {ours}, the scheduler {theirs}"


def disagreements(outcome, without=None, settings=STOCK):
    """On the nodes that pass, on each score, and on the order of priorities. `without` leaves a predicate out."""
    for form, objects, planned in (("as stored", outcome.stored, False), ("as written", outcome.written, True)):
        tried, exact = [], _exact_scores(objects)
        cases = _cases(outcome, objects, _predicates(without), planned=planned, settings=settings)
        for scheduler, pod, attempt in cases:
            yield from (f"{pod.key}, {form}: {each}" for each in _differences(scheduler, pod, attempt, exact))
            if attempt.node or attempt.refusal:
                tried.append(pod)
        classes = scheduler.trial.classes
        ours, theirs = ([classes.of(pod).priority for pod in pods] for pods in (queue_order(tried, classes), tried))
        if ours != theirs:
            yield f"c{outcome.seed}, {form}: queue: poolctl tries priorities {ours}, the scheduler {theirs}"


def tally(outcome):
    """A filter decides a case if the refused pod would fit without it, and narrows it if more nodes would pass."""
    counts = Counter(clusters=1)
    for scheduler, pod, attempt in _cases(outcome, outcome.stored, _predicates()):
        counts.update(cases=1, bound=bool(attempt.node), scored=bool(attempt.scores))
        counts.update(one_node=bool(_ALL_DO_NOT_MATCH.search(attempt.refusal)))
        counts["nodes"] += len(scheduler.trial)
        counts.update(
            ("ranks", name) for plugin, name in SCORES.items() if len({*attempt.scores.get(plugin, {}).values()}) > 1
        )
        whole, passing = scheduler.fit, len(scheduler.passing(pod))
        filters = [*FILTERS, DEVICE_FILTER] if outcome.seed >= WITH_DEVICES else FILTERS
        for name in filters if passing < len(scheduler.trial) else ():
            scheduler.fit = Fit(scheduler.trial, _predicates(name))
            if len(scheduler.passing(pod)) > passing:
                counts.update({("narrows", name): 1, ("decides", name): not passing})
        scheduler.fit = whole
    return counts
