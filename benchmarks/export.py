"""The time and memory of `paint` and `replay`, and how closely Chromium draws an SVG: python benchmarks/export.py

It needs Linux, Chromium and the dev extra.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from sketchenv.agents.factory import make_agent
from sketchenv.envs import SUITES
from sketchenv.records.export import writer_for
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session

COMMANDS = (
    "paint phone.jpg --strokes 1000 --size 2048 --out a.png",
    "paint phone.jpg --strokes 1000 --size 2048 --agent painter --out a.png",
    "paint square.png --strokes 5000 --size 512 --effort 0.1 --out a.jsonl",
    "replay a.jsonl --out a.gif",
    "replay a.jsonl --size 2048 --out a.mp4",
    "replay a.jsonl --size 8192 --out a.png",
)


def run(command, folder):
    """Seconds, and the megabytes of the largest process."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, "-m", "sketchenv", *command.split()], cwd=folder, stdout=quiet, stderr=quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def svg_gap(page, env_id, task, agent, file):
    """The mean difference from our canvas, in levels of 255."""
    env = make_env(env_id, {})
    env.reset(options={"task": task})
    session = Session(env)
    writer_for(file)(session.play_out(make_agent(agent, {}, None).moves(session, task)))
    page.set_viewport_size({"width": env.shape[1], "height": env.shape[0]})
    page.goto(file.as_uri())
    shown = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    return abs(shown - env.observe()["canvas"]).mean()


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    ImageOps.fit(Image.fromarray(skimage.data.coffee()), (4032, 3024)).save(folder / "phone.jpg", quality=92)
    Image.fromarray(skimage.data.astronaut()).save(folder / "square.png")
    run("paint --strokes 2 --size 64 --search-size 32 --out a.png", folder)  # which compiles the kernels
    for command in COMMANDS:
        print("{:4.0f} s {:5.0f} MB  sketchenv {}".format(*run(command, folder), command), flush=True)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for agent in ("expert", "painter", "random"):
            gaps = [
                svg_gap(page, env_id, task, agent, folder / "a.svg") for env_id in SUITES["easel"] for task in range(5)
            ]
            print(
                f"SVGs of {agent}: {np.mean(gaps):.2f} levels off on average, and {max(gaps):.2f} in the worst painting"
            )
