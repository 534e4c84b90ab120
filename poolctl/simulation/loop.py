"""When the actuator runs, in virtual time: as often as `poolctl run` would run it, but for when it has no work."""

import math
from collections.abc import Callable

import structlog

from poolctl.actuator.cycle import Actuator, Cycle
from poolctl.actuator.interfaces import Environment
from poolctl.actuator.journal import Decision
from poolctl.actuator.store import DEFAULT_NAMESPACE
from poolctl.config.schema import Config
from poolctl.model.times import format_time
from poolctl.providers.provider_set import ProviderSet

# A drain moves on once a second at most, so the real loop's shorter steps would find nothing more to do.
STEP = 1.0


class Loop:
    def __init__(
        self, load: Callable[[], Config], env: Environment, providers: ProviderSet, listener: Callable[[Decision], None]
    ) -> None:
        """`load` is asked for the config before each cycle."""
        self.config, self._load, self._clock, self._providers = load(), load, env.clock, providers
        self._actuator = Actuator(env, DEFAULT_NAMESPACE, listener, once=False)
        self._origin = env.clock.time()
        self._last_cycle = self._last_step = -math.inf
        self._early_cycle = math.inf
        self._woken = True

    def wake(self) -> None:
        """Do not skip the next cycle: something has changed that no watch shows, such as a pause."""
        self._woken = True

    def due(self) -> float:
        """When to take the next turn. Ask after every change."""
        step = self._last_step + STEP if self._actuator.has_steps else math.inf
        return max(self._clock.time(), min(self._next_cycle(), step))

    def take_turn(self) -> Cycle | None:
        """A cycle if one is due, then a step. It raises what they raise, and is then ready for the next turn."""
        now, cycle = self._clock.time(), None
        self._last_step = now
        with structlog.contextvars.bound_contextvars(at=format_time(now)):
            if now >= self._next_cycle():
                self._last_cycle, self._early_cycle = now, math.inf
                self.config, self._woken = self._load(), False
                cycle = self._actuator.cycle(self.config, self._providers)
            self._actuator.advance(self.config, self._providers)
        return cycle

    def _next_cycle(self) -> float:
        now, interval = self._clock.time(), self.config.settings.interval
        if self._early_cycle == math.inf and (self._actuator.has_new_notice or self._has_held_newcomers()):
            self._early_cycle = now + STEP
        due = now if self._woken else max(now, self._actuator.idle_until())
        if due < math.inf:
            ticks = math.ceil((due - self._origin) / interval - 1e-6)
            due = self._origin + ticks * interval
            due = due if due > self._last_cycle else self._origin + (ticks + 1) * interval
        return min(due, self._early_cycle)

    def _has_held_newcomers(self) -> bool:
        return any(group.steered for _, group in self.config.node_groups) and self._actuator.steering.has_newcomers()
