"""Worked examples for few-shot prompts: training tasks, and the expert's play of them."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import cachetools
import gymnasium as gym

from sketchenv.core import SketchEnv
from sketchenv.core.baselines import expert_moves
from sketchenv.core.judge import NO_JUDGE
from sketchenv.core.tasks import digest_of
from sketchenv.tools import ToolCall

SEARCHED = 6  # training tasks for each example, to find different answers


def worked_examples(env: SketchEnv, count: int) -> Iterator[tuple[SketchEnv, list[ToolCall]]]:
    """Yield `count` examples for the present task of `env`: an env that is reset to each, and the expert's moves."""
    for example in itertools.islice(_training_tasks(env, count), count):
        yield example, _expert_moves(example)


def _training_tasks(env: SketchEnv, count: int) -> Iterator[SketchEnv]:
    """An env with the same rules and level, reset to one training task after another, but never to `env`'s own."""
    if env.spec is None:
        raise ValueError("few_shot needs an env from gym.make, to deal its examples")
    options = {name: value for name, value in env.spec.kwargs.items() if name != "render_mode"}
    options["split"] = "train"
    example = cast(SketchEnv, gym.make(env.spec.id, **options).unwrapped)
    if example.num_tasks:  # the user's own tasks have no training split, and a generator must stand in
        example = cast(SketchEnv, gym.make(env.spec.id, **env.settings).unwrapped)
    example.judge = NO_JUDGE
    level = {} if env.episode_level is None else {"level": env.episode_level}
    example.reset(options={"task": 0, **level})
    for task in _varied_tasks(example, count + 1):  # with one to spare
        example.reset(options={"task": task})
        if digest_of(example.problem) != digest_of(env.problem):
            yield example


def _situation(env: SketchEnv) -> tuple[type, str]:
    return type(env), digest_of(env.problem, env.settings)


@cachetools.cached(cachetools.LRUCache(50_000, getsizeof=len), key=_situation, condition=threading.Condition())
def _expert_moves(env: SketchEnv) -> list[ToolCall]:
    """Kept, because every episode of a run has the same examples, and a painting takes the expert a second."""
    return expert_moves(env)


@cachetools.cached(
    cachetools.LRUCache(1024), lambda env, count: (_situation(env), count), condition=threading.Condition()
)
def _varied_tasks(env: SketchEnv, count: int) -> list[int]:
    """Early tasks of an env that stands at its first, taking each answer in turn. Every task of a run gets the same
    examples, so ones that all said "yes" would bias all of its answers.
    """
    by_answer = defaultdict(list)
    for task in range(SEARCHED * count)[: env.num_tasks]:
        env.reset(options={"task": task})
        by_answer[str(_expert_moves(env))].append(task)
        if len(by_answer) == count:
            break
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_answer.values()))
    return [task for task in in_turn if task is not None][:count]
