"""Tells one reward from another by what it does in the states of a few fixed episodes."""

import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np
import scipy  # which loads `stats` at its first use: playing a policy has none
import torch
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.core.baselines import play_at_random
from sketchenv.core.judge import NO_JUDGE, Judge, Verdict
from sketchenv.core.options import EnvOptions
from sketchenv.core.rewards import REWARD_OPTIONS, RewardRule
from sketchenv.runs.tasks import make_env
from sketchenv.tools import ToolCall
from sketchenv.training.wrapping.names import Named, wrapped
from sketchenv.training.wrapping.rehearsal import copy_to_try

TASKS = 3  # each is played by the expert, who reaches the goal, and at random, which is refused and runs out of steps
MOST_MOVES = 128  # of an episode. A longer one then skips to its last step
STATES = 10  # valued in each episode, from its first to its last
CALLS, CALLS_IF_UNSTEADY = 3, 16  # in each state
ROUNDING = 1e-4  # as a share of the greatest value: another processor may differ by this much
STANDARD_ERRORS = 6  # by which chance moves about one state's mean in a million
CHANCE = 1e-4  # of a reversal that is none
_probes_with_memory = itertools.count()  # so far in this process


class Probe(TypedDict):
    """What a reward did. A state's row is its value, its potential, and what the env's own score paid to reach it."""

    moves: list[list[Any]]  # of each episode, with None to stop. They are kept because an expert may change
    means: list[list[float]]
    variances: list[list[float]]  # of those means
    has_drifted: bool  # whether the reward remembers its calls, and this process may have made some before


class _FixedJudge(Judge):
    """Stands in for a judge, which may be slow or paid."""

    def __init__(self, score: float) -> None:
        self._score = score

    @override
    def verdict(self, canvas: np.ndarray, problem: dict[str, Any], unjudged: Verdict) -> Verdict:
        return unjudged._replace(score=self._score)


def probe_reward(env_id: str, options: dict[str, Any], like: Probe | None = None) -> Probe | None:
    """Try an env's reward, in the states of the probe `like` if there is one. None stands for a built-in score."""
    with _env_to_probe(env_id, options) as env:
        is_built_in = type(env).__module__.startswith("sketchenv.")
        if is_built_in and env.spec and not env.spec.kwargs.keys() & REWARD_OPTIONS:
            return None
        rule, env.reward_rule = env.reward_rule, RewardRule(env.term_names, EnvOptions())
        moves = like["moves"] if like else [_choose_moves(env, episode) for episode in range(2 * TASKS)]
        return _probe(moves, functools.partial(_values, env, rule, moves))


def probe_wrappers(
    env_id: str, options: dict[str, Any], wrappers: Sequence[Named], like: Probe | None = None
) -> Probe | None:
    """Try what `wrappers` pay where the env pays its score, as `probe_reward` does. None stands for no user's own.

    A state's row is all that they have paid to reach it.
    """
    if not any(":" in wrapper["name"] for wrapper in wrappers):
        return None
    with _env_to_probe(env_id, options) as made:
        env = copy_to_try(made)
        actions = wrapped(env, wrappers).action_space
        actions.seed(0)
        if like:
            moves = like["moves"]
        elif actions == env.action_space:
            moves = [_choose_moves(env, episode) for episode in range(2 * TASKS)]
        else:
            count = min(env.budget, MOST_MOVES)
            moves = [[np.asarray(actions.sample()).tolist() for _ in range(count)] for _ in range(TASKS)]
        return _probe(moves, functools.partial(_returns, env, wrappers, moves))


def _probe(moves: list[list[Any]], measure: Callable[[int], np.ndarray]) -> Probe:
    """`measure` takes a number of calls, and gives (states, calls, columns)."""
    values = measure(CALLS)
    if np.nan_to_num(np.ptp(values, axis=1)).any():
        values = measure(CALLS_IF_UNSTEADY)
    changes = np.nan_to_num(np.diff(values, axis=1))
    goes_both_ways = (changes > 0).any(axis=1) & (changes < 0).any(axis=1)
    has_memory = bool(changes.any() and not goes_both_ways.any())  # as opposed to noise
    return Probe(
        moves=moves,
        means=values.mean(axis=1).tolist(),
        variances=(values.var(axis=1, ddof=1) / values.shape[1]).tolist(),
        has_drifted=has_memory and next(_probes_with_memory) > 0,
    )


