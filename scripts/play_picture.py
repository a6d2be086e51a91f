"""Draws docs/images/play.png. It needs Playwright and Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from play_page import playing  # noqa: E402

ENV, STROKES = "Easel-Spatial-v0", 5

(twin := gym.make(ENV, split="test").unwrapped).reset(options={"task": 0})
with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    with playing(browser, folder, ENV, viewport={"width": 1200, "height": 560}) as person:
        for _ in range(STROKES):
            twin.step(call := twin.expert())
            person.fill(**{name: str(value) for name, value in call.arguments.items()})
            person.press("Play")
        person.fill(radius="260, 120", opacity="1000, 1000", color="225, 135, 55")
        person.drag((0.33, 0.62), (0.38, 0.72), (0.5, 0.78))
        person.page.locator("aside").evaluate("panel => panel.scrollTo(0, 0)")
        person.page.screenshot(path=ROOT / "docs" / "images" / "play.png")
