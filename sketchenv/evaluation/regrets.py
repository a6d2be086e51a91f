"""Regret: at each step, what the expert would have gained from the same state, minus what the step did gain."""

from collections.abc import Callable
from typing import NamedTuple

from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.records.episode import Episode
from sketchenv.tools import ToolCall


class Regret(NamedTuple):
    """The regret of one step. Gains are in the env's measure of progress, which runs from 0 to 1.

    Attributes:
        amount: The expert's gain minus the step's. It is negative if the step gained more.
        expert_gain: What the expert's move would have gained.
        expert_move: That move, as JSON.
    """

    amount: float
    expert_gain: float
    expert_move: str


def regret(episode: Episode, seed: int = 0, most_steps: int | None = None) -> dict[int, Regret]:
    """Compare each step of an episode with the expert's move from the same state. It calls no model and runs no code.

    Args:
        episode: The record.
        seed: For the expert's search.
        most_steps: Of a longer episode, only this many steps are taken, at even intervals.

    Returns:
        Each step's regret, by the step's number from 1. There is none where progress cannot be told, or the expert
        cannot play.
    """
    return regret_against(lambda env: env.review.expert_move(env, seed), episode, most_steps)


def regret_against(
    expert: Callable[[SketchEnv], ToolCall], episode: Episode, most_steps: int | None
) -> dict[int, Regret]:
    """As `regret`, with a function that gives the `expert`'s move in an env's present state."""
    steps = episode.own_steps
    regrets: dict[int, Regret] = {}
    count = min(len(steps), most_steps or len(steps))
    wanted = {1 + int((index + 0.5) * len(steps) / count) for index in range(count)}
    with episode.make_env() as env:
        env.judge, alternative = NO_JUDGE, None
        if env.review.progress(env) is None:
            return regrets
        for number, step in enumerate(steps, 1):
            is_harmless = env.review.regrets_only_the_end and not step.terminated
            if number in wanted and not is_harmless:
                alternative = alternative or _try_expert(env, expert)
                if alternative is None:
                    break
                move, reached = alternative
                before = _progress(env)
                step.replay(env)
                regrets[number] = Regret(reached - _progress(env), reached - before, move)
            else:
                step.replay(env)
            if not step.invalid:  # a refusal leaves the state, and so the expert's move, as they were
                alternative = None
    return regrets


def _try_expert(env: SketchEnv, expert: Callable[[SketchEnv], ToolCall]) -> tuple[str, float] | None:
    """The expert's move and the progress that it reaches. The env is left as it was."""
    try:
        move = expert(env)
    except ValueError:  # no solver covers this task
        return None
    start = env.snapshot()
    env.step(move)
    reached = _progress(env)
    env.restore(start)
    return str(move), reached


def _progress(env: SketchEnv) -> float:
    return env.review.progress(env) or 0.0
