"""Opens a report's replay in the Chromium on PATH, with none of its own traffic."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

_QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@contextmanager
def blank_page(width: int, height: int) -> Iterator[Page]:
    if not (program := shutil.which("chromium")):
        sys.exit("this needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[*_QUIET.split(), "--no-first-run"]
        )
        yield browser.new_page(viewport={"width": width, "height": height})


def open_replay(page: Page, report: Path) -> None:
    page.goto(report.resolve().as_uri())
    page.wait_for_selector("#replay[aria-busy=false]")
