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


def regret(episode: Episode, seed: int = 0) -> list[Regret]:
    """For each step that the agent took. It calls no model and runs no code. `seed` is for the expert's search.

    The list is empty where progress cannot be told, or the expert cannot play.
    """
    regrets: list[Regret] = []
    with (env := episode.make_env()):
        env.judge, alternative = NO_JUDGE, None
        if env.review.progress(env) is None:
            return []
        for step in episode.turns:
            if env.review.regrets_only_the_end and not step.terminated:
                step.replay(env)
                regrets.append(Regret(0, 0, ""))
                continue
            before = _progress(env)
            if not (alternative := alternative or _try_expert(env, seed)):
                return []
            move, reached = alternative
            step.replay(env)
            regrets.append(Regret(reached - _progress(env), reached - before, move))
            if not step.invalid:  # a refusal leaves the state, and so the expert's move, as they were
                alternative = None
    return regrets


def _try_expert(env: SketchEnv, seed: int) -> tuple[str, float] | None:
    """The expert's move and the progress that it reaches. The env is left as it was."""
    try:
        move = env.expert(seed)
    except ValueError:  # no solver covers this task
        return None
    start = env.snapshot()
    env.step(move)
    reached = _progress(env)
    env.restore(start)
    return str(move), reached


def _progress(env: SketchEnv) -> float:
    return env.review.progress(env) or 0.0
