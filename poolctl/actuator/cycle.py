"""The one cycle that `run`, `apply` and `simulate` execute: observe, plan and act."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from poolctl.actuator.deliveries import Deliveries
from poolctl.actuator.drains import Drains
from poolctl.actuator.gangs import Gangs
from poolctl.actuator.growth import Growth
from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Decision, Journal
from poolctl.actuator.new_node_labels import NewNodeLabels
from poolctl.actuator.notices import Notices
from poolctl.actuator.observation import Observation
from poolctl.actuator.orders import match_orders, with_first_seen, with_intent, with_launched
from poolctl.actuator.peer_claims import PeerClaims
from poolctl.actuator.plans import Plans
from poolctl.actuator.replacements import review_replacements
from poolctl.actuator.reservations import ReservationStatuses
from poolctl.actuator.rollouts import Rollouts
from poolctl.actuator.soft_taints import keep_soft_taints
from poolctl.actuator.steering import Steering
from poolctl.actuator.terminations import Terminations
from poolctl.actuator.unneeded_timers import keep_timers
from poolctl.config.schema import Config
from poolctl.model.frozen import Labels
from poolctl.model.groups import GroupStatus, Pause
from poolctl.planner.result import Plan
from poolctl.providers.base import SETTLE_TIME
from poolctl.providers.provider_set import ProviderSet
from poolctl.snapshot.node_states import is_marked_removable

# A node that is kept for one of these is on its way out, or will be looked at again in a moment.
_PASSING = ("Leaving", "AwaitingReplacement", "NextCycle", "StaleState")

log = structlog.get_logger()


class Cycle(NamedTuple):
    observed: Observation  # its config, state and time
    plan: Plan


class Actuator:
    """It lasts for one term of the Lease, and runs on one thread."""

    def __init__(self, env: Environment, namespace: str, listener: Callable[[Decision], None], *, once: bool) -> None:
        """With `once`, it runs a single cycle, whose plan is shown."""
        self._env, self._clock, self._cache = env, env.clock, env.watch
        self._store, self._pause_store = env.store, env.pauses
        self._journal = Journal(env.clock, env.events, listener)
        self._growth = Growth(env, self._journal, defers=not once)
        self._claims = PeerClaims(env.peers, namespace)
        self._deliveries = Deliveries(self._journal)
        self._new_node_labels = NewNodeLabels(env, self._journal)
        self._terminations = Terminations(env, self._journal)
        self._plans = Plans(bound=once)
        self._drains = Drains(env, self._terminations, self._journal, namespace, self._plans.index)
        self._rollouts = Rollouts(env, self._journal)
        self._gangs = Gangs(env, self._journal)
        self._notices = Notices(env, self._journal)
        self._reservations = ReservationStatuses(env, namespace)
        self.has_new_notice = False  # so the next cycle should not wait for the interval
        self.steering = Steering(env, self._journal)
        self._statuses: Sequence[GroupStatus] = ()
        self._pauses: tuple[Pause, ...] = ()
        self._announced: Plan | None = None
        self._planned_on = -1  # the watch's version at the last plan
        self._finished: Cycle | None = None  # the last cycle, if it ran to its end

    @property
    def draining(self) -> bool:
        return self._drains.active or self._terminations.busy

    @property
    def in_doubt(self) -> bool:
        """Whether a call to grow a group has gone unanswered."""
        return bool(self._store.ledger.purchases)

    @property
    def has_steps(self) -> bool:
        """Whether `advance` has anything to do."""
        return self.draining or self.steering.active or self._notices.unread

    def idle_until(self) -> float:
        """No cycle before this time has work, unless a provider's groups, the pauses or the config change first.

        It errs towards work: whatever waits on a timer of the actuator's own counts as under way.
        """
        if self._finished is None or self.has_steps or self._cache.version != self._planned_on:
            return -math.inf
        (observed, plan), ledger = self._finished, self._store.ledger
        under_way = (
            ledger.notices
            or ledger.orders
            or ledger.purchases
            or ledger.endings
            or ledger.replacing
            or ledger.successions
            or self._gangs.active
        )
        outdated = observed.state.stale or ledger.memory(self._pauses, observed.now) != observed.state.memory
        if under_way or outdated or plan.new_nodes or plan.remove_nodes:
            return -math.inf
        return min(plan.notes.valid_until, self._reservations.due)

    def expects_held_nodes(self, config: Config) -> bool:
        steered = {group.name for _, group in config.node_groups if group.steered}
        return any(order.group in steered and order.pattern and not order.node for order in self._store.ledger.orders)

    def cycle(self, config: Config, providers: ProviderSet) -> Cycle:
        self._finished, self.has_new_notice = None, False
        observed, plan = self.follow(config, providers)
        if not self._claims.stake(observed, plan):
            observed, plan = self.follow(config, providers)
        if plan.new_nodes or plan.remove_nodes:
            # Planning may have taken seconds.
            self._pauses = self._pause_store.read()
        self._rollouts.begin(observed, plan)
        self._gangs.begin(observed, plan)
        ordered = self._growth.buy(observed, plan, providers, self._pauses) if plan.new_nodes else set()
        keep_soft_taints(self._env, observed, plan)
        self._drains.start(observed, plan, providers, self._pauses)
        self._store.save()
        self._gangs.answer(observed, plan)
        if not observed.state.stale:
            keep_timers(self._env, observed, plan)
        self._claims.release(observed, plan, self._store.ledger.orders)
        self._announce(observed, plan, ordered)
        self._report_held(observed, plan)
        self._rollouts.announce(observed, plan)
        self._reservations.write(observed, plan)
        self._finished = Cycle(observed, plan)
        return self._finished

    def follow(self, config: Config, providers: ProviderSet) -> Cycle:
        """The first half of a cycle: see earlier decisions through and plan, but decide nothing new."""
        ledger = self._store.ledger
        ledger.forgive(self._clock.time())
        self._terminations.collect(self._clock.time())
        self._pauses = self._pause_store.read()
        self._claims.refresh(self._clock.time())
        self._statuses = providers.read()
        seen = self._observe(config)
        self._notices.follow(config)
        self._notices.read(seen)
        self._terminations.tidy(seen)
        self._drains.adopt(seen)
        if self._growth.settle(seen, providers, self._pauses):
            self._statuses = providers.read()
        self._planned_on, observed = self._cache.version, self._reconciled(config)
        if not observed.state.stale and self._growth.cancel_failed(observed, providers, self._pauses):
            self._statuses = providers.read()
            observed = self._reconciled(config)
        observed = _with_labels(observed, self._new_node_labels.label(observed))
        try:
            observed, plan = self._plan(observed, self._planned_on)
        except Exception:
            # Held nodes are useless until released, so a broken planner must not keep them.
            self.steering.follow(observed, None, ())
            raise
        self.steering.follow(observed, plan, ledger.orders)
        self._rollouts.review(observed, plan)
        review_replacements(ledger, observed, plan, self._journal)
        self._new_node_labels.inspect(observed)
        self._store.save()
        return Cycle(observed, plan)

    def _observe(self, config: Config) -> Observation:
        state = self._cache.state()
        if self._drains.is_ahead_of(state.nodes) and not state.stale:
            state = replace(state, stale="the watch has yet to show the last taints")
        now = self._clock.time()
        return Observation(
            config, replace(state, groups=self._statuses, memory=self._store.ledger.memory(self._pauses, now)), now
        )

    def _reconciled(self, config: Config) -> Observation:
        """The cluster as it will be once the calls already made have landed, with the orders matched to it."""
        ledger, seen = self._store.ledger, self._observe(config)
        # Where no machines are listed, a Node that outlives its removal would be taken for a machine on order.
        ended = {
            ending.node_uid
            for ending in ledger.endings.values()
            if ending.group in seen.statuses
            and seen.statuses[ending.group].machines is None
            and (ending.accepted or seen.now < ending.at + SETTLE_TIME)
        }
        nodes = [node for node in seen.state.nodes if node.uid not in ended] if ended else seen.state.nodes
        groups = with_intent(with_launched(self._statuses, ledger, seen.now), ledger)
        groups = with_first_seen(groups, nodes, ledger, seen.now)
        observed = Observation(config, replace(seen.state, nodes=nodes, groups=groups), seen.now)
        match_orders(ledger, observed)
        self._rollouts.match(observed)
        return observed

    def _plan(self, observed: Observation, version: int) -> tuple[Observation, Plan]:
        def plan() -> tuple[Observation, Plan]:
            memory = self._store.ledger.memory(self._pauses, observed.now)
            remembering = observed.with_memory(replace(memory, claimed=self._claims.yielded))
            return remembering, self._plans.plan(remembering, (version, len(observed.state.nodes)))

        first = plan()
        gave_up = self._gangs.review(*first)
        return plan() if self._deliveries.review(self._store.ledger, *first) or gave_up else first

    def _announce(self, observed: Observation, plan: Plan, ordered: set[str]) -> None:
        """Tell waiting pods what was done for them, or why nothing was."""
        if plan is self._announced:
            return
        for warning in set(plan.warnings).difference(self._announced.warnings if self._announced else ()):
            log.warning(warning)
        self._announced = plan
        bought = {node.name: node.node_group for node in plan.new_nodes if node.name in ordered}
        news = {
            each.pod: ("TriggeredScaleUp", f"a node of group {bought[each.node]} was ordered for it")
            for each in plan.placements
            if each.node in bought
        }
        news.update(
            (each.pod, ("NotTriggerScaleUp", f"{each.reason}: {each.message}"))
            for each in plan.unplaced
            if each.reason != "Young"
        )
        for pod in observed.state.pods if news else ():
            if not pod.node_name and pod.key in news:
                self._journal.events.send(pod, *news[pod.key])

    def _report_held(self, observed: Observation, plan: Plan) -> None:
        """Tell an operator who has marked a node for removal what holds it."""
        for kept in plan.kept_nodes:
            if kept.reason not in _PASSING and is_marked_removable(node := observed.nodes[kept.name]):
                message = f"it is marked for removal, but stays: {kept.reason}: {kept.message}"
                self._journal.events.send(node, "RemovalBlocked", message, warning=True, topic=kept.reason)

    def advance(self, config: Config, providers: ProviderSet) -> None:
        """Move holds and drains on, between cycles. It costs nothing when there are none."""
        now = self._clock.time()
        if self.steering.active:
            self.steering.advance(now)
        self._terminations.collect(now)
        if self._statuses and self._notices.unread:
            self.has_new_notice |= self._notices.read(self._observe(config))
        if self._drains.is_due(now):
            self._pauses = self._pause_store.read()
            self._drains.advance(self._observe(config), providers, self._pauses)

    def abandon(self, config: Config, cause: str) -> list[str]:
        """Leave nothing half done. Returns the nodes that keep their taint because their machines may be ending."""
        self.steering.release_all(cause)
        observed = self._observe(config)
        return [
            node.name
            for node in self._drains.unfinished(observed)
            if not self._drains.undo(node, observed, cause, penalize=False)
        ]

    def close(self) -> None:
        if self._env.queue:
            self._env.queue.close()
        self._env.workers.close()
        self._env.events.close()


def _with_labels(observed: Observation, added: dict[str, dict[str, str]]) -> Observation:
    """Plan on labels that the cache has yet to show, or the pods that need them would be bought for again."""
    if not added:
        return observed
    nodes = [
        replace(node, labels=Labels(node.labels | added[node.name])) if node.name in added else node
        for node in observed.state.nodes
    ]
    return Observation(observed.config, replace(observed.state, nodes=nodes), observed.now)
