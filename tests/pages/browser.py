"""Real Chromium, which can reach only this machine."""

import shutil
from contextlib import contextmanager
from urllib.parse import urljoin

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "the browser tests need `chromium` on PATH"
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[only_loopback])


@contextmanager
def visiting(browser, url, width=1280, height=900, **options):
    """A page. It is an error if it loads anything but pages of its own server, or if the browser complains of it."""
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        context.set_default_timeout(120_000)
        page, loaded, complaints = context.new_page(), set(), []
        page.on("request", lambda request: loaded.add(request.url.partition("#")[0]))
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        yield page
        own = url if url.startswith("file:") else urljoin(url, "/")
        assert [each for each in loaded if not each.startswith(own)] == []
        # Tests ask for pages that are missing, and stop servers.
        assert [each for each in complaints if not each.startswith("Failed to load resource")] == []


def follow(page, link):
    """Clicks a link to another page and waits for all of that page. A plain click returns once it begins to arrive."""
    with page.expect_navigation():
        page.click(link)


def rows(page, section):
    """The cells of the rows that are in view in a section."""
    return page.locator(f"#{section} tbody tr").evaluate_all(
        """rows => rows.filter(row => row.checkVisibility())
            .map(row => [...row.cells].map(cell => cell.innerText.replace(/\\s+/g, ' ').trim()))"""
    )


def figures(page):
    """Each headline figure and its note, by label."""
    cards = page.locator(".figures > div").evaluate_all("all => all.map(c => [...c.children].map(e => e.innerText))")
    return {label: (value, note) for label, value, note in cards}


def spills_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def hidden_columns(page):
    """The text of the cells that a reader would have to scroll sideways for."""
    return page.locator("th, td").evaluate_all(
        """cells => cells.filter(cell => cell.checkVisibility() && cell.getBoundingClientRect().right > innerWidth)
            .map(cell => cell.innerText)"""
    )


def is_in_view(page, selector):
    """Whether it is on the screen, with nothing over it."""
    return page.locator(selector).first.evaluate(
        """element => {
          const box = element.getBoundingClientRect();
          return [box.top + 3, box.bottom - 3].every(y => element.contains(document.elementFromPoint(box.left + 9, y)));
        }"""
    )


def search(page, text):
    """Types into the search box, and returns the rows that it finds."""
    page.keyboard.press("Escape")
    page.fill("#search input", text)
    page.wait_for_selector("#found > *")
    return rows(page, "found")
