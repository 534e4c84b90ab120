"""Child processes that cannot outlive the tests, free ports, and waiting."""

import contextlib
import os
import signal
import socket
import subprocess
import time

# The watcher reads a pipe that only we hold, so it ends its own process group even if we are killed.
_END_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null 3<&-'


class Process:
    """A program in its own process group, with its output in the file `log`."""

    def __init__(self, command, log, env=None):
        self.log = log
        with open(log, "ab") as output:
            self._child = subprocess.Popen(
                ["sh", "-c", _END_WITH_PARENT, "sh", *map(str, command)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def is_running(self):
        return self._child.poll() is None

    def wait_until(self, ready, timeout=180):
        def ready_and_alive():
            if not self.is_running:
                raise ChildProcessError(f"{self.log.name} ends with:\n{self.log.read_text()[-3000:]}")
            return ready()

        wait_for(ready_and_alive, f"the program of {self.log} to start", timeout)

    def signal(self, number):
        os.kill(self.pid, number)

    def terminate(self):
        """Returns its exit status."""
        self.signal(signal.SIGTERM)
        return self._child.wait(120)

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._child.wait()
        self._child.stdin.close()


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, what="a condition", timeout=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout}s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
    return result
