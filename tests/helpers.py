import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from sketchenv import ToolCall
from sketchenv.core import baselines
from sketchenv.envs import SUITES
from sketchenv.session import Session

ENV_IDS = [env_id for suite in SUITES.values() for env_id in suite]
NATIVE_IDS = [env_id for env_id in ENV_IDS if env_id not in SUITES["sketchpad"]]
EVERY_LEVEL = [(env_id, level) for env_id in ENV_IDS for level in gym.make(env_id).levels]
TESTS = Path(__file__).parent
TINY_STUDY = """
envs = "VisuoThink-Navigation-v0"
algos = "ppo"
steps = 128
set = { level = 1, size = 36, budget = 2 }
hyper = { num_envs = 4, n_steps = 16, batch_size = 32, resolution = 16 }
"""


def id_of(name):
    return next(env_id for env_id in ENV_IDS if env_id.split("-")[1] == name)


def same(first, second):
    return data_equivalence(first, second, exact=True)


def run_python(code, **variables):
    paths = filter(None, [str(TESTS), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def cli(*arguments, **options):
    command = [sys.executable, "-m", "sketchenv", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def actions_for(env, count, seed=0):
    """Uniform actions, from a generator whose stream NumPy keeps fixed."""
    state, space = np.random.RandomState(seed), env.action_space
    if isinstance(space, gym.spaces.Discrete):
        return list(state.randint(space.n, size=count))
    return list(state.random_sample((count, *space.shape)).astype(np.float32))


def play(env, actions):
    results = []
    for action in actions:
        results.append(env.step(action))
        if results[-1][2]:
            break
    return results


def digest(observations):
    pixels = (array.tobytes() for observation in observations for _, array in sorted(observation.items()))
    return hashlib.sha256(b"".join(pixels)).hexdigest()[:16]


def rollout(env_id, level=None, seed=None, task=None, split="train"):
    env = gym.make(env_id, level=level, split=split)
    first, _ = env.reset(seed=seed, options={"task": task})
    results = play(env, actions_for(env, 8))
    pixels = digest([first, *(result[0] for result in results)])
    return {"task": task_digest(env), "pixels": pixels, "score": results[-1][4]["score"]}


def task_digest(env):
    return digest(
        [{k: v if isinstance(v, np.ndarray) else np.array(json.dumps(v), "S") for k, v in env.problem.items()}]
    )


def task_digests(env, tasks):
    return [(env.reset(options={"task": task}), task_digest(env))[1] for task in tasks]


def stored_name(env_id, level):
    return env_id if level == gym.make(env_id).level else f"{env_id} level {level}"


def stored_facts(env_id, level):
    """What may never change for a level of an id: its test tasks, and a rollout."""
    env = gym.make(env_id, level=level, split="test")
    tasks = task_digests(env, range(env.num_tasks))
    return {
        "tasks": digest([{"all": np.array(tasks, "S")}]),
        "rollout": rollout(env_id, level, task=0, split="test"),
    }, tasks


def make_a_start(env):
    """One step into an episode, even where the expert's first move would end it."""
    snapshot = env.snapshot()
    env.step(env.expert(effort=0.05))
    if not env.running:
        env.restore(snapshot)
        env.step(ToolCall("nonsense"))


def play_expert(env, **options):
    while env.unwrapped.running:
        info = env.step(env.unwrapped.expert(**options))[4]
        assert not info["invalid"], info
    return info["score"]


def public_tasks(*parts):
    """A folder of other projects' task files, which this project does not ship."""
    folder = Path(os.environ.get("SKETCHENV_PUBLIC_TASKS", TESTS.parents[1] / "shared" / "tasks"), *parts)
    if not folder.is_dir():
        pytest.skip("set SKETCHENV_PUBLIC_TASKS to a folder of the public task files")
    return folder


def mean_score(env, agent):
    scores = []
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        player = {"expert": baselines.play_expert, **env.baselines.controls}[agent]
        scores.append(Session(env).play_out(player(env, task)).metrics["score"])
    return np.mean(scores)


def folder_bytes(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder): path.read_bytes() for path in files}
