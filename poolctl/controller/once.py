"""The commands that take the Lease, do one job and give it back: `apply` and `cleanup`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import structlog

from poolctl.actuator.api import KubeApi
from poolctl.actuator.cleanup import Cleaned, clean_nodes
from poolctl.actuator.cycle import Actuator, Cycle
from poolctl.actuator.journal import Action, Decision
from poolctl.actuator.live import live_environment
from poolctl.actuator.observation import Observation
from poolctl.actuator.store import LedgerStore
from poolctl.config.resolving import with_discovered
from poolctl.config.schema import Config
from poolctl.controller.config_file import opt_in_predicates
from poolctl.controller.lease import Lease, NotLeader
from poolctl.kube.cache import ClusterCache
from poolctl.kube.client import KubeClient
from poolctl.kube.errors import ApiError
from poolctl.kube.kinds import RUNTIME_CLASS
from poolctl.kube.live import explain, wanted_kinds
from poolctl.model.cluster import ClusterState
from poolctl.model.errors import PoolctlError
from poolctl.model.prices import Prices
from poolctl.prices.cache import cached_prices
from poolctl.providers.discoverer import discover_once
from poolctl.providers.loading import open_providers, read_groups
from poolctl.providers.provider_set import ProviderSet

_STEP = 0.25
_REPLAN_EVERY = 2.0
_TIME_TO_READ = 180.0
_FAILURES = (Action.ORDER_FAILED, Action.DRAIN_UNDONE, Action.REMOVAL_FAILED)

log = structlog.get_logger()


class Applied(NamedTuple):
    cycle: Cycle
    problems: list[str]  # the parts of the plan that were not carried out


def apply_once(
    config: Config, client: KubeClient, namespace: str, timeout: float, stop: threading.Event, prices: Prices
) -> Applied:
    """Whatever is unfinished after `timeout` seconds, or once `stop` is set, is undone."""
    decisions: list[Decision] = []
    with _holding_lease(client, namespace) as check, ExitStack() as stack:
        guarded = client.guarded(check)
        _check_rights(client, config)
        findings = discover_once(config, client, KubeApi(client).list_nodes() if config.discovery else ())
        config = with_discovered(config, findings)
        providers = stack.enter_context(closing(open_providers(config, guarded, namespace, check)))
        providers.prepare()
        providers.catch_up()
        cache = stack.enter_context(ClusterCache(client, opt_in_predicates(config)))
        _wait_until_read(cache, stop)
        cache.set_prices(Prices((*prices.lists, *cached_prices(cache.nodes(), config)), prices.discount))
        leader = Actuator(live_environment(KubeApi(guarded), cache, namespace), namespace, decisions.append, once=True)
        stack.callback(leader.close)
        cause = "poolctl apply failed"
        try:
            cycle = leader.cycle(config, providers)
            _see_through(leader, config, providers, time.monotonic() + timeout, stop)
            cause = "poolctl apply was interrupted" if stop.is_set() else "poolctl apply ran out of time"
        finally:
            tainted = leader.abandon(config, cause)
        problems = [*findings.errors, *_problems(cycle, decisions)]
        problems += [f"{name} keeps its taint, since its machine may be ending; apply again" for name in tainted]
        if leader.expects_held_nodes(config):
            problems.append(f"{cause}, and steered nodes have yet to register; apply again to lift their hold")
        return Applied(cycle, problems)


def clean_up(config: Config, client: KubeClient, namespace: str) -> Cleaned:
    with _holding_lease(client, namespace) as check:
        api = KubeApi(client.guarded(check))
        nodes = api.list_nodes()
        config = with_discovered(config, discover_once(config, client, nodes))
        for warning in config.discovery_warnings:
            log.warning(warning)
        state = ClusterState(groups=read_groups(config, client, namespace), nodes=nodes)
        store = LedgerStore(api, namespace)
        cleaned = clean_nodes(api, Observation(config, state, time.time()), store.ledger, namespace)
        # Or a controller that is started again would drain these nodes with no cool-down.
        store.ledger.replacing.clear()
        store.save()
        return cleaned


@contextmanager
def _holding_lease(client: KubeClient, namespace: str) -> Iterator[Callable[[], None]]:
    """Yields the check to make before each write."""
    lease = Lease(KubeApi(client), namespace)
    term = lease.take()
    try:
        with structlog.contextvars.bound_contextvars(cycle=f"{lease.identity[-8:]}-1"):
            yield lambda: lease.check(term)
    finally:
        lease.release()


def _check_rights(client: KubeClient, config: Config) -> None:
    """The cache would go on trying, as suits the loop. A command should fail at once."""
    for kind in wanted_kinds(opt_in_predicates(config)):
        try:
            client.get(kind.path, query={"limit": 1})
        except ApiError as error:
            if error.status == 403 and kind is not RUNTIME_CLASS and not (kind.optional or kind.custom):
                raise PoolctlError(explain(kind, "list", error)) from error


def _wait_until_read(cache: ClusterCache, stop: threading.Event) -> None:
    deadline = time.monotonic() + _TIME_TO_READ
    while not stop.is_set():
        if cache.wait_until_synced(_STEP):
            return
        if time.monotonic() > deadline:
            raise PoolctlError(f"could not read the cluster: {cache.stale}")
    raise PoolctlError("interrupted before anything was decided")


def _see_through(
    leader: Actuator, config: Config, providers: ProviderSet, deadline: float, stop: threading.Event
) -> None:
    replan_at = time.monotonic() + _REPLAN_EVERY
    while time.monotonic() < deadline and not stop.wait(_STEP):
        try:
            if not (leader.draining or leader.steering.active or leader.in_doubt or leader.expects_held_nodes(config)):
                return
            leader.advance(config, providers)
            if time.monotonic() >= replan_at:
                providers.catch_up()
                leader.follow(config, providers)
                replan_at = time.monotonic() + _REPLAN_EVERY
        except NotLeader:
            raise
        except PoolctlError as error:
            log.warning("a step failed and will be tried again", error=str(error))
            stop.wait(_REPLAN_EVERY)


def _problems(cycle: Cycle, decisions: list[Decision]) -> list[str]:
    """Failures that no later success made good, and groups that could not be read."""
    problems = {("read", each.name): f"{each.name}: {each.error}" for each in cycle.observed.state.groups if each.error}
    growing = {node.node_group for node in cycle.plan.new_nodes}
    for decision in decisions:
        key = decision.group, decision.node
        if decision.action in (Action.ORDERED, Action.REMOVED):
            problems.pop(key, None)
        elif decision.action in _FAILURES and (decision.action != Action.ORDER_FAILED or decision.group in growing):
            problems[key] = f"{decision.node or decision.group}: {decision.message}"
    return list(problems.values())
