"""The time of a plan, and how long the plan stays true."""

import math


class Timeline:
    """Every deadline that the planner looks at passes through here, so a quiet loop knows when to plan again."""

    def __init__(self, now: float) -> None:
        self.now, self.valid_until = now, math.inf

    def expires(self, moment: float) -> None:
        """Note a moment at which time alone could change the plan."""
        if self.now < moment < self.valid_until:
            self.valid_until = moment

    def has_passed(self, moment: float) -> bool:
        self.expires(moment)
        return self.now >= moment
