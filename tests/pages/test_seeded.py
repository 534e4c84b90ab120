"""Every page can be made, and every link leads somewhere, for whatever the seeded worlds go through."""

import html
import re
from random import Random
from urllib.parse import parse_qsl

import pytest

from poolctl.actuator.cycle import Actuator
from poolctl.controller.comparison import Comparison
from poolctl.controller.server import Visit
from poolctl.controller.status import Status
from poolctl.report.pages.dashboard import Dashboard
from poolctl.report.pages.plan_page import plan_page
from tests.seeded.runs import run_seed

LINKS_FOLLOWED = 12


def links(page):
    return sorted({html.unescape(each) for each in re.findall(r'<a [^>]*href="(\w+\?[^"]*)"', page)})


def crawl(cycle, dice):
    observed, dashboard, status = cycle.observed, Dashboard(), Status(dry_run=True, synced=True, latest=cycle)
    file = plan_page(cycle.plan, observed.state, observed.config, observed.now)
    assert set(re.findall(r'href="#([^"]*)"', file)) <= set(re.findall(r' id="([^"]*)"', file))
    assert all(pod.key in file for pod in observed.state.pods if not (pod.finished or pod.deleting))
    found, seen = ["?"], set()
    while found and len(seen) < LINKS_FOLLOWED:
        seen.add(link := found.pop(dice.randrange(len(found))))
        path, _, query = link.partition("?")
        page = dashboard.page(status, Visit(f"/{path}", dict(parse_qsl(query))))
        assert page.code == 200, link
        found = sorted({*found, *links(page.html)} - seen)


@pytest.mark.parametrize("seed", range(4))
def test_the_pages_of_a_troubled_cluster(monkeypatch, seed):
    cycles, run_cycle = [], Actuator.cycle
    monkeypatch.setattr(Actuator, "cycle", lambda *given: cycles.append(run_cycle(*given)) or cycles[-1])
    run_seed(seed, seed % 2 == 1)
    comparison, dice = Comparison(), Random(seed)
    for cycle in cycles:
        comparison.follow(cycle)
    busy = [each for each in cycles if each.plan.placements or each.plan.unplaced or each.plan.remove_nodes]
    for cycle in dice.sample(busy, min(3, len(busy))):
        crawl(cycle, dice)
    assert busy
