"""The commands. Each imports the heavy modules that it needs inside its function, so that start-up stays fast."""

from poolctl.cli.app import main

__all__ = ["main"]
