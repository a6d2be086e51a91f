"""The CUDA tests and every GPU benchmark, as one table: python benchmarks/device.py [PART ...]

The parts are tests, steps, previews, ppo and vine. All take about ten minutes on an H100. Without a GPU, the benchmarks
run at a toy size, which only shows that they work.
"""

import functools
import os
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

from sketchenv.runs.tasks import make_env
from sketchenv.training import checkpoint
from sketchenv.training.loop import train
from sketchenv.training.policy import Policy
from sketchenv.util.threads import available_cores

os.environ["SKETCHENV_FUSED"] = "1"
NATURAL = "Easel-Natural-v0"
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu:0"
COUNTS, OPTIONS = ((256, 4096, 32768), {}) if ON_GPU else ((2,), {"size": 32, "budget": 4})
PICTURE_BYTES = 128 * 128 * 3
PICTURES_MOVED = {"NextStep": 5, "SameStep": 7}  # whole ones that a step reads or writes, beside the stroke's strips
PREVIEWS = 2**20 if ON_GPU else 16  # in one call
SECONDS, VINE_MINUTES = (15, 2) if ON_GPU else (1, 0.02)
TEST_FILES = (  # named, because others import every extra
    *("canvas/test_tensors", "vector/test_tensor", "vector/test_fused", "vector/test_torch", "vector/test_snapshots"),
    *("training/test_devices", "training/test_differentiable", "training/test_gains", "training/test_vine"),
    "finetuning/test_grpo",
)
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


def trained(algo, seconds, **hyper):
    """A run's checkpoint, and its seconds by the wall clock: the start, the curve and the saving are included."""
    settings = {"options": OPTIONS, "hyper": hyper, "device": DEVICE, "threads": available_cores()}
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        train(NATURAL, algo, folder, minutes=seconds / 60, **settings)
        return checkpoint.load(Path(folder)), time.monotonic() - start


def with_native_batch():
    """Training then keeps only the network on the device."""
    return mock.patch("sketchenv.training.batches.has_tensor_batch", return_value=False)


def ppo():
    """With the default sizes, and then with each batch's rollout in four parts."""

    def speed(count, batch_size, seconds):
        stored, spent = trained("ppo", seconds, num_envs=count, batch_size=batch_size)
        return stored["steps"] / spent

    speed(128, 128, 0.01)  # loads the libraries
    for count, batch_size in [(128, 128), *((count, 2 * count) for count in COUNTS)]:
        ours = speed(count, batch_size, SECONDS)
        with with_native_batch():
            native = speed(count, batch_size, SECONDS / 2)
        yield row(f"PPO, steps a second, batch_size={batch_size}", count, ours, native)


def test_score(stored, is_trained):
    """As `sketchenv report` plays the test tasks, but all at once and with the network on the device."""
    player = Policy(stored, is_trained).player.to(DEVICE)
    envs = [make_env(NATURAL, OPTIONS) for _ in range(make_env(NATURAL, OPTIONS).num_tasks)]
    for task, env in enumerate(envs):
        env.reset(options={"task": task})
    while envs[0].running:
        for env, stroke in zip(envs, player.play(envs), strict=True):
            env.step(stroke)
    return np.mean([env.metrics["score"] for env in envs])


def vine():
    stored, seconds = trained("vine", 60 * VINE_MINUTES)
    with with_native_batch():
        native, native_seconds = trained("vine", SECONDS)
    count = stored["settings"]["hyper"]["num_envs"]
    yield row("vine, steps a second", count, stored["steps"] / seconds, native["steps"] / native_seconds)
    yield f"vine, test score after {seconds:.0f} s", f"{count:,}", f"{test_score(stored, True):.3f}"
    yield "The same, untrained", "", f"{test_score(stored, False):.3f}"


def tests():
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "--numprocesses", "auto", "--tb=short"]
    command += [f"tests/{name}.py" for name in TEST_FILES]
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
