"""Azure's scheduled events, which AKS shows in conditions: `Preempt Scheduled: Mon, 02 Mar 2026 19:01:45 GMT`."""

import re

from poolctl.model import notices
from poolctl.model.notices import Notice, gravest
from poolctl.model.times import parse_http_time

# A Freeze is not here: it pauses the machine for a few seconds.
_KINDS = {
    "Preempt": notices.PREEMPTION,
    "Terminate": notices.TERMINATION,
    "Redeploy": notices.MAINTENANCE,
    "Reboot": notices.REBOOT,
}
CONDITIONS = frozenset({"VMEventScheduled", *(f"{name}Scheduled" for name in _KINDS)})
_TIME = r"\w{3}, \d\d? \w{3} \d{4} \d\d:\d\d:\d\d GMT"
_EVENT = re.compile(rf"\b({'|'.join(_KINDS)})(?:Scheduled|\b)(?! ?Cancel)(?: ?(?:Scheduled|Started))?:? *({_TIME})?")
_LONGEST_MESSAGE = 2_000


def scheduled_event(kind: str, reason: str, message: str, since: float) -> Notice | None:
    """From one of the CONDITIONS, while it is true."""
    events = _EVENT.findall(f"{message[:_LONGEST_MESSAGE]}\n{kind}\n{reason}")
    timed = {name for name, when in events if when}
    return gravest(
        *(
            Notice.given(_KINDS[name], since, parse_http_time(when))
            for name, when in events
            if when or name not in timed
        )
    )
