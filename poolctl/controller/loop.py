"""`poolctl run`: the scheduled loop."""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import structlog
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from poolctl.actuator.api import KubeApi
from poolctl.actuator.cycle import Actuator
from poolctl.actuator.journal import Decision
from poolctl.actuator.live import live_environment
from poolctl.actuator.store import Trouble
from poolctl.config.schema import Config
from poolctl.controller.config_file import ConfigFile, opt_in_predicates
from poolctl.controller.groups_in_use import GroupsInUse
from poolctl.controller.history import Sample
from poolctl.controller.lease import Address, Lease, NotLeader
from poolctl.controller.metrics import Metrics
from poolctl.controller.shadow import Shadow
from poolctl.controller.status import CREDENTIALS, LEASE, Status
from poolctl.kube.cache import ClusterCache
from poolctl.kube.client import KubeClient
from poolctl.model.errors import PoolctlError
from poolctl.model.prices import Prices
from poolctl.prices.refresher import Refresher
from poolctl.providers.aws.queue import SqsQueue
from poolctl.providers.loading import open_providers
from poolctl.providers.provider_set import ProviderSet

STEP = 0.25
# After a failure of a step, or before a cycle that was not scheduled.
_BREATHER = 1.0

log = structlog.get_logger()


class Loop:
    """Cycles, and the short steps between them, take turns on one thread. So they never overlap and share no locks."""

    def __init__(
        self, file: ConfigFile, client: KubeClient, namespace: str, lease_duration: float, dry_run: bool, prices: Prices
    ) -> None:
        self._file, self._namespace = file, namespace
        self._lease = Lease(KubeApi(client), namespace, lease_duration)
        self.status = Status(dry_run=dry_run, holder=self._lease.current_holder)
        self.metrics = Metrics(self.status)
        self._term: int | None = None
        self._leading = threading.Event()
        self._client = client.guarded(self._check_lease)
        self._cache = ClusterCache(client, opt_in_predicates(file.config))
        self._groups = GroupsInUse(file.config, client, self._open_providers, self._leading)
        self._shadow = Shadow(self._client, self._cache, namespace) if dry_run else None
        self._prices = Refresher(prices)
        self._leader: Actuator | None = None
        self._cycle_ids = itertools.count(1)
        self._next_step = self._next_early_cycle = 0.0
        self._turn = threading.Lock()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(1)},
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )

    def start(self, dashboard: Address | None = None) -> None:
        self._lease.address = dashboard
        # It warns of every step that is skipped while a cycle runs.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self.metrics.expect_groups(self._file.config)
        self._cache.start()
        self._groups.providers.start(self._leading)
        interval = self._file.config.settings.interval
        self._scheduler.add_job(self._take_turn, "interval", [self._cycle], seconds=interval, id="cycle")
        self._scheduler.add_job(
            self._take_turn, "interval", [self._step], seconds=STEP, next_run_time=datetime.now(UTC)
        )
        self._scheduler.start()

    def stop(self, wait: float) -> bool:
        """Let the work in hand finish, then hand over. Drains and holds are left for the next leader to go on with.

        Returns False if it did not finish in time; the Lease is then left to expire.
        """
        self._scheduler.shutdown(wait=False)
        if not self._turn.acquire(timeout=wait):
            return False
        self._leading.clear()
        if self._leader:
            self._leader.close()
        self._groups.close()
        self._lease.release()
        self._cache.stop()
        self._term = self._leader = self._shadow = None
        return True

    def _check_lease(self) -> None:
        self._lease.check(self._term)

    def _take_turn(self, work: Callable[[], None]) -> None:
        # Only stop() competes for this, and never gives it back.
        if not self._turn.acquire(blocking=False):
            return
        try:
            work()
        except Exception as error:
            _log_failure("a step failed", error)
            self._next_step = time.monotonic() + _BREATHER
        finally:
            self.status.heartbeat = time.monotonic()
            self._turn.release()

    def _step(self) -> None:
        self.status.report(CREDENTIALS, self._client.credentials_failure)
        self.status.report(LEASE, self._lease.failure)
        if not self.status.synced:
            if self._cache.synced:
                self._begin()
        elif self._follow_lease():
            self._cycle()
        elif self._leader and time.monotonic() >= self._next_step:
            self._leader.advance(self._groups.config, self._groups.providers)
            if time.monotonic() >= self._next_early_cycle and self._cannot_wait(self._leader):
                self._cycle()

    def _cannot_wait(self, leader: Actuator) -> bool:
        steered = any(group.steered for _, group in self._groups.config.node_groups)
        return leader.has_new_notice or (steered and leader.steering.has_newcomers())

    def _begin(self) -> None:
        """Compete only with the cluster read, so that a process which cannot read it never holds the Lease."""
        self.status.synced = True
        log.info("read the cluster", identity=self._lease.identity, namespace=self._namespace)
        if self._shadow:
            self._cycle()
        else:
            self._lease.start()

    def _follow_lease(self) -> bool:
        """Returns whether a term has just begun. Nothing is carried over from an earlier one."""
        if (term := self._lease.term) == self._term:
            return False
        if self._leader:
            log.warning("lost the Lease")
            self._leading.clear()
            self._leader.close()
            for trouble in (Trouble.STATE, Trouble.PAUSES):  # only the leader reads these
                self.status.report(trouble, "")
        self._term, self._leader, self.status.latest = term, None, None
        self.status.leading = term is not None
        if term is not None:
            log.info("took the Lease", identity=self._lease.identity)
            env = live_environment(KubeApi(self._client), self._cache, self._namespace, self.status.report)
            env = replace(env, queue=SqsQueue(partial(self.status.report, Trouble.QUEUE)))
            self._leader = Actuator(env, self._namespace, self._note, once=False)
            self._leading.set()
        return term is not None

    def _note(self, decision: Decision) -> None:
        self.status.note(decision)
        self.metrics.count_decision(decision)

    def _cycle(self) -> None:
        self._file.reload(self._use_config)
        self.status.config_error = self._file.error
        # A standby discovers too, so that it knows the groups if it takes over while a provider is down.
        if self.status.synced:
            self._update_groups(self._file.config)
            self._cache.set_prices(self._prices.current(self._cache.nodes(), self._groups.config, time.time()))
        self._follow_lease()
        actor = self._shadow or self._leader
        # A reloaded config may need kinds that have yet to be read.
        if actor is None or not (self.status.synced and self._cache.synced):
            return
        # Steps carry the id of the cycle before them, whose plan they carry out.
        structlog.contextvars.bind_contextvars(cycle=f"{self._lease.identity[-8:]}-{next(self._cycle_ids)}")
        began = time.monotonic()
        try:
            self.status.latest = latest = actor.cycle(self._groups.config, self._groups.providers)
        except Exception as error:
            self.status.cycle_error = str(error) or repr(error)
            _log_failure("the cycle failed", error)
        else:
            self.status.cycle_error, self.status.last_success = "", time.time()
            self.status.history.add(Sample.of(latest))
            if self._shadow:
                self.status.findings = self._shadow.comparison.findings
            plan = latest.plan
            log.info(
                "cycle finished",
                seconds=round(time.monotonic() - began, 3),
                new_nodes=len(plan.new_nodes),
                removals=len(plan.remove_nodes),
                unplaced=len(plan.unplaced),
            )
        took = time.monotonic() - began
        self.metrics.count_cycle(took, ok=not self.status.cycle_error)
        self._next_early_cycle = time.monotonic() + max(_BREATHER, took)

    def _open_providers(self, config: Config) -> ProviderSet:
        return open_providers(config, self._client, self._namespace, self._check_lease, self._cache.nodes)

    def _update_groups(self, config: Config) -> None:
        if self._groups.update(config, self._cache.nodes):
            self.metrics.expect_groups(self._groups.config)
        self.status.discovery_errors = self._groups.discovery_errors

    def _use_config(self, config: Config) -> None:
        self._update_groups(config)
        self._cache.set_predicates(opt_in_predicates(config))
        self._scheduler.reschedule_job("cycle", trigger="interval", seconds=config.settings.interval)


def _log_failure(event: str, error: Exception) -> None:
    if isinstance(error, NotLeader):
        log.warning(event, error=str(error))
    elif isinstance(error, PoolctlError):
        log.error(event, error=str(error))
    else:
        log.error(event, error=repr(error), exc_info=error)
