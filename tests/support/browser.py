"""A page in headless Chromium that notes whatever a self-contained file must never do."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.support.parts import require

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def browser_page(path=None, **options):
    """Yields a playwright page, showing the file `path` if one is given.

    `page.problems` lists console errors, script errors and dialogs. `page.fetched` lists every
    request but the opening of a file; none is let through. `options` are those of `new_page`.
    """
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            page = browser.new_page(**options)
            _watch(page)
            if path:
                page.goto(Path(path).resolve().as_uri())
            yield page
        finally:
            browser.close()


def _watch(page):
    page.problems, page.fetched = [], []

    def on_request(route, request):
        opens_page = request.is_navigation_request() and request.frame == page.main_frame
        if opens_page and request.url.startswith("file:"):
            return route.continue_()
        page.fetched.append(request.url)
        return route.abort()

    def on_dialog(dialog):
        page.problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    page.route("**/*", on_request)
    page.on("dialog", on_dialog)
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("console", lambda said: said.type == "error" and page.problems.append(said.text))


def scrolls_sideways(page):
    return page.evaluate(
        "document.documentElement.scrollWidth > document.documentElement.clientWidth"
    )
