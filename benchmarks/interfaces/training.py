"""Training: each algorithm's steps, its curve's share of a short run, a run's start, and a study's overhead."""

import tempfile
import time
from pathlib import Path
from unittest import mock

from timing import Row, batch_stepping, microseconds

from sketchenv.runs.tasks import make_env
from sketchenv.studies.grid import Cell
from sketchenv.studies.running import run_cells
from sketchenv.training.algorithms import learner_for
from sketchenv.training.batches import make_batch
from sketchenv.training.curves import CurveTasks
from sketchenv.training.loop import train
from sketchenv.training.process import torch_threads
from sketchenv.training.settings import TrainingRequest

NATURAL, CIRCLE, WALK = "Easel-Natural-v0", "Easel-CircleOutline-v0", "VisuoThink-Navigation-v0"
SIDES = (48, 128, 404)  # the last has ten times the usual pixels
SHORT_RUNS = [  # the algorithm, the env, the steps and the wrappers
    ("ppo", NATURAL, 16384, ()),
    ("ppo", WALK, 8192, ()),
    ("ppo", NATURAL, 32768, ("StrokeWindow",)),
    ("ppo", NATURAL, 8192, ("MultiStroke(count=4)",)),
    ("sac", NATURAL, 6144, ()),
    ("imitate", NATURAL, 2048, ()),
    ("imitate", CIRCLE, 2048, ()),
    ("vine", NATURAL, 1024, ()),
    ("vine", CIRCLE, 2048, ()),
    ("analytic", NATURAL, 1024, ()),
]


def rows():
    with torch_threads(1), tempfile.TemporaryDirectory() as folder:
        for algo in ("ppo", "sac", "imitate", "vine", "analytic"):
            yield from (learning_row(algo, side) for side in SIDES)
        train(WALK, "ppo", Path(folder, "warm"), steps=1)
        for number, run in enumerate(SHORT_RUNS):
            yield from run_rows(Path(folder, str(number)), *run)
        yield study_row(Path(folder, "study"))


def env_step(env_id, **options):
    return microseconds({"step": batch_stepping(env_id, 16, 32, **options)}, rounds=3)["step"]


def learning_row(algo, side):
    """A step of training alone, on a painting of this `side`."""
    env = make_env(NATURAL, {"size": side})
    kind = learner_for(algo, env)
    from_the_start = {"sac": {"learning_starts": 0}, "imitate": {"num_envs": 32}}.get(algo, {})
    hyper = kind.Hyper.read(kind.Hyper.defaults(env) | from_the_start)
    learner = kind(make_batch(NATURAL, hyper.num_envs, {"size": side}), hyper, 0, "cpu")
    cost = microseconds({"round": lambda: learner.learn(hyper.learning_rate).steps}, rounds=3)["round"]
    return Row(f"{algo}, a step", f"{side} px", cost, "us", cost / env_step(NATURAL, size=side), "the env's step")


def run_rows(folder, algo, env_id, steps, wrappers):
    """A whole call of `train`: its steps, its curve, and what it does before the first point."""
    points, score = [], CurveTasks.score

    def timed_score(*arguments):
        start, result = time.perf_counter(), score(*arguments)
        points.append((start, time.perf_counter() - start))
        return result

    start = time.perf_counter()
    with mock.patch.object(CurveTasks, "score", timed_score):
        train(env_id, algo, folder, steps=steps, wrappers=wrappers)
    whole, name = time.perf_counter() - start, " through ".join([algo, *wrappers])
    size, each = f"{env_id.split('-')[1]}, {steps:,} steps", 1e6 * whole / steps
    curve, start_up = sum(seconds for _, seconds in points), points[0][0] - start
    yield Row(f"{name}, train", size, each, "us", each / env_step(env_id), "the env's step")
    yield Row(f"{name}, curve", size, 100 * curve / whole, "%", 10 * curve / whole, "a tenth of the run")
    yield Row(f"{name}, start", size, 1e3 * start_up, "ms", 10 * start_up / whole, "a tenth of the run")


def study_row(folder):
    """A run of one round is all overhead. Its test plays the trained and the untrained network, and the shortcut."""
    request, start = TrainingRequest(NATURAL, "vine", {"budget": 16}, {}), time.perf_counter()
    with mock.patch("sketchenv.studies.running.scores"):
        run_cells([Cell("run", request, 16, None)], folder, workers=1)
    trained = time.perf_counter()
    run_cells([Cell("run", request, 16, None)], folder, workers=1)
    whole = time.perf_counter() - start
    return Row("a study's tiny vine run", "16 strokes a task", whole, "s", whole / (trained - start), "its training")
