"""The dashboard, read in a browser."""

import time
from contextlib import ExitStack, closing

import pytest

from poolctl.actuator.cycle import Cycle
from poolctl.actuator.journal import Action, Decision
from poolctl.actuator.observation import Observation
from poolctl.cli import demo
from poolctl.controller.history import Sample
from poolctl.controller.lease import Holder
from poolctl.controller.status import STUCK_AFTER
from poolctl.model.groups import ControllerState, GroupStatus, Order, Pause
from poolctl.planner.planning import plan
from poolctl.testing import a_node, a_pod, queued_pods
from tests.cli.running import run
from tests.pages.browser import figures, follow, hidden_columns, is_in_view, rows, search, spills_sideways
from tests.pages.samples import MARKUP, a_config
from tests.pages.serving import LEADER, Served, a_cycle, refresh
from tests.support.processes import wait_for


@pytest.fixture
def serve(visit):
    """Returns the page and what serves it."""
    with ExitStack() as servers:

        def showing(latest=None, *decisions, path="", width=1280, **fields):
            served = servers.enter_context(closing(Served(latest=latest, **fields)))
            for each in decisions:
                served.status.note(each)
            return visit(served.url + path, width=width), served

        yield showing


@pytest.fixture(scope="module")
def cycle():
    config, state = demo.config(), demo.cluster()
    return Cycle(Observation(config, state, demo.NOW), plan(state, config, demo.NOW, bound=False))


def full_nodes(count, first=0):
    numbers = range(first, first + count)
    nodes = [a_node(f"node-{n}", group="a") for n in numbers]
    return [*nodes, *(a_pod(f"app-{n}", node=f"node-{n}", cpu=3, owner="StatefulSet/app") for n in numbers)]


def stuck_pods(count, stem="job"):
    return [a_pod(f"{stem}-{n}", owner=f"Job/{stem}-{n}-run", cpu=64) for n in range(count)]


def test_among_200_nodes_a_node_and_a_waiting_pod_are_found_by_name(serve):
    late = queued_pods(21, "late", cpu=3)
    page, _ = serve(a_cycle(*full_nodes(200), *late, config=a_config(group={"maxSize": 200})))
    assert search(page, "node/Node-11")[0][0] == "node-11"
    follow(page, "#found >> text='node-11'")
    assert [row[0] for row in rows(page, "pods")] == ["default/app-11"]

    page.fill("#search input", "late-20")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert [(row[0], row[1], row[3].split()[0]) for row in rows(page, "pods")] == [
        ("default/late-20", "Unplaced", "MaxSize")
    ]
    follow(page, "#pods >> text=default/late-20")
    assert "raise the maxSize of node group a from 200 to at least 201" in page.inner_text("#subject")

    follow(page, "nav >> text=Pods")
    assert "1 to 200 of 221" in page.inner_text("#pods")
    follow(page, "#pods >> text=Next")
    assert len(rows(page, "pods")) == 21


def test_a_pod_a_node_and_a_workload_say_what_explain_says(serve, cycle):
    pod = run("explain", "pod", "data/warehouse-0", "--demo", "-o", "json").json
    node = run("explain", "node", "batch-a-1", "--demo", "-o", "json").json
    page, served = serve(cycle)
    assert pod["changes"][0] in page.inner_text("#waiting")
    follow(page, "#waiting >> text='data/warehouse-0'")
    assert all(each in page.inner_text("#subject") for each in (pod["message"], *pod["changes"]))
    assert all(each["message"] in page.inner_text("#existing") for each in pod["existingNodes"]["ruledOut"])
    assert all(each["message"] in page.inner_text("#groups") for group in pod["nodeGroups"] for each in group["causes"])
    follow(page, "#subject >> text='data/warehouse'")
    assert pod["changes"][0] in page.inner_text("#why")

    holds = [[each["reason"], each["message"], each["change"]] for each in node["holds"]]
    page.goto(f"{served.url}node?name=batch-a-1")
    assert rows(page, "holds") == holds
    page.goto(f"{served.url}workload?name=data/queue")
    assert rows(page, "holds") == [["batch-a-1", *holds[0]]]


def test_every_page_fits_a_phone(serve, cycle):
    order = Decision(demo.NOW, Action.ORDERED, "gpu-a", "", "grew from 0 to 1: 1 for WaitingPods", (("ml/train", 1),))
    page, served = serve(cycle, order, width=390)
    for minute in range(30):
        served.status.history.add(Sample(demo.NOW + 60 * minute, 1000 + minute, 1234.5, 0))
    for path in ("node?name=batch-a-1", "pod?name=data/warehouse-0", "workload?name=ml/train", "search?q=a", ""):
        assert page.goto(served.url + path).ok
        assert (spills_sideways(page), hidden_columns(page)) == (False, []), path
    labels = "all => all.filter(each => each.checkVisibility()).map(each => each.getBoundingClientRect().height)"
    assert min(filter(None, page.locator(".chart text").evaluate_all(labels))) >= 12


