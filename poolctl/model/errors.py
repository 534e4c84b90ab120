"""Errors that a person can act on. Commands print them without a traceback."""


class PoolctlError(Exception):
    """poolctl could not do what was asked (exit status 1).

    Give each of several problems as an argument of its own. A line break within one is shown as an escape, since it
    may come from a name.
    """

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(map(str, self.args))

    def __str__(self) -> str:
        return "\n".join(self.lines)


class InputError(PoolctlError):
    """Bad usage or input (exit status 2). The message names the file, object and field."""


class PluginError(PoolctlError):
    """A predicate plug-in failed. No plan is made, so nothing is bought or removed."""
