"""The envs beside other libraries: python benchmarks/peers.py

It needs skia-python, ale-py, envpool and minigrid. `benchmarks/interfaces` has every figure that needs none of them.
"""

import itertools

import ale_py
import gymnasium as gym
import numpy as np
import skia
from jobs import NATURAL
from minigrid.wrappers import RGBImgObsWrapper
from timing import batch_stepping, compare, envpool_stepping, steady_allocator, stepping

from sketchenv.canvas.padded import blank_padded
from sketchenv.canvas.raster import paint
from sketchenv.envs import SUITES

MINIGRID = "MiniGrid-Empty-8x8-v0"
STROKES = np.random.default_rng(0).random((1024, 13), np.float32)


def each(work, items):
    def job():
        for item in items:
            work(*item)
        return len(items)

    return job


def drawing():
    """The same curves, skia's at their mean width and opacity."""
    surface, padded = skia.Surface(128, 128), blank_padded(128, 128)
    canvas, style = surface.getCanvas(), {"Style": skia.Paint.kStroke_Style, "StrokeCap": skia.Paint.kRound_Cap}
    curves = []
    for stroke in STROKES.tolist():
        width = sum(0.5 + 31.5 * stroke[index] for index in (6, 8))
        colour = skia.Color4f(*stroke[10:], (stroke[7] + stroke[9]) / 2)
        points = [128 * value for value in stroke[:6]]
        curves.append((points[:2], points[2:], skia.Paint(AntiAlias=True, StrokeWidth=width, Color4f=colour, **style)))

    def path_of(start, rest):
        return skia.Path().moveTo(*start).quadTo(*rest)

    jobs = {
        "skia, from the curve's numbers": each(lambda *curve: canvas.drawPath(path_of(*curve[:2]), curve[2]), curves),
        "skia, from a ready path": each(canvas.drawPath, [(path_of(*curve[:2]), curve[2]) for curve in curves]),
        "ours, tapered": each(paint, [(padded, 128, stroke) for stroke in STROKES]),
    }
    compare("Drawing a stroke at 128 px", jobs)


def painting():
    jobs = {
        "ALE Pong, one env": stepping("ALE/Pong-v5", 300),
        "EnvPool Pong, 64 envs on two threads": envpool_stepping("Pong-v5", 64, 10),
        "painting, one env": stepping(NATURAL),
        "painting, 64 envs on two threads": batch_stepping(NATURAL, 64, steps=128, num_threads=2),
    }
    compare("A step, with uniform random actions and resets", jobs)


def grids():
    """EnvPool resets in the next step, which then counts as a step. So does the default mode here."""
    for size in (64, 256):
        minigrid = stepping(RGBImgObsWrapper(gym.make(MINIGRID), tile_size=size // 8), 500)
        ours = {env_id: stepping(gym.make(env_id, size=size)) for env_id in SUITES["visuothink"]}
        compare(f"One env, {size} px pictures", {"MiniGrid with RGBImgObsWrapper": minigrid, **ours})
    jobs = {"EnvPool's MiniGrid, which draws no picture": envpool_stepping(MINIGRID, 128, 110)}
    for env_id, mode in itertools.product(SUITES["visuothink"], ("NextStep", "SameStep")):
        jobs[f"{env_id}, {mode}"] = batch_stepping(env_id, 128, 110, size=64, num_threads=2, autoreset_mode=mode)
    compare("128 envs, 64 px pictures", jobs, 21)


if __name__ == "__main__":
    steady_allocator()
    gym.register_envs(ale_py)
    drawing()
    painting()
    grids()
