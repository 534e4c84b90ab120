"""The config file, read again whenever it changes."""

from collections.abc import Callable
from pathlib import Path

import structlog

from poolctl.config.schema import Config
from poolctl.model.errors import PoolctlError

log = structlog.get_logger()


def opt_in_predicates(config: Config) -> list[str]:
    return config.opt_ins


class ConfigFile:
    def __init__(self, path: Path, load: Callable[[], Config]) -> None:
        self._path, self._load = path, load
        self._stamp = self._read_stamp()
        self.config = load()
        self.error = ""  # why the file is refused, while the last good config runs

    def reload(self, accept: Callable[[Config], None]) -> None:
        """Hand a changed config to `accept`, which may refuse it too by raising PoolctlError."""
        stamp = self._read_stamp()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        try:
            if (config := self._load()) != self.config:
                accept(config)
                self.config = config
            self.error = ""
            log.info("reloaded the config")
        except PoolctlError as error:
            self.error = str(error)
            log.error("the changed config is refused; the last good one keeps running", error=self.error)

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        # A pipe can be read only once.
        return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if self._path.is_file() else ()
