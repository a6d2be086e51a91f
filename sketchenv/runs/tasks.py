"""The envs, tasks and seeds that a run plays."""

import hashlib
from typing import Any, cast

import gymnasium as gym

from sketchenv.core import SketchEnv
from sketchenv.envs import SUITES


def episode_seed(seed: int, env_id: str, task: int) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {env_id} {task}".encode()).digest()[:4])


def make_env(env_id: str, options: dict[str, Any]) -> SketchEnv:
    """An env on its test split, unless the options say otherwise."""
    try:
        env = gym.make(env_id, **{"split": "test", **options}).unwrapped
    except TypeError as error:
        raise ValueError(f"{env_id} does not take these options: {str(error).partition(' was raised')[0]}") from error
    if not isinstance(env, SketchEnv):
        raise ValueError(f"{env_id} is not a SketchEnv")
    return env


def choose_tasks(target: str, options: dict[str, Any], limit: int | None) -> dict[str, list[int]]:
    """The first `limit` tasks of each env of a suite, or of one env."""
    if target not in SUITES and target not in gym.registry and ":" not in target:
        raise ValueError(f"{target} is neither a suite ({', '.join(SUITES)}) nor an id that `sketchenv list` shows")
    tasks = {}
    for env_id in SUITES.get(target, [target]):
        with make_env(env_id, options) as env:
            counts = [count for count in (cast(SketchEnv, env).num_tasks, limit) if count]
        if not counts:
            raise ValueError("the training split is endless: say how many tasks with --limit")
        tasks[env_id] = list(range(min(counts)))
    return tasks


def check_ready(env: SketchEnv, may_run_code: bool = True) -> None:
    """Raise now if the env's judge or sandbox would fail later, when turns have been paid for."""
    env.judge.check_ready()
    if may_run_code:
        env.code_runner.check_ready()
