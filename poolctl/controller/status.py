"""What the loop has seen and done lately, for the probes, the metrics and the dashboard."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.journal import Action, Decision
from poolctl.actuator.store import Trouble
from poolctl.controller.comparison import Findings
from poolctl.controller.history import History
from poolctl.controller.lease import Holder

# Of each action, so that the evictions of a large scale-down push out no order.
MAX_DECISIONS = 1000
# Far above the slowest healthy cycle, since a failed probe restarts the process.
STUCK_AFTER = 180.0
# The default Lease's duration. A failure that is over sooner, such as one lost answer, has changed nothing.
FAILING_AFTER = 15.0
# A repair is over at once, so it is shown for long enough that an alert fires and is seen.
REPAIR_SHOWN_FOR = 3600.0

CREDENTIALS, LEASE = "credentials", "lease"
PARTS = (CREDENTIALS, LEASE, *Trouble)
_ESSENTIAL = (LEASE, Trouble.STATE)


class _Problem(NamedTuple):
    message: str
    since: float


@dataclass
class Status:
    """The loop writes these fields and other threads read them. Each is replaced whole, so none needs a lock."""

    dry_run: bool = False
    leading: bool = False
    holder: Callable[[], Holder] = Holder  # it answers even while the loop waits for the API server
    synced: bool = False
    latest: Cycle | None = None  # None on a standby
    config_error: str = ""  # why the file on disk is not the config in use
    discovery_errors: tuple[str, ...] = ()  # one for each entry of `discovery` whose latest listing failed
    cycle_error: str = ""  # why the last cycle failed
    last_success: float = 0.0
    heartbeat: float = field(default_factory=time.monotonic)
    _problems: dict[str, _Problem] = field(default_factory=dict)
    history: History = field(default_factory=History)
    findings: Findings = field(default_factory=Findings)  # a shadow's
    _decisions: dict[Action, deque[Decision]] = field(
        default_factory=lambda: {action: deque(maxlen=MAX_DECISIONS) for action in Action}
    )

    @property
    def stuck(self) -> bool:
        return time.monotonic() > self.heartbeat + STUCK_AFTER

    @property
    def problems(self) -> dict[str, str]:
        """What is wrong with each of the PARTS."""
        now, shown_for = time.monotonic(), dict.fromkeys(PARTS, math.inf) | {Trouble.STATE_REPAIRED: REPAIR_SHOWN_FOR}
        return {part: each.message for part, each in self._problems.items() if now < each.since + shown_for[part]}

    @property
    def failing(self) -> bool:
        """Whether it has been unable, for a while, to use the Lease or its stored state."""
        began = (each.since for part, each in self._problems.items() if part in _ESSENTIAL)
        return time.monotonic() > min(began, default=math.inf) + FAILING_AFTER

    def report(self, part: str, message: str) -> None:
        """An empty message says that the part works again."""
        problems = dict(self._problems)
        before = problems.pop(part, None)
        if message:
            problems[part] = _Problem(message, before.since if before and part in _ESSENTIAL else time.monotonic())
        self._problems = problems

    @property
    def decisions(self) -> list[Decision]:
        """Newest first."""
        found = [each for kept in self._decisions.values() for each in kept.copy()]
        return sorted(found, key=lambda each: each.at)[::-1]

    def note(self, decision: Decision) -> None:
        self._decisions[decision.action].append(decision)
