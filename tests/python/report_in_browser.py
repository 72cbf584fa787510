"""Load reports in headless Chromium. Each argument is FILE:FEWEST_CHARTS.

With SCREENSHOTS set to a folder, a picture of each is saved there.
"""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

SCREENS = {"light": {"width": 1200, "height": 900}, "dark": {"width": 390, "height": 800}}
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def check(browser, path, fewest_charts, scheme):
    page = browser.new_page(viewport=SCREENS[scheme], color_scheme=scheme, offline=True)
    problems, url = [], path.resolve().as_uri()
    page.on(
        "console", lambda said: said.type in ("error", "warning") and problems.append(said.text)
    )
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda sent: sent.url == url or problems.append(sent.url[:80]))
    page.goto(url)
    page.wait_for_selector("body.drawn", timeout=120_000)

    charts = page.locator(".chart").all()
    assert len(charts) >= fewest_charts, f"{path} has {len(charts)} charts"
    for chart in charts:
        drawn = chart.locator(".scatterlayer .js-line, .scatterlayer .point").count()
        assert drawn > 0, f"{chart.get_attribute('aria-label')} in {path} is empty"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it is too wide"
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{path.parent.name}-{scheme}.png", full_page=True)

    point = page.locator(".scatterlayer .point").first
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    page.wait_for_selector(".hovertext", timeout=30_000)
    assert not problems, problems
    page.close()


with sync_playwright() as playwright:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Chromium is not on the PATH"
    browser = playwright.chromium.launch(executable_path=program, args=QUIET)
    for argument in sys.argv[1:]:
        name, fewest = argument.rsplit(":", 1)
        for scheme in SCREENS:
            check(browser, Path(name), int(fewest), scheme)
