"""A dashboard with no loop behind it, whose status a test sets."""

import time

from msgspec.structs import replace
from prometheus_client import CollectorRegistry

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.observation import Observation
from poolctl.config.load import parse_config
from poolctl.controller.lease import Address, Holder
from poolctl.controller.server import Server
from poolctl.controller.status import Status
from poolctl.planner.planning import plan
from poolctl.report.pages.dashboard import Dashboard
from tests.pages.samples import a_config
from tests.planner.plans import state_of

LEADER = Holder("poolctl-7d9c-x2_0badf00d", is_us=True, is_live=True)


def a_cycle(*objects, config=None, now=None, **state):
    """Planned just now. `state` has further fields of the cluster's state."""
    observed = Observation(parse_config(config or a_config()), replace(state_of(objects), **state), now or time.time())
    return Cycle(observed, plan(observed.state, observed.config, observed.now, bound=False))


class Served:
    def __init__(self, holder=LEADER, **fields):
        self.holder = holder
        self.status = Status(**{"synced": True, **fields}, holder=lambda: self.holder)
        self._server = Server(("127.0.0.1", 0), self.status, CollectorRegistry(), Dashboard().page)
        self.address = Address(*self._server.server_address)
        self.url = f"http://127.0.0.1:{self.address.port}/"

    def close(self):
        self._server.close()


def refresh(page):
    """What the page does every few seconds."""
    page.evaluate("refresh()")
