"""Opens report.html in a real browser."""

import shutil
from itertools import count

import pytest
from playwright.sync_api import sync_playwright

from tests.support.pages import DESKTOP


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on PATH: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page as a file. The test fails if that page throws, complains or asks for anything else."""
    contexts, trouble, numbers = [], [], count()

    def open_page(html, screen=DESKTOP, address="", **options):
        contexts.append(browser.new_context(offline=True, permissions=["clipboard-read"], **screen, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        (path := tmp_path / f"page-{next(numbers)}.html").write_bytes(html.encode())
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not trouble