def test_waiting_ordered_booting_and_running_are_told_apart(serve):
    now, priced = time.time(), a_config(group={"pricePerHour": 0.5})
    pods = queued_pods(2, "web", cpu=3)

    def showing(*objects, size, orders=()):
        memory, groups = ControllerState(orders=orders), [GroupStatus("a", size)]
        served.status.latest = a_cycle(*objects, config=priced, now=now, groups=groups, memory=memory)
        refresh(page)
        return figures(page)["Nodes"][1], [row[-1] for row in rows(page, "waiting")], rows(page, "changes")

    page, served = serve()
    room = "room for default/web (2 pods)"
    assert showing(*pods, size=0) == (
        "2 to add",
        ["Needs a node 2 wait for a node that the plan adds"],
        [["+ 2 nodes", "a", "on-demand small", "$1.00", "WaitingPods", room]],
    )
    assert showing(*pods, size=2, orders=(Order("a", now - 40),) * 2) == (
        "2 ordered",
        ["Ordered 2 wait for a machine that is ordered and has not registered"],
        [["2 nodes ordered", "a", "small", "$1.00", "Ordered ordered 40s ago", room]],
    )
    young = {"group": "a", "machine_type": "small", "created": now - 5}
    assert showing(*pods, *(a_node(name, ready=False, **young) for name in "xy"), size=2) == (
        "2 booting",
        ["Booting 2 wait for a node that is booting"],
        [["2 nodes booting", "a", "small", "$1.00", "Booting", room]],
    )
    ready = [a_node(name, **young) for name in "xy"]
    assert showing(*pods, *ready, size=2)[1] == ["Has room 2 wait for the scheduler, since a Ready node has room"]
    assert showing(*(a_pod(f"web-{n}", node=n, cpu=3) for n in "xy"), *ready, size=2) == ("no changes", [], [])
    assert [row[1] for row in search(page, "default/web-")[-2:]] == ["Running", "Running"]


def test_an_order_can_be_found_after_175_nodes_have_been_removed(serve):
    order = Decision(1.0, Action.ORDERED, "a", "", "grew from 0 to 175: 175 for WaitingPods", (("default/app", 175),))
    actions = (Action.DRAIN_STARTED, *[Action.EVICTED] * 30, Action.REMOVED)
    later = [Decision(2.0 + n, action, "a", f"old-{n}", "done") for n in range(175) for action in actions]
    page, served = serve(a_cycle(*full_nodes(1)), order, *later)
    assert rows(page, "decisions")[0][1:4] == ["Removed", "a", "old-174"]
    assert "Evicted · 1,000" in page.inner_text("#decisions")
    follow(page, "#decisions >> text=Ordered · 1")
    found = [["1970-01-01 00:00:01 UTC", "Ordered", "a", "", f"{order.message} for default/app (175 pods)"]]
    assert rows(page, "decisions") == found
    page.goto(f"{served.url}workload?name=default/app")
    assert rows(page, "decisions") == found
    assert page.goto(f"{served.url}node?name=old-3").status == 404
    assert [row[1] for row in rows(page, "decisions")] == ["Removed", "DrainStarted"]


@pytest.mark.parametrize(("width", "scrolled"), [(1280, 0), (1280, 30), (1280, 700), (390, 700)])
def test_after_a_pause_and_a_reload_the_notice_is_in_view_and_the_pool_is_marked(serve, width, scrolled):
    objects = [*full_nodes(20), *stuck_pods(12)]
    page, served = serve(a_cycle(*objects), width=width)
    page.evaluate("y => scrollTo(0, y)", scrolled)
    served.status.latest = a_cycle(*objects, memory=ControllerState(pauses=(Pause("pool", "main"),)))
    page.reload()
    wait_for(lambda: (page.evaluate("scrollY") > 0) == (scrolled > 0), "the place to be restored")
    assert "An operator paused all changes in pool main." in page.inner_text("#health")
    assert is_in_view(page, "#health .notice")
    assert rows(page, "pools")[0][0] == "main paused"


@pytest.mark.parametrize("again", [refresh, lambda page: page.reload()], ids=["refresh", "reload"])
def test_the_reader_keeps_their_place_while_things_are_added_above_it(serve, again):
    page, served = serve(a_cycle(*full_nodes(3), *stuck_pods(40)))
    page.click("#waiting >> text=28 more workloads")
    row = page.locator("#waiting tr", has_text="default/job-30")
    row.evaluate("row => row.scrollIntoView()")
    before = row.bounding_box()["y"]
    served.status.latest = a_cycle(*full_nodes(9), *stuck_pods(40), *stuck_pods(5, "cron"), *queued_pods(4, cpu=3))
    again(page)
    assert figures(page)["Waiting pods"][0] == "49"
    wait_for(lambda: row.is_visible() and abs(row.bounding_box()["y"] - before) < 2, "the row", timeout=20)


