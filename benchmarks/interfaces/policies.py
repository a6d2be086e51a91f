"""Trained policies: loading one, calling it, and the whole command `sketchenv eval`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from timing import Row, batch_stepping, started_batch, timed_row

from sketchenv import load_policy
from sketchenv.training.loop import train
from sketchenv.training.painter import WEIGHTS
from sketchenv.training.process import torch_threads

NATURAL = "Easel-Natural-v0"
CALLS = [(1, 128), (32, 64), (32, 128), (320, 128), (4, 404)]  # the observations, and their side


def rows():
    with tempfile.TemporaryDirectory() as temporary:
        runs = {algo: Path(temporary, algo) for algo in ("ppo", "imitate", "vine")}
        for algo, folder in runs.items():
            train(NATURAL, algo, folder, steps=1, options={"budget": 2})
        with torch_threads(1):
            for name, run in (runs | {"painter": "painter"}).items():
                yield loading_row(name, run)
                yield from (calling_row(name, load_policy(run), *call) for call in CALLS)
        baseline = eval_seconds("random", Path(temporary, "random"))
        for name, agent in {
            "ppo": f"policy:{runs['ppo']}",
            "vine": f"policy:{runs['vine']}",
            "painter": "painter",
        }.items():
            seconds = eval_seconds(agent, Path(temporary, f"{name}-test"))
            yield Row(f"sketchenv eval, {name}", "Natural, 40 tasks", seconds, "s", seconds / baseline, "random's")


def once(function):
    """The job of calling a `function` once."""
    return lambda: len([function()])


def loading_row(name, run):
    file = WEIGHTS if run == "painter" else run / "checkpoint.pt"
    size = f"{file.stat().st_size / 1e6:.1f} MB"
    return timed_row(
        f"load_policy, {name}", size, once(lambda: load_policy(run)), "torch.load", once(lambda: torch.load(file))
    )


def calling_row(name, policy, count, side):
    batch, _ = started_batch(NATURAL, count, 1, size=side)[0].reset(seed=0)
    given = batch if count > 1 else {key: value[0] for key, value in batch.items()}
    stepping = batch_stepping(NATURAL, count, 8, size=side)
    size = f"{count} of {side} px"
    return timed_row(
        f"policy(observations), {name}", size, lambda: policy(given).size // 13, "the env's step", stepping, 2
    )


def eval_seconds(agent, out):
    start = time.perf_counter()
    command = [sys.executable, "-m", "sketchenv", "eval", NATURAL, "--agent", agent, "--out", out]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start
