"""Draws the pictures in docs/images: scripts/run python scripts/pictures.py"""

from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

import sketchenv
from sketchenv.wrappers.views import view_of

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def save_grid(name, rows, side=128):
    def tile(image):
        scaled = Image.fromarray(image).resize((side * image.shape[1] // image.shape[0], side), Image.Resampling.BOX)
        return np.pad(scaled, ((2, 2), (2, 2), (0, 0)), constant_values=255)

    Image.fromarray(np.vstack([np.hstack([tile(image) for image in row]) for row in rows])).save(IMAGES / name)


def expert_frames(env_id, task):
    env = gym.make(env_id, split="test")
    frames = [env.reset(options={"task": task})[0]]
    while env.running:
        frames.append(env.step(env.expert())[0])
    return frames


def first_pictures(env_id, count):
    env = gym.make(env_id, split="test")
    return [env.reset(options={"task": task})[0][env.image_keys[0]] for task in range(count)]


def ladder(env_id):
    """A task of the lowest, the default and the top level."""
    env = gym.make(env_id)
    envs = [gym.make(env_id, level=level, split="test") for level in (env.levels[0], env.level, env.levels[-1])]
    return [each.reset(options={"task": 5})[0][env.image_keys[0]] for each in envs]


def task_sheet(name, env_ids, step):
    """Each env's first tasks, as they start and as the expert leaves them after `step`."""
    episodes = [[expert_frames(env_id, task) for task in range(3)] for env_id in env_ids]
    save_grid(name, [[frames[at]["canvas"] for frames in row for at in (0, step)] for row in episodes])


def view_after(env_id, level, steps, box=None):
    """The view of a box, or else about the pen's tip, after some of the expert's steps."""
    env = gym.make(env_id, level=level, split="test")
    env.reset(options={"task": 1})
    for _ in range(steps):
        env.step(env.expert())
    return view_of(env, box or [round(1000 * share) + side for side in (-100, 100) for share in env.pen_tip()])[-1]


def view_sheet():
    views = [
        view_after("Easel-Maze-v1", 6, 120),
        view_after("VisuoThink-Navigation-v0", 50, 3, [450, 650, 650, 850]),
        view_after("Easel-Spatial-v0", 3, 40, [250, 250, 750, 750]),
    ]
    save_grid("views.png", [views], 384)


def pencil_sheet():
    def solved(env_id, level):
        env = gym.make(env_id, level=level, split="test")
        env.reset(options={"task": 0})
        while env.running:
            env.step(env.expert())
        return env.observe()["canvas"]

    ids = sketchenv.envs.SUITES["pencil"]
    save_grid("pencil.png", [[solved(env_id, level) for level in (1, 3, 4, 5)] for env_id in ids], 320)


if __name__ == "__main__":
    save_grid("references.png", [first_pictures(env_id, 8) for env_id in sketchenv.envs.SUITES["easel"]], 96)
    task_sheet("semantic.png", sketchenv.envs.SUITES["easel-semantic"], -1)
    sketches = [first_pictures(env_id, 1)[0] for env_id in sketchenv.envs.SUITES["sketchpad"]]
    save_grid("sketchpad.png", [sketches[:4], sketches[4:]], 256)
    names = ("Easel-Natural-v0", "Easel-AppleOutline-v0", "Easel-Handwriting-v1", "Easel-Maze-v1")
    ladders = [ladder(env_id) for env_id in (*names, *sketchenv.envs.SUITES["visuothink"])]
    save_grid("levels.png", list(zip(*ladders, strict=True)), 192)
    task_sheet("grids.png", sketchenv.envs.SUITES["visuothink"], 2)
    view_sheet()
    pencil_sheet()
