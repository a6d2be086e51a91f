"""The painting step beside scikit-image, and how its cost grows with the canvas and with the batch."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
from jobs import NATURAL, beside_first, copying, repeated
from timing import Row, batch_stepping, microseconds, stepping, timed_row

sys.path.append(str(Path(__file__).parents[2] / "tests"))
import oracles

STROKES = np.random.default_rng(0).random((1024, 13), np.float32)
IMPORTS = "import gymnasium, numba"
FIRST_STEP = f"{IMPORTS}; e = gymnasium.make('sketchenv:{NATURAL}'); e.reset(); e.step(e.action_space.sample())"


def small_strokes(size):
    """Up to 16 px long and 8 px wide, whatever the canvas."""
    strokes = STROKES.copy()
    strokes[:, :6] = np.tile(STROKES[::-1, :2], 3) + STROKES[:, :6] * 16 / size
    strokes[:, [6, 8]] *= 16 / size
    return strokes


def against_scikit_image():
    """Each ratio is to a target, which is so many times the speed of one score in scikit-image and SciPy."""
    env = gym.make(NATURAL, split="test")
    env.reset(seed=0)
    pictures = [env.step(stroke)[0] for stroke in STROKES[:64]][-1]
    edges, small = oracles.edges(pictures["reference"]), small_strokes(128)  # the env, too, finds the edges once
    jobs = {
        "peer": repeated(lambda: oracles.similarity(pictures["canvas"], pictures["reference"], edges), 40),
        ("one env", 65): stepping(NATURAL),
        ("64 envs on two threads", 130): batch_stepping(NATURAL, 64, 128, num_threads=2),
        ("the same with copy=False", 160): batch_stepping(NATURAL, 64, 128, num_threads=2, copy=False),
        ("a small stroke's preview, of 1,024", 600): lambda: len(env.preview(small)[0]),
    }
    costs = microseconds(jobs, rounds=11)
    peer = costs.pop("peer")
    for (feature, target), cost in costs.items():
        beside = f"its target of {target} times scikit-image's speed ({peer:,.0f} us): it is {peer / cost:.0f} times"
        yield Row(feature, "128 px", cost, "us", cost * target / peer, beside)


def by_canvas():
    usual = stepping(NATURAL, actions=list(STROKES))
    for size in (64, 128, 400, 1280):
        count, env = 1024 if size < 400 else 64, gym.make(NATURAL, size=size)
        large, small = (stepping(env, actions=list(each[:count])) for each in (STROKES, small_strokes(size)))
        row = timed_row("a step with a uniform stroke", f"{size} px", large, "one at 128 px, by the pixel", usual, 3)
        yield row._replace(ratio=row.ratio * (128 / size) ** 2)
        yield timed_row("a step with a small stroke", f"{size} px", small, "a copy of the observation", copying(env), 3)


def by_batch():
    for count in (1, 4, 16, 64, 640):
        jobs = {
            f"a batch on two threads, copy={copy}": batch_stepping(NATURAL, count, 32, num_threads=2, copy=copy)
            for copy in (True, False)
        }
        yield from beside_first({"one env's step": stepping(NATURAL, 1024), **jobs}, f"{count} envs")


def memory():
    """Without the photos that all envs share, which are decoded by now."""
    tracemalloc.start()
    job = batch_stepping(NATURAL, 64, 256, num_threads=2)
    job()
    each = tracemalloc.get_traced_memory()[1] / 64
    tracemalloc.stop()
    yield Row("an env's peak memory", "64 envs, 128 px", each / 1e3, "kB", each / (2 * 128 * 128 * 3), "its pictures")


def starting():
    def running(code):
        return repeated(lambda: subprocess.run([sys.executable, "-c", code], check=True), 1)

    job, imports = running(FIRST_STEP), running(IMPORTS)
    yield timed_row("a process's start and first step", "128 px", job, "importing Gymnasium and Numba", imports, 2)


def rows():
    for section in (against_scikit_image, by_canvas, by_batch, memory, starting):
        yield from section()
