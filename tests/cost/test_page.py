"""The cost page, in Chromium."""

import pytest

from poolctl.testing import a_pod
from tests.cost.clouds import eks
from tests.pages.browser import figures, rows, spills_sideways
from tests.pages.conftest import browser, visit

__all__ = ["browser", "visit"]
MARKUP = "<img src=x>" + "y" * 60


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_it_shows_the_figures_of_the_json_and_fits_the_screen(on, visit, tmp_path, width, scheme):
    odd = a_pod("odd", cpu=1, labels={"app": MARKUP}, node="ip-10-0-0-7.ec2.internal")
    cost = on(None, [*eks(), odd])("cost", "--by", "label:app", "--html", tmp_path / "cost.html", "-o", "json").json
    page = visit((tmp_path / "cost.html").as_uri(), width=width, color_scheme=scheme)
    assert figures(page)["Today"][0] == f"${cost['totalPerHour'] * 730:,.0f}"
    assert "estimates" in page.locator(".notice").inner_text()
    assert MARKUP in page.locator("#shares").inner_text()
    assert page.locator("#savings li").count() == len(cost["savings"]) > 1
    assert {row[-1] for row in rows(page, "prices")} == {"estimate"}
    bars = page.locator("#range .bar i").evaluate_all("all => all.map(each => each.getBoundingClientRect().width)")
    assert bars[1] / bars[0] == pytest.approx(cost["settledPerHour"] / cost["totalPerHour"], abs=0.01)
    assert not spills_sideways(page)
    assert page.locator(".scroll").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
