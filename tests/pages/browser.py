"""Real Chromium, which can reach only this machine."""

import shutil
from contextlib import contextmanager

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
    """A page. It is an error if it loads anything but itself, or if the browser complains of it."""
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        context.set_default_timeout(120_000)
        page, loaded, complaints = context.new_page(), set(), []
        page.on("request", lambda request: loaded.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url)
        yield page
        assert loaded == {url}
        assert complaints == []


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
