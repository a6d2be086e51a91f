"""The commands. Start-up has rows of its own, so the others run in this process, beside the work that they wrap."""

import contextlib
import functools
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
from timing import Row

from sketchenv import Episode
from sketchenv.canvas.images import decode_png, encode_png
from sketchenv.cli import COMMANDS, app
from sketchenv.core.baselines import play_expert

PAINTING, NAVIGATION = "Easel-Natural-v0", "VisuoThink-Navigation-v0"


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(command):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert not app(command.split(), standalone_mode=False), command


def row(feature, size, command, beside, its_seconds):
    cost = seconds(lambda: run(command))
    return Row(feature, size, 1000 * cost, "ms", cost / its_seconds, beside)


def bare_play(env_id, tasks, player, **options):
    """The seconds of a plain loop over an env's first `tasks`."""

    def play():
        env = gym.make(env_id, **options).unwrapped
        for task in range(tasks):
            env.reset(options={"task": task})
            for move in env.baselines.controls.get(player, play_expert)(env, 0):
                env.step(move)

    return seconds(play)


def start_up_rows():
    def python(*arguments):
        launch = functools.partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)
        return seconds(launch)

    libraries = min(python("-c", "import gymnasium, numba, pydantic, PIL.Image, typer") for _ in range(3))
    short = f"eval {PAINTING} --agent random --limit 1 --set budget=1 --out one"
    for command in ("list", *(f"{name} --help" for name in COMMANDS), "paint --strokes 1 --out one.png", short):
        cost, name = python("-m", "sketchenv", *command.split()), command.split()[0]
        size = "--help" if "--help" in command else "the least job"
        yield Row(f"Start-up of {name}", size, 1000 * cost, "ms", cost / libraries, "importing its libraries")


def run_rows(env_id, tasks):
    """A run of a random agent, and the commands that read one."""
    size, out = f"{env_id.split('-')[1]}, {tasks} tasks", f"{env_id}-{tasks}"
    command = f"eval {env_id} --agent random --set split=train --limit {tasks} --out {out}"
    loop = bare_play(env_id, tasks, "random")
    yield row("eval of random", size, command, "a plain loop", loop)
    loading = seconds(lambda: [Episode.load(file) for file in Path(out).glob("episodes/*/*.jsonl")])
    yield row("eval of a finished run", size, command, "loading its episodes", loading)
    yield row("regrade", size, f"regrade {out} --out {out}-again", "a plain loop", loop)
    yield row("audit of a run", size, f"audit {out}", "a plain loop", loop)


def expert_rows():
    loop = bare_play(PAINTING, 2, "expert", split="test")
    command = f"eval {PAINTING} --agent expert --limit 2 --concurrency 1 --out expert"
    yield row("eval of expert", "Natural, 2 tasks", command, "a plain loop", loop)
    yield row("audit of a reward", "Natural, 2 tasks", f"audit {PAINTING} --limit 2", "the expert's play", loop)


def dataset_row(size, env_id, count, flags, **options):
    out = Path(f"dataset-{env_id}-{count}")
    cost = seconds(lambda: run(f"dataset --count {count} --workers 1 --out {out} {flags}"))
    pictures = [decode_png(file.read_bytes()) for file in out.rglob("*.png")]
    least = bare_play(env_id, count, "expert", **options) + seconds(lambda: [*map(encode_png, pictures)])
    return Row("dataset, on one worker", size, 1000 * cost, "ms", cost / least, "the expert's play and the PNGs")


def painting_rows(side, strokes):
    size, options = f"{side} px, {strokes:,} strokes", {"size": side, "budget": strokes}
    command = f"paint --size {side} --strokes {strokes} --out a.jsonl"
    yield row("paint", size, command, "the expert's play", bare_play(PAINTING, 1, "expert", split="test", **options))
    episode = Episode.load("a.jsonl")
    steps = min(seconds(lambda: list(episode.replay())) for _ in range(3))
    for kind in ("png", "svg", "gif"):
        yield row(f"replay to .{kind}", size, f"replay a.jsonl --out a.{kind}", "Episode.replay", steps)


def report_rows():
    """Most of a first report is regret: the expert's search at 12 steps of each painting."""
    for agent in ("random", "shortcut"):
        run(f"eval easel --agent {agent} --limit 3 --out report/{agent}")
    searches = 2 * 12 * bare_play(PAINTING, 3, "expert", split="test", budget=4)
    size = "2 runs of 12 paintings"
    yield row("report", size, "report report", "as many searches on one core", searches)
    loop = sum(bare_play(PAINTING, 12, "random") for _ in range(8))
    yield row("report, with its cache", size, "report report", "plain loops of its 96 episodes", loop)


def rows():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for env_id in (PAINTING, NAVIGATION):  # loads the kernels and the modules
            run(f"eval {env_id} --agent expert --limit 1 --set budget=2 --out warm/{env_id}")
        run("report warm")
        run("paint --strokes 2 --out warm/a.gif --out warm/a.svg")
        yield from start_up_rows()
        for env_id, tasks in ((PAINTING, 10), (PAINTING, 100), (NAVIGATION, 30), (NAVIGATION, 300)):
            yield from run_rows(env_id, tasks)
        yield from expert_rows()
        yield dataset_row("EASEL-Data, 2 references", PAINTING, 2, "", budget=250)
        for count in (20, 200):
            yield dataset_row(f"Navigation, {count} tasks", NAVIGATION, count, f"--env {NAVIGATION}")
        for side, strokes in ((64, 32), (128, 128), (128, 1280)):
            yield from painting_rows(side, strokes)
        yield from report_rows()
