"""Draws an animation of each env, and the README's: scripts/run python scripts/animations.py"""

import gymnasium as gym
import numpy as np
from pictures import IMAGES, expert_frames
from PIL import Image

from sketchenv.canvas.animations import gif_parts
from sketchenv.canvas.images import side_by_side
from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Drawing
from sketchenv.envs import SUITES
from sketchenv.util.files import replace_file

TASKS = {"Easel-Natural-v0": 21, "Easel-Abstract-v0": 3, "Easel-Programmatic-v0": 1}  # task 0 of the others
IN_THE_README = (
    "Easel-Natural-v0",
    "Easel-AppleOutline-v0",
    "Easel-Handwriting-v1",
    "Easel-Maze-v1",
    "VisuoThink-Tiling-v0",
)
MOST_FRAMES, LENGTH_MS = 32, 4000


def scaled(picture, height):
    size = picture.shape[1] * height // len(picture), height
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.LANCZOS))


def moments(observations, count):
    """Of a long episode, more come from the start, where a painting changes most."""
    shares = np.linspace(0, 1, count) ** (2 if len(observations) > 2 * count else 1)
    return [observations[index] for index in np.rint(shares * (len(observations) - 1)).astype(int)]


def play_frames(env_id, observations):
    keys = ("reference", "canvas") if env_id in SUITES["easel"] else ("canvas",)
    shown = moments(observations, min(len(observations), MOST_FRAMES))
    return [side_by_side([scaled(each[key], 192 if len(keys) == 2 else 256) for key in keys]) for each in shown]


def level_frames(env_id):
    """The first picture of a task of each level, over a caption."""
    pictures = {}
    for level in gym.make(env_id).levels:
        env = gym.make(env_id, split="test", level=level)
        env.reset(options={"task": 0})
        pictures[level] = scaled(env.sketch(), 320)
    width = max(picture.shape[1] for picture in pictures.values())
    for level, picture in pictures.items():
        frame = Image.new("RGB", (width, 352), "white")
        frame.paste(Image.fromarray(picture), ((width - picture.shape[1]) // 2, 0))
        caption = Drawing(32, width)
        write(caption, f"level {level}", 0.5, 0.5, 14 / width, (0, 0, 0))
        frame.paste(Image.fromarray(caption.pixels), (0, 320))
        yield np.asarray(frame)


def save(name, frames, frame_ms):
    replace_file(IMAGES / name, gif_parts(map(Image.fromarray, frames), frame_ms))


def finished_first(frames):
    """A viewer that does not animate shows the first frame, which would be an empty canvas."""
    return [frames[-1], *frames]


if __name__ == "__main__":
    (IMAGES / "envs").mkdir(exist_ok=True)
    picture_envs = [env_id for suite in SUITES.keys() - {"sketchpad"} for env_id in SUITES[suite]]
    played = {env_id: expert_frames(env_id, TASKS.get(env_id, 0)) for env_id in picture_envs}
    for env_id, observations in played.items():
        frames = play_frames(env_id, observations)
        save(f"envs/{env_id}.gif", finished_first(frames), min(LENGTH_MS // len(frames), 700))
    for env_id in SUITES["sketchpad"]:
        save(f"envs/{env_id}.gif", level_frames(env_id), 1500)
    columns = [[scaled(each["canvas"], 160) for each in moments(played[name], MOST_FRAMES)] for name in IN_THE_README]
    frames = [side_by_side(list(row)) for row in zip(*columns, strict=True)]
    save("readme.gif", finished_first(frames), LENGTH_MS // MOST_FRAMES)
