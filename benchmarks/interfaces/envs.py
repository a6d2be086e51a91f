"""Every env's step and reset, alone and in a batch, and the resets of a user's own data."""

import functools
import itertools
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from jobs import NATURAL, beside_first, repeated
from PIL import Image, ImageDraw
from timing import Row, batch_stepping, microseconds, started_batch, stepping, timed_row

from sketchenv.canvas.images import encode_png
from sketchenv.envs import SUITES
from sketchenv.envs.easel.references import training_photo

PICTURE_IDS = [*SUITES["easel"], *SUITES["easel-semantic"], *SUITES["visuothink"]]
OUTLINE = "Easel-CircleOutline-v0"
PHOTO_SIZES = ((200, 150), (640, 480), (4000, 3000))


def short(env_id):
    return env_id.split("-")[1]


def steps_and_resets():
    """A painting step of the same size is what it costs to draw on a picture and score it."""
    for env_id in PICTURE_IDS:
        levels = gym.make(env_id).levels
        for level in (levels[0], levels[-1]):
            env = gym.make(env_id, level=level, budget=10_000 if "Handwriting" in env_id else None)  # so never judged
            size = f"level {level}, {env.shape[0]} px"
            painting = stepping(gym.make(NATURAL, size=env.shape, budget=10_000), 32)
            jobs = {"painting": painting, "step": stepping(env, 128), "reset": repeated(env.reset, 4)}
            base, step, reset = microseconds(jobs, 2).values()
            episode = base * gym.make(env_id, level=level).budget
            yield Row(f"{short(env_id)}: step, with resets", size, step, "us", step / base, "painting at that size")
            yield Row(f"{short(env_id)}: reset", size, reset, "us", reset / episode, "painting for its whole budget")


def questions():
    """A reset makes a question and draws it, and a step reads the answer. The first round loads the libraries."""
    for env_id in SUITES["sketchpad"]:
        levels = gym.make(env_id).levels
        for level in (levels[0], levels[-1]):
            env = gym.make(env_id, level=level)
            encoding = repeated(functools.partial(encode_png, env.reset(seed=0)[0]["canvas"]), 1)
            jobs = {"encoding its picture as PNG": encoding, f"{short(env_id)}: reset and answer": stepping(env, 2)}
            yield from beside_first(jobs, f"level {level}", 2)


def batches():
    for env_id in [NATURAL, "Easel-Abstract-v0", *PICTURE_IDS[4:]]:
        is_grid = env_id in SUITES["visuothink"]
        options = {"size": 64 if is_grid else 128}
        steps = gym.make(env_id).budget * (4 if is_grid else 1)
        for count in (8, 128, 1280) if is_grid else (4,) if "Handwriting" in env_id else (4, 32):
            jobs = {"a step in SyncVectorEnv": batch_stepping(env_id, min(count, 8), steps, sync=True, **options)}
            for copy in (True, False):
                job = batch_stepping(env_id, count, steps, num_threads=2, copy=copy, **options)
                jobs[f"{short(env_id)}: a batch, copy={copy}"] = job
            yield from beside_first(jobs, f"{count} envs, {options['size']} px", 2)


def resets_at_once():
    for env_id in (NATURAL, "Easel-AppleOutline-v0", "Easel-Maze-v1"):
        envs, actions = started_batch(env_id, 64, 6 * 64, size=128, budget=64, num_threads=2)
        moments = [time.perf_counter() for action in actions if envs.step(action)]
        micros = 1e6 / 64 * np.diff(moments)[127:]  # by now the heap has grown and the photos are decoded
        last = np.median(micros[63::64])
        feature = f"{short(env_id)}: the step that resets all"
        yield Row(feature, "64 envs, 128 px", last, "us", last / np.median(micros), "the median step")


def write_tasks(folder, size, count):
    """Each has a photograph and a mask of this (width, height)."""
    for index in range(count):
        (task := folder / str(index)).mkdir(parents=True)
        Image.fromarray(training_photo(index % 50)).resize(size).save(task / "image.jpg", quality=90)
        mask = Image.new("L", size)
        ImageDraw.Draw(mask).ellipse((size[0] // 4, size[1] // 3, size[0] // 2 + index % 50, 3 * size[1] // 4), 255)
        mask.save(task / "mask.png")
        (task / "instruction.txt").write_text("Outline the thing.")


def first_resets(env, files):
    """A job that resets to the first task, which is read again because its `files` have been touched."""

    def reset():
        for file in files:
            file.touch()
        env.reset(options={"task": 0})

    return repeated(reset, 1)


def decoding(files, side):
    return repeated(lambda: [Image.open(file).resize((side, side), Image.Resampling.LANCZOS) for file in files], 1)


def own_data():
    generated = repeated(gym.make(OUTLINE).reset, 20)
    for size, count in [*itertools.product(PHOTO_SIZES, [2]), (PHOTO_SIZES[0], 400)]:
        with tempfile.TemporaryDirectory() as folder:
            write_tasks(Path(folder), size, count)
            name, env = f"{count} of {size[0]} by {size[1]}", gym.make(OUTLINE, tasks=folder)
            for task in range(count):
                env.reset(options={"task": task})
            yield timed_row("own outlines: reset", name, repeated(env.reset, 100), "a generated one", generated, 3)
            photo, mask = Path(folder, "0/image.jpg"), Path(folder, "0/mask.png")
            beside, job = "decoding and scaling its files", first_resets(env, [mask])
            yield timed_row("own outlines: a task's first reset", name, job, beside, decoding([photo, mask], 256), 3)

            photos = sorted(Path(folder).glob("*/image.jpg"))
            job = first_resets(gym.make(NATURAL, references=photo), [photo])
            yield timed_row("own photos: a task's first reset", name, job, beside, decoding([photo], 128), 3)
            if count > 2:  # enough to hold some out
                job = repeated(gym.make(NATURAL, references=photos, holdout=0.2).reset, 1000)
                bundled = repeated(gym.make(NATURAL).reset, 500)
                yield timed_row("own photos: reset to a random crop", name, job, "that of a bundled one", bundled, 3)


def rows():
    for section in (steps_and_resets, questions, batches, resets_at_once, own_data):
        yield from section()
