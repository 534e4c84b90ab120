"""Who may make the dashboard work, for how long, and whom a standby believes."""

import gc
import random
import socket
import threading
import weakref
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import urllib3

from poolctl.controller import relay
from poolctl.controller.history import SPANS, STEPS, History, Sample
from poolctl.controller.lease import Address, Holder, Lease
from poolctl.controller.server import LEADER_HEADER
from poolctl.model.groups import ControllerState, Pause
from poolctl.report.pages import dashboard, turns
from poolctl.report.pages.frame import policy
from poolctl.testing import a_node
from tests.pages.serving import LEADER, Served, a_cycle
from tests.support.processes import wait_for

IDENTITY = f"{socket.gethostname()}_0badf00d"


@pytest.fixture
def keep():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def get(served, path="", **headers):
    return urllib3.request("GET", served.url + path, headers=headers, retries=False, timeout=120)


def standing_by(address):
    return Served(Holder(IDENTITY, is_live=True, address=address))


class Impostor(HTTPServer):
    """Whatever else may have got the leader's address."""

    def __init__(self, code, headers, body=b"<script>planted()</script>"):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self)
                self.send_response_only(code)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def test_a_standby_passes_on_the_leaders_pages_and_no_other_route(keep):
    leader = keep(Served(LEADER._replace(identity=IDENTITY), latest=a_cycle(a_node("one & only", group="a"))))
    standby = keep(standing_by(leader.address))
    assert "What holds it" in get(standby, "node?name=one+%26+only").data.decode()
    assert (get(standby, "node?name=other").status, get(standby, "other").status) == (404, 404)
    standby.status.synced = False
    assert get(standby, "readyz").status == 503


def test_two_standbys_that_take_each_other_for_the_leader_do_not_loop(keep):
    first = keep(standing_by(None))
    second = keep(standing_by(first.address))
    first.holder = first.holder._replace(address=second.address)
    assert "does not lead" in get(first).data.decode()


@pytest.mark.parametrize(
    ("code", "headers", "cause"),
    [
        pytest.param(200, {}, "does not lead", id="another-program"),
        pytest.param(200, {LEADER_HEADER: "other_1"}, "does not lead", id="another-poolctl"),
        pytest.param(302, {LEADER_HEADER: IDENTITY, "Location": "/elsewhere"}, "does not lead", id="a-redirect"),
        pytest.param(200, {LEADER_HEADER: IDENTITY, "Content-Length": 2**30}, "limit of 8 MiB", id="too-large"),
        pytest.param(200, {LEADER_HEADER: IDENTITY, "Content-Length": 999}, "does not answer", id="cut-short"),
    ],
)
def test_a_standby_shows_nothing_but_the_leaders_whole_page(keep, code, headers, cause):
    other = keep(Impostor(code, headers))
    page = get(keep(standing_by(Address(*other.server_address)))).data.decode()
    assert (cause in page, "planted" in page, len(other.requests)) == (True, False, 1)


def test_no_header_of_the_visitor_or_of_the_leader_passes_a_standby(keep):
    other = keep(Impostor(200, {LEADER_HEADER: IDENTITY, "Content-Security-Policy": "script-src *", "Set-Cookie": "a"}))
    answer = get(keep(standing_by(Address(*other.server_address))), Cookie="secret", Authorization="secret")
    assert "secret" not in str(other.requests[0].headers)
    assert answer.headers["Content-Security-Policy"].startswith(policy(served=True))
    assert "Set-Cookie" not in answer.headers


def test_a_standby_gives_up_on_a_frozen_leader_and_does_not_ask_a_dead_one(keep, monkeypatch):
    monkeypatch.setattr(relay, "_TIME_TO_ANSWER", 0.2)
    silent = keep(socket.create_server(("127.0.0.1", 0)))
    assert "does not answer" in get(keep(standing_by(Address(*silent.getsockname())))).data.decode()
    other = keep(Impostor(200, {LEADER_HEADER: IDENTITY}))
    page = get(keep(Served(Holder(IDENTITY, is_live=False, address=Address(*other.server_address))))).data.decode()
    assert ("Nobody is scaling" in page, other.requests) == (True, [])


@pytest.mark.parametrize(
    ("host", "cause"),
    [("leader.invalid", "not an IP"), ("fe80::1", "cannot be"), ("0.0.0.0", "cannot be"), ("::1", "its own loopback")],
)
def test_an_address_that_no_other_replica_could_have_is_refused_before_any_call(host, cause):
    with pytest.raises(relay.RelayError, match=cause):
        relay.address_to_ask(Holder("another-pod_1", is_live=True, address=Address(host, 8080)))