def is_same_reward(first: Probe | None, second: Probe | None) -> bool:
    """Whether two probes differ by no more than rounding, noise or the reward's own memory can explain."""
    if first is None or second is None:
        return first is second
    before, now = np.array(first["means"]), np.array(second["means"])
    if first["moves"] != second["moves"] or not np.array_equal(np.isnan(before), np.isnan(now)):
        return False
    before, now = np.nan_to_num(before), np.nan_to_num(now)
    if any(map(_is_reversed, before.T, now.T)):  # which shows through noise that hides each state's change
        return False
    if first["has_drifted"] or second["has_drifted"]:  # training may have moved its values any distance
        return True
    noise = np.sqrt(np.nan_to_num(np.add(first["variances"], second["variances"])))
    return bool((abs(now - before) <= STANDARD_ERRORS * noise + ROUNDING * abs(before).max(axis=0)).all())


def _is_reversed(before: np.ndarray, now: np.ndarray) -> bool:
    have_spread = all(np.ptp(values) > ROUNDING * abs(values).max() for values in (before, now))
    return have_spread and scipy.stats.pearsonr(before, now, alternative="less").pvalue < CHANCE


def _begin(outside: Any, episode: int) -> None:
    env = outside.unwrapped
    _seed_all(episode)
    outside.reset(seed=episode, options={"task": episode // 2 % (env.num_tasks or TASKS)})
    if env.judge is not NO_JUDGE:
        env.judge = _FixedJudge(episode / (2 * TASKS - 1))


def _skip_if_long(env: SketchEnv) -> None:
    if env.steps == MOST_MOVES - 1:
        env.standing = env.standing._replace(steps=env.budget - 1)


def _play(env: SketchEnv, move: Any) -> float:
    _skip_if_long(env)
    return env.step(ToolCall(stop=True) if move is None else np.asarray(move))[1]


def _choose_moves(env: SketchEnv, episode: int) -> list[Any]:
    _begin(env, episode)
    moves, at_random = [], play_at_random(env, episode)
    while env.running:
        choices = [next(at_random)]
        if episode % 2:
            with contextlib.suppress(Exception):  # learning from rewards needs no expert, so a user's may be a stub
                choices = env.expert_actions(effort=0.1)
        moves.append(np.asarray(choices[0]).tolist() if choices else None)
        _play(env, moves[-1])
    return moves


def _values(env: SketchEnv, rule: RewardRule, episodes: list[list[Any]], calls: int) -> np.ndarray:
    """(states, calls, 3)."""
    rows: list[Any] = []
    for episode, moves in enumerate(episodes):
        _begin(env, episode)
        valued, paid = np.linspace(0, len(moves), STATES).round(), 0.0
        for step in range(len(moves) + 1):
            if step in valued:
                rows.append([[*_value(env, rule, len(rows)), paid] for _ in range(calls)])
            if not env.running or step == len(moves):
                break
            paid = _play(env, moves[step])
    return np.array(rows)


def _returns(env: SketchEnv, wrappers: Sequence[Named], episodes: list[list[Any]], calls: int) -> np.ndarray:
    """(states, calls, 3): the return, a sum over what was shown, and the score. Each call has fresh wrappers."""
    totals = np.zeros((len(episodes), STATES, calls, 3))
    for (episode, moves), call in itertools.product(enumerate(episodes), range(calls)):
        outside, steps = wrapped(env, wrappers), np.zeros((len(moves), 3))
        _begin(outside, episode)
        for step, move in enumerate(moves):
            if move is None or not env.running:  # a wrapper is never given the call that stops
                break
            _skip_if_long(env)
            seen, paid, terminated, truncated, _ = outside.step(np.asarray(move, outside.action_space.dtype)[()])
            steps[step] = paid, _weighed(seen), env.metrics["score"]
            if terminated or truncated:
                break
        totals[episode, :, call] = steps.cumsum(0)[np.linspace(0, len(moves) - 1, STATES).round().astype(int)]
    return totals.reshape(-1, calls, 3)


def _weighed(observation: Any) -> float:
    """One number that moves with an observation's values and with their order."""
    if isinstance(observation, dict):
        return sum(place * _weighed(each) for place, each in enumerate(observation.values(), 1))
    some = np.ravel(observation)[:: 1 + np.size(observation) // 1000]
    return float(some @ np.linspace(1, 2, len(some)))


def _value(env: SketchEnv, rule: RewardRule, seed: int) -> tuple[float, float]:
    _seed_all(seed)
    try:
        valuation = rule.valuation_of(env)
    except (ArithmeticError, ValueError):  # such as log(1 - score), in a state that training may never reach
        return np.nan, np.nan
    return valuation.value, valuation.potential


def _seed_all(seed: int) -> None:
    """A reward that draws from the global generators then gives the same value at each call."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def _env_to_probe(env_id: str, options: dict[str, Any]) -> Iterator[SketchEnv]:
    """The global generators are put back afterwards."""
    with make_env(env_id, {"split": "train", **options, "render_mode": None}) as env, torch.random.fork_rng([]):
        of_python, of_numpy = random.getstate(), np.random.get_state()
        try:
            yield env
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)
