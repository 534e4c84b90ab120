"""What the loop has seen and done lately, for the probes, the metrics and the dashboard."""

import time
from collections import deque
from dataclasses import dataclass, field

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.journal import Decision

MAX_DECISIONS = 200
# Far above the slowest healthy cycle, since a failed probe restarts the process.
STUCK_AFTER = 180.0


@dataclass
class Status:
    """The loop writes these fields and other threads read them. Each is replaced whole, so none needs a lock."""

    dry_run: bool = False
    leading: bool = False
    leader: str = ""  # who holds the Lease
    synced: bool = False
    latest: Cycle | None = None  # None on a standby
    config_error: str = ""  # why the file on disk is not the config in use
    discovery_errors: tuple[str, ...] = ()  # one for each entry of `discovery` whose latest listing failed
    cycle_error: str = ""  # why the last cycle failed
    last_success: float = 0.0
    heartbeat: float = field(default_factory=time.monotonic)
    _decisions: deque[Decision] = field(default_factory=lambda: deque(maxlen=MAX_DECISIONS))

    @property
    def stuck(self) -> bool:
        return time.monotonic() > self.heartbeat + STUCK_AFTER

    @property
    def decisions(self) -> list[Decision]:
        """Newest first."""
        return list(reversed(self._decisions.copy()))

    def note(self, decision: Decision) -> None:
        self._decisions.append(decision)
