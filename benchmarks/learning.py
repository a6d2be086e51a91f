"""Runs the studies behind docs/training.md and docs/rewards.md, and draws their pictures.

It takes about four core-hours, and the same command continues it: python benchmarks/learning.py [FOLDER]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from sketchenv import load_policy
from sketchenv.runs.tasks import make_env
from sketchenv.session import Session
from sketchenv.studies.figures import curve_charts
from sketchenv.studies.results import gather
from sketchenv.training import checkpoint

HERE = Path(__file__).parent
IMAGES = HERE.parent / "docs" / "images"
OUT = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/learning")


def draw_study(name):
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    series = gather([OUT / name], lambda runs, total: None)
    axes = figure.subplots()
    (chart,) = curve_charts(series)
    for line in chart.series:
        steps, means, lows, highs = np.array(line.points, float).T
        if np.isnan(steps[0]):
            axes.axhline(means[0], linestyle="--", color=line.colour, label=line.name)
        else:
            axes.plot(steps, means, marker=".", color=line.colour, label=line.name)
            axes.fill_between(steps, lows, highs, color=line.colour, alpha=0.15, linewidth=0)
    axes.set(title=series[0].task, xlabel=chart.x_axis.title, ylabel=chart.y_title)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(IMAGES / f"{name}.png")


def draw_imitators(tasks=3):
    """How each policy leaves the first test tasks."""
    columns = []
    for folder in sorted(checkpoint.folders_under(OUT / "imitation")):
        policy, canvases = load_policy(folder), []
        env = make_env(policy.env_id, {})
        for task in range(tasks):
            env.reset(options={"task": task})
            Session(env).play_out(policy.moves(env))
            small = Image.fromarray(env.observe()["canvas"]).resize((160, 160), Image.Resampling.BOX)
            canvases.append(np.pad(small, ((2, 2), (2, 2), (0, 0)), constant_values=200))
        columns.append(np.vstack(canvases))
    Image.fromarray(np.hstack(columns)).save(IMAGES / "imitation.png")


for file in sorted(HERE.glob("studies/*.toml")):
    subprocess.run([sys.executable, "-m", "sketchenv", "study", file, "--out", OUT / file.stem], check=True)
draw_study("rewards")
draw_study("curriculum")
draw_imitators()
