"""Plays actions in a batch, and counts and pays the steps: `SketchEnv.step`, in arrays."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.core.judge import NO_JUDGE
from sketchenv.core.reward_functions import Batched, RewardFunction, values_of_many
from sketchenv.core.rewards import Valuation
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.episodes import Episodes
from sketchenv.vector.kernels import Work
from sketchenv.vector.states import rows_of, set_rows
from sketchenv.vector.threads import rest_torch_threads, run_together


class StepResult(NamedTuple):
    """What a step did to each env of a batch."""

    images: np.ndarray  # (image key, env, H, W, 3): unfilled for envs that have not played, and empty beside views
    rewards: np.ndarray
    terms: dict[str, np.ndarray]
    invalid: np.ndarray
    feedback: list[str]  # empty unless it was asked for


class BatchRewards:
    """Keeps each env's valuation from one step to the next, so that a user's function sees each state once."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes, self._rule = episodes, episodes.env.reward_rule
        self._latest = Valuation(np.zeros(episodes.count), np.zeros(episodes.count))

    def prepare(self, playing: np.ndarray) -> Valuation:
        """Before a step: value the states that no step has led to, such as an episode's first. Returns every env's."""
        unvalued = playing & ~self._episodes.is_valued
        if np.count_nonzero(unvalued):
            self._revalue(unvalued, self._episodes.terms())
        return self._latest

    def pay(self, played: np.ndarray, terms: dict[str, np.ndarray], images: np.ndarray | None) -> np.ndarray:
        """After a step: each env's reward, which is 0 for those that have not `played`.

        `images` are every env's pictures, if they are at hand and will not be overwritten. That saves a copy.
        """
        before = self._latest
        self._revalue(played, terms, images)
        return np.where(played, self._rule.pay(before, self._latest), 0.0)

    def _revalue(self, chosen: np.ndarray, terms: dict[str, np.ndarray], images: np.ndarray | None = None) -> None:
        episodes = self._episodes

        def evaluate(function: RewardFunction, wanted: np.ndarray) -> np.ndarray:
            values, indices = np.zeros(episodes.count), wanted.nonzero()[0]
            if not len(indices):
                return values
            if images is not None and isinstance(function, Batched) and len(indices) == episodes.count:
                observations = episodes.with_progress(images)
            else:
                observations = episodes.observe(indices)
            values[indices] = values_of_many(function, observations, {name: terms[name][indices] for name in terms})
            return values

        episodes.is_valued &= ~chosen  # in case a function raises
        old = self._latest
        running = episodes.standing.running
        new = self._rule.valuation(terms, evaluate, chosen & running, chosen & ~running)
        self._latest = Valuation(np.where(chosen, new.value, old.value), np.where(chosen, new.potential, old.potential))
        episodes.is_valued |= chosen


class Stepper:
    """Steps the envs of `episodes`, on at most this many `threads`."""

    def __init__(self, episodes: Episodes, threads: int) -> None:
        self._episodes, self._env, self._threads = episodes, episodes.env, threads
        self.rewards = BatchRewards(episodes)
        functions = self._env.reward_rule.functions
        self._has_network = any(isinstance(each, Batched) and str(each.device) == "cpu" for each in functions)
        self._is_invalid = np.array([outcome.invalid for outcome in self._env.outcomes])
        self._finishes = np.array([outcome.finished for outcome in self._env.outcomes])

    def play(self, sequence: Sequence[np.ndarray], playing: np.ndarray, with_feedback: bool) -> StepResult:
        """Play checked batches of actions in turn, in the envs that are `playing` and for as long as they run."""
        episodes, count = self._episodes, self._episodes.count
        images = episodes.new_images(0 if episodes.in_place else count)
        outcomes, rewards = np.zeros(count, np.int64), np.zeros(count)
        feedback = [""] * count if with_feedback else []
        for actions in sequence:
            work = Work(playing.nonzero()[0], np.zeros(1, np.int64), episodes.rows, actions, images, outcomes)
            self.rewards.prepare(playing)
            if self._needs_judge(playing):
                self._apply_and_judge(work, playing, feedback)
            else:
                self._apply(work, playing, feedback)
            invalid = self._is_invalid[outcomes]
            episodes.standing = episodes.standing.after_step(invalid, self._finishes[outcomes])
            terms, still_playing = episodes.terms(), episodes.standing.running
            # Otherwise a later action, or a reset, will draw over the images.
            is_final = actions is sequence[-1] and np.count_nonzero(still_playing) == count
            rewards += self.rewards.pay(playing, terms, images if is_final and images.size else None)
            playing = still_playing
        return StepResult(images, rewards, terms, invalid, feedback)

    def _needs_judge(self, playing: np.ndarray) -> bool:
        return self._env.judge is not NO_JUDGE and bool((playing & self._is_last_step()).any())

    def _is_last_step(self) -> np.ndarray:
        """An array cannot submit, so only the budget ends an episode that is judged."""
        return ~self._episodes.standing.after_step(False, False).running

    def _apply(self, work: Work, playing: np.ndarray, feedback: list[str]) -> None:
        episodes = self._episodes
        worth_waking = len(work.queue) * math.prod(self._env.shape) // self._env.pixels_per_thread
        threads = min(self._threads, len(work.queue), worth_waking)
        if threads > 1 and self._has_network:
            rest_torch_threads()
        play = functools.partial(self._env.play_batch, episodes.states, work)
        run_together(play, threads, meanwhile=lambda: episodes.prepare_ahead(playing))
        if feedback:
            needs_state = type(self._env).outcome is not ArrayEnv.outcome  # whose views take microseconds to make
            for index, outcome in zip(work.queue.tolist(), work.outcomes[work.queue].tolist(), strict=True):
                state = rows_of(episodes.states, work.rows[index]) if needs_state else None
                feedback[index] = self._env.outcome(state, outcome).feedback

    def _apply_and_judge(self, work: Work, playing: np.ndarray, feedback: list[str]) -> None:
        """The judge sees each env that spends its budget. If it fails, no env has taken this step."""
        episodes, rows = self._episodes, work.rows[work.queue]
        before = rows_of(episodes.states, rows)
        waiting = np.flatnonzero(playing & self._is_last_step()).tolist()
        shared = iter(waiting)  # each thread takes the next

        def judge_the_waiting() -> None:
            try:
                for index in shared:
                    with episodes.single(index) as env:
                        outcome = env._finish(env.outcome(env.state, work.outcomes[index]))
                    if feedback:
                        feedback[index] = outcome.feedback
            finally:
                waiting.clear()  # after a failure, the other threads pay for no more verdicts

        try:
            self._apply(work, playing, feedback)
            run_together(judge_the_waiting, min(self._threads, len(waiting)))
        except BaseException:
            set_rows(episodes.states, rows, before)
            raise