def test_a_tile_leads_to_the_same_node_after_others_are_added(serve):
    page, served = serve(a_cycle(*full_nodes(60, first=10)))
    follow(page, '.tiles a[title^="node-42:"]')
    served.status.latest = a_cycle(*full_nodes(90))
    page.reload()
    assert page.inner_text("#subject h2") == "node-42"


def test_it_refreshes_by_itself_and_says_when_it_cannot(serve):
    page, served = serve(a_cycle(*full_nodes(1)))
    page.clock.install()
    page.reload()
    page.fill("#search input", "half typed")
    served.status.latest = a_cycle(*full_nodes(2))
    page.clock.fast_forward(5000)
    wait_for(lambda: figures(page)["Nodes"][0] == "2", "the new plan")
    assert (page.input_value("#search input"), page.get_attribute("#state .badge", "class")) == (
        "half typed",
        "badge good",
    )
    served.close()
    refresh(page)
    assert "cannot reach poolctl" in page.inner_text("#health .bad")
    assert page.inner_text("#state .badge.bad") == "no answer"


def test_cost_and_size_are_drawn_over_time(serve):
    page, served = serve(a_cycle(*full_nodes(1)))
    assert "second cycle" in page.inner_text("#time")
    for minutes, nodes in ((0, 400), (200, 4), (230, 8)):
        served.status.history.add(Sample(60.0 * minutes, nodes, nodes / 2, 0))

    def tops():
        return page.locator(".chart svg[role=img] > text:last-of-type").all_text_contents()

    refresh(page)
    assert tops() == ["200", "400", "1"]
    follow(page, "#time >> text=Last hour")
    assert tops() == ["4", "8", "1"]


def test_markup_stays_text_on_every_page(serve):
    held = a_pod(f"bare{MARKUP}", node=f"node{MARKUP}", owner=None, namespace=MARKUP, cpu=1)
    picky = a_pod(f"picky{MARKUP}", owner=f"Job/{MARKUP.replace('/', '')}", nodeSelector={"disk": MARKUP})
    failed = Decision(1.0, Action.ORDER_FAILED, MARKUP, f"node{MARKUP}", MARKUP, ((MARKUP, 1),), ((MARKUP, 1),))
    page, _ = serve(a_cycle(a_node(f"node{MARKUP}", group="a"), held, picky), failed, cycle_error=MARKUP)
    assert len(search(page, MARKUP)) >= 4
    page.keyboard.press("Escape")
    steps = {".tiles a": f"node{MARKUP}", "#pods a": f"{MARKUP}/bare{MARKUP}", ".facts a": f"{MARKUP}/bare{MARKUP}"}
    for link, name in steps.items():
        assert (page.locator("img, [onerror]").count(), page.locator("script").count()) == (0, 1)
        follow(page, link)
        assert page.inner_text("#subject h2") == name
    assert MARKUP in page.inner_text("#health")


def test_an_old_plan_is_never_passed_off_as_current(serve):
    page, served = serve(a_cycle(now=time.time() - 600))
    assert page.inner_text("#health .bad").startswith("This plan is 10m")
    assert page.inner_text("#state .badge.bad") == "leader"
    served.status.cycle_error = "no answer"
    refresh(page)
    assert page.inner_text("#health .bad").startswith("The last cycle failed, so this plan is 10m")
    served.holder = LEADER._replace(is_live=False)
    refresh(page)
    assert page.inner_text("#health .bad").startswith("Nobody is scaling.")
    assert page.inner_text("main") == ""


def test_a_plan_is_not_shown_if_the_lease_lapses_while_its_page_is_made(serve):
    page, served = serve(a_cycle(*full_nodes(1)))
    answers = iter([LEADER])
    served.status.holder = lambda: next(answers, LEADER._replace(is_live=False))
    page.reload()
    assert page.inner_text("#health .bad").startswith("Nobody is scaling.")
    assert page.inner_text("main") == ""


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({"synced": False, "holder": Holder()}, "Reading the cluster", id="starting"),
        pytest.param({"holder": Holder()}, "Nobody is scaling. No replica holds the Lease", id="no-leader"),
        pytest.param({"holder": Holder("old_1", is_live=True)}, "old: it gives no address", id="an-older-leader"),
        pytest.param({}, "The first plan is being made", id="just-elected"),
        pytest.param({"heartbeat": time.monotonic() - 2 * STUCK_AFTER}, "The loop is stuck", id="stuck"),
    ],
)
def test_with_no_plan_it_says_why(serve, fields, expected):
    assert expected in serve(**fields)[0].inner_text("#health")
