"""Draws docs/images/report.png and episode.png. It needs Playwright and Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from sketchenv.core.ids import current_id
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report

IMAGES = Path(__file__).parents[1] / "docs" / "images"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    for agent in ("expert", "shortcut", "random"):
        evaluate("all", agent, Path(folder, agent), limit=10)
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    page.set_viewport_size({"width": 1200, "height": 760})
    report = write_report([folder]).as_uri()
    page.goto(report)
    page.screenshot(path=IMAGES / "report.png")

    page.goto(f"{report}#tab={current_id('Easel-SimpleMaze-v1')}&only=shortcut&against=/expert")
    expect(page.locator(".side")).to_have_count(2)
    for _ in range(4):
        page.get_by_role("button", name="Next refusal").click()
    page.locator("#viewer").screenshot(path=IMAGES / "episode.png")
