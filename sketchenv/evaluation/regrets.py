"""Regret: at each step, what the expert would have gained from the same state, less what the step did gain."""

from typing import NamedTuple

from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.records.episode import Episode


class Regret(NamedTuple):
    """Of one step. Gains are in the env's measure of progress, which runs from 0 to 1."""

    amount: float  # negative if the step gained more than the expert's would have
    expert_gain: float
    expert_move: str


def regret(episode: Episode, seed: int = 0, most_steps: int | None = None) -> dict[int, Regret]:
    """By the number of each step that the agent took, from 1. It calls no model and runs no code.

    `seed` is for the expert's search. Of more than `most_steps`, that many are taken at even intervals. There is no
    regret where progress cannot be told, or the expert cannot play.
    """
    turns, regrets = episode.turns, dict[int, Regret]()
    count = min(len(turns), most_steps or len(turns))
    wanted = {1 + int((index + 0.5) * len(turns) / count) for index in range(count)}
    with (env := episode.make_env()):
        env.judge, alternative = NO_JUDGE, None
        for number, step in enumerate(turns if env.review.progress(env) is not None else (), 1):
            is_harmless = env.review.regrets_only_the_end and not step.terminated
            if number in wanted and not is_harmless:
                if not (alternative := alternative or _try_expert(env, seed)):
                    break
                before, (move, reached) = _progress(env), alternative
                step.replay(env)
                regrets[number] = Regret(reached - _progress(env), reached - before, move)
            else:
                step.replay(env)
            if not step.invalid:  # a refusal leaves the state, and so the expert's move, as they were
                alternative = None
    return regrets


def _try_expert(env: SketchEnv, seed: int) -> tuple[str, float] | None:
    """The expert's move and the progress that it reaches. The env is left as it was."""
    try:
        move = env.review.expert_move(env, seed)
    except ValueError:  # no solver covers this task
        return None
    start = env.snapshot()
    env.step(move)
    reached = _progress(env)
    env.restore(start)
    return str(move), reached


def _progress(env: SketchEnv) -> float:
    return env.review.progress(env) or 0.0
