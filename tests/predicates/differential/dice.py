"""Random choices, weighted by the themes that a cluster leans on."""

ZONES = ("a", "b", "c")
_OFF_THEME = 0.06


class Dice:
    def __init__(self, random, themes):
        self._random, self._themes = random, themes

    def leans(self, *themes):
        return any(each in self._themes for each in themes)

    def chance(self, share):
        return self._random.random() < share

    def often(self, theme, share):
        """True with this chance if the cluster leans on the theme, and otherwise seldom."""
        return self.chance(share if self.leans(theme) else share * _OFF_THEME)

    def maybe(self, share, fields):
        return fields if self.chance(share) else {}

    def pick(self, *choices):
        return self._random.choice(choices)

    def between(self, least, most):
        return self._random.randint(least, most)

    def some(self, choices, least):
        return self._random.sample(choices, self.between(least, len(choices)))
