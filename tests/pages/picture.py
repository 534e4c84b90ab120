"""`python -m tests.pages.picture` remakes the README's picture of the demo's plan."""

import tempfile
from pathlib import Path

from tests.cli.running import run
from tests.pages.browser import chromium, visiting

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "plan.png"


def take_picture(browser, path):
    with tempfile.TemporaryDirectory() as folder:
        html = Path(folder) / "plan.html"
        assert run("plan", "--demo", "--html", html).code == 0
        with visiting(browser, html.as_uri(), width=1280, color_scheme="light") as page:
            bottom = page.locator("#pools").bounding_box()["y"]
            page.screenshot(path=path, full_page=True, clip={"x": 0, "y": 0, "width": 1280, "height": bottom})


if __name__ == "__main__":
    with chromium() as running:
        take_picture(running, PICTURE)
