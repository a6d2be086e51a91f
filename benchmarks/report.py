"""The report's size, and the time that Chromium takes to open it: python benchmarks/report.py [FOLDER]

The runs are made in FOLDER, and kept for the next time. It needs Playwright and Chromium.
"""

import io
import itertools
import shutil
import sys
import time
from pathlib import Path
from random import Random

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

from sketchenv import Reply
from sketchenv.canvas.images import png_base64
from sketchenv.core.baselines import play_at_random
from sketchenv.core.code_runner import CodeRunner
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report

WORDS = (Path(__file__).parents[1] / "README.md").read_text().split()


class Plotter(CodeRunner):
    """In place of the sandbox, which would take hours over so many cells."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def run(self, code, earlier, problem):
        figure, file = Figure(), io.BytesIO()
        figure.subplots().plot(*self.rng.random((2, 12)), "o-")
        figure.savefig(file)
        return {"text": "", "pictures": [png_base64(Image.open(file).convert("RGB"), True)], "completed": True}


class Talker:
    """Leaves as much behind as a model does: 100 words with every move, and a plot of its own for every question."""

    def reset(self, env, seed):
        self.env, self.rng, self.moves = env, Random(seed), play_at_random(env, seed)
        env.code_runner = Plotter(seed)

    def act(self, observation):
        can_sketch = self.env.steps == 0 and self.env.tools[0].name == "python"
        move = "```python\nplot()\n```" if can_sketch else self.env.dialogue.write(self.env.to_call(next(self.moves)))
        return Reply(text=move, reasoning=" ".join(self.rng.choices(WORDS, k=100)))


def seconds_to_open(page, report):
    """Until its tables, gallery and first episode show, and until the whole file has been read."""
    page.goto("about:blank")
    start = time.perf_counter()
    page.goto(report.as_uri(), wait_until="commit")
    page.wait_for_function("() => document.querySelector('#viewer')?.hidden === false")
    shown = time.perf_counter() - start
    page.wait_for_load_state()
    return shown, time.perf_counter() - start


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "runs/report-benchmark").resolve()
    scripted = [(agent, 0) for agent in ("expert", "random")]
    cases = {
        "two runs of easel": ("easel", scripted),
        "ten runs of all": ("all", [*scripted, *itertools.product(["__main__:Talker"], range(8))]),
    }
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for name, (target, players) in cases.items():
            runs = [folder / target / f"{agent.rpartition(':')[2]}-{seed}" for agent, seed in players]
            for run, (agent, seed) in zip(runs, players, strict=True):
                if not (run / "summary.json").exists():
                    evaluate(target, agent, run, seed=seed)
            start = time.perf_counter()
            report = write_report(runs)
            written = time.perf_counter() - start
            shown, read = np.median([seconds_to_open(page, report) for _ in range(5)], axis=0)
            size = report.stat().st_size / 1e6
            print(
                f"{name}: {size:.1f} MB, written in {written:.0f} s, shown in {shown:.1f}, read in {read:.1f}",
                flush=True,
            )
