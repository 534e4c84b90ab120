from contextlib import ExitStack

import pytest

from tests.pages.browser import chromium, visiting


# Not for the session: while Playwright runs, nothing else in this thread can start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    with ExitStack() as pages:
        yield lambda url, **options: pages.enter_context(visiting(browser, url, **options))
