"""The pages that `poolctl run` serves: who answers a visit, and from which plan."""

import threading
import time
from http import HTTPStatus

from poolctl.actuator.cycle import Cycle
from poolctl.controller.relay import RelayError, leaders_page
from poolctl.controller.server import Page, Visit
from poolctl.controller.status import Status
from poolctl.report.pages.frame import policy, render
from poolctl.report.pages.health import Notice, health, is_planning
from poolctl.report.pages.turns import Busy, Turns
from poolctl.report.pages.views import VIEWS, Content, Views

# In a large cluster a page takes seconds to work out, and every cycle has a new plan. Pages that took over a second
# are kept for ten times as long, so that open tabs use a tenth of a core.
_COSTLY, _KEPT_FOR_TIMES, _KEPT_AT_MOST = 1.0, 10, 60.0
# They hold a second copy of the planner's state, which is let go when nobody has looked for this long.
_FORGOTTEN_AFTER = 120.0
_BUSY = Notice("warn", "The dashboard is busy.", "Scaling comes first, so try again in a moment.")


class Dashboard:
    def __init__(self) -> None:
        self._turns = Turns()
        self._views: Views | None = None
        self._made = self._cost = 0.0
        self._forgetting: threading.Timer | None = None

    def page(self, status: Status, visit: Visit) -> Page | None:
        if visit.path not in VIEWS:
            return None
        holder, latest = status.holder(), status.latest
        if not is_planning(status, holder):
            return _from_leader(status, visit) if holder.is_live and not visit.relayed else _page(status, visit)
        if latest is None:
            return _page(status, visit)
        try:
            with self._turns.take():
                began, views = time.thread_time(), self._views_of(status.latest or latest)
                content = VIEWS[visit.path](views, status, visit.query)
                self._cost = max(self._cost, time.thread_time() - began)
                return _page(status, visit, content, views.cycle.observed.now)
        except Busy:
            return _page(status, visit, busy=True)

    def _views_of(self, latest: Cycle) -> Views:
        views = self._views
        if views and views.cycle.plan is latest.plan:
            views.cycle = latest
        elif not (views and self._may_lag(views.cycle, latest)):
            views = Views(latest)
            self._made, self._cost = time.monotonic(), 0.0
        if self._forgetting:
            self._forgetting.cancel()
        self._views, self._forgetting = views, threading.Timer(_FORGOTTEN_AFTER, self._forget)
        self._forgetting.daemon = True
        self._forgetting.start()
        return views

    def _may_lag(self, shown: Cycle, latest: Cycle) -> bool:
        """Whether costly pages of an earlier cycle may still be shown. Never once a pause or the config has changed."""
        before, after = shown.observed, latest.observed
        untouched = before.state.memory.pauses == after.state.memory.pauses and before.config == after.config
        until = self._made + min(_KEPT_AT_MOST, _KEPT_FOR_TIMES * self._cost)
        return untouched and self._cost > _COSTLY and time.monotonic() < until

    def _forget(self) -> None:
        self._views = None


def _from_leader(status: Status, visit: Visit) -> Page:
    try:
        # Under this replica's policy, so that no script but its own can run, whatever the page holds.
        return Page(*leaders_page(status.holder(), visit), policy(served=True))
    except RelayError as error:
        return _page(status, visit, relay_failure=str(error))


def _page(
    status: Status,
    visit: Visit,
    content: Content | None = None,
    now: float | None = None,
    *,
    busy: bool = False,
    relay_failure: str = "it has only just taken over",
) -> Page:
    """With no content, it has only the notices."""
    holder = status.holder()
    if not is_planning(status, holder):
        # The Lease may have lapsed while the content was worked out.
        content, now = None, None
    state = health(status, holder, time.time(), relay_failure)
    template, values, found = content or Content("dashboard.html", {})
    html = render(
        template,
        served=True,
        health=state,
        notices=[*state.notices, *[_BUSY] * busy],
        holder=holder,
        visit=visit,
        shadow=status.dry_run,
        now=now,
        **values,
    )
    code = HTTPStatus.SERVICE_UNAVAILABLE if busy else HTTPStatus.OK if found else HTTPStatus.NOT_FOUND
    return Page(code, html, policy(served=True), holder.identity if holder.is_us and holder.is_live else "")
