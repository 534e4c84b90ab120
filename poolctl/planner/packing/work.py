"""Counted work. Searches stop on this and never on the clock, so equal input gives an equal answer."""


class Work:
    """An allowance of steps, each worth roughly a microsecond of a 2 GHz core."""

    def __init__(self, steps: float, parent: "Work | None" = None) -> None:
        self.left = steps
        self._parent = parent

    @property
    def spent(self) -> bool:
        return self.left <= 0

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self._parent is not None:
            self._parent.spend(steps)

    def share(self, fraction: float) -> "Work":
        """A part of what is left. Whatever the part does not use stays here."""
        return Work(self.left * fraction, self)

    def at_most(self, steps: float) -> "Work":
        return Work(min(self.left, steps), self)
