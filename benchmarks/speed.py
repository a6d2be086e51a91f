"""Every figure of the painting envs' speed, from one run: python benchmarks/speed.py

The peers need skia-python, ale-py and envpool.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import ale_py
import gymnasium as gym
import numpy as np
import skia
from timing import batch_stepping, compare, envpool_stepping, microseconds, steady_allocator, stepping

from sketchenv.canvas.padded import blank_padded
from sketchenv.canvas.raster import paint

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracles

ENV_ID = "Easel-Natural-v0"
FIRST_STEP = f"import gymnasium as g; e = g.make('sketchenv:{ENV_ID}'); e.reset(); e.step(e.action_space.sample())"
LARGE = np.random.default_rng(0).random((1024, 13), np.float32)


def small_strokes(size):
    """Up to 16 px long and 8 px wide, whatever the canvas."""
    strokes = LARGE.copy()
    strokes[:, :6] = np.tile(LARGE[::-1, :2], 3) + LARGE[:, :6] * 16 / size
    strokes[:, [6, 8]] *= 16 / size
    return strokes


def repeated(work, count):
    def job():
        for _ in range(count):
            work()
        return count

    return job


def each(work, items):
    def job():
        for item in items:
            work(*item)
        return len(items)

    return job


def drawing_jobs():
    """The same curves, skia's at their mean width and opacity."""
    surface, padded = skia.Surface(128, 128), blank_padded(128, 128)
    canvas, style = surface.getCanvas(), {"Style": skia.Paint.kStroke_Style, "StrokeCap": skia.Paint.kRound_Cap}
    curves = []
    for stroke in LARGE.tolist():
        width = sum(0.5 + 31.5 * stroke[index] for index in (6, 8))
        colour = skia.Color4f(*stroke[10:], (stroke[7] + stroke[9]) / 2)
        points = [128 * value for value in stroke[:6]]
        curves.append((points[:2], points[2:], skia.Paint(AntiAlias=True, StrokeWidth=width, Color4f=colour, **style)))

    def path_of(start, rest):
        return skia.Path().moveTo(*start).quadTo(*rest)

    return {
        "skia, from the curve's numbers": each(lambda *curve: canvas.drawPath(path_of(*curve[:2]), curve[2]), curves),
        "skia, from a ready path": each(canvas.drawPath, [(path_of(*curve[:2]), curve[2]) for curve in curves]),
        "ours, tapered": each(paint, [(padded, 128, stroke) for stroke in LARGE]),
    }


def megabytes_per_env():
    """Growth of the peak resident set, from one warm env to 64. That counts the shared photos too."""
    batch_stepping(ENV_ID, 1, steps=1)()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    batch_stepping(ENV_ID, 64, steps=768, num_threads=2)()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6 / 64


def seconds_to_first_step():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_STEP], check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    steady_allocator()
    gym.register_envs(ale_py)
    print(f"memory per env: {megabytes_per_env():.2f} MB")
    print(f"process start to first step: {min(seconds_to_first_step() for _ in range(3)):.2f} s")

    env = gym.make(ENV_ID, split="test")
    env.reset(seed=0)
    pictures = [env.step(stroke)[0] for stroke in LARGE[:64]][-1]
    edges = oracles.edges(pictures["reference"])  # found once, as the env has them
    small = small_strokes(128)
    jobs = {
        "scikit-image and SciPy, one score": repeated(
            lambda: oracles.similarity(pictures["canvas"], pictures["reference"], edges), 60
        ),
        "one env": stepping(ENV_ID),
        "a small stroke's preview, 1,024 at a time": lambda: len(env.preview(small)[0]),
        "64 envs on two threads": batch_stepping(ENV_ID, 64, steps=128, num_threads=2),
        "64 envs, the same with no resets": batch_stepping(ENV_ID, 64, steps=128, num_threads=2, budget=10**6),
        "ALE Pong, one env": stepping("ALE/Pong-v5", 300),
        "EnvPool Pong, 64 envs on two threads": envpool_stepping("Pong-v5", 64, 10),
        "a copy of the observation": repeated(lambda: [array.copy() for array in pictures.values()], 5000),
    }
    compare("A step at 128 px, uniform random actions, resets included", jobs, rounds=15)
    compare("Drawing a stroke at 128 px", drawing_jobs())

    print("\nOne env, by canvas size: uniform strokes, small strokes, a copy of the observation")
    for size in (64, 128, 512, 1280):
        count = 1024 if size < 512 else 128
        jobs = {
            name: stepping(gym.make(ENV_ID, size=size), actions=list(strokes[:count]))
            for name, strokes in (("large", LARGE), ("small", small_strokes(size)))
        }
        (sized := gym.make(ENV_ID, size=size)).reset()
        print(
            f"  {size:5} px",
            *(f"{cost:9.1f} us" for cost in microseconds({**jobs, "copy": repeated(sized.observe, count)}, 3).values()),
        )
    print("\nFor each env of a batch, on two threads")
    for count in (1, 4, 16, 64, 256, 1024):
        cost = microseconds({"": batch_stepping(ENV_ID, count, steps=128, num_threads=2)}, 1 if count > 64 else 5)[""]
        print(f"  {count:5} envs {cost:7.1f} us")
