"""What actions would earn, found by the kernels and the reward rule of a step. One env counts as a batch of one."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sketchenv.core.actions import count_previews, read_actions
from sketchenv.core.reward_functions import RewardFunction, values_of_many
from sketchenv.core.rewards import Valuation
from sketchenv.core.standing import Standing
from sketchenv.vector.kernels import Work
from sketchenv.vector.states import arrays_in, each_array, rows_of, set_rows
from sketchenv.vector.threads import run_together

Preview = tuple[np.ndarray, dict[str, np.ndarray]]
PIXELS_AT_ONCE = 2**22  # of the canvases that a reward function gets in one call
PIXELS_COPIED = 2**19  # for each thread, so that the copies of a state stay in its cache


class Present(NamedTuple):
    """The episodes that actions are tried in. `states` is a stack, and the rest have a value for each env."""

    states: Any
    rows: np.ndarray
    standing: Standing


class Trials(NamedTuple):
    """K actions for each env, and room for what they would bring. An env that is not running is left as it is."""

    actions: np.ndarray
    terms: np.ndarray  # (N, K, the state's terms)
    outcomes: np.ndarray  # (N, K), as indices into the env's own


class Trier:
    """Tries actions by playing them on copies of a state. A family that can do without the copies has its own."""

    def try_actions(self, env: Any, present: Present, trials: Trials, threads: int) -> None:
        """Fill in the terms and the outcomes of the `trials`."""
        copies, no_images = _room_for_copies(env, trials.actions.shape[1], threads), _room_for_pictures(env, 0)
        for index in present.standing.running.nonzero()[0].tolist():
            state, actions = rows_of(present.states, present.rows[index]), trials.actions[index]
            trials.terms[index], trials.outcomes[index] = _play(env, state, actions, copies, no_images, threads)

    def pictures_after(self, env: Any, state: Any, actions: np.ndarray) -> Any:
        """For each of the env's `image_keys`, the (K, H, W, 3) pictures that K `actions` would leave in one `state`."""
        images = _room_for_pictures(env, len(actions))
        _play(env, state, actions, _room_for_copies(env, len(actions), threads=1), images, threads=1)
        return images


def _room_for_copies(env: Any, actions: int, threads: int) -> Any:
    count = min(actions, threads * math.ceil(PIXELS_COPIED / math.prod(env.shape)))
    return each_array(lambda array: np.empty((count, *array.shape), array.dtype), env.state)


def _room_for_pictures(env: Any, count: int) -> np.ndarray:
    return np.empty((len(env.image_keys), count, *env.shape, 3), np.uint8)


def _slices(count: int, at_once: int) -> list[slice]:
    return [slice(first, first + at_once) for first in range(0, count, at_once)]


def _play(
    env: Any, state: Any, actions: np.ndarray, copies: Any, images: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Play each of the `actions` on one of the `copies`, made equal to the `state`. Returns the terms and outcomes."""
    indices, at_once = np.arange(len(actions)), len(copies.terms)
    terms, outcomes = np.empty((len(actions), len(state.terms))), np.zeros(len(actions), np.int64)
    rows = indices % at_once
    set_rows(copies, slice(None), state)
    changed, originals = (arrays_in(each, env.constant_fields) for each in (copies, state))
    for some in _slices(len(actions), at_once):
        queue = indices[some]
        if some.start:
            set_rows(changed, slice(len(queue)), originals)
        work = Work(queue, np.zeros(1, np.int64), rows, actions, images, outcomes)
        worth_waking = len(queue) * math.prod(env.shape) // env.pixels_per_thread
        run_together(functools.partial(env.play_batch, copies, work), min(threads, len(queue), worth_waking))
        terms[some] = copies.terms[: len(queue)]
    return terms, outcomes


def read_trials(env: Any, actions: ArrayLike, batch: tuple[int, ...], used: np.ndarray | None = None) -> np.ndarray:
    """Check the actions to try as a step checks its own."""
    values = np.asarray(actions)
    return read_actions(env.action_space, values, (*batch, count_previews(env.action_space, values.shape, batch)), used)


def preview(env: Any, present: Present, before: Valuation, actions: np.ndarray, threads: int = 1) -> Preview:
    """The rewards and the terms of K `actions` for each env, each (N, K), in states whose valuation is `before`."""
    shape = actions.shape[:2]
    trials = Trials(
        actions, np.repeat(present.states.terms[present.rows, None], shape[1], 1), np.zeros(shape, np.int64)
    )
    if shape[1]:
        env.trier.try_actions(env, present, trials, threads)

    now = each_array(lambda field: field[:, None], present.standing)
    is_refused, finishes = np.array([(each.invalid, each.finished) for each in env.outcomes]).T[:, trials.outcomes]
    then = now.after_step(is_refused, finishes)
    counts = (np.broadcast_to(count, shape).astype(np.float64) for count in (then.steps, then.refusals))
    terms = env.name_terms([*trials.terms.transpose(2, 0, 1).copy(), *counts], then)

    def evaluate(function: RewardFunction, wanted: np.ndarray) -> np.ndarray:
        values = np.zeros(shape)
        for index in np.flatnonzero(wanted.any(1)).tolist():
            state, chosen = rows_of(present.states, present.rows[index]), wanted[index].nonzero()[0]
            for part in _slices(len(chosen), math.ceil(PIXELS_AT_ONCE / math.prod(env.shape))):
                some = index, chosen[part]
                observations = dict(
                    zip(env.image_keys, env.trier.pictures_after(env, state, actions[some]), strict=True)
                )
                progress = then.steps[index] / then.budget[index]
                observations["progress"] = np.full((len(chosen[part]), 1), progress, np.float32)
                values[some] = values_of_many(function, observations, {name: terms[name][some] for name in terms})
        return values

    after = env.reward_rule.valuation(terms, evaluate, then.running, now.running & ~then.running)
    before = Valuation(np.reshape(before.value, (-1, 1)), np.reshape(before.potential, (-1, 1)))
    return np.where(now.running, env.reward_rule.pay(before, after), 0.0), terms