class OneLease:
    stored = None

    def get(self, *_, timeout):
        return self.stored

    def save(self, _kind, _namespace, lease, timeout):
        self.stored = lease


def test_an_address_counts_only_for_the_holder_that_wrote_it():
    api = OneLease()
    leader, standby = Lease(api, "poolctl"), Lease(api, "poolctl")
    leader.address = Address("127.0.0.1", 8080)
    leader._try()
    standby._try()
    assert standby.current_holder() == Holder(leader.identity, False, True, leader.address)
    # Version 0.1.0 takes over, and keeps the annotations as they are.
    api.stored = {**api.stored, "spec": {**api.stored["spec"], "holderIdentity": "older_1"}}
    standby._try()
    assert standby.current_holder() == Holder("older_1", False, True, None)
    api.stored["metadata"]["annotations"]["poolctl.io/dashboard"] = "{damaged"
    standby._try()
    assert standby.current_holder() == Holder("older_1", False, True, None)


class Clock:
    now = worked = 0.0

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.worked

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("seed", range(5))
def test_visitors_who_never_let_up_get_their_share_of_the_time_and_no_more(monkeypatch, seed):
    clock, dice = Clock(), random.Random(seed)
    monkeypatch.setattr(turns, "time", clock)
    visitors = turns.Turns()
    while clock.now < 1000:
        try:
            with visitors.take():
                work = dice.uniform(0, 8)
                clock.now, clock.worked = clock.now + work, clock.worked + work
        except turns.Busy:
            clock.sleep(0.1)
    assert 0.24 * clock.now < clock.worked < 0.25 * clock.now + turns.BURST + 8


def test_a_visitor_who_gets_no_turn_still_sees_what_is_wrong(keep, monkeypatch):
    monkeypatch.setattr(turns, "BURST", -1000.0)
    answer = get(keep(Served(latest=a_cycle(), cycle_error="no stock")))
    assert answer.status == 503
    assert all(each in answer.data.decode() for each in ("The dashboard is busy", "no stock"))


def test_costly_pages_may_lag_behind_the_plan_but_not_behind_a_pause(keep, monkeypatch):
    for name, value in {"_COSTLY": 0, "_KEPT_FOR_TIMES": 1e9, "_KEPT_AT_MOST": 1e9}.items():
        monkeypatch.setattr(dashboard, name, value)
    served = keep(Served(latest=a_cycle(a_node("first"))))
    assert get(served, "node?name=first").status == 200
    served.status.latest = a_cycle(a_node("second"))
    assert get(served, "node?name=second").status == 404
    served.status.latest = a_cycle(a_node("second"), memory=ControllerState(pauses=(Pause(),)))
    assert get(served, "node?name=second").status == 200


def test_the_copy_of_the_plan_is_let_go_once_nobody_looks(keep, monkeypatch):
    monkeypatch.setattr(dashboard, "_FORGOTTEN_AFTER", 0.01)
    served = keep(Served(latest=a_cycle(a_node())))
    get(served, "node?name=node")
    shown, served.status.latest = weakref.ref(served.status.latest.observed), None
    wait_for(lambda: gc.collect() >= 0 and shown() is None, "the old state to be freed")


def test_while_visitors_wait_the_probes_answer_and_further_visitors_are_turned_away(keep):
    served, waiting, go = keep(Served()), [], threading.Event()

    def slowly():
        waiting.append(True)
        go.wait()
        return LEADER

    served.status.holder = slowly
    visitors = [threading.Thread(target=get, args=(served,)) for _ in range(16)]
    try:
        for each in visitors:
            each.start()
        wait_for(lambda: len(waiting) == len(visitors))
        assert [get(served, path).status for path in ("", "healthz", "readyz", "metrics")] == [503, 200, 200, 200]
    finally:
        go.set()
    for each in visitors:
        each.join()
    assert get(served).status == 200


@pytest.mark.parametrize("query", ["start=-1", "start=" + "9" * 5000, "kind=pods&start=500", "kind=%00&q=%ff+%3C", "q"])
def test_an_odd_query_gets_a_page(keep, query):
    assert get(keep(Served(latest=a_cycle(a_node()))), f"search?{query}").status == 200


def test_the_history_is_bounded_and_keeps_a_short_surge():
    history, dice, surge = History(), random.Random(0), 2900
    for number in range(3000):
        history.add(Sample(300.0 * number + dice.uniform(0, 200), 500 if number == surge else 5, 1.0, 0))
    for name, span in SPANS.items():
        samples = history.over(name)
        assert len(samples) <= STEPS + 2
        assert 0.8 * span < samples[-1].at - samples[0].at < span
        assert max(each.nodes for each in samples) == (5 if name == "hour" else 500)
