"""The page that `poolctl run` serves."""

import threading
import time
from http import HTTPStatus

from poolctl.actuator.cycle import Cycle
from poolctl.controller.server import Page, Visit
from poolctl.controller.status import Status
from poolctl.report.pages.frame import render
from poolctl.report.pages.plan_page import Overview


class Dashboard:
    """Visitors share a process with the loop, so they take turns, and each plan's figures are worked out once."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._overview: Overview | None = None

    def page(self, status: Status, visit: Visit) -> Page | None:
        if visit.path != "/":
            return None
        with self._turn:
            latest = status.latest
            self._overview = self._overview_of(latest) if latest else None
            html = render(
                "dashboard.html",
                status=status,
                leader_pod=status.holder().host,
                overview=self._overview,
                now=latest.observed.now if latest else None,
                served=time.time(),
                inferred=(),
            )
            return Page(HTTPStatus.OK, html, "default-src 'none'; style-src 'unsafe-inline'; img-src data:")

    def _overview_of(self, cycle: Cycle) -> Overview:
        if self._overview and self._overview.plan is cycle.plan:
            return self._overview
        return Overview(cycle.plan, cycle.observed.state, cycle.observed.config, cycle.observed.now)
