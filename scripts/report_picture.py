"""Draws docs/images/report.png. It needs Playwright and Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    runs = {Path(folder, f"effort-{effort}"): effort for effort in (1, 0.02)}
    for run, effort in runs.items():
        evaluate("Easel-Programmatic-v0", "expert", run, agent_options={"effort": effort})
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1300, "height": 1400})
    page.goto(write_report(list(runs)).as_uri())
    page.screenshot(path=PICTURE)
