"""The page of `poolctl simulate --demo`, in a real browser."""

import pytest

from poolctl.report.simulation_rows import period
from tests.cli.running import run
from tests.pages.browser import spills_sideways


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The page's address, and the runs that it shows."""
    file = tmp_path_factory.mktemp("replay") / "day.html"
    done = run("simulate", "--demo", "--html", file, "-o", "json")
    return file.as_uri(), done.json["runs"]


def test_the_waits_of_trough_pods_are_shown_and_the_others_say_that_they_leave_them_out(demo, visit):
    url, runs = demo
    page, longest = visit(url), [period(each["troughWaits"]["max"]) for each in runs]
    assert runs[0]["troughWaits"]["max"] > 10 * runs[0]["waits"]["max"]
    cards = page.locator(".figures > div", has_text="Trough pods' longest wait")
    assert cards.locator("dd:first-of-type").all_inner_texts() == longest
    row = page.locator("table", has_text="Wait of trough pods").locator("tr", has_text="longest").first
    assert row.locator("td").all_inner_texts()[1:3] == longest
    assert page.locator("table", has_text="Wait, without trough pods").count() == 1


def test_a_line_does_not_hide_an_equal_one(demo, visit):
    lines = visit(demo[0]).locator("figure", has_text="nvidia.com/gpu").locator("path:not(.filled)")
    styles = "all => all.map(getComputedStyle).map(s => [s.stroke, parseFloat(s.strokeWidth), s.strokeDasharray])"
    (colour, width, _), (top_colour, top_width, top_dashes) = lines.evaluate_all(styles)
    assert top_colour != colour
    assert top_width < width
    assert top_dashes != "none"


def test_a_phone_shows_every_column_and_labels_that_can_be_read(demo, visit):
    page = visit(demo[0], width=390)
    assert not spills_sideways(page)
    assert page.locator("td").evaluate_all("all => Math.max(...all.map(td => td.getBoundingClientRect().right))") <= 390
    heights = page.locator("figure text:visible").evaluate_all("all => all.map(t => t.getBoundingClientRect().height)")
    assert min(heights) >= 12
