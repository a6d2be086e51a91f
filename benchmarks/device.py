"""The CUDA tests and every GPU benchmark, as one table: python benchmarks/device.py [PART ...]

The parts are tests, steps, previews, ppo and vine. All take about ten minutes on an H100. Without a GPU, the benchmarks
run at a toy size, which only shows that they work.
"""

import functools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import torch
from rich.console import Console
from rich.table import Table
from timing import microseconds

from sketchenv.training import checkpoint
from sketchenv.training.loop import train
from sketchenv.training.scores import scores_of
from sketchenv.util.cores import available_cores

NATURAL = "Easel-Natural-v0"
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu:0"
COUNTS, OPTIONS = ((256, 4096, 32768), {}) if ON_GPU else ((2,), {"size": 32, "budget": 4})
PICTURE_BYTES = 128 * 128 * 3
PICTURES_MOVED = {"NextStep": 5, "SameStep": 7}  # whole ones that a step reads or writes, beside the stroke's strips
PREVIEWS = 2**20 if ON_GPU else 16  # in one call
PPO_SECONDS, VINE_MINUTES = (10, 2) if ON_GPU else (1, 0.02)
TITLES = "What", "Envs", "Tensor batch", "Native batch", "Ratio", "Of the memory bandwidth"


def per_second(job, rounds=3):
    def waited():
        units = job()
        if ON_GPU:
            torch.cuda.synchronize()
        return units

    return 1e6 / microseconds({"job": waited}, rounds)["job"]


@functools.cache
def bandwidth():
    """Bytes read and written in a second, by a plain copy."""
    source = torch.randint(256, (2**30 if ON_GPU else 2**20,), dtype=torch.uint8, device=DEVICE)
    return per_second(lambda: sum(2 * source.clone().numel() for _ in range(20)))


def started(env_id, count, **options):
    envs = gym.make_vec(env_id, count, **{"autoreset_mode": "SameStep", **OPTIONS, **options})
    envs.reset(seed=0)
    return envs


native_batch = functools.cache(started)  # a large one takes long to start


def row(what, count, ours, native, share=None):
    figures = f"{count:,}", f"{ours:,.0f}", f"{native:,.0f}", f"{ours / native:.1f}"
    return what, *figures, "" if share is None else f"{share:.0%}"


def steps():
    """The tensor batch plays whole episodes. The native one begins its next tasks evenly, so fewer steps will do."""

    def speed(envs, actions):
        return per_second(lambda: sum(len(envs.step(each)[1]) for each in actions))

    cases = [(NATURAL, count, mode) for count in COUNTS for mode in PICTURES_MOVED]
    for env_id, count, mode in [*cases, ("Easel-Spatial-v0", COUNTS[len(COUNTS) // 2], "SameStep")]:
        envs = started(env_id, count, device=DEVICE, autoreset_mode=mode)
        episodes = 8 if count == 256 else 2
        actions = torch.rand(episodes * envs.env.budget, count, 13, device=DEVICE)
        ours = speed(envs, actions.unbind())
        envs.close()
        native = speed(native_batch(env_id, count), actions[: 2**16 // count].cpu().numpy())
        share = ours * PICTURES_MOVED[mode] * PICTURE_BYTES / bandwidth()
        yield row(f"Steps a second, {env_id.split('-')[1]}, {mode}", count, ours, native, share)


def small_strokes(count, each):
    """Their points lie in a square of 16 px, and their radii are up to 3 px."""
    strokes = torch.rand(count, each, 13, device=DEVICE)
    strokes[..., :6] = (strokes[..., :6] + 7 * torch.rand(count, each, 2, device=DEVICE).repeat(1, 1, 3)) / 8
    strokes[..., 6:9:2] *= 2.5 / 31.5
    return strokes


def previews():
    def speed(envs, strokes, calls):
        return per_second(lambda: sum(np.prod(envs.preview(strokes)[0].shape) for _ in range(calls)))

    for count in COUNTS:
        envs, strokes = started(NATURAL, count, device=DEVICE), small_strokes(count, PREVIEWS // count)
        native = speed(native_batch(NATURAL, count), strokes.cpu().numpy(), 1)
        yield row("Previews of small strokes a second", count, speed(envs, strokes, 8), native)


def trained(algo, minutes, folder, **settings):
    """The run's steps, and its seconds by the wall clock: the start, the curve and the checkpoints are included."""
    start = time.monotonic()
    train(NATURAL, algo, folder, minutes=minutes, options=OPTIONS, device=DEVICE, threads=available_cores(), **settings)
    return checkpoint.load(Path(folder))["steps"], time.monotonic() - start


def with_native_batch():
    """Training then keeps only the network on the device."""
    return mock.patch("sketchenv.training.batches.has_tensor_batch", return_value=False)


def ppo():
    def speed(count, seconds=PPO_SECONDS):
        with tempfile.TemporaryDirectory() as folder:
            steps, spent = trained("ppo", seconds / 60, folder, hyper={"num_envs": count, "batch_size": count})
        return steps / spent

    speed(COUNTS[0], 0.1)  # loads the libraries
    for count in COUNTS:
        ours = speed(count)
        with with_native_batch():
            yield row("PPO, steps a second", count, ours, speed(count))


def vine():
    with tempfile.TemporaryDirectory() as folder:
        steps, seconds = trained("vine", VINE_MINUTES, folder)
        count, scores = checkpoint.load(Path(folder))["settings"]["hyper"]["num_envs"], scores_of(Path(folder))
    with tempfile.TemporaryDirectory() as folder, with_native_batch():
        native_steps, native_seconds = trained("vine", PPO_SECONDS / 60, folder)
    yield row("vine, steps a second", count, steps / seconds, native_steps / native_seconds)
    yield f"vine, test score after {seconds:.0f} s", f"{count:,}", f"{np.mean(scores.trained):.3f}"
    yield "The same, untrained", "", f"{np.mean(scores.untrained):.3f}"


def tests():
    folders = [f"tests/{name}" for name in ("canvas", "vector", "training", "finetuning")]
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "--numprocesses", "8", "--tb=short", *folders]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.stdout)
    yield "CUDA tests", "", done.stdout.splitlines()[-1]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tests, steps, previews, ppo, vine)}
    table = Table(*TITLES, title=f"{torch.cuda.get_device_name() if ON_GPU else 'No GPU'}, {available_cores()} cores")
    for name in sys.argv[1:] or parts:
        for cells in parts[name]():
            print(*cells, file=sys.stderr)  # as they come, in case a later part fails
            table.add_row(*cells)
    table.caption = f"A plain copy moves {bandwidth() / 1e12:.2f} TB a second. torch {torch.__version__}."
    Console(width=140).print(table)
