"""Errors that a person can act on. Commands print them without a traceback."""


class PoolctlError(Exception):
    """poolctl could not do what was asked (exit status 1)."""


class InputError(PoolctlError):
    """Bad usage or input (exit status 2). The message names the file, object and field."""


class PluginError(PoolctlError):
    """A predicate plug-in failed. No plan is made, so nothing is bought or removed."""
