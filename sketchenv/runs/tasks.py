"""The envs, tasks and seeds that a run plays."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium import wrappers

from sketchenv.core import SketchEnv
from sketchenv.core.levels import LevelledEnv
from sketchenv.envs import SUITES
from sketchenv.runs.protocols import PROTOCOLS, protocol_of, refuse_changes
from sketchenv.runs.suites import env_options, envs_of, unused_options

# These change no action, observation or reward.
ONLOOKERS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RenderCollection,
)


class WrappedIdError(ValueError):
    """An id comes with a wrapper. Experts, tool calls, snapshots and replays all reach the env under it."""


def episode_seed(seed: int, env_id: str, task: int, repeat: int = 0) -> int:
    """The agent's seed for one episode of a run that has this `seed`."""
    text = f"{seed} {env_id} {task}" + (f" {repeat}" if repeat else "")
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def make_env(env_id: str, options: dict[str, Any]) -> SketchEnv:
    """An env on its test split, unless the options say otherwise. Raises ValueError."""
    try:
        made = gym.make(env_id, **{"split": "test", **options})
    except TypeError as error:
        raise ValueError(f"{env_id} does not take these options: {str(error).partition(' was raised')[0]}") from error
    env = made.unwrapped
    if not isinstance(env, SketchEnv):
        raise ValueError(f"{env_id} is not a SketchEnv")
    while isinstance(made, gym.Wrapper):
        if not _changes_nothing(made, env):
            env.close()
            raise WrappedIdError(
                f"{env_id} comes with the wrapper {type(made).__name__}, which sketchenv cannot apply to experts, tool "
                "calls and replays. To train a policy through it, register the id without it, and give it to "
                "`sketchenv train --wrapper`, or to a study's key wrappers. Or else register a subclass of the env "
                "that does the same, or use its options, such as reward and budget"
            )
        made = made.env
    return env


def _changes_nothing(wrapper: gym.Wrapper[Any, Any, Any, Any], env: SketchEnv) -> bool:
    if type(wrapper) is wrappers.TimeLimit:
        return wrapper._max_episode_steps >= longest_budget(env)
    return type(wrapper) in ONLOOKERS


class Chosen(NamedTuple):
    """What a run plays of one env."""

    suite_options: dict[str, Any]  # for `gym.make`, beside the user's
    tasks: list[int]
    levels: list[int]  # of each task. Empty for an env without levels
    unused_options: list[str]  # those of the user's that are for the run's other envs
    suite_chat: dict[str, Any]  # for `ChatWrapper`, if the target is a protocol


def choose_tasks(
    target: str,
    options: dict[str, Any],
    limit: int | None,
    listed: Sequence[int] = (),
    suites_of_all: Collection[str] = SUITES,
) -> dict[str, Chosen]:
    """The first `limit` tasks of each env that the target names, or else those `listed`."""
    if limit and listed:
        raise ValueError("give --limit or --task, but not both")
    refuse_changes(target, {"an env's option (--set)": options, "--task": listed})
    chosen, envs, rows = {}, envs_of(target, suites_of_all), PROTOCOLS.get(protocol_of(target), {})
    unused = unused_options(list(envs), options)
    for env_id, suite_options in envs.items():
        row = rows.get(env_id)
        if clashes := suite_options.keys() & options.keys():
            raise ValueError(f"{target} sets {min(clashes)} itself: leave that option out, or name another suite")
        with make_env(env_id, env_options(options, suite_options, unused[env_id])) as env:
            counts = [count for count in (row.tasks if row else env.num_tasks, limit) if count]
            for task in listed:
                env.reset(options={"task": task})  # a wrong number fails before a folder is made
        if not counts and not listed:
            raise ValueError("the training split is endless: say how many tasks with --limit")
        tasks = list(dict.fromkeys(listed) or range(min(counts)))
        chosen[env_id] = Chosen(suite_options, tasks, levels_of(env, tasks), unused[env_id], row.chat if row else {})
    return chosen


def levels_of(env: SketchEnv, tasks: list[int]) -> list[int]:
    """The level of each of the `tasks`, or an empty list for an env without levels."""
    return [env.level_of(task) for task in tasks] if isinstance(env, LevelledEnv) else []


def longest_budget(env: SketchEnv) -> int:
    """The most steps that any of an env's episodes may have."""
    return env.longest_budget if isinstance(env, LevelledEnv) else env.budget


def check_ready(env: SketchEnv, may_run_code: bool = True) -> None:
    """Raise now if the env's judge or sandbox would fail later, when turns have been paid for."""
    env.judge.check_ready()
    if may_run_code:
        env.code_runner.check_ready()
