"""`poolctl apply`: one cycle, seen through."""

import threading
import time
from contextlib import ExitStack, closing
from typing import NamedTuple

import structlog

from poolctl.actuator.api import ClusterApi
from poolctl.actuator.journal import Action, Decision
from poolctl.config.schema import Config
from poolctl.controller.leader import Leader
from poolctl.controller.lease import Lease, NotLeader
from poolctl.controller.status import Cycle
from poolctl.kube.cache import ClusterCache
from poolctl.kube.client import KubeClient
from poolctl.model.errors import PoolctlError
from poolctl.providers.fleet import Fleet
from poolctl.providers.loading import open_fleet

_STEP = 0.25
_REPLAN_EVERY = 2.0
_FAILURES = (Action.ORDER_FAILED, Action.DRAIN_UNDONE, Action.REMOVAL_FAILED)

log = structlog.get_logger()


class Applied(NamedTuple):
    cycle: Cycle
    problems: list[str]  # the parts of the plan that were not carried out


def apply_once(config: Config, client: KubeClient, namespace: str, timeout: float, stop: threading.Event) -> Applied:
    """Whatever is unfinished after `timeout` seconds, or once `stop` is set, is undone."""
    with ExitStack() as stack:
        lease = Lease(ClusterApi(client), namespace)
        term = lease.take()
        stack.callback(lease.release)
        structlog.contextvars.bind_contextvars(cycle=f"{lease.identity[-8:]}-1")
        guarded = client.guarded(lambda: lease.check(term))
        fleet = stack.enter_context(closing(open_fleet(config, guarded, namespace, lambda: lease.check(term))))
        fleet.catch_up()
        cache = ClusterCache(client)
        cache.start()
        stack.callback(cache.stop)
        cache.wait_until_synced()
        decisions: list[Decision] = []
        leader = stack.enter_context(closing(Leader(ClusterApi(guarded), cache, namespace, decisions.append)))
        if stop.is_set():
            raise PoolctlError("interrupted before anything was decided")
        try:
            cycle = leader.cycle(config, fleet)
            _see_through(leader, config, fleet, time.monotonic() + timeout, stop)
        finally:
            ending = leader.abandon(config, "poolctl apply was interrupted" if stop.is_set() else "poolctl apply ran out of time")
        problems = _problems(cycle, decisions)
        problems += [f"{name} keeps its taint, since its machine may be ending; apply again" for name in ending]
        return Applied(cycle, problems)


def _see_through(leader: Leader, config: Config, fleet: Fleet, deadline: float, stop: threading.Event) -> None:
    replan_at = time.monotonic() + _REPLAN_EVERY
    while time.monotonic() < deadline and not stop.wait(_STEP):
        try:
            if not (leader.draining or leader.steering.active or leader.in_doubt or leader.expects_held_nodes(config)):
                return
            leader.advance(config, fleet)
            if time.monotonic() >= replan_at:
                fleet.catch_up()
                leader.follow(config, fleet)
                replan_at = time.monotonic() + _REPLAN_EVERY
        except NotLeader:
            raise
        except PoolctlError as error:
            log.warning("a step failed and will be tried again", error=str(error))
            stop.wait(_REPLAN_EVERY)


def _problems(cycle: Cycle, decisions: list[Decision]) -> list[str]:
    """Failures that no later success made good, and groups that could not be read."""
    problems = {("read", each.name): f"{each.name}: {each.error}" for each in cycle.view.state.groups if each.error}
    growing = {node.node_group for node in cycle.plan.new_nodes}
    for decision in decisions:
        key = decision.group, decision.node
        if decision.action in (Action.ORDERED, Action.REMOVED):
            problems.pop(key, None)
        elif decision.action in _FAILURES and (decision.action != Action.ORDER_FAILED or decision.group in growing):
            problems[key] = f"{decision.node or decision.group}: {decision.message}"
    return list(problems.values())
