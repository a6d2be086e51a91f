"""Worked examples for few-shot prompts: the expert's play of training tasks, as earlier turns of a conversation."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, cast

import cachetools
import gymnasium as gym
import numpy as np

from sketchenv.chat.messages import Message, message
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.core.tasks import digest_of
from sketchenv.tools import ToolCall

if TYPE_CHECKING:
    from sketchenv.wrappers.chat import ChatWrapper

SHOWN_TURNS = 4  # of an example, spread evenly from its first to its last
SEARCHED = 6  # training tasks for each example, to find different answers
REAL_TASK = "That was the last example. Now your own task:"


def example_messages(
    env: SketchEnv, count: int, as_chat: Callable[[SketchEnv], "ChatWrapper"], as_plan: bool = False
) -> list[Message]:
    """The messages of `count` examples for the present task of `env`.

    `as_chat` puts an env to a model as the real one is. With `as_plan`, one reply holds all of the moves.
    """
    messages: list[Message] = []
    for number, example in enumerate(itertools.islice(_training_tasks(env, count), count), 1):
        moves, chat = _expert_moves(example), as_chat(example)
        chat.begin()
        opening = preceded_by(f"Example {number}, as an expert plays it:", chat.conversation()[-1])
        if as_plan:
            messages += [opening, message("assistant", [example.dialogue.write_plan(moves)])]
        else:
            messages += [opening, *_turns(chat, moves)]
    return messages


def preceded_by(text: str, item: Message) -> Message:
    """A copy of the message `item` that begins with `text`."""
    return {"role": item["role"], "content": [{"type": "text", "text": f"{text}\n"}, *item["content"]]}


def _turns(chat: "ChatWrapper", moves: list[ToolCall]) -> Iterator[Message]:
    """From the first reply on."""
    shown = np.linspace(0, len(moves) - 1, SHOWN_TURNS).round()
    for turn, move in enumerate(moves):
        if turn in shown:
            if turn - 1 in shown:
                yield chat.latest()
            elif turn > 0:
                yield preceded_by("(Some turns are left out.)", chat.latest())
            yield message("assistant", [chat.task_env.dialogue.write(move)])
        chat.play(move)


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
    start, moves = env.snapshot(), []
    while env.running:
        moves.append(env.expert())
        env.step(moves[-1])
    env.restore(start)
    return moves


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
